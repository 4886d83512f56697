"""Which of a folder's files belong in a snapshot."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from wallbreak.errors import WallbreakError
from wallbreak.local.disk import DRAFT_SUFFIX
from wallbreak.protocol import secret_files
from wallbreak.snapshots.git import Git

CACHES = frozenset(
    {".hypothesis", ".import_linter_cache", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox", ".venv"}
    | {"__pycache__", "node_modules"}
)
"""Folders that are left out, but for any files in them that git tracks."""
MAX_FILE_BYTES = 100_000_000
"""A larger file is left out, so that one data set or build product does not cost the whole snapshot."""

SECRETS = secret_files.SECRETS
"""Left out of a folder that is not in a repository, where nobody has had a reason to ignore them."""


class TooLarge(WallbreakError):
    code = "too_large"


class Listing:
    def __init__(self, folder: Path, home: Path, *, secrets: bool, max_files: int, max_bytes: int) -> None:
        self._folder = folder
        self._home = f"{home.relative_to(folder)}/" if home.is_relative_to(folder) else None
        patterns = [*CACHES, f"*{DRAFT_SUFFIX}", *(() if secrets else SECRETS)]
        self._excludes = [f"--exclude={pattern}" for pattern in patterns]
        self._max_files, self._max_bytes = max_files, max_bytes
        self._real_parents: dict[str, bool] = {}

    def files(self, git: Git) -> set[str]:
        """The files and links that `git` tracks or does not ignore, relative to the folder."""
        found: set[str] = set()
        size = 0
        for path, bytes_ in self._walk(git, ""):
            size += 0 if path in found else bytes_  # In a merge, git lists a file once for each side.
            found.add(path)
            if len(found) > self._max_files or size > self._max_bytes:
                limit = f"{self._max_bytes / 1e6:g} MB" if size > self._max_bytes else f"{self._max_files:,} files"
                raise TooLarge(
                    f"{self._folder} is too large to snapshot: it passed {limit} at {path}. "
                    "Add data and build output to .gitignore, or work in a smaller folder."
                )
        return found

    def size(self, path: str) -> int | None:
        """None unless a snapshot can hold what is at the path."""
        parent = path.rpartition("/")[0]
        if parent not in self._real_parents:  # A tracked file's folder may since have become a link.
            self._real_parents[parent] = Path(os.path.realpath(self._folder / parent)) == self._folder / parent
        try:
            status = os.lstat(f"{self._folder}/{path}")
        except OSError:
            return None
        readable = stat.S_ISREG(status.st_mode) and os.access(f"{self._folder}/{path}", os.R_OK)
        fits = self._real_parents[parent] and status.st_size <= MAX_FILE_BYTES
        return status.st_size if fits and (readable or stat.S_ISLNK(status.st_mode)) else None

    def _walk(self, git: Git, prefix: str) -> Iterator[tuple[str, int]]:
        for name in git.names("ls-files", "-z", "--cached", "--others", "--exclude-standard", *self._excludes):
            path = prefix + name.removesuffix("/")
            if self._home and f"{path}/".startswith(self._home):
                continue
            if (size := self.size(path)) is not None:
                yield path, size
            elif self._real_parents[path.rpartition("/")[0]] and os.path.lexists(self._folder / path / ".git"):
                # A submodule or a clone: its files count like any others.
                yield from self._walk(Git(self._folder / path), f"{path}/")
