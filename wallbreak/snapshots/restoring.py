"""Undoing the difference between two snapshots in a folder that may have changed since."""

import hashlib
import json
import os
import stat
import tempfile
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wallbreak.local.disk import Conflict, write_file, write_link
from wallbreak.snapshots.git import Git

FILE, EXECUTABLE, LINK = "100644", "100755", "120000"


class Entry(NamedTuple):
    mode: str
    data: bytes
    """A file's bytes, or a link's target."""


class Edit(NamedTuple):
    path: str
    before: Entry | None
    after: Entry | None


class Restoration:
    """Plans every file before it changes any. Each change is atomic, and a second run skips those already made."""

    def __init__(self, folder: Path, git: Git, journal: Path) -> None:
        self._folder = folder
        self._git = git
        self._journal = journal
        # A merge is not always idempotent: where lines repeat, a second one can undo a second copy.
        self._merged: dict[str, str] = json.loads(journal.read_bytes()) if journal.exists() else {}
        self._names: dict[Path, set[str]] = {}

    def undo(self, edits: Sequence[Edit]) -> list[str]:
        removals, writes, conflicts = self._plan(edits)
        conflicts += [path for path in writes if self._is_blocked(path, removals)]
        if conflicts:
            raise Conflict(*sorted(conflicts))
        if self._merged:
            write_file(self._journal, json.dumps(self._merged).encode(), 0o600)
        for path in removals:
            (self._folder / path).unlink(missing_ok=True)
        for edit in edits:
            if edit.before is None:
                self._prune(edit.path)
        for path, entry in writes.items():
            self._write(self._folder / path, entry)
        return sorted({*removals, *writes})

    def _plan(self, edits: Sequence[Edit]) -> tuple[set[str], dict[str, Entry], list[str]]:
        removals, writes, conflicts = set(), {}, []
        for path, before, after in edits:
            now = self._read(path)
            if now == before:
                continue
            if now == after:
                goal = before
            elif now and self._merged.get(path) == _digest(now):
                continue
            elif before and after and now and (goal := self._merge(before, after, now)):
                self._merged[path] = _digest(goal)
            else:
                conflicts.append(path)
                continue
            if goal is None:
                removals.add(path)
            elif goal != now:
                writes[path] = goal
        return removals, writes, conflicts

    def _merge(self, before: Entry, after: Entry, now: Entry) -> Entry | None:
        if LINK in (before.mode, after.mode, now.mode):
            return None
        mode = now.mode if before.mode == after.mode else before.mode
        if now.data in (before.data, after.data):
            return Entry(mode, before.data)
        if before.data == after.data:
            return Entry(mode, now.data)
        with tempfile.TemporaryDirectory() as scratch:
            sides = [Path(scratch, name) for name in ("now", "after", "before")]
            for side, entry in zip(sides, (now, after, before), strict=True):
                side.write_bytes(entry.data)
            code, merged, _ = self._git.attempt("merge-file", "--stdout", *map(str, sides))
        return Entry(mode, merged) if code == 0 else None

    def _read(self, path: str) -> Entry | None:
        """What git would find at the path. A folder is nothing, and so is whatever lies beyond a link."""
        file = self._folder / path
        if self._non_folder_above(path) or not self._exists_as_spelled(file):
            return None
        if file.is_symlink():
            return Entry(LINK, os.readlink(os.fsencode(file)))  # noqa: PTH115 (A Path would tidy the target.)
        if file.is_file():
            return Entry(EXECUTABLE if file.stat().st_mode & stat.S_IXUSR else FILE, file.read_bytes())
        return None

    def _exists_as_spelled(self, file: Path) -> bool:
        # macOS opens `Foo` for `foo`, which would make undoing that rename a deletion.
        if not os.path.lexists(file):
            return False
        if file.parent not in self._names:
            self._names[file.parent] = {unicodedata.normalize("NFC", entry.name) for entry in file.parent.iterdir()}
        return unicodedata.normalize("NFC", file.name) in self._names[file.parent]

    def _non_folder_above(self, path: str) -> str | None:
        for parent in reversed(Path(path).parents[:-1]):
            place = self._folder / parent
            if place.is_symlink() or (place.exists() and not place.is_dir()):
                return str(parent)
        return None

    def _is_blocked(self, path: str, removals: set[str]) -> bool:
        """Whether writing the path would take the place of something that is staying."""
        if above := self._non_folder_above(path):
            return above not in removals
        file = self._folder / path
        if file.is_dir() and not file.is_symlink():
            inside = (entry for entry in file.rglob("*") if entry.is_symlink() or not entry.is_dir())
            return any(str(entry.relative_to(self._folder)) not in removals for entry in inside)
        if not os.path.lexists(file) or file.is_symlink() or (file.is_file() and self._exists_as_spelled(file)):
            return False
        return path.casefold() not in map(str.casefold, removals)

    def _prune(self, path: str) -> None:
        if not self._non_folder_above(path):
            for parent in Path(path).parents[:-1]:
                with suppress(OSError):
                    (self._folder / parent).rmdir()

    def _write(self, file: Path, entry: Entry) -> None:
        if file.is_dir() and not file.is_symlink():
            for empty in [*sorted(file.rglob("*"), reverse=True), file]:
                empty.rmdir()
        file.parent.mkdir(parents=True, exist_ok=True)
        if entry.mode == LINK:
            write_link(file, os.fsdecode(entry.data))
        elif file.is_file() and not file.is_symlink():
            write_file(file, entry.data, _permissions(stat.S_IMODE(file.stat().st_mode), entry.mode))
        else:
            write_file(file, entry.data, None, executable=entry.mode == EXECUTABLE)


def _permissions(present: int, mode: str) -> int:
    """Git records only whether a file is executable. Its other permissions stay as they are."""
    if bool(present & stat.S_IXUSR) == (mode == EXECUTABLE):
        return present
    return present | (present & 0o444) >> 2 if mode == EXECUTABLE else present & ~0o111


def _digest(entry: Entry) -> str:
    return hashlib.sha256(entry.mode.encode() + entry.data).hexdigest()
