"""Undoing a write to a single file, wherever it is."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import Conflict, private_folder, write_file, write_link
from wallbreak.protocol.model import Value
from wallbreak.snapshots.listing import TooLarge

__all__ = ["Conflict", "FileBackups", "FileState"]

MAX_BYTES = 100_000_000


class FileState(Value):
    """A path at one moment. The bytes stay under home, so this can go into a history."""

    sha256: str | None = None
    """None if there is no file."""
    mode: int | None = None
    link: str | None = None
    """If the path is a symbolic link, its target. The other fields then describe the file that it leads to."""
    missing_parents: int = 0
    """How many of the folders above it do not exist."""

    def same_as(self, other: "FileState") -> bool:
        return (self.sha256, self.mode, self.link) == (other.sha256, other.mode, other.link)


class FileBackups:
    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self._folder = self.home / "backups"

    def save(self, path: Path) -> FileState:
        """Keep the file's bytes, up to 100 MB. Call it before a write, and again after."""
        with self._turn(path):
            state, data = _read(path)
            if state.sha256 and not (self._folder / state.sha256).exists():
                write_file(self._folder / state.sha256, data, 0o600)
            return state

    def restore(self, path: Path, before: FileState, after: FileState) -> None:
        """Put the file back as `before`. It can be run again. Raises `Conflict` unless it is as `before` or `after`."""
        with self._turn(path):
            try:
                now, _ = _read(path)
            except (UsageError, TooLarge):
                raise Conflict(str(path)) from None
            if not now.same_as(before):
                if not now.same_as(after):
                    raise Conflict(str(path))
                self._put_back(path, before, now)
            for created in _real(path).parents[: before.missing_parents]:
                with suppress(OSError):
                    created.rmdir()

    def _put_back(self, path: Path, before: FileState, now: FileState) -> None:
        if before.link not in (None, now.link):
            # The write replaced the link, so it did not change the file that the link led to.
            if not _read(path.parent / str(before.link))[0].but(link=before.link).same_as(before):
                raise Conflict(str(path))
            path.parent.mkdir(parents=True, exist_ok=True)
            write_link(path, str(before.link))
            return
        file = path if before.link is None else _real(path)
        if before.sha256 is None:
            file.unlink()
            return
        data = self._saved(before.sha256, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_file(file, data, before.mode)

    def _saved(self, sha256: str, path: Path) -> bytes:
        with suppress(FileNotFoundError):
            data = (self._folder / Path(sha256).name).read_bytes()
            if hashlib.sha256(data).hexdigest() == sha256:
                return data
        raise WallbreakError(
            f"The backup of {path} is missing from {self._folder}, or damaged. "
            "Restore it on the machine, and with the WALLBREAK_HOME, that saved it."
        )

    @contextmanager
    def _turn(self, path: Path) -> Iterator[None]:
        try:
            with FileLock(private_folder(self.home, "backups") / "lock"):
                yield
        except OSError as error:
            raise WallbreakError(f"Cannot use {error.filename or path}: {error.strerror}.") from error


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _read(path: Path) -> tuple[FileState, bytes]:
    link = os.readlink(path) if path.is_symlink() else None  # noqa: PTH115 (A Path would tidy the target.)
    try:
        status = path.stat()
    except FileNotFoundError:
        return FileState(link=link, missing_parents=sum(not parent.exists() for parent in _real(path).parents)), b""
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{path} is not a regular file, so it cannot be backed up.")
    if status.st_size > MAX_BYTES:
        raise TooLarge(f"{path} is too large to back up: the limit is {MAX_BYTES / 1e6:g} MB.")
    data = path.read_bytes()
    return FileState(sha256=hashlib.sha256(data).hexdigest(), mode=stat.S_IMODE(status.st_mode), link=link), data
