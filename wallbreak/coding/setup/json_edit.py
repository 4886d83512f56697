"""Writes a changed value back into its JSON text, and leaves every part that has not changed as it was typed."""

import json
import re
from typing import Any, NamedTuple

_SPACE = re.compile(r"[ \t\r\n]*+")
_INDENT = re.compile(r'^([ \t]++)"', re.MULTILINE)
_read = json.JSONDecoder().raw_decode


class _Member(NamedTuple):
    key: str | None
    value: Any
    lead: str
    """The space before it."""
    label: str
    """Its key and colon, as typed."""
    start: int


def rewritten(text: str, value: Any) -> str:
    """`text` must be valid JSON."""
    start = _skip(text, 0)
    return text[:start] + _JsonEditor(text).render(start, value, "\n") + text[len(text.rstrip()) :]


class _JsonEditor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._indent = found[1] if (found := _INDENT.search(text)) else "  "

    def render(self, start: int, new: Any, lead: str) -> str:
        text = self._text
        old, end = _read(text, start)
        if old == new:
            return text[start:end]
        if not (old and new and isinstance(old, dict | list) and type(old) is type(new)):
            return self._fresh(new, lead)
        members, parts = self._members(start), []
        leads = [member.lead for member in members]
        for index, (key, value) in enumerate(new.items() if isinstance(new, dict) else ((None, it) for it in new)):
            lead = leads[index] if index < len(leads) else leads[-1] or " "
            same = (it for it in members if (it.key == key if key is not None else it.value == value))
            if kept := next(same, members[index] if key is None and len(old) == len(new) else None):
                parts.append(lead + kept.label + self.render(kept.start, value, lead))
            else:
                parts.append(lead + ("" if key is None else f"{json.dumps(key)}: ") + self._fresh(value, lead))
        inside = text[start + 1 : end - 1]
        return text[start] + ",".join(parts) + inside[len(inside.rstrip()) :] + text[end - 1]

    def _fresh(self, value: Any, lead: str) -> str:
        """On lines of its own if its neighbours are."""
        if "\n" not in lead:
            return json.dumps(value, ensure_ascii=False)
        margin = ("\r\n" if "\r\n" in self._text else "\n") + lead.rpartition("\n")[2]
        return json.dumps(value, indent=self._indent, ensure_ascii=False).replace("\n", margin)

    def _members(self, start: int) -> list[_Member]:
        text, at, members = self._text, start, []
        while text[at] not in "]}":
            first = begin = _skip(text, at + 1)
            key = None
            if text[start] == "{":
                key, end = _read(text, first)
                begin = _skip(text, _skip(text, end) + 1)
            value, end = _read(text, begin)
            members.append(_Member(key, value, text[at + 1 : first], text[first:begin], begin))
            at = _skip(text, end)
        return members


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
