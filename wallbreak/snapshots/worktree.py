"""Snapshots of a folder as git trees, and the differences between two of them."""

import hashlib
import io
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wallbreak.errors import UnknownId, UsageError, WallbreakError
from wallbreak.local.disk import private_folder
from wallbreak.protocol.steps import Change
from wallbreak.snapshots.contents import LINK, Content, ContentChange
from wallbreak.snapshots.git import Git, GitError, nul_ended
from wallbreak.snapshots.listing import Listing

FOLDER = "trees"
REFS = "refs/wallbreak"
MAX_FILES = 50_000
MAX_BYTES = 500_000_000
MAX_CHANGES = 1_000
MAX_CHANGE_BYTES = 1_000_000
MAX_CHANGES_BYTES = 16_000_000

# This file outranks every .gitattributes.
_EXACT_BYTES = "* -text -eol -crlf -filter -ident -working-tree-encoding\n"
_NO_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class _Gits(NamedTuple):
    ours: Git
    """Works in a git directory under home, with an index of its own and none of the user's settings."""
    theirs: Git
    """Says what is ignored, and holds the refs: the user's repository, if there is one."""
    in_repository: bool


class _Blob(NamedTuple):
    mode: int
    id: str


class _Difference(NamedTuple):
    path: str
    before: _Blob | None
    after: _Blob | None


class WorkTree:
    """A snapshot holds the exact bytes of tracked and untracked files, whether each is executable, and links.

    It leaves out ignored and huge files, caches, folders and home. In a repository it adds objects, and refs under
    `refs/wallbreak/`, and touches nothing else. Elsewhere it lives under home and leaves out secrets too.
    Paths are relative to the folder. Every method blocks.
    """

    def __init__(
        self,
        folder: Path,
        home: Path,
        *,
        leave_out: Iterable[Path] = (),
        max_files: int = MAX_FILES,
        max_bytes: int = MAX_BYTES,
    ) -> None:
        self.folder = folder.resolve()
        self.home = home.resolve()
        self.own_paths = {os.path.relpath(path.resolve(), self.folder) for path in (*leave_out, home)}
        self._max_files, self._max_bytes = max_files, max_bytes
        self.state = self.home / FOLDER / hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:24]

    def files(self) -> set[str]:
        """Those that belong in a snapshot. Raises `TooLarge` past the limits."""
        with self._open() as gits:
            return self._listing(gits).files(gits.theirs) - self.own_paths

    def files_left(self, snapshot: str) -> set[str]:
        """Those of the snapshot's files that are still there. None are if it has been lost."""
        with self._open() as gits, suppress(GitError):
            listing, names = self._listing(gits), gits.ours.names("ls-tree", "-r", "-z", "--name-only", snapshot)
            return {path for path in names if listing.size(path) is not None}
        return set()

    def snapshot(self, files: set[str] | None = None) -> str:
        """The id of a tree that holds the files as they are, by default all that belong in it."""
        files = self.files() if files is None else files
        with self._open() as gits:
            index = Path(gits.ours.env["GIT_DIR"], "index")
            index.with_suffix(".lock").unlink(missing_ok=True)  # Left by a crash: we hold the real lock.
            try:
                return _write_tree(gits.ours, files)
            except GitError:  # The index is only a cache, and `git gc` may have removed objects that it names.
                index.unlink(missing_ok=True)
                return _write_tree(gits.ours, files)

    def keep(self, name: str, snapshots: Collection[str], commits: Collection[str] = ()) -> None:
        """Protects snapshots and the repository's commits from `git gc`, with refs under `refs/wallbreak/<name>/`."""
        with self._open() as gits:
            for git, ids in ((gits.theirs, snapshots), (Git(self.folder), commits)):
                if orders := "".join(f"update {REFS}/{name}/{id_} {id_}\n" for id_ in ids):
                    git.run("update-ref", "--stdin", stdin=orders.encode())

    def release(self, name: str) -> None:
        """Deletes the refs that `keep` made. Outside a repository, the objects that nothing keeps go too."""
        with self._open() as gits:
            for git in filter(None, (gits.theirs, self.repository())):
                orders = git.run("for-each-ref", "--format=delete %(refname)", f"{REFS}/{name}")
                git.run("update-ref", "--stdin", stdin=orders)
            if not gits.in_repository:
                gits.ours.run("prune", "--expire=1.day.ago")

    def changed(self, before: str, after: str) -> list[str]:
        with self._open() as gits:
            return [difference.path for difference in self._differences(gits.ours, before, after)]

    def changes(self, before: str, after: str) -> list[Change]:
        """The changed text files, whole: at most 1,000, of 1 MB each and 16 MB in all, the smallest first if not all
        fit. Bytes that are not UTF-8 are replaced, in paths too."""
        with self._open() as gits:
            differences = [
                difference
                for difference in self._differences(gits.ours, before, after)
                if all(blob.mode != LINK for blob in _sides(difference))
                and len({blob and blob.id for blob in (difference.before, difference.after)}) == 2
            ]
            edits = _edits(gits.ours, _within_bounds(gits.ours, differences))
        return [
            Change(
                path=_text(os.fsencode(path)),
                before=_text(old.data) if old else "",
                after=_text(new.data) if new else None,
            )
            for path, old, new in edits
            if not any(entry and b"\0" in entry.data for entry in (old, new))
        ]

    def edits(self, before: str, after: str) -> list[ContentChange]:
        """Every changed file, with its bytes on both sides."""
        with self._open() as gits:
            return _edits(gits.ours, self._differences(gits.ours, before, after))

    def repository(self) -> Git | None:
        """The user's repository, if the folder is part of one by now."""
        return Git(self.folder) if _is_in_repository(Git(self.folder)) else None

    def _listing(self, gits: _Gits) -> Listing:
        return Listing(
            self.folder, self.home, secrets=gits.in_repository, max_files=self._max_files, max_bytes=self._max_bytes
        )

    @contextmanager
    def _open(self) -> Iterator[_Gits]:
        import fcntl  # Not at the top: the plugin imports this module on Windows too.

        if not self.folder.is_dir():
            raise UsageError(f"{self.folder} is not a folder.")
        if self.folder == self.home:
            raise UsageError(f"{self.folder} is Wallbreak's home. Set WALLBREAK_HOME to a folder of its own.")
        private_folder(self.home, FOLDER, self.state.name)
        try:
            with (self.state / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield self._connect(Git(self.folder, hold_fds=[lock.fileno()]))
        except OSError as error:
            raise WallbreakError(f"Cannot use {error.filename or self.folder}: {error.strerror}.") from error

    def _connect(self, git: Git) -> _Gits:
        def ours(directory: Path, **env: str) -> Git:
            return replace(git, env={"GIT_DIR": str(directory), "GIT_WORK_TREE": str(self.folder), **env})

        private = self.state / "private.git"
        # A folder that began outside a repository keeps its snapshots here, even after `git init`.
        if not private.exists() and _is_in_repository(git):
            object_format, objects = git.line("rev-parse", "--show-object-format", "--git-path", "objects").split(
                "\n", 1
            )
            directory = _created(self.state / f"{object_format}.git", object_format)
            return _Gits(ours(directory, GIT_OBJECT_DIRECTORY=str(self.folder / objects), **_NO_CONFIG), git, True)
        # With no index, every file is untracked, so the ignore rules decide about all of them.
        lister = ours(_created(private, "sha1"), GIT_INDEX_FILE=str(private / "no-index"))
        return _Gits(ours(private, **_NO_CONFIG), lister, False)

    def _differences(self, git: Git, before: str, after: str) -> list[_Difference]:
        for tree in (before, after):
            if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", tree) or git.attempt("cat-file", "-e", tree)[0]:
                raise UnknownId(
                    f"{self.folder} has no snapshot {tree[:64]!r}. "
                    "`git gc` removes those that no ref keeps, and all go with their repository."
                )
        fields = git.names("diff-tree", "-r", "-z", "--no-renames", before, after)
        differences = []
        for summary in fields:
            old_mode, new_mode, old_id, new_id, status = summary.removeprefix(":").split()
            old = None if status == "A" else _Blob(int(old_mode, 8), old_id)
            differences.append(
                _Difference(next(fields), old, None if status == "D" else _Blob(int(new_mode, 8), new_id))
            )
        return differences


def _is_in_repository(git: Git) -> bool:
    """A folder that its enclosing repository ignores, and tracks nothing in, is not part of it."""
    if git.attempt("rev-parse", "--is-inside-work-tree")[1].strip() != b"true":
        return False
    prefix = git.line("rev-parse", "--show-prefix")
    return not prefix or git.attempt("check-ignore", "--quiet", ".")[0] != 0


def _created(directory: Path, object_format: str) -> Path:
    if not directory.exists():
        draft = directory.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        git = Git(directory.parent, _NO_CONFIG)
        git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", str(draft))
        git.run("config", "--file", str(draft / "config"), "core.ignoreCase", "false")
        (draft / "info").mkdir()
        (draft / "info/attributes").write_text(_EXACT_BYTES)
        draft.rename(directory)
    return directory


def _write_tree(git: Git, files: set[str]) -> str:
    if gone := set(git.names("ls-files", "-z")) - files:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_ended(gone))
    git.run("update-index", "--add", "--remove", "-z", "--stdin", stdin=nul_ended(sorted(files)))
    return git.line("write-tree")


