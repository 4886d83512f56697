"""A side effect that is under way, how it settles, and where and how its undoing is done."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from wallbreak.detect.redact import clip
from wallbreak.edge import briefs
from wallbreak.edge.connection import local_queue
from wallbreak.errors import WallbreakError
from wallbreak.local.disk import private_folder
from wallbreak.protocol.messages import Settle
from wallbreak.protocol.undo import FILE, MAX_STAYS, Fate, Footprint, Undo, UndoEntry
from wallbreak.settings import Settings
from wallbreak.snapshots import undoing
from wallbreak.snapshots.files import FileBackups, state_of


def fate(happened: bool | None, *, failed: bool) -> Fate:
    if happened is None:
        return Fate.UNKNOWN if failed else Fate.HAPPENED
    return Fate.HAPPENED if happened else Fate.VOID


def files_queue(settings: Settings) -> str:
    """The task queue for undoing this home's files. It keeps its first name when the machine's host name changes."""
    pin = settings.home / "queues-for-files" / settings.task_queue
    with suppress(WallbreakError, OSError):  # A home that cannot be written has no backups either.
        if not pin.is_symlink():
            private_folder(settings.home, pin.parent.name)
            pin.symlink_to(local_queue(settings))  # In one step, and only the first process succeeds.
    return str(pin.readlink()) if pin.is_symlink() else local_queue(settings)


def storable(footprint: Footprint) -> Footprint:
    """The footprint redacted, and cut to fit in an assignment's state."""
    footprint = footprint.cut()
    files = tuple(file.but(path=clip(file.path, 300), to=clip(file.to, 300)) for file in footprint.files)
    stays = tuple(clip(sentence, 600) for sentence in footprint.stays[:MAX_STAYS])
    left_out = {kind: tuple(clip(path, 300) for path in paths) for kind, paths in footprint.left_out.cut()}
    return footprint.but(files=files, stays=stays, left_out=footprint.left_out.but(**left_out))


async def previewed(settings: Settings, plan: Iterable[UndoEntry]) -> list[UndoEntry]:
    """The entries of a rollback's plan, each with what undoing it would do to this machine's files right now."""
    return await asyncio.to_thread(undoing.preview, settings.home, plan)


class Effect:
    """What `undoable` yields: the caller's way to say how its call went."""

    def __init__(self, undo: Undo) -> None:
        self.undo = undo
        self.result: Any = "done"
        """What the detectors see as the call's result."""
        self.happened: bool | None = None
        """Set it when you know. Otherwise a block that ends well happened, and one that raises is unknown."""
        self._args: dict[str, JsonValue] = {}

    def add(self, **args: JsonValue) -> None:
        """Gives the inverse arguments that only the call's result has, such as the id of what it created."""
        briefs.undo(self.undo.but(args=self.undo.args | self._args | args))
        self._args |= args

    def settle(self, call: str, *, failed: bool) -> Settle:
        return Settle(call=call, fate=fate(self.happened, failed=failed), args=self._args)


class FileEffect(Effect):
    """The file itself shows what happened, so the outcome is known even after an exception."""

    def __init__(self, settings: Settings, path: Path) -> None:
        self.path = path.absolute()
        self._backups = FileBackups(settings.home)
        self.before = self._backups.save(self.path)
        args: dict[str, JsonValue] = {"path": str(self.path), "before": self.before.model_dump(exclude_defaults=True)}
        super().__init__(Undo(inverse=FILE, args=args, queue=files_queue(settings)))

    def settle(self, call: str, *, failed: bool) -> Settle:
        try:
            after = self._backups.save(self.path)
        except WallbreakError:  # The write stands, and undoing it needs no copy of what it wrote.
            after = state_of(self.path)
        self.happened, self.result = not after.same_as(self.before), f"now {after.sha256}"
        self._args["after"] = after.model_dump(exclude_defaults=True)
        return super().settle(call, failed=failed)
