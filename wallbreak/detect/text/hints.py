"""Looks for many plain words in one pass. Most text has none of them, and is spared a slow pattern."""

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

_LONG = 1 << 13
"""An automaton lists every occurrence, so longer text is searched for one word after another."""

Label = TypeVar("Label")


class Hints:
    def __init__(self, *words: str) -> None:
        self._words = words
        # Only a leftmost search can use vector instructions.
        self._find = _automaton(words, MatchKind.LeftmostFirst).find_matches_as_indexes

    def any_in(self, text: str) -> bool:
        if len(text) > _LONG:
            return any(map(text.__contains__, self._words))
        return bool(self._find(text.encode("utf-8", "replace")))

    def occurrences(self, data: bytes) -> list[tuple[int, int, int]]:
        """From left to right and without overlaps: the word's place among the words, its start and its end."""
        return self._find(data)


class HintTable(Generic[Label]):
    """Words that each point to a row of a table. The empty word is in every text."""

    def __init__(self, rows: Mapping[Label, Iterable[str]]) -> None:
        self._pairs = [(label, word) for label, words in rows.items() for word in words]
        self._always = [(number, 0, 0) for number, (_, word) in enumerate(self._pairs) if not word]
        words = [word or "\0" for _, word in self._pairs]
        self._find = _automaton(words, MatchKind.Standard).find_matches_as_indexes

    def rows_in(self, text: str) -> list[Label]:
        """The rows that have a word in the text, in the table's order."""
        if len(text) > _LONG:
            return [*{label: None for label, word in self._pairs if word in text}]
        found = self._find(text.encode("utf-8", "replace"), True) + self._always
        if not found:
            return []
        return [*{self._pairs[number][0]: None for number, _, _ in sorted(found)}]


def _automaton(words: Iterable[str], kind: MatchKind) -> BytesAhoCorasick:
    # The compact form is the quicker one here: between two searches, other work takes over the processor's cache.
    return BytesAhoCorasick([word.encode() for word in words], kind, Implementation.ContiguousNFA)
