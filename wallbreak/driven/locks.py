"""The locks that keep two launchers apart: one on the assignment, and one on the folder."""

import asyncio
import fcntl
import hashlib
import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from wallbreak.errors import UsageError
from wallbreak.local.disk import private_folder
from wallbreak.local.resident import ASSIGNMENT

_PATIENCE = 5
"""Seconds. The processes of a launcher that was just killed take a moment to die."""


@asynccontextmanager
async def holding(home: Path, assignment: str, folder: Path) -> AsyncIterator[list[int]]:
    """Yields the locks' descriptors. Each command's guard holds them too, so they last until every process is dead.

    The folder is locked exclusively and each one above it as shared, so runs in nested folders exclude each other too.
    """
    folder, deadline = await asyncio.to_thread(folder.resolve), time.monotonic() + _PATIENCE
    with ExitStack() as stack:
        held = [stack.enter_context(_file(home, assignment))]
        if not await _lock(held[0], fcntl.LOCK_EX, deadline):
            raise UsageError(f"{assignment} is already being run by another `wallbreak run`.")
        for place in (*reversed(folder.parents), folder):
            file = stack.enter_context(_file(home, os.fspath(place)))
            if _holder(file) == os.environ.get(ASSIGNMENT, "-"):
                break  # An agent has started this run, so its changes are part of that agent's attempt.
            if not await _lock(file, fcntl.LOCK_EX if place == folder else fcntl.LOCK_SH, deadline):
                other = f" ({name})" if (name := _holder(file)) else ""
                raise UsageError(
                    f"Another `wallbreak run`{other} is working in {place}{'' if other else ' or below it'}, and a "
                    "rollback could not tell its changes from this one's. Wait for it, or use `git worktree add`."
                )
            file.truncate(0)
            with suppress(OSError):  # On a full disk the lock still holds, without its holder's name.
                os.write(file.fileno(), assignment.encode() if place == folder else b"")
            held.append(file)
        yield [file.fileno() for file in held]


async def is_free(home: Path, assignment: str) -> bool:
    """Whether no launcher of this home runs the assignment, and none of a dead one's processes is left."""
    with _file(home, assignment) as file:
        return await _lock(file, fcntl.LOCK_EX, time.monotonic() + 1.5)


def _file(home: Path, name: str) -> IO[str]:
    return (private_folder(home, "locks") / hashlib.sha256(os.fsencode(name)).hexdigest()[:24]).open("a+")


def _holder(file: IO[str]) -> str:
    file.seek(0)
    return file.read()


async def _lock(file: IO[str], kind: int, deadline: float) -> bool:
    while True:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(0.1)
        else:
            return True
