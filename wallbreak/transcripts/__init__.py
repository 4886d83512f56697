"""Transcripts of past runs: one reader for each format, chosen by a file's content."""

from wallbreak.transcripts.formats import read
from wallbreak.transcripts.json_records import Problem
from wallbreak.transcripts.sources import Source, find

__all__ = ["Problem", "Source", "find", "read"]
