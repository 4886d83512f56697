"""Cutting text into the terms that full-text search indexes. No term holds a quote or an operator."""

import re

_WORD = re.compile(r"[^\W_]{2,40}")


def terms(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text.casefold())))
