"""The local server together with its workers: one for each task queue, so as a rule just one."""

import os
import re
import sys
import time
from functools import cache
from pathlib import Path

from wallbreak.local import queues
from wallbreak.local.daemon import Daemon
from wallbreak.local.dev_server import LocalServer, Running
from wallbreak.local.disk import private_folder, write_file
from wallbreak.local.queues import Queue

ASSIGNMENT = "WALLBREAK_ASSIGNMENT"
"""Set for a driven agent's processes. It names their assignment, and marks them as not the operator."""
_STAND_IN = "_WALLBREAK_STAND_IN"
"""Set for a worker that a client of another queue started. It may lack a password, so its own clients replace it."""
_USUAL = Queue("wallbreak")
_START_SECONDS = 90


class Resident:
    """Starts and stops a home's local server and the worker of one task queue."""

    def __init__(self, home: Path, queue: Queue = _USUAL) -> None:
        self.home = home
        self.server = LocalServer(home)
        self.worker = Daemon("worker" if queue.task_queue == _USUAL.task_queue else f"worker-{queue.task_queue}", home)
        self._queue = queue
        self._ready = home / "run" / f"{self.worker.name}.ready"
        self._release = self._ready.with_suffix(".release")
        """Apart from the ready mark, which 0.1.0 compares whole."""
        self._stopped = home / "run" / "stopped"

    def start(self) -> Running:
        """Returns once both answer."""
        self._stopped.unlink(missing_ok=True)
        return self._bring_up()

    def restart(self, *, others: bool = False) -> None:
        """Brings back whichever has gone, unless a person has stopped them. `others` adds the other queues' workers."""
        if self._stopped.exists():
            return
        address = self._bring_up().address
        for queue in queues.known(self.home) if others else ():
            if queue.task_queue != self._queue.task_queue:
                Resident(self.home, queue)._stand_in(address)

    def stop(self) -> bool:
        """Stops every worker, so that they can flush, and then the server. False if none was running."""
        private_folder(self.home, "run")
        self._stopped.touch()
        return any([*(worker.stop(grace=30) for worker in self.workers()), self.server.stop()])

    def workers(self) -> list[Daemon]:
        """The workers of all queues that have ever run here."""
        return [Daemon(name, self.home) for name in sorted(it.stem for it in (self.home / "run").glob("worker*.pid"))]

    def mark_ready(self, address: str) -> None:
        """Called by the worker."""
        private_folder(self.home, "run")
        write_file(self._release, f"{os.getpid()} {_installed()}".encode(), 0o600)
        write_file(self._ready, f"{os.getpid()} {address}{os.environ.get(_STAND_IN, '')}".encode(), 0o600)

    def _bring_up(self) -> Running:
        running = self.server.start()
        pid = self._spawn(running.address)
        for _ in self.worker.while_alive(pid, _START_SECONDS):
            if (serving := self._serving()) == f"{pid} {running.address}" and not self._is_older(pid):
                return running
            if serving.startswith(f"{pid} "):  # It is a stand-in, an older release, or polls the server's former port.
                self.worker.stop()
                return self._bring_up()
        raise self.worker.failure("The worker did not start.")

    def _stand_in(self, address: str) -> None:
        # One that cannot start, as for a store that was mistyped once, is not tried at every slow call.
        tried = self._ready.with_suffix(".tried")
        if not self.worker.pid() and not (tried.exists() and time.time() - tried.stat().st_mtime < _START_SECONDS):
            tried.touch()
            self._spawn(address, " stand-in")

    def _spawn(self, address: str, stand_in: str = "") -> int:
        inherited = {name: value for name, value in os.environ.items() if name != ASSIGNMENT}
        ours = {"WALLBREAK_HOME": str(self.home), "TEMPORAL_ADDRESS": address, _STAND_IN: stand_in}
        command = [sys.executable, "-P", "-m", "wallbreak", "worker", "--resident"]
        return self.worker.start(command, inherited | self._queue.env | ours)

    def _serving(self) -> str:
        return self._ready.read_text() if self._ready.exists() else ""

    def _is_older(self, pid: int) -> bool:
        """Whether the worker was started before an upgrade. That of 0.1.0 leaves no record of its release."""
        recorded = _numbers(self._release.read_text() if self._release.exists() else "")
        return recorded[:1] != [pid] or recorded[1:] < _numbers(_installed())


@cache
def _installed() -> str:
    from importlib.metadata import version  # A new gateway imports this module, and must listen within moments.

    return version("wallbreak")


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
