"""Finds the edits that no call showed, by comparing the working tree with how it was when something first failed."""

import asyncio
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import private_folder, write_file
from wallbreak.logs import log
from wallbreak.protocol.steps import Change
from wallbreak.snapshots.listing import TooLarge
from wallbreak.snapshots.worktree import MAX_BYTES, MAX_CHANGE_BYTES, WorkTree

_MAX_COPIED = 50_000_000
"""Outside a repository a snapshot is a copy, and the folder may be someone's whole home."""
_MAX_VETTED = 64
WATCHING = "watching the working tree"
Guarding = Callable[[str], AbstractContextManager[None]]


def remove_scratch(home: Path) -> None:
    """Deletes the snapshots of a gateway that is ending."""
    if found := _recorded_scratch(home):
        shutil.rmtree(found, ignore_errors=True)


def _scratch(home: Path) -> Path:
    """Where snapshots go. Not under home: they hold files as they are, with any key that is in them.

    It is that of a gateway which was killed, if that is still there, so that comparisons go on where they were.
    """
    if not (found := _recorded_scratch(home)):
        found = Path(tempfile.mkdtemp(prefix="wallbreak-trees-"))
        write_file(private_folder(home, "run") / "scratch", os.fsencode(found), 0o600)
    return found


def _recorded_scratch(home: Path) -> Path | None:
    with suppress(OSError):
        path = Path(os.fsdecode((home / "run" / "scratch").read_bytes()))
        if path.name.startswith("wallbreak-trees-") and path.lstat().st_uid == os.getuid():
            return path
    return None


class TreeWatch:
    """Compares the working tree with one agent's baseline. A folder that cannot be snapshotted shows no changes."""

    def __init__(self, folder: Path, home: Path, owner: str, guarding: Guarding) -> None:
        """A snapshot is taken in the background, so `guarding` has to report its faults."""
        self._guarding = guarding
        self._folder = folder.resolve()
        versioned = any((parent / ".git").exists() for parent in (self._folder, *self._folder.parents))
        # A home inside the folder has to be named, or the snapshot would hold it.
        state = home if home.resolve().is_relative_to(self._folder) else _scratch(home)
        self._tree = WorkTree(folder, state, max_bytes=MAX_BYTES if versioned else _MAX_COPIED)
        self._record = state / f"baseline-{hashlib.sha256(owner.encode(errors='replace')).hexdigest()[:24]}"
        self._baseline = self._record.read_text() if self._record.exists() else ""
        self._latest = ""
        self._taking: asyncio.Task[None] | None = None
        self._usable = True
        self._vetted: dict[str, tuple[str, str]] = {}
        """Files that only edit tools have changed, each with its text before the first edit and after the last."""

    @property
    def armed(self) -> bool:
        return self._usable and bool(self._baseline or self._taking)

    def start_afresh(self) -> None:
        """Takes the tree as it is now for the baseline, while the model thinks."""
        if self._usable:
            self._vetted.clear()
            self._taking = asyncio.create_task(self._take(self._taking))

    async def ready(self, patience: float | None = None) -> None:
        if self._taking and not self._taking.done():
            await asyncio.wait([self._taking], timeout=patience)

    def texts(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of the files that are in the tree, as they are now."""
        texts = {}
        for path in paths if self.armed else ():
            with suppress(OSError, ValueError):
                file = (self._folder / path).resolve()
                name = str(file.relative_to(self._folder))
                if not file.exists():
                    texts[name] = ""
                elif file.is_file() and file.stat().st_size <= MAX_CHANGE_BYTES:
                    texts[name] = file.read_bytes().decode("utf-8-sig", errors="replace")
        return texts

    def vetted(self, before: dict[str, str]) -> None:
        """An edit that was judged before it ran, with more to go on than a diff has, is not judged again."""
        for path, after in self.texts(before).items():
            first, last = self._vetted.get(path, (before[path], before[path]))
            if last == before[path] and (path in self._vetted or len(self._vetted) < _MAX_VETTED):
                self._vetted[path] = first, after

    async def changes(self) -> list[Change]:
        await self.ready()
        if not self.armed or not (latest := await self._snapshot()):
            return []
        self._latest = latest
        if latest == self._baseline:
            return []
        try:
            found = await asyncio.to_thread(self._tree.changes, self._baseline, latest)
        except WallbreakError:  # `git gc` has removed the baseline.
            self.accept()
            return []
        unseen = (self._beyond_vetted(change) for change in found)
        return [change for change in unseen if change.before != change.after]

    def accept(self) -> None:
        """The tree as `changes` last saw it becomes the baseline."""
        if self._latest:
            self._baseline, self._latest = self._latest, ""
            self._vetted.clear()
            with suppress(OSError):
                self._record.write_text(self._baseline)

    def forget(self) -> None:
        self._record.unlink(missing_ok=True)

    def _beyond_vetted(self, change: Change) -> Change:
        first, last = self._vetted.get(change.path, (None, None))
        return change.but(before=last) if first == change.before else change

    async def _take(self, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        self._latest = await self._snapshot()
        self.accept()

    async def _snapshot(self) -> str:
        with self._guarding(WATCHING):
            try:
                return await asyncio.to_thread(self._tree.snapshot)
            except (TooLarge, UsageError) as error:  # A stated limit is no fault.
                log().warning("edits made through the shell are not checked", cause=str(error))
        self._usable = False
        return ""
