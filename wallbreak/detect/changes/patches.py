"""One edit to one file, and the patch formats that hold several: unified diffs, Codex patches, search and replace."""

import re
from typing import NamedTuple

from wallbreak.protocol.limits import MAX_EDIT

_CODEX_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: ")
_BLOCK_FENCE = re.compile(r"^(?:[<-]{7} SEARCH|={7}|[>+]{7} REPLACE)\r?$\n?", re.MULTILINE)


class Edit(NamedTuple):
    """A Change, with what else the call tells. A tuple and not a model, because some are made for most steps."""

    path: str
    """Empty if the tool edits whichever file is open."""
    before: str | None
    after: str | None
    whole: bool = False
    """The file is written from its first line to its last."""
    moved_to: str = ""


def read_patch(text: str, path: str = "") -> list[Edit]:
    """An edit for each hunk, with the hunk's context on both sides. `path` serves where the patch names no file."""
    text = text[:MAX_EDIT]
    if " SEARCH" in text and len(parts := _BLOCK_FENCE.split(text)) > 3:
        return [Edit(path, old, new) for old, new in zip(parts[1::3], parts[2::3], strict=False)]
    edits: list[Edit] = []
    old: list[str] = []
    new: list[str] = []
    action = "Update"

    def close_hunk() -> None:
        if action == "Delete":
            edits.append(Edit(path, "".join(old) or None, None))
        elif action == "Add":
            edits.append(Edit(path, "", "".join(new), whole=True))
        elif old != new:
            edits.append(Edit(path, "".join(old), "".join(new)))
        old.clear()
        new.clear()

    lines = text.splitlines()
    for at, line in enumerate(lines):
        if header := _CODEX_FILE.match(line):
            close_hunk()
            action, path = header[1], line[header.end() :].strip()
        elif line.startswith(("*** Move to: ", "rename to ")):
            edits.append(Edit(path, None, None, moved_to=line.partition("to")[2].lstrip(": ")))
            path = edits[-1].moved_to
        elif line.startswith(("rename from ", "diff --git ")):
            close_hunk()
            action, path = "Update", _diff_path(line.rpartition(" ")[2])
        elif line.startswith("--- ") and at + 1 < len(lines) and lines[at + 1].startswith("+++ "):
            close_hunk()
            source, path = _diff_path(line[4:]), _diff_path(lines[at + 1][4:])
            action = "Add" if source == "/dev/null" else "Delete" if path == "/dev/null" else "Update"
            path = source if action == "Delete" else path
        elif line.startswith("@@"):
            if action == "Update":
                close_hunk()
        elif not (line.startswith("+++ ") and at and lines[at - 1].startswith("--- ")):
            if line[:1] in (" ", "-", ""):
                old.append(line[1:] + "\n")
            if line[:1] in (" ", "+", ""):
                new.append(line[1:] + "\n")
    close_hunk()
    return edits


def _diff_path(field: str) -> str:
    path = field.partition("\t")[0].strip().strip('"')
    return path[2:] if path.startswith(("a/", "b/")) else path
