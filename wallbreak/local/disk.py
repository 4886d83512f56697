"""Writes that a crash cannot leave half done, locks between processes, and folders that only their owner can read."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

from wallbreak.errors import WallbreakError
from wallbreak.local import systems

DRAFT_SUFFIX = ".wallbreak-draft"


def private_folder(home: Path, *names: str) -> Path:
    """The folder `home/names...`. Each level from home down is created 0700 if it is missing."""
    try:
        for depth in range(len(names) + 1):
            home.joinpath(*names[:depth]).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise WallbreakError(
            f"Cannot create {error.filename}: {error.strerror}. Set WALLBREAK_HOME to a folder that you can write to."
        ) from error
    return home.joinpath(*names)


def write_file(path: Path, data: bytes, mode: int | None, *, alone: bool = False) -> None:
    """Replace `path` in one step. With no mode, the umask decides. Of several writers at once, the last wins.

    A writer that is `alone`, by a lock of its own, also clears the draft that a killed one has left.
    """
    with _draft_of(path, alone) as draft:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if mode is not None:
                draft.chmod(mode)
            os.fsync(descriptor)


def locked(home: Path, folder: str, name: str) -> AbstractContextManager[object]:
    """A lock between processes, which waits its turn. It is a file in one of the home's private folders."""
    from filelock import FileLock  # Slow to import, and not needed by a command that finds everything running.

    return FileLock(private_folder(home, folder) / f"{name}.lock")


def try_lock(file: IO[Any]) -> bool:
    """Takes an exclusive lock, unless another open file has it. Closing the file or dying releases it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            # Windows lets nobody else read a locked byte, so the lock is on one far past the end.
            position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
            os.lseek(file.fileno(), 2**31 - 2, os.SEEK_SET)
            try:
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            finally:
                os.lseek(file.fileno(), position, os.SEEK_SET)
        elif systems.POSIX:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def write_link(path: Path, target: str, *, alone: bool = False) -> None:
    """Replace `path` with a symbolic link in one step."""
    with _draft_of(path, alone) as draft:
        draft.symlink_to(target)


@contextmanager
def _draft_of(path: Path, alone: bool) -> Iterator[Path]:
    name = f"{zlib.crc32(os.fsencode(path.name)):08x}" if alone else os.urandom(8).hex()
    draft = path.with_name(f".{name}{DRAFT_SUFFIX}")
    draft.unlink(missing_ok=True)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
