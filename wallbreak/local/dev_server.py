"""The Temporal server that Wallbreak runs for itself, one for each home."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from wallbreak.errors import Unavailable
from wallbreak.local.daemon import Daemon
from wallbreak.local.disk import locked, write_file
from wallbreak.local.polling import polls
from wallbreak.local.systems import require_posix
from wallbreak.local.temporal_program import LOOPBACK, failure_of, find_program, free_port, is_free, server_command
from wallbreak.protocol import labels

RETENTION = "3650d"
_START_SECONDS = 90
_SET_RETENTION = ("namespace", "update", "--retention", RETENTION)
_REGISTER_LABEL = ("search-attribute", "create", "--name", labels.STATE, "--type", "Keyword")


# These are tuples, not models: every command looks for the server, and importing pydantic takes 100 ms.
class Running(NamedTuple):
    address: str
    ui_url: str
    pid: int


class _Record(NamedTuple):
    port: int
    ui_port: int
    pid: int | None = None
    """Set once this process has answered."""

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self.port}"

    def served_by(self, pid: int) -> Running:
        return Running(self.address, f"http://{LOOPBACK}:{self.ui_port}", pid)


class LocalServer:
    """Temporal's development server, run in the background with its state in a home."""

    def __init__(self, home: Path) -> None:
        self.home = home.absolute()
        self._daemon = Daemon("temporal", self.home)
        self._folder = self.home / "temporal"
        self._record = self._folder / "server.json"
        self._db = self._folder / "state.db"
        self._unborn = self._folder / "creating"
        """Exists until a new database first answers. One that was cut off before that has half a schema."""

    def running(self) -> Running | None:
        """The server, if it is up and has answered."""
        record = self._read()
        if record is None or record.pid is None or record.pid != self._daemon.pid():
            return None
        return record.served_by(record.pid)

    def address(self) -> str | None:
        """Where the server is or last was. None if it has never run."""
        record = self._read()
        return None if record is None or self._unborn.exists() else record.address

    def start(self) -> Running:
        """Start the server unless it is running, and return once it answers."""
        if running := self.running():
            return running
        require_posix(
            "The local Temporal server", "Set TEMPORAL_ADDRESS to a server, such as `temporal server start-dev`."
        )
        with locked(self.home, "temporal", "start"):
            return self.running() or self._bring_up(find_program(self.home))

    def stop(self) -> bool:
        """Stop the server and keep its state. False if it was not running."""
        if not self._folder.exists():
            return False
        with self.withdrawn() as stop:
            return stop()

    @contextmanager
    def withdrawn(self) -> Iterator[Callable[[], bool]]:
        """Gives the function that stops the server. Until the block ends, whoever wants the server waits."""
        with locked(self.home, "temporal", "start"):
            if record := self._read():
                with suppress(OSError):  # A full disk must not keep it running.
                    self._write(record._replace(pid=None))
            yield self._daemon.stop

    def _read(self) -> _Record | None:
        try:
            fields = json.loads(self._record.read_bytes())
            return _Record(int(fields["port"]), int(fields["ui_port"]), fields["pid"])
        except (OSError, ValueError, KeyError, TypeError):
            return None  # It holds nothing that a new start cannot make again.

    def _write(self, record: _Record) -> None:
        write_file(self._record, json.dumps(record._asdict()).encode(), 0o600)

    def _bring_up(self, program: Path) -> Running:
        # A port can be taken between the check and the server's bind, so an early exit gets further tries.
        for _ in range(3):
            record, pid = self._read(), self._daemon.pid()
            if record is None or pid is None:  # Otherwise its starter was killed, and the wait is ours to finish.
                self._daemon.stop()
                record = self._prepare(record)
                pid = self._daemon.start(server_command(program, record.port, self._db, record.ui_port), _environment())
            if self._answers(program, record, pid):
                self._unborn.unlink(missing_ok=True)
                self._write(record._replace(pid=pid))
                return record.served_by(pid)
        raise self._daemon.failure(f"The local Temporal server stopped as it started. Its state is in {self._folder}.")

    def _prepare(self, last: _Record | None) -> _Record:
        if self._unborn.exists() or not self._db.exists():
            self._unborn.touch()
            for part in self._folder.glob(f"{self._db.name}*"):
                part.unlink()
        record = _Record(_keep(last.port), _keep(last.ui_port)) if last else _Record(free_port(), free_port())
        self._write(record)
        return record

    def _answers(self, program: Path, record: _Record, pid: int) -> bool:
        """Wait until the server has taken its retention setting. False if it exits first."""
        cause = "it never opened its port"
        for _ in self._daemon.while_alive(pid, _START_SECONDS):
            if _listens(pid, record.port) and not (cause := _operate(program, record, *_SET_RETENTION)):
                # If this fails, assignments go without their search attribute until the next start.
                _operate(program, record, *_REGISTER_LABEL)
                return self._daemon.pid() == pid
        if self._daemon.pid() != pid:
            return False
        self._daemon.stop()
        raise Unavailable(
            f"The local Temporal server did not answer in {_START_SECONDS} s: {cause}. See {self._daemon.log}."
        )


def _operate(program: Path, record: _Record, *words: str) -> str:
    """Runs `temporal operator` on the server. Returns why it failed, or nothing."""
    command = [str(program), "operator", *words, "--address", record.address, "--namespace", "default"]
    return failure_of(command, 15, _environment())


def _keep(port: int) -> int:
    """The same port if it is free, allowing a moment for a killed server to let go of it."""
    return port if any(is_free(port) for _ in polls(1)) else free_port()


def _listens(pid: int, port: int) -> bool:
    """Whether the port is this process's. An answer on it proves less: it could be someone else's Temporal."""
    import psutil

    with suppress(psutil.Error):
        server = psutil.Process(pid)
        return any(
            connection.status == psutil.CONN_LISTEN and connection.laddr and connection.laddr.port == port
            for process in (server, *server.children(recursive=True))  # The program may be a wrapper script.
            for connection in process.net_connections("tcp4")
        )
    return False


def _environment() -> dict[str, str]:
    """The caller's keys, TEMPORAL_* and OTEL_* settings and Temporal profile are not meant for this server."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}
    return kept | {"TEMPORAL_CONFIG_FILE": os.devnull}
