"""Calling git so that neither the caller's environment nor the user's hooks take part."""

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from wallbreak.errors import WallbreakError

_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")

# Any other GIT_* variable, such as those set inside a hook, could point git at the wrong index or repository.
_INHERITED = ("GIT_CEILING_DIRECTORIES", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")


class GitError(WallbreakError):
    code = "git"


@dataclass(frozen=True)
class Git:
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    hold_fds: Sequence[int] = ()
    """Locks that must last as long as git does, even if its caller is killed."""

    def run(self, *args: str, stdin: bytes = b"", accept: Collection[int] = (0,)) -> bytes:
        code, output, errors = self.attempt(*args, stdin=stdin)
        if code not in accept:
            raise self._failure(args, errors)
        return output

    def attempt(self, *args: str, stdin: bytes = b"") -> tuple[int, bytes, bytes]:
        """The exit code, the output and the errors."""
        with self._start(args, subprocess.PIPE) as process:
            output, errors = process.communicate(stdin)
        return process.returncode, output, errors

    def line(self, *args: str) -> str:
        return os.fsdecode(self.run(*args).removesuffix(b"\n"))

    def names(self, *args: str) -> Iterator[str]:
        """The NUL-ended names that git prints, as they come. Closing the iterator ends git."""
        with tempfile.TemporaryFile() as errors:
            with self._start(args, errors) as process:
                assert process.stdout is not None
                rest = b""
                while data := os.read(process.stdout.fileno(), 1 << 16):
                    *names, rest = (rest + data).split(b"\0")
                    yield from map(os.fsdecode, names)
            if process.returncode:
                errors.seek(0)
                raise self._failure(args, errors.read())

    @contextmanager
    def _start(self, args: Sequence[str], errors: int | IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_") or name in _INHERITED}
        try:
            process = subprocess.Popen(
                ["git", *_NO_PROGRAMS, "-C", self.cwd, *args],
                env={**env, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", **self.env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                pass_fds=self.hold_fds,
            )
        except OSError as error:
            raise GitError(f"Snapshots need git, which cannot be run ({error.strerror}). Put it on PATH.") from error
        with process:
            try:
                yield process
            except BaseException:
                process.terminate()
                raise

    def _failure(self, args: Sequence[str], errors: bytes) -> GitError:
        return GitError(f"git {args[0]} failed in {self.cwd}: {errors.decode(errors='replace').strip()[-500:]}")


def nul_ended(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