def _sides(difference: _Difference) -> list[_Blob]:
    return [blob for blob in (difference.before, difference.after) if blob]


def _ids(differences: Iterable[_Difference]) -> bytes:
    return "".join({f"{blob.id}\n" for difference in differences for blob in _sides(difference)}).encode()


def _header(line: bytes) -> tuple[str, int]:
    id_, kind, *size = line.decode().split()
    if kind != "blob":
        raise GitError(f"The snapshot has lost object {id_}. `git gc` removes those that no ref keeps.")
    return id_, int(size[0])


def _within_bounds(git: Git, differences: list[_Difference]) -> list[_Difference]:
    sizes = dict(map(_header, git.run("cat-file", "--batch-check", stdin=_ids(differences)).splitlines()))
    measured = [([sizes[blob.id] for blob in _sides(difference)], difference) for difference in differences]
    chosen: list[_Difference] = []
    total = 0
    for sides, difference in sorted(measured, key=lambda pair: max(pair[0])):
        total += sum(sides)
        if max(sides) > MAX_CHANGE_BYTES or total > MAX_CHANGES_BYTES or len(chosen) == MAX_CHANGES:
            break
        chosen.append(difference)
    return sorted(chosen, key=lambda difference: difference.path)


def _edits(git: Git, differences: list[_Difference]) -> list[ContentChange]:
    stream = io.BytesIO(git.run("cat-file", "--batch", stdin=_ids(differences)))
    data = {}
    while line := stream.readline():
        id_, size = _header(line)
        data[id_] = stream.read(size)
        stream.read(1)

    def content(blob: _Blob | None) -> Content | None:
        return Content(blob.mode, data[blob.id]) if blob else None

    return [ContentChange(path, content(before), content(after)) for path, before, after in differences]


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")
