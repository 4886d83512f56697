"""What is at one path: reading it, writing it, and taking one change out of it."""

import hashlib
import os
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from wallbreak.local.disk import write_file, write_link
from wallbreak.snapshots.git import Git

LINK = stat.S_IFLNK


class Content(NamedTuple):
    mode: int
    """As `stat` gives it for a file, and `LINK` for a symbolic link."""
    data: bytes
    """A file's bytes, or a link's target."""


class ContentChange(NamedTuple):
    path: str
    before: Content | None
    after: Content | None


def read(file: Path) -> Content | None:
    """None unless it is a file or a link."""
    if file.is_symlink():
        return Content(LINK, os.readlink(os.fsencode(file)))  # noqa: PTH115 (A Path would tidy the target.)
    return Content(file.stat().st_mode, file.read_bytes()) if file.is_file() else None


def write(file: Path, content: Content | None) -> None:
    """Replaces the file in one step, or removes it. Folders that hold no file give way. Callers take turns."""
    if content is None:
        if file.is_symlink() or file.is_file():
            file.unlink()
        return
    if file.is_dir() and not file.is_symlink():
        for empty in [*sorted(file.rglob("*"), reverse=True), file]:
            empty.rmdir()
    file.parent.mkdir(parents=True, exist_ok=True)
    if content.mode == LINK:
        write_link(file, os.fsdecode(content.data), alone=True)
    else:
        write_file(file, content.data, stat.S_IMODE(content.mode), alone=True)


def digest(content: Content | None) -> str:
    return hashlib.sha256(b"%o " % content.mode + content.data).hexdigest() if content else ""


def same(one: Content | None, other: Content | None) -> bool:
    """Whether they are equal, permissions aside."""
    if one is None or other is None:
        return one is other
    return (one.mode == LINK, one.data) == (other.mode == LINK, other.data)


def merged(base: bytes, one: bytes, other: bytes) -> bytes | None:
    """The base with the changes of both sides, or None if they collide."""
    if base in (one, other) or one == other:
        return other if one == base else one
    with tempfile.TemporaryDirectory() as scratch:
        sides = {"one": one, "base": base, "other": other}
        for name, data in sides.items():
            Path(scratch, name).write_bytes(data)
        code, result, _ = Git(Path(scratch)).attempt("merge-file", "--stdout", *sides)
    return result if code == 0 else None


def shown(text: str) -> str:
    """Text that can be printed and sent, though a name on disk need not be valid UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
