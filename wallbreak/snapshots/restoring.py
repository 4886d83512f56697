"""Undoing stretches in a folder that may have changed since."""

import os
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wallbreak.protocol.undo import FileAction
from wallbreak.protocol.wording import rollbacks
from wallbreak.snapshots import contents, survey
from wallbreak.snapshots.contents import LINK, Content, ContentChange
from wallbreak.snapshots.recording import Stretch
from wallbreak.snapshots.set_aside import SetAside
from wallbreak.snapshots.survey import parents
from wallbreak.snapshots.worktree import WorkTree


@dataclass
class UndoPlan:
    """How one stretch is undone."""

    stretch: Stretch
    moves: dict[str, str] = field(default_factory=dict)
    goals: dict[str, Content | None] = field(default_factory=dict)
    """What each path is to hold. None removes it."""
    actions: dict[str, FileAction] = field(default_factory=dict)
    stays: list[str] = field(default_factory=list)

    def carry_out(self, tree: WorkTree, aside: SetAside, part: str) -> None:
        """Each change is atomic, and a plan that is made after a crash leaves out those already made."""
        folder, stretch = tree.folder, self.stretch
        for path, origin in self.moves.items():
            aside.move(folder / path, folder / origin)
        for path in (path for path, goal in self.goals.items() if goal is None):
            aside.replace(folder / path, None, part)
        for path in sorted(stretch.folders_made, reverse=True):
            if _is_real(folder, path):
                with suppress(OSError):  # It holds someone's files.
                    (folder / path).rmdir()
        for path, mode in sorted(stretch.folders_removed.items()):
            if _is_real(folder, path):
                with suppress(OSError):  # Someone has put a file there.
                    (folder / path).mkdir()
                    (folder / path).chmod(mode)
        for path, goal in self.goals.items():
            if goal:
                aside.replace(folder / path, goal, part, clear=True)
        if stretch.unstashed and (repository := tree.repository()):
            present = survey.stash(repository)
            for commit, message in reversed(stretch.unstashed.items()):
                if commit not in present:
                    repository.run("stash", "store", f"--message={message}", commit)


class Planner:
    """Plans stretches, newest first, and changes nothing. Each plan sees the folder as those before it leave it."""

    def __init__(self, tree: WorkTree) -> None:
        self._tree, self._folder = tree, tree.folder
        self._ahead: dict[str, Content | None] = {}
        self._vacated: set[str] = set()
        self._moved_back: set[str] = set()
        self._names: dict[Path, set[str]] = {}

    def plan(self, stretch: Stretch, *, force: bool, written: Mapping[Path, str]) -> UndoPlan:
        """`force` plans to overwrite conflicts. `written` has the digests of what an earlier try has written."""
        plan = UndoPlan(stretch)
        held = self._plan_moves(plan)
        conflicts = set()
        for edit in stretch.edits(self._tree):
            path, now = edit.path, self._read(edit.path)
            # A merge is not always idempotent: where lines repeat, a second one can undo a second copy.
            if path in held or written.get(self._folder / path) == contents.digest(now):
                continue
            goal, fits = _undone(edit, now)
            if goal != now:
                plan.goals[path], plan.actions[path] = goal, _action(edit, now, goal)
                conflicts |= set() if fits else {path}
        self._ahead |= plan.goals
        conflicts |= {path for path, goal in plan.goals.items() if goal and self._is_blocked(path)}
        if not force:
            plan.actions |= dict.fromkeys(conflicts, FileAction.CONFLICT)
        return plan

    def _plan_moves(self, plan: UndoPlan) -> set[str]:
        """Returns the paths that cannot go back, and so have to stay as they are."""
        held = set()
        for path, origin in plan.stretch.moved.items():
            if not self._exists(path) or not _is_real(self._folder, path):
                continue
            if self._exists(origin) or not _is_real(self._folder, origin) or any(map(self._is_file, parents(origin))):
                held.add(path)
                plan.stays.append(rollbacks.not_moved_back(path, origin))
            else:
                plan.moves[path], plan.actions[path] = origin, FileAction.MOVE_BACK
                self._ahead[path] = None
                self._vacated.add(path)
                self._moved_back = self._moved_back - {path} | {origin}
        return held

    def _exists(self, path: str) -> bool:
        """Whether anything will be at the path. A move onto it would destroy that, with no copy set aside."""
        if path in self._moved_back:
            return True
        return self._ahead[path] is not None if path in self._ahead else os.path.lexists(self._folder / path)

    def _read(self, path: str) -> Content | None:
        """What git would find at the path. A folder is nothing, and so is whatever lies beyond a link."""
        if path in self._ahead:
            return self._ahead[path]
        there = _is_real(self._folder, path) and self._exists_as_spelled(self._folder / path)
        return contents.read(self._folder / path) if there and self._vacated.isdisjoint(parents(path)) else None

    def _exists_as_spelled(self, file: Path) -> bool:
        # macOS opens `Foo` for `foo`, which would make undoing that rename a deletion.
        if not os.path.lexists(file):
            return False
        if file.parent not in self._names:
            self._names[file.parent] = {unicodedata.normalize("NFC", entry.name) for entry in file.parent.iterdir()}
        return unicodedata.normalize("NFC", file.name) in self._names[file.parent]

    def _is_file(self, path: str) -> bool:
        """Whether something other than a folder will be at the path."""
        if path in self._ahead:
            return self._ahead[path] is not None
        place = self._folder / path
        return _is_real(self._folder, path) and (place.is_symlink() or (place.exists() and not place.is_dir()))

    def _is_blocked(self, path: str) -> bool:
        """Whether writing the path would take the place of something that is staying."""
        file = self._folder / path
        if any(map(self._is_file, parents(path))):
            return True
        if not (_is_real(self._folder, path) and os.path.lexists(file)) or file.is_symlink() or path in self._vacated:
            return False
        if file.is_dir():
            return any(self._is_file(str(entry.relative_to(self._folder))) for entry in file.rglob("*"))
        if file.is_file() and self._exists_as_spelled(file):
            return False
        return path.casefold() not in (other.casefold() for other, goal in self._ahead.items() if goal is None)


def _is_real(folder: Path, path: str) -> bool:
    """Whether the way to the path leads through no link."""
    return not any((folder / parent).is_symlink() for parent in parents(path))


def _undone(edit: ContentChange, now: Content | None) -> tuple[Content | None, bool]:
    """The file without the edit, and whether that keeps every later change to it."""
    _, before, after = edit
    if not (before and after and now) or LINK in (before.mode, after.mode, now.mode):
        return (now, True) if contents.same(now, before) else (before, contents.same(now, after))
    data = contents.merged(after.data, now.data, before.data)
    mode = before.mode if before.mode != after.mode else now.mode
    return (before, False) if data is None else (Content(mode, data), True)


def _action(edit: ContentChange, now: Content | None, goal: Content | None) -> FileAction:
    if goal is None or now is None:
        return FileAction.RECREATE if goal else FileAction.REMOVE
    return FileAction.RESTORE if contents.same(goal, edit.before) or contents.same(goal, now) else FileAction.MERGE
