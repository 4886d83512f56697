"""The processes under test: a file-backed Temporal server, workers, a user's worker, the gateway and the rest."""

import asyncio
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.chaos import ledger, programs, shop
from tests.chaos.disk import Disk
from tests.chaos.network import Network
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.local.temporal_program import LOOPBACK, find_program, free_port, server_command

_SETTINGS = """
embedding_model = "none"
history_limit = 60
recovery_timeout = 10
timeout = 2
digest_window = 3
console_url = ""
store = "{store}"
notify.default = "{webhook}"
inverses.cancel_order = "tests.chaos.outside:cancel_order"
"""
_SERVICES = {"worker": (2, programs.command, "worker"), "host": (1, shop.serve)}
"""How many of each are kept running, and what they run."""


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.disk = Disk(self.home)
        self.network = Network()
        self.gateway = Gateway(self.home)
        self.port = free_port()
        self._forks = multiprocessing.get_context("forkserver")
        self._forked = []
        self._server = None

    def configure(self, webhook, store):
        """Points this process, and so all that it starts, at this cluster and at nothing else."""
        for name in list(os.environ):
            if name.startswith(("WALLBREAK_", "TEMPORAL_", "OTEL_")) or name.lower().endswith("_proxy"):
                del os.environ[name]
        os.environ.update(
            WALLBREAK_HOME=str(self.home),
            TEMPORAL_ADDRESS=f"{LOOPBACK}:{self.network.relay(self.port)}",
            TEMPORAL_CONFIG_FILE=os.devnull,
            TMPDIR=str(self.folder / "tmp"),
            PYTHONPATH=str(Path(__file__).parents[2]),
            PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **{ledger.VARIABLE: str(self.folder / "ledger.jsonl")},
        )
        for name in ("logs", "projects", "tmp"):
            (self.folder / name).mkdir()
        (self.home / "wallbreak.toml").write_text(_SETTINGS.format(webhook=webhook, store=store))
        self._forks.set_forkserver_preload([programs.__name__, shop.__name__, "tests.chaos.harmless"])

    def project(self, name):
        (folder := self.folder / "projects" / name).mkdir()
        return folder

    def fork(self, role, program, *args, folder=None, log=None):
        log = self.folder / "logs" / f"{log or role}.log"
        process = self._forks.Process(
            target=programs.enter, args=(folder or self.folder, log, program, *args), name=role
        )
        process.start()
        self._forked = [*filter(lambda other: other.is_alive(), self._forked), process]
        return process

    def pids(self, role):
        if role == "gateway":
            return list(filter(None, [self.gateway.daemon.pid()]))
        if role == "driver":
            return [os.getpid()]
        if role == "server":
            return [self._server.pid] if self._server and self._server.poll() is None else []
        return [process.pid for process in self._forked if process.name == role and process.is_alive()]

    def replace(self, role):
        """Starts what is missing of the server or the workers. Hooks bring back the gateway, and scripts the rest."""
        if role in _SERVICES:
            count, *program = _SERVICES[role]
            for _ in range(count - len(self.pids(role))):
                self.fork(role, *program)
        elif role == "server" and not self.pids(role):
            command = server_command(find_program(self.home), self.port, self.folder / "temporal.db", None)
            with (self.folder / "logs" / "server.log").open("ab") as log:
                self._server = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    async def stop(self, patience):
        """Asks the gateway and the workers to end. Returns a line for each process that is then left."""
        asked = set()
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while self._left():
                    # The last hook may still be starting a gateway.
                    for pid in {*self.pids("gateway"), *self.pids("worker"), *self.pids("host")} - asked:
                        asked.add(pid)
                        os.kill(pid, signal.SIGTERM)
                    await asyncio.sleep(0.2)
        return [f"{it.pid} is left running: {' '.join(it.info['cmdline'])[:200]}" for it in self._left()]

    def close(self):
        for process in filter(None, (*self._forked, self._server)):
            process.kill()
        for process in self._left():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if self._server:
            self._server.wait()
        self.network.close()
        self.disk.close()

    def _left(self):
        """Whatever this run has started, even by way of a process that has since been killed."""
        mark, server = str(self.folder / "ledger.jsonl"), self.pids("server")
        return [
            process
            for process in psutil.process_iter(["cwd", "cmdline"])
            if Path(process.info["cwd"] or "/").is_relative_to(self.folder)
            and process.pid not in server
            and _variable(process, ledger.VARIABLE) == mark
        ]


def _variable(process, name):
    with suppress(psutil.Error):
        return process.environ().get(name)
    return None
