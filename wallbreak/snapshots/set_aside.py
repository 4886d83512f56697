"""Where a rollback keeps what it removes or overwrites. Each of its changes to a file goes through here."""

import itertools
import json
import os
from pathlib import Path
from typing import Any, NamedTuple, Self

from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import private_folder, write_file
from wallbreak.protocol.undo import FileAction, FileUndo, Footprint, net
from wallbreak.snapshots import contents
from wallbreak.snapshots.contents import LINK, Content, shown

FOLDER = "set-aside"
_LOG, _SPENT_LOG = "changes.jsonl", "brought-back.jsonl"
_PROGRESS = ".progress.json"
_WRITTEN = "written"
"""Holds what the rollback wrote over each file, against which a later edit is merged."""


class _Change(NamedTuple):
    """One line of the log, which is written before the change is made."""

    path: str
    copy: str = ""
    """Where the file's former content is, in the folder. Empty if there was no file."""
    left: str = ""
    """The digest of what the rollback put in its place."""
    moved_to: str = ""
    part: str = ""
    """The part of the rollback that made the change."""


class SetAside:
    """The folder of one rollback. `1/` holds each file as it was, under its whole path; `2/` a second version of it."""

    def __init__(self, home: Path, assignment: str, name: str) -> None:
        self._home, self._names = home, (FOLDER, assignment, name)
        self.folder = home.joinpath(*self._names)

    @classmethod
    def latest(cls, home: Path, assignment: str) -> Self:
        """That of the assignment's last rollback which has not been brought back."""
        logs = list((home / FOLDER / Path(assignment).name).glob(f"r*/{_LOG}"))
        if not logs:
            raise UsageError(
                f"No rollback of {assignment} has anything left to bring back from {home / FOLDER}. "
                "Run this on the machine, and with the WALLBREAK_HOME, that has its files."
            )
        return cls(home, assignment, max(logs, key=lambda log: log.stat().st_mtime_ns).parent.name)

    @property
    def used(self) -> bool:
        return (self.folder / _LOG).exists()

    def replace(self, file: Path, content: Content | None, part: str = "", *, clear: bool = False) -> None:
        """Writes or removes the file, once a copy of it is safely on disk. `clear` also removes files in its way."""
        for other in _in_the_way(file) if clear and content else ():
            self.replace(other, None, part)
        private_folder(self._home, *self._names)
        copy = ""
        if present := contents.read(file):
            places = (Path(str(version), *file.parts[1:]) for version in itertools.count(1))
            copy = str(next(filter(self._is_free, places)))
            contents.write(self.folder / copy, present)
            if content:
                contents.write(self.folder / _WRITTEN / contents.digest(content), content)
        self._log(_Change(str(file), copy, contents.digest(content), part=part))
        contents.write(file, content)

    def move(self, file: Path, to: Path) -> None:
        if _is_leaf(to):  # No plan has seen it: it came back with its folder, or is new since.
            self.replace(to, None)
        self._log(_Change(str(file), moved_to=str(to)))
        _move(file, to)

    def written(self, part: str) -> dict[Path, str]:
        """The digest of what that part put at each path, so that a second try after a crash does nothing twice."""
        return {Path(change.path): change.left for change in self._changes() if change.part == part}

    def progress(self, name: str) -> Any:
        """How far the undoing of a recording has got. None if it has not begun, or has been brought back."""
        file = self.folder / f"{name}{_PROGRESS}"
        return json.loads(file.read_bytes()) if file.exists() else None

    def save_progress(self, name: str, progress: Any) -> None:
        folder = private_folder(self._home, *self._names)
        write_file(folder / f"{name}{_PROGRESS}", json.dumps(progress).encode(), 0o600)

    def bring_back(self, *, dry_run: bool = False) -> tuple[Footprint, "SetAside"]:
        """Reverses the rollback's changes, around later ones. Also returns where files that had changed since go."""
        displaced = SetAside(self._home, self._names[1], f"after-{self.folder.name}")
        ahead: dict[Path, Content | None] = {}
        done: list[FileUndo] = []
        for change in reversed(self._changes()):
            file = Path(change.path)
            if change.moved_to:
                done.append(FileUndo(path=shown(change.moved_to), action=FileAction.MOVE_BACK, to=shown(change.path)))
                if not dry_run and os.path.lexists(change.moved_to) and not os.path.lexists(file):
                    _move(Path(change.moved_to), file)
                continue
            present = ahead[file] if file in ahead else contents.read(file)
            goal, action = self._reversed(change, present)
            if goal == present:
                continue
            done.append(FileUndo(path=shown(change.path), action=action))
            if dry_run:
                ahead[file] = goal
            elif contents.digest(present) != change.left or (goal and _in_the_way(file)):
                displaced.replace(file, goal, clear=True)
            else:
                contents.write(file, goal)
        if not dry_run:
            for progress in self.folder.glob(f"*{_PROGRESS}"):
                progress.unlink()
            (self.folder / _LOG).replace(self.folder / _SPENT_LOG)
        return net(Footprint(files=(file,)) for file in done), displaced

    def _reversed(self, change: _Change, present: Content | None) -> tuple[Content | None, FileAction]:
        former = contents.read(self.folder / change.copy) if change.copy else None
        if change.copy and former is None:
            raise WallbreakError(f"The copy of {change.path} is missing from {self.folder}.")
        if not (former and present):
            return former, FileAction.RECREATE if former else FileAction.REMOVE
        left = contents.read(self.folder / _WRITTEN / change.left)
        edited = left and left != present and LINK not in (former.mode, left.mode, present.mode)
        if left and edited and (data := contents.merged(left.data, present.data, former.data)) is not None:
            return former._replace(data=data), FileAction.MERGE
        return former, FileAction.RESTORE

    def _is_free(self, copy: Path) -> bool:
        above = (self.folder / parent for parent in copy.parents)
        return not os.path.lexists(self.folder / copy) and not any(map(_is_leaf, above))

    def _log(self, change: _Change) -> None:
        with (private_folder(self._home, *self._names) / _LOG).open("a") as log:
            log.write(f"\n{json.dumps(change._asdict())}")
            log.flush()
            os.fsync(log.fileno())

    def _changes(self) -> list[_Change]:
        log = self.folder / _LOG
        lines = log.read_text().splitlines() if log.exists() else []
        # A line that a crash cut short stands for a change that was never made.
        return [_Change(**json.loads(line)) for line in lines if line.endswith('"}')]


def _is_leaf(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _in_the_way(file: Path) -> list[Path]:
    """The files that stand where this one, or a folder above it, has to be."""
    if above := [parent for parent in file.parents if _is_leaf(parent)]:
        return above[-1:]
    return list(filter(_is_leaf, file.rglob("*"))) if file.is_dir() and not file.is_symlink() else []


def _move(file: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    file.rename(to)
