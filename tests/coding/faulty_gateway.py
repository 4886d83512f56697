"""A gateway in which the stage that the file `fault` in its home names raises an exception."""

import functools
import pkgutil
import sys
from pathlib import Path

from wallbreak.coding.gateway import gateway

_WATCH, _TREE = "wallbreak.detect.watch:Watch", "wallbreak.coding.gateway.tree_watch:TreeWatch"
STAGES = (
    *(f"{_WATCH}.{name}" for name in ("preview", "before", "digest", "add", "changed", "at_stop", "receipt")),
    *(f"{_TREE}.{name}" for name in ("__init__", "texts", "vetted", "changes", "accept")),
    "wallbreak.snapshots.worktree:WorkTree.snapshot",
    "wallbreak.snapshots.worktree:WorkTree.changes",
    "wallbreak.detect.steps:own_calls.is_protocol",
    "wallbreak.coding.dialects.dialect:Dialect.unreported",
    "wallbreak.coding.gateway.agent:Turns.of",
)


def _rig(stage, switch):
    path, _, name = stage.rpartition(".")
    owner = pkgutil.resolve_name(path)
    sound = getattr(owner, name)

    @functools.wraps(sound)
    def faulty(*args, **kwargs):
        if switch.read_text() == stage:
            raise ZeroDivisionError("injected")
        return sound(*args, **kwargs)

    setattr(owner, name, faulty)


if __name__ == "__main__":
    import wallbreak.coding.gateway.listener  # noqa: F401

    home = Path(sys.argv[1])
    for stage in STAGES:
        _rig(stage, home / "fault")
    gateway._serve(home)
