"""The process that stands between a launcher and its command, and leaves nothing of the command alive.

It runs as a script, and imports nothing of Wallbreak. Standard input is a socket to the launcher, which sends one line
of JSON and then single bytes: FREEZE or THAW. When it closes, for whatever reason, the command is ended. The guard
answers with lines of JSON: the command's pid, and its result once every process has gone.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

FREEZE, THAW = b"f", b"t"
TIMED_OUT, NOT_STARTED = 124, 127

_GRACE_SECONDS = 1.0
"""Between SIGTERM and SIGKILL: enough for a tool to remove its lock file."""
_TRACK_SECONDS = 2.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_LAUNCHER = 0


class ProcessTree:
    """A command and its descendants, on Linux. There the guard adopts orphans, so all of them are below it."""

    def __init__(self, leader: int, spared_mark: str) -> None:
        self.leader = leader
        self.exit_code: int | None = None
        self.frozen = False
        self._spared_mark = spared_mark

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.leader:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self.exit_code = code if code >= 0 else 128 - code

    def freeze(self) -> None:
        self.frozen = True
        stopped: set[int] = set()
        while (reached := self._signal(signal.SIGSTOP)) - stopped:  # One may have forked since the last look.
            stopped |= reached

    def thaw(self) -> None:
        self.frozen = False
        self._signal(signal.SIGCONT)

    def end(self) -> None:
        if not self.frozen and self._signal(signal.SIGTERM):
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline and self._signal(0):
                time.sleep(0.01)
                self.reap()
        while self._signal(signal.SIGKILL):
            time.sleep(0.01)
            self.reap()

    def _signal(self, number: int) -> set[int]:
        """Signal every member once. Returns those that were reached: another user's process cannot be."""
        reached = set()
        for target in self._descendants():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(target, number)
                reached.add(target)
        return reached

    def _descendants(self) -> list[int]:
        guard = os.getpid()
        children = defaultdict(list)
        for entry in Path("/proc").iterdir():
            if entry.name.isdigit():
                with suppress(OSError, ValueError):
                    state, parent = (entry / "stat").read_bytes().rpartition(b")")[2].split()[:2]
                    if state != b"Z" or int(parent) == guard:  # Another parent may never reap its dead.
                        children[int(parent)].append(int(entry.name))
        found = [guard]
        for pid in found:
            found.extend(child for child in children.pop(pid, []) if not self._is_spared(child))
        return found[1:]

    def _is_spared(self, pid: int) -> bool:
        mark = f"\0{self._spared_mark}=".encode()
        try:
            return pid != self.leader and mark in b"\0" + Path(f"/proc/{pid}/environ").read_bytes()
        except OSError:
            return False


class TrackedTree(ProcessTree):
    """A command and its descendants, on macOS.

    There an orphan goes to init, so it is known by its group, a variable or an earlier look.
    """

    MARK = f"_WALLBREAK_GUARD_{os.getpid()}_{time.time_ns()}"

    def __init__(self, leader: int, spared_mark: str) -> None:
        super().__init__(leader, spared_mark)
        self._known: set[Any] = set()
        self._looked_at = time.monotonic()

    def reap(self) -> None:
        super().reap()
        if time.monotonic() - self._looked_at > _TRACK_SECONDS:
            self._descendants(by_variable=False)

    def _descendants(self, *, by_variable: bool = True) -> list[int]:
        import psutil

        children, found = defaultdict(list), set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.status() != psutil.STATUS_ZOMBIE or process.ppid() == os.getpid():
                    children[process.ppid()].append(process)
                    is_ours = process in self._known or os.getpgid(process.pid) == self.leader
                    if is_ours or (by_variable and self.MARK in process.environ()):
                        found.add(process)

        def with_descendants(processes: list[Any]) -> set[Any]:
            seen = set(processes)
            for process in processes:
                processes += (new := set(children[process.pid]) - seen)
                seen |= new
            return seen

        members, spared = with_descendants([*found, *children[os.getpid()]]), []
        for process in members:
            with suppress(psutil.Error, OSError):
                if process.pid != self.leader and self._spared_mark in process.environ():
                    spared.append(process)
        self._known, self._looked_at = members - with_descendants(spared), time.monotonic()
        return [process.pid for process in self._known]


def _watch(tree: ProcessTree, timeout: float | None, orders: bytes, wakeups: int, launcher: int) -> bool:
    """Return when the command should be ended: True if that is for its time limit."""
    left = float("inf") if timeout is None else timeout
    while True:
        if orders.endswith(FREEZE):
            tree.freeze()
        elif orders.endswith(THAW) and tree.frozen:
            tree.thaw()
        tree.reap()
        # The socket alone is not enough: a fork of the launcher would keep it open.
        if tree.exit_code is not None or os.getppid() != launcher:
            return False
        if left <= 0 and not tree.frozen:
            return True
        since = time.monotonic()
        ready = select.select([_LAUNCHER, wakeups], [], [], 0.5 if tree.frozen else min(0.5, left))[0]
        if not tree.frozen:
            left -= time.monotonic() - since
        if wakeups in ready and set(os.read(wakeups, 4096)) - {signal.SIGCHLD}:
            return False
        orders = b""
        if _LAUNCHER in ready and not (orders := _receive()):
            return False


def _receive() -> bytes:
    try:
        return os.read(_LAUNCHER, 1 << 20)
    except ConnectionError:
        return b""


def _report(**fields: int) -> None:
    with suppress(OSError):
        os.write(_LAUNCHER, json.dumps(fields).encode() + b"\n")


def _feed(pipe: IO[bytes], text: str) -> None:
    with suppress(OSError), pipe:
        pipe.write(text.encode(errors="replace"))


def _signals_as_bytes() -> int:
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return readable


def main() -> None:
    received = [b""]
    while b"\n" not in received[-1]:
        received.append(_receive())
        if not received[-1]:
            return
    line, _, orders = b"".join(received).partition(b"\n")
    job = json.loads(line)
    wakeups = _signals_as_bytes()
    libc = ctypes.CDLL(None)
    if adopts := job["psutil"] is None:
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    else:
        sys.path.append(job["psutil"])
        job["env"][TrackedTree.MARK] = "1"
    try:
        command = subprocess.Popen(
            job["argv"],
            cwd=job["cwd"],
            env=job["env"],
            stdin=subprocess.DEVNULL if job["stdin"] is None else subprocess.PIPE,
            start_new_session=True,
            preexec_fn=(lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)) if adopts else None,
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        where = f" in {job['cwd']}" if job["cwd"] and getattr(error, "filename", None) == job["cwd"] else ""
        os.write(1, f"Cannot start {job['argv'][0]!r}{where}: {cause}\n".encode(errors="replace"))
        _report(exit_code=NOT_STARTED, timed_out=False)
        return
    tree = (ProcessTree if adopts else TrackedTree)(command.pid, job["spare"])
    try:
        _report(pid=command.pid)
        if command.stdin:
            threading.Thread(target=_feed, args=(command.stdin, job["stdin"]), daemon=True).start()
        timed_out = _watch(tree, job["timeout"], orders, wakeups, job["launcher"])
    finally:
        tree.end()
    # A check that is cut off has not passed, even if it answers SIGTERM with exit code 0.
    code = TIMED_OUT if timed_out else tree.exit_code
    _report(exit_code=128 + signal.SIGKILL if code is None else code, timed_out=timed_out)


if __name__ == "__main__":
    main()
    os._exit(0)  # The thread that feeds standard input may be stuck in a write.
