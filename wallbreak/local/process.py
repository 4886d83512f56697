"""Running an agent or a check so that none of its processes outlives the run."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from wallbreak.errors import UsageError
from wallbreak.local import daemon, guard, systems
from wallbreak.protocol.model import Value

HEAD_BYTES = 64 * 1024
TAIL_BYTES = 192 * 1024
_READ_BYTES = 64 * 1024
_ADOPTS_ORPHANS = sys.platform == "linux"


class Finished(Value):
    exit_code: int
    """As in a shell: 124 at the time limit, 127 if it could not start, 128 plus the number of a fatal signal."""
    output: str
    """Standard output and error together. The middle of a long one is left out."""
    timed_out: bool = False


class Guarded:
    """One run of a command. Every process that it starts ends when the command exits, at the time limit, when `run`
    is cancelled, and when this process dies in any way.

    `env` is the whole environment; None means this process's. `on_output` gets whole lines, one or more at a time.
    `hold_fds` stay open, out of the command's reach, until all its processes have gone. To pass a lock on in this
    way, release it by closing its descriptor: an explicit unlock would release the guard's copy too.
    Call every method from the event loop's thread.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: str | None = None,
        timeout: float | None = None,
        hold_fds: Sequence[int] = (),
        on_output: Callable[[str], None] | None = None,
    ) -> None:
        systems.require_posix("Running a command under a guard")
        if not argv:
            raise UsageError("The command is empty. Name a program to run.")
        self._job = {
            "argv": [os.fspath(argument) for argument in argv],
            "cwd": None if cwd is None else os.fspath(cwd),
            "env": {name: value for name, value in (os.environ if env is None else env).items() if name != daemon.MARK},
            "stdin": stdin,
            "timeout": timeout,
            "spare": daemon.MARK,
            "psutil": None if _ADOPTS_ORPHANS else _folder_of("psutil"),
        }
        self._hold_fds = tuple(hold_fds)
        self._on_output = on_output
        self._orders: asyncio.StreamWriter | None = None
        self._thawed = asyncio.Event()
        self._thawed.set()

    def freeze(self) -> None:
        """Stop its processes and its clock. A command that has not started waits for `thaw`."""
        self._thawed.clear()
        self._order(guard.FREEZE)

    def thaw(self) -> None:
        self._thawed.set()
        self._order(guard.THAW)

    async def run(self) -> Finished:
        """Returns, or passes a cancellation on, only when every process has gone."""
        await self._thawed.wait()
        ours, theirs = socket.socketpair()
        with theirs:
            reports, orders = await asyncio.open_unix_connection(sock=ours)
            try:
                process = self._start_guard(theirs)
            except OSError as error:
                orders.close()
                return Finished(exit_code=guard.NOT_STARTED, output=f"Cannot start a process: {error}\n")
        assert process.stdout is not None
        with process.stdout:
            output = _Output(process.stdout.fileno(), self._on_output)
            self._orders = orders
            self._order(json.dumps(self._job | {"launcher": os.getpid()}).encode() + b"\n")
            if not self._thawed.is_set():
                self._order(guard.FREEZE)
            result = asyncio.create_task(_result(reports, process))
            try:
                exit_code, timed_out = await asyncio.shield(result)
            except asyncio.CancelledError:
                self._orders = None
                with suppress(OSError):
                    ours.shutdown(socket.SHUT_WR)
                await asyncio.shield(result)
                raise
            finally:
                self._orders = None
                orders.transport.abort()
                output.close()
        return Finished(exit_code=exit_code, output=output.text(), timed_out=timed_out)

    def _start_guard(self, line: socket.socket) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", guard.__file__],
            stdin=line.fileno(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=self._hold_fds,
            start_new_session=True,  # A kill aimed at the launcher's group must miss the guard.
        )

    def _order(self, order: bytes) -> None:
        if self._orders and not self._orders.is_closing():
            self._orders.write(order)


