"""The gateway: the resident process that is the edge for every coding agent of one home.

This module starts, finds and stops it. It imports little, so that a new gateway listens within moments: events wait in
the kernel, in order and never on disk, while the rest loads.
"""

import os
import socket
import sys
from pathlib import Path

from wallbreak import hook
from wallbreak.local.daemon import Daemon
from wallbreak.local.disk import private_folder, try_lock
from wallbreak.local.polling import polls
from wallbreak.local.resident import ASSIGNMENT

_START_SECONDS = 90
_HUNG_SECONDS = 30
_STOP_SECONDS = 15


class Gateway:
    """A handle on the gateway of one home, for any other process."""

    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self.daemon = Daemon("gateway", self.home)
        self.socket = self.home / "run" / hook.SOCKET

    def start(self, patience: float = _START_SECONDS) -> int:
        """Starts it unless it is running, and returns its pid once it answers."""
        # Gemini CLI passes a variable that is not set as an empty one.
        env = {name: value for name, value in os.environ.items() if value and name != ASSIGNMENT}
        command = [sys.executable, "-P", "-m", "wallbreak.coding.gateway.gateway", "serve", str(self.home)]
        pid = self.daemon.start(command, env | {"WALLBREAK_HOME": str(self.home)})
        if not any(self.answers(max(0.1, left)) for left in self.daemon.while_alive(pid, patience)):
            raise self.daemon.failure("The gateway does not answer.")
        return pid

    def stop(self) -> bool:
        """It first delivers or spools the steps that it holds. False if it was not running."""
        return self.daemon.stop(_STOP_SECONDS)

    def answers(self, patience: float = 2) -> bool:
        try:
            return bool(self.ask("ping", "", b"", patience))
        except OSError:
            return False

    def ask(self, what: str, client: str, body: bytes, patience: float) -> bytes:
        return hook.exchange(hook.connect(str(self.home), patience), what, client, body, patience, patience)

    def revive(self, patience: float = _HUNG_SECONDS) -> None:
        """For hooks that got no answer, of which one at a time acts."""
        with (private_folder(self.home, "run") / "revive.lock").open("w") as turn:
            if not try_lock(turn):
                return
            if pid := self.daemon.pid():
                # One that is starting, or delivering its last steps, does not answer either. It gets the same time.
                if any(self.answers(max(0.1, left)) or self.daemon.pid() != pid for left in polls(patience)):
                    return
                self.daemon.stop(grace=2)
            self.start()


def _serve(home: Path) -> None:
    os.umask(0o077)
    os.chdir(private_folder(home, "run"))  # A relative address is never too long.
    Path(hook.STARTING).touch()
    Path(hook.SOCKET).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(hook.SOCKET)
    listener.listen(socket.SOMAXCONN)
    os.chdir(home)

    from wallbreak.coding.gateway.listener import listen

    listen(listener, home)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        _serve(Path(sys.argv[2]))
    else:
        Gateway(Path(sys.argv[2])).revive()
