"""Deleting snapshots, backups and set-aside files by age."""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from wallbreak.errors import WallbreakError
from wallbreak.snapshots import files, recording, set_aside, worktree

_DAY = 86400


def daily(home: Path, days: float, starts: Callable[[float], Iterable[float]]) -> None:
    """Prunes what is that old, at most once a day. Age counts from the first call, so an upgrade deletes nothing.

    `starts` says when each assignment began that has been active since a time. Whatever was written after the first
    of them stays, since its rollback may need it. If `starts` cannot say, everything stays.
    """
    first, last, now = home / "pruning-since", home / "pruned", time.time()
    before = now - days * _DAY
    with suppress(OSError, WallbreakError):
        if not first.exists():
            first.touch()
        if first.stat().st_mtime < before and not (last.exists() and last.stat().st_mtime > now - _DAY):
            last.touch()
            # A first backup can precede its assignment's start, which is also by another machine's clock.
            prune(home, min([before, *(start - _DAY for start in starts(before))]))


def prune(home: Path, before: float, *, dry_run: bool = False) -> Counter[str]:
    """Deletes whatever has not been written since that time, and counts it by kind."""
    trees, aside = home / worktree.FOLDER, (home / set_aside.FOLDER).glob("*/*/")
    old = {
        "recordings": _older(trees.glob(f"*/{recording.FOLDER}/*.json"), before),
        "snapshot folders": [lock.parent for lock in _older(trees.glob("*/lock"), before)],
        "backups": _older((home / files.FOLDER).glob("?" * 64), before),
        "set-aside folders": [folder for folder in aside if _older(inside := [*folder.iterdir()], before) == inside],
    }
    if not dry_run:
        for file in old["recordings"]:
            with suppress(WallbreakError, ValueError):  # Its folder has gone, and the refs with it.
                worktree.WorkTree(Path(json.loads(file.read_bytes())["folder"]), home).release(file.stem)
        for file in (*old["recordings"], *old["backups"]):
            file.unlink(missing_ok=True)
        for folder in (*old["snapshot folders"], *old["set-aside folders"]):
            shutil.rmtree(folder, ignore_errors=True)
    return Counter({kind: len(paths) for kind, paths in old.items()})


def _older(paths: Iterable[Path], before: float) -> list[Path]:
    return [path for path in paths if path.stat().st_mtime < before]
