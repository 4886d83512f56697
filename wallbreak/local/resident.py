"""The embedded server together with its worker."""

import os
import sys
import time
from pathlib import Path

from wallbreak.errors import Unavailable
from wallbreak.local.daemon import Daemon
from wallbreak.local.dev_server import EmbeddedServer, Running
from wallbreak.local.disk import private_folder, write_file

ASSIGNMENT = "WALLBREAK_ASSIGNMENT"
"""Set for a driven agent's processes. It names their assignment, and marks them as not the operator."""
_START_SECONDS = 90


class Resident:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.server = EmbeddedServer(home)
        self.worker = Daemon("worker", home)
        self._ready = home / "run" / "worker.ready"
        self._stopped = home / "run" / "stopped"

    def start(self, env: dict[str, str]) -> Running:
        """Returns once both answer. `env` is added to the environment of a worker that has to be started."""
        self._stopped.unlink(missing_ok=True)
        return self._bring_up(env)

    def _bring_up(self, env: dict[str, str]) -> Running:
        running = self.server.start()
        deadline = time.monotonic() + _START_SECONDS
        inherited = {name: value for name, value in os.environ.items() if name != ASSIGNMENT}
        ours = {"WALLBREAK_HOME": str(self.home), "TEMPORAL_ADDRESS": running.address}
        command = [sys.executable, "-P", "-m", "wallbreak", "worker", "--resident"]
        pid = self.worker.start(command, inherited | env | ours)
        while (serving := self._serving()) != f"{pid} {running.address}":
            if serving.startswith(f"{pid} "):  # It still polls the port that the server had before.
                self.worker.stop()
                return self._bring_up(env)
            if self.worker.pid() != pid or time.monotonic() > deadline:
                raise Unavailable(
                    f"The worker did not start. Its log, {self.worker.log}, ends:\n{self.worker.last_words()}"
                )
            time.sleep(0.02)
        return running

    def restart(self, env: dict[str, str]) -> None:
        """Brings back whichever has crashed. What a person has stopped stays stopped."""
        if not self._stopped.exists():
            self._bring_up(env)

    def stop(self) -> bool:
        """The worker goes first, so that it can flush. False if neither was running."""
        private_folder(self.home, "run")
        self._stopped.touch()
        return any([self.worker.stop(grace=30), self.server.stop()])

    def mark_ready(self, address: str) -> None:
        """Called by the worker."""
        private_folder(self.home, "run")
        write_file(self._ready, f"{os.getpid()} {address}".encode(), 0o600)

    def _serving(self) -> str:
        return self._ready.read_text() if self._ready.exists() else ""
