"""Undoing a write to a single file, wherever it is."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import private_folder, write_file
from wallbreak.protocol.model import Value
from wallbreak.protocol.undo import FileAction
from wallbreak.snapshots.contents import LINK, Content
from wallbreak.snapshots.listing import TooLarge
from wallbreak.snapshots.set_aside import SetAside

FOLDER = "backups"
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

    @property
    def absent(self) -> bool:
        return self.sha256 is None and self.link is None

    def same_as(self, other: "FileState") -> bool:
        return (self.sha256, self.mode, self.link) == (other.sha256, other.mode, other.link)


class FileBackups:
    """Copies of files under the home, each named by the hash of its bytes."""

    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self._folder = self.home / FOLDER

    def save(self, path: Path) -> FileState:
        """Keep the file's bytes, up to 100 MB. Call it before a write, and again after."""
        with self._turn(path):
            state, data = _read(path)
            if self.has(state):
                (self._folder / str(state.sha256)).touch()  # Backups are pruned by age.
            elif state.sha256:
                write_file(self._folder / state.sha256, data, 0o600)
            return state

    def action(self, path: Path, before: FileState, after: FileState, now: FileState) -> FileAction | None:
        """What undoing a write does to a file that is as `now`. None if it needs nothing."""
        if now.same_as(before):
            return None
        # A write that replaced a link did not change the file that the link led to.
        replaced = before.link not in (None, now.link)
        target_changed = replaced and not state_of(path.parent / str(before.link)).but(link=before.link).same_as(before)
        if target_changed or not now.same_as(after):
            return FileAction.CONFLICT
        return FileAction.REMOVE if before.absent else FileAction.RECREATE if now.absent else FileAction.RESTORE

    def restore(
        self, path: Path, before: FileState, after: FileState, aside: SetAside, *, force: bool = False
    ) -> FileAction | None:
        """Puts the file back as `before`, and can be run again. Unless forced, it stops at a conflict."""
        with self._turn(path):
            now = state_of(path)
            action = self.action(path, before, now if force else after, now)
            if action is FileAction.CONFLICT and not force:
                return action
            if action:
                self._put_back(path, before, now, aside)
            for created in _real(path).parents[: before.missing_parents]:
                with suppress(OSError):
                    created.rmdir()
            return FileAction.RESTORE if action is FileAction.CONFLICT else action

    def has(self, state: FileState) -> bool:
        return state.sha256 is not None and (self._folder / Path(state.sha256).name).exists()

    def _put_back(self, path: Path, before: FileState, now: FileState, aside: SetAside) -> None:
        place = _real(path.parent) / path.name
        if before.link is not None and before.link != now.link:
            aside.replace(place, Content(LINK, os.fsencode(before.link)), clear=True)
            return
        content = None
        if before.sha256 and before.mode is not None:
            content = Content(stat.S_IFREG | before.mode, self._saved(before.sha256, path))
        aside.replace(place if before.link is None else _real(path), content, clear=True)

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
            with FileLock(private_folder(self.home, FOLDER) / "lock"):
                yield
        except OSError as error:
            raise WallbreakError(f"Cannot use {error.filename or path}: {error.strerror}.") from error


def state_of(path: Path) -> FileState:
    """The file as it is, with no backup made. What cannot be backed up has a state that no backup has."""
    try:
        return _read(path)[0]
    except (UsageError, TooLarge):
        return FileState(sha256="unread")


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
