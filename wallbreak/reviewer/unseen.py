"""Edits that no call showed, such as a script's, as far as git can tell."""

from contextlib import suppress
from pathlib import Path

from wallbreak.detect.text.source import Role, role_of
from wallbreak.protocol.steps import Change
from wallbreak.snapshots.git import Git, GitError

_FILES = 20
_BYTES = 200_000
_CODE = Role.PRODUCT | Role.TEST | Role.CONFIG | Role.SCRIPT | Role.FIXTURE


def changes(folder: Path, since: float) -> list[Change]:
    """The code that was written after that time and differs from git's index. Outside a repository there is none."""
    git, found = Git(folder), list[Change]()
    with suppress(GitError):
        for name in git.names("ls-files", "-z", "--modified", "--others", "--exclude-standard"):
            with suppress(OSError):
                path = folder / name
                about = path.lstat()
                if (
                    about.st_mtime > since
                    and about.st_size <= _BYTES
                    and role_of(name) & _CODE
                    and not path.is_symlink()
                ):
                    before = git.attempt("cat-file", "blob", f":./{name}")[1].decode(errors="replace")
                    found.append(Change(path=name, before=before, after=path.read_bytes().decode(errors="replace")))
            if len(found) >= _FILES:
                break
    return found
