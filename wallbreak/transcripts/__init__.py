"""Transcripts of past runs: one reader for each format, chosen by a file's content."""

from wallbreak.transcripts.formats import read
from wallbreak.transcripts.json_records import ReadProblem
from wallbreak.transcripts.sources import TranscriptFile, find

__all__ = ["ReadProblem", "TranscriptFile", "find", "read"]
