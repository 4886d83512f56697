"""What a snapshot does not hold: permissions, folders, the files that it leaves out, and the repository's own state."""

import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wallbreak.snapshots.git import Git
from wallbreak.snapshots.listing import CACHES

MAX_LEFT_OUT = 50_000
"""Left-out files that are noted one by one. Past that, a left-out folder is noted as a whole."""
USUAL_MODES = (0o100644, 0o100755)
INDEX = "the index"


@dataclass
class Survey:
    """A folder at one moment, beside its snapshot. No file is read for it. Paths are relative to the folder."""

    modes: dict[str, int] = field(default_factory=dict)
    """Of the files in the snapshot whose permissions git does not keep."""
    folders: dict[str, int] = field(default_factory=dict)
    """Each with its permissions."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Each file or folder that has no part in the snapshot, with a stamp that a rename keeps and a write changes."""
    unopened: list[str] = field(default_factory=list)
    """Folders whose contents are not noted: caches, repositories' own, and the very large."""
    refs: dict[str, str] = field(default_factory=dict)
    """`HEAD`, each branch and tag, and `INDEX`, with their hashes."""
    stash: dict[str, str] = field(default_factory=dict)
    """Each stashed commit, newest first, with its message."""

    def substance(self) -> set[str]:
        """What is left out, but for folders that are known to hold no file."""
        leaves = {*self.left_out.keys() - self.folders, *self.unopened}
        return self.left_out.keys() & {*leaves, *(parent for path in leaves for parent in parents(path))}


def take(folder: Path, files: Collection[str], skipped: Collection[str], repository: Git | None) -> Survey:
    """`files` are those in the snapshot, and `skipped` are Wallbreak's own."""
    survey = Survey()
    holding = {parent for path in files for parent in parents(path)}
    queue = [""]
    for prefix in queue:
        if prefix and prefix[:-1] not in holding:
            name = prefix.split("/")[-2]
            if name in CACHES or name == ".git" or len(survey.left_out) > MAX_LEFT_OUT:
                survey.unopened.append(prefix[:-1])
                continue
        for path, status in _entries(folder, prefix):
            if path in skipped:
                continue
            if stat.S_ISDIR(status.st_mode):
                survey.folders[path] = stat.S_IMODE(status.st_mode)
                queue.append(f"{path}/")
            if path not in files and path not in holding:
                survey.left_out[path] = _stamp(status)
            elif stat.S_ISREG(status.st_mode) and status.st_mode not in USUAL_MODES:
                survey.modes[path] = status.st_mode
    if repository:
        survey.refs, survey.stash = _refs(repository), stash(repository)
    return survey


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, innermost first."""
    while path := path.rpartition("/")[0]:
        yield path


def stamp(path: Path) -> str:
    """Empty if there is nothing at the path."""
    try:
        return _stamp(path.lstat())
    except OSError:
        return ""


def stash(repository: Git) -> dict[str, str]:
    listed = repository.line("stash", "list", "--format=%H %gs")
    return dict(line.partition(" ")[::2] for line in listed.split("\n") if line)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def _entries(folder: Path, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    with suppress(OSError), os.scandir(folder / prefix) as entries:  # It may be unreadable, or just have gone.
        for entry in entries:
            with suppress(OSError):
                yield prefix + entry.name, entry.stat(follow_symlinks=False)


def _refs(repository: Git) -> dict[str, str]:
    listed = os.fsdecode(repository.run("show-ref", "--head", "--heads", "--tags", accept=(0, 1)))
    refs = {name: commit for commit, _, name in (line.partition(" ") for line in listed.splitlines())}
    return refs | {INDEX: hashlib.sha256(repository.run("ls-files", "--stage", "-z")).hexdigest()}
