"""A side effect that is under way, and how it settles."""

from pathlib import Path
from typing import Any

from pydantic import JsonValue

from wallbreak.edge import briefs
from wallbreak.edge.connection import local_queue
from wallbreak.protocol.messages import Settle
from wallbreak.protocol.undo import FILE, Fate, Undo
from wallbreak.settings import Settings
from wallbreak.snapshots.files import FileBackups


def fate(happened: bool | None, *, failed: bool) -> Fate:
    if happened is None:
        return Fate.UNKNOWN if failed else Fate.HAPPENED
    return Fate.HAPPENED if happened else Fate.VOID


class Effect:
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
        super().__init__(Undo(inverse=FILE, args=args, queue=local_queue(settings)))

    def settle(self, call: str, *, failed: bool) -> Settle:
        after = self._backups.save(self.path)
        self.happened, self.result = not after.same_as(self.before), f"now {after.sha256}"
        self._args["after"] = after.model_dump(exclude_defaults=True)
        return super().settle(call, failed=failed)
