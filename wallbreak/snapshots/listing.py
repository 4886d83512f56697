"""Which of a folder's files belong in a snapshot."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from wallbreak.errors import WallbreakError
from wallbreak.local.disk import DRAFT_SUFFIX
from wallbreak.snapshots.git import Git

CACHES = frozenset(
    {".hypothesis", ".import_linter_cache", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox", ".venv"}
    | {"__pycache__", "node_modules"}
)
"""Folders that are always left out."""

SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.key", "*.pem", "*.p12", "*.pfx", "*.jks", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *(".ssh", ".aws", ".gnupg"),
)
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

    def _walk(self, git: Git, prefix: str) -> Iterator[tuple[str, int]]:
        real_parents: dict[str, bool] = {}
        for name in git.names("ls-files", "-z", "--cached", "--others", "--exclude-standard", *self._excludes):
            path = prefix + name.removesuffix("/")
            if not CACHES.isdisjoint(path.split("/")) or (self._home and f"{path}/".startswith(self._home)):
                continue
            parent = path.rpartition("/")[0]
            if parent not in real_parents:  # A tracked file's folder may since have become a link.
                real_parents[parent] = Path(os.path.realpath(self._folder / parent)) == self._folder / parent
            try:
                status = os.lstat(f"{self._folder}/{path}")
            except (FileNotFoundError, NotADirectoryError):
                continue
            if not real_parents[parent]:
                continue
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield path, status.st_size
            elif (self._folder / path / ".git").exists():  # A submodule or a clone: its files count like any others.
                yield from self._walk(Git(self._folder / path), f"{path}/")
