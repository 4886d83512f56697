"""Patterns are kept as text and compiled when first used, so that importing the detectors costs little."""

import re
from functools import cache


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Only for the patterns in the detectors' tables: the cache has no bound."""
    return re.compile(pattern, re.MULTILINE)