async def run_in_shell(command: str, *, cwd: Path | str, timeout: float) -> Finished:
    """Runs a check in the system's shell. Windows has no guard, so there a check can outlive a killed caller."""
    if systems.POSIX:
        return await Guarded(["/bin/sh", "-c", command], cwd=cwd, timeout=timeout).run()
    import psutil

    def run() -> Finished:
        with tempfile.TemporaryFile() as output:
            try:
                check = psutil.Popen(
                    command, shell=True, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output
                )
                exit_code, timed_out = check.wait(timeout), False
            except psutil.TimeoutExpired:
                for member in (*check.children(recursive=True), check):
                    with suppress(psutil.Error):
                        member.kill()
                exit_code, timed_out = guard.TIMED_OUT, True
            except OSError as error:
                return Finished(exit_code=guard.NOT_STARTED, output=f"Cannot start a process: {error}\n")
            output.seek(max(0, output.seek(0, os.SEEK_END) - HEAD_BYTES - TAIL_BYTES))
            return Finished(exit_code=exit_code, output=output.read().decode(errors="replace"), timed_out=timed_out)

    return await asyncio.to_thread(run)


def _folder_of(package: str) -> str:
    spec = find_spec(package)
    assert spec is not None
    return str(Path(str(spec.origin)).parent.parent)


async def _result(reports: asyncio.StreamReader, process: subprocess.Popen[bytes]) -> tuple[int, bool]:
    """The exit code, and whether time ran out."""
    reported: dict[str, int] = {}
    with suppress(ConnectionError):
        while "exit_code" not in reported and (line := await reports.readline()):
            reported |= json.loads(line)
    if "exit_code" not in reported and "pid" in reported:  # The guard itself was killed.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(reported["pid"], signal.SIGKILL)
    while process.poll() is None:  # noqa: ASYNC110 (It is exiting, and a thread could queue behind long work.)
        await asyncio.sleep(0.002)
    return reported.get("exit_code", 128 + signal.SIGKILL), bool(reported.get("timed_out"))


class _Output:
    """Reads a pipe as it fills, and keeps its head and tail."""

    def __init__(self, pipe: int, listener: Callable[[str], None] | None) -> None:
        self._pipe = pipe
        self._listener = listener
        self._kept = bytearray()
        self._dropped = 0
        self._unfinished = b""
        os.set_blocking(pipe, False)
        asyncio.get_running_loop().add_reader(pipe, self._read)

    def close(self) -> None:
        """Take what the pipe holds, without waiting for its end: a process out of the guard's reach may have it."""
        asyncio.get_running_loop().remove_reader(self._pipe)
        for _ in range(32):
            if not self._read():
                break
        self._tell(self._unfinished)

    def text(self) -> str:
        if not self._dropped:
            return self._kept.decode(errors="replace")
        head, tail = self._kept[:HEAD_BYTES], self._kept[HEAD_BYTES:]
        # One line that fills either part has to be cut where it is.
        head = head[: head.rfind(b"\n") + 1] or head
        tail = tail[tail.find(b"\n") + 1 :] or tail
        left_out = self._dropped + len(self._kept) - len(head) - len(tail)
        gap = f"\n[... {left_out:,} bytes left out ...]\n".encode()
        return (head.removesuffix(b"\n") + gap + tail).decode(errors="replace")

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if not data:
            asyncio.get_running_loop().remove_reader(self._pipe)
            return False
        self._kept += data
        if (excess := len(self._kept) - HEAD_BYTES - TAIL_BYTES) > 0:
            del self._kept[HEAD_BYTES : HEAD_BYTES + excess]
            self._dropped += excess
        if self._listener:
            data = self._unfinished + data
            end = data.rfind(b"\n") + 1 or (len(data) if len(data) > _READ_BYTES else 0)
            self._unfinished = data[end:]
            self._tell(data[:end])
        return True

    def _tell(self, lines: bytes) -> None:
        if lines and self._listener:
            try:
                self._listener(lines.decode(errors="replace"))
            except Exception as error:  # A broken display must not cost the agent its work.
                self._listener = None
                asyncio.get_running_loop().call_exception_handler({"message": "on_output failed", "exception": error})
