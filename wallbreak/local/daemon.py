"""A background process that outlives its starter, one for each name and home."""

import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wallbreak.errors import Unavailable
from wallbreak.local.disk import locked, private_folder
from wallbreak.local.polling import polls

MARK = "_WALLBREAK_DAEMON"
"""Set in a daemon's environment. A guard spares such a process: it serves everyone, even if an agent started it."""

_LOG_BYTES = 10_000_000

# The process records its own pid, so the record is made even if its starter is killed at that moment.
_RECORD_AND_RUN = 'echo $$ > "$0" && exec "$@"'


def is_daemon() -> bool:
    """Whether this is one of the processes that stay in the background of a person's machine."""
    return MARK in os.environ


class Daemon:
    """Starts, finds and stops one background process of a home.

    The process inherits a lock on its pid record, and the kernel releases that lock when the process dies.

    A pid counts only while the lock is held, so one left by a crash or a reboot is never believed or signalled.
    The command must not close descriptors that it did not open.
    """

    def __init__(self, name: str, home: Path) -> None:
        self.name = name
        self.home = home.absolute()
        self.log = self.home / "logs" / f"{name}.log"
        self._record = self.home / "run" / f"{name}.pid"

    def pid(self) -> int | None:
        """The pid, if it is running."""
        recorded = self._locked_record()
        if not recorded:
            return None
        with suppress(ProcessLookupError):
            # A child may hold the lock after the daemon itself has died.
            if os.getsid(int(recorded)) == int(recorded):
                return int(recorded)
        return None

    def start(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> int:
        """Start `argv` in `home`, unless the daemon is running. Returns its pid, without waiting for it to be ready."""
        if pid := self.pid():
            return pid
        with locked(self.home, "run", self.name):
            return self._settled_pid() or self._spawn(argv, os.environ if env is None else env)

    def while_alive(self, pid: int, seconds: float) -> Iterator[float]:
        """Like `polls`, for a caller that waits for it to be ready. It also ends when this process does."""
        for left in polls(seconds):
            yield left
            if self.pid() != pid:
                return

    def stop(self, grace: float = 15) -> bool:
        """Ask it to end, and kill it after `grace` seconds. Returns once it has gone; False if it was not running."""
        if not self._record.exists():
            return False
        with locked(self.home, "run", self.name):
            pid = self._settled_pid()
            if pid is None:
                return False
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
                os.kill(pid, signal.SIGCONT)
                if not self._ends_within(grace):
                    os.killpg(pid, signal.SIGKILL)
            if not self._ends_within(30):
                raise Unavailable(f"The {self.name} process (pid {pid}) did not end when killed. Check its disk.")
            return True

    def last_words(self) -> str:
        """The end of the log, for an error message."""
        try:
            with self.log.open("rb") as log:
                log.seek(max(0, self.log.stat().st_size - 2000))
                return "\n".join(log.read().decode(errors="replace").strip().splitlines()[-5:])
        except FileNotFoundError:
            return ""

    def failure(self, what: str) -> Unavailable:
        """The error for a start that has failed: `what` happened, and the end of the log."""
        return Unavailable(f"{what} Its log, {self.log}, ends:\n{self.last_words()}")

    def _locked_record(self) -> str | None:
        """The record if its lock is held. It is empty for a moment while the process starts."""
        try:
            with self._record.open() as record:
                import fcntl  # Windows has none, and no record either.

                try:
                    fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return record.read().strip()
        except (FileNotFoundError, NotADirectoryError):
            pass
        return None

    def _settled_pid(self) -> int | None:
        if all(self._locked_record() == "" for _ in polls(30)):
            raise Unavailable(f"The {self.name} process did not record its pid. See {self.log}.")
        return self.pid()

    def _ends_within(self, seconds: float) -> bool:
        return any(self.pid() is None for _ in polls(seconds))

    def _spawn(self, argv: Sequence[str], env: Mapping[str, str]) -> int:
        import fcntl

        program = shutil.which(argv[0], path=env.get("PATH"))
        if program is None:
            raise Unavailable(f"Cannot start the {self.name} process: {argv[0]} is missing or not executable.")
        private_folder(self.home, "logs")
        if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
            self.log.replace(self.log.with_suffix(".log.1"))
        self._record.unlink(missing_ok=True)  # A new file has a new lock, whoever still holds the old one.
        with self._record.open("x") as record, self.log.open("ab") as log:
            fcntl.flock(record, fcntl.LOCK_EX)
            # Above the standard streams, which the caller may have closed, and those that a shell script may reuse.
            lock = fcntl.fcntl(record, fcntl.F_DUPFD_CLOEXEC, 10)
            try:
                process = subprocess.Popen(
                    ["/bin/sh", "-c", _RECORD_AND_RUN, self._record, Path(program).absolute(), *argv[1:]],
                    cwd=self.home,
                    env={**env, MARK: self.name},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[lock],
                    start_new_session=True,
                )
            finally:
                os.close(lock)
        threading.Thread(target=process.wait, name=f"reap-{self.name}", daemon=True).start()
        self._settled_pid()
        return process.pid
