"""Snapshots of a folder as git trees, and undoing the difference between two of them."""

import fcntl
import hashlib
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wallbreak.errors import UnknownId, UsageError, WallbreakError
from wallbreak.local.disk import Conflict, private_folder
from wallbreak.protocol.steps import Change
from wallbreak.snapshots.git import Git, GitError, nul_ended
from wallbreak.snapshots.listing import SECRETS, Listing, TooLarge
from wallbreak.snapshots.restoring import LINK, Edit, Entry, Restoration

__all__ = ["Conflict", "TooLarge", "WorkTree"]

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
    mode: str
    id: str


class _Difference(NamedTuple):
    path: str
    before: _Blob | None
    after: _Blob | None


class WorkTree:
    """A snapshot holds the exact bytes of tracked and untracked files, whether each is executable, and links.

    It leaves out ignored files, caches, empty folders and home. In a repository it adds objects, and refs under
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
        self._left_out = {os.path.relpath(path.resolve(), self.folder) for path in leave_out}
        self._max_files, self._max_bytes = max_files, max_bytes
        self._state = self.home / "trees" / hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:24]

    def snapshot(self, keep: str | None = None) -> str:
        """The id of a tree that holds the folder as it is. `keep` names a ref that protects it from `git gc`."""
        with self._open() as gits:
            listing = Listing(
                self.folder, self.home, secrets=gits.in_repository, max_files=self._max_files, max_bytes=self._max_bytes
            )
            index = Path(gits.ours.env["GIT_DIR"], "index")
            index.with_suffix(".lock").unlink(missing_ok=True)  # Left by a crash: we hold the real lock.
            files = listing.files(gits.theirs) - self._left_out
            try:
                tree = _write_tree(gits.ours, files)
            except GitError:  # The index is only a cache, and `git gc` may have removed objects that it names.
                index.unlink(missing_ok=True)
                tree = _write_tree(gits.ours, files)
            if keep is not None:
                gits.theirs.run("update-ref", _ref(keep), tree)
            return tree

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

    def restore(self, before: str, after: str) -> list[str]:
        """Undo what changed from `before` to `after`, and keep later changes. Returns the paths that it changed.

        It can be run again, after success or a crash. If a later change would be lost, it changes nothing and raises
        `Conflict`. A file that was ignored at the time of `before` is never deleted.
        """
        with self._open() as gits:
            differences = self._differences(gits.ours, before, after)
            unseen = self._ignored_then(gits, before, [entry.path for entry in differences if entry.before is None])
            edits = _edits(gits.ours, [entry for entry in differences if entry.path not in unseen])
            return Restoration(self.folder, gits.ours, self._state / f"merged-{before}-{after}.json").undo(edits)

    @contextmanager
    def _open(self) -> Iterator[_Gits]:
        if not self.folder.is_dir():
            raise UsageError(f"{self.folder} is not a folder.")
        if self.folder == self.home:
            raise UsageError(f"{self.folder} is Wallbreak's home. Set WALLBREAK_HOME to a folder of its own.")
        private_folder(self.home, "trees", self._state.name)
        try:
            with (self._state / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield self._connect(Git(self.folder, hold_fds=[lock.fileno()]))
        except OSError as error:
            raise WallbreakError(f"Cannot use {error.filename or self.folder}: {error.strerror}.") from error

    def _connect(self, git: Git) -> _Gits:
        def ours(directory: Path, **env: str) -> Git:
            return replace(git, env={"GIT_DIR": str(directory), "GIT_WORK_TREE": str(self.folder), **env})

        private = self._state / "private.git"
        # A folder that began outside a repository keeps its snapshots here, even after `git init`.
        if not private.exists() and _is_in_repository(git):
            object_format, objects = git.line("rev-parse", "--show-object-format", "--git-path", "objects").split(
                "\n", 1
            )
            directory = _created(self._state / f"{object_format}.git", object_format)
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
            old = None if status == "A" else _Blob(old_mode, old_id)
            differences.append(_Difference(next(fields), old, None if status == "D" else _Blob(new_mode, new_id)))
        return differences

    def _ignored_then(self, gits: _Gits, before: str, added: list[str]) -> set[str]:
        """Those of the paths that `before` would have left out. They look new, but may have been there all along."""
        if not added:
            return set()
        empty = gits.ours.line("hash-object", "-w", "-t", "tree", "--stdin")
        rules = [
            entry for entry in self._differences(gits.ours, empty, before) if Path(entry.path).name == ".gitignore"
        ]
        top = Path(gits.theirs.line("rev-parse", "--show-toplevel"))
        inside = self.folder.relative_to(top)
        with tempfile.TemporaryDirectory() as scratch:
            then = Path(scratch, inside)
            then.mkdir(parents=True, exist_ok=True)
            for parent in inside.parents:
                if (top / parent / ".gitignore").is_file():
                    shutil.copyfile(top / parent / ".gitignore", Path(scratch, parent, ".gitignore"))
            for path, _, entry in _edits(gits.ours, rules):
                (then / path).parent.mkdir(parents=True, exist_ok=True)
                (then / path).write_bytes(entry.data if entry else b"")
            if not gits.in_repository:
                with (then / ".gitignore").open("a") as rule_file:
                    rule_file.write("".join(f"\n{pattern}" for pattern in SECRETS))
            env = {"GIT_DIR": gits.theirs.line("rev-parse", "--absolute-git-dir"), "GIT_WORK_TREE": scratch}
            asked = nul_ended(f"./{path}" for path in added)  # A leading colon would be read as pathspec magic.
            ignored = Git(then, env).run("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, accept=(0, 1))
        return {os.fsdecode(path).removeprefix("./") for path in ignored.split(b"\0")}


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


def _ref(keep: str) -> str:
    """Any text makes a valid ref, and no ref is a folder of another."""
    name = re.sub(r"[^A-Za-z0-9_-]", lambda match: f"%{ord(match[0]):02X}", keep)
    return f"refs/wallbreak/{name if 0 < len(name) <= 200 else hashlib.sha256(name.encode()).hexdigest()}"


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


def _edits(git: Git, differences: list[_Difference]) -> list[Edit]:
    stream = io.BytesIO(git.run("cat-file", "--batch", stdin=_ids(differences)))
    data = {}
    while line := stream.readline():
        id_, size = _header(line)
        data[id_] = stream.read(size)
        stream.read(1)

    def entry(blob: _Blob | None) -> Entry | None:
        return Entry(blob.mode, data[blob.id]) if blob else None

    return [Edit(path, entry(before), entry(after)) for path, before, after in differences]


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")
