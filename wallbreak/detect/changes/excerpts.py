"""Edits as short, redacted diffs for people.

A line starts with `@` and names a file, with `-` or `+` and was removed or added, or is `…` and stands for more.
"""

from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from wallbreak.detect.changes import edits
from wallbreak.detect.redact import clip
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.limits import MAX_EDIT
from wallbreak.protocol.secret_files import holds_secrets
from wallbreak.protocol.steps import Call, Change

OF_A_CALL = 500
OF_AN_ATTEMPT = 1200
"""Characters."""
MORE = "…"
_SIDE = 4
"""Lines shown of what one hunk removes, and of what it adds."""
_WIDTH = 120
_COMPARED = 1000
"""Lines from the first that differs. Comparing takes quadratic time."""
_LATELY = 12


def in_trouble(digest: Digest, earlier: Sequence[Digest]) -> bool:
    """Whether a wall may come to cite this step. The edits of healthy work stay out of histories."""
    return digest.stale or digest.failed or any(each.failed for each in earlier[-_LATELY:])


def with_diff(digest: Digest, call: Call) -> Digest:
    edited = digest.edits and excerpt(edits.changes(call), OF_A_CALL)
    return digest.but(diff=edited) if edited else digest


def excerpt(changes: Iterable[Change], limit: int = OF_AN_ATTEMPT) -> str:
    """Whole lines, of at most `limit` characters in all."""
    text = ""
    for line in _lines(changes):
        if len(text) + len(line) + 1 + len(MORE) > limit:
            return text.removesuffix(f"{MORE}\n") + MORE
        text += f"{line}\n"
    return text.removesuffix("\n")


def _lines(changes: Iterable[Change]) -> Iterator[str]:
    path = None
    for change in changes:
        secret = holds_secrets(change.path)
        if change.path != path:
            note = " (deleted)" if change.after is None else " (not shown, as it holds secrets)" if secret else ""
            yield f"@{' '.join(clip(change.path, 1000).split())[-_WIDTH:]}{note}"
        path = change.path
        if not (secret or change.after is None):
            # Each side is redacted whole, since a secret may span lines of which only some have changed.
            yield from _hunks(*(clip(side or "", MAX_EDIT).splitlines() for side in (change.before, change.after)))


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    same = sum(takewhile(bool, map(eq, old, new)))
    old, new = old[same : same + _COMPARED], new[same : same + _COMPARED]
    hunks = [hunk for hunk in SequenceMatcher(None, old, new).get_opcodes() if hunk[0] != "equal"]
    cut = _COMPARED in (len(old), len(new))
    for _, old_start, old_end, new_start, new_end in hunks[:-1] if cut and hunks[1:] else hunks:
        for sign, lines in (("-", old[old_start:old_end]), ("+", new[new_start:new_end])):
            yield from (sign + (line if len(line) <= _WIDTH else line[: _WIDTH - 1] + MORE) for line in lines[:_SIDE])
            yield from [MORE] * (len(lines) > _SIDE)
    yield from [MORE] * cut
