"""Runs the real `wallbreak` program in a home and a project of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.support import forked
from tests.support.waiting import until
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.local.resident import Resident
from wallbreak.settings import Settings


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.project = folder / "project"
        self.project.mkdir(exist_ok=True)
        self.resident = Resident(self.home)
        self.env = {
            **os.environ,
            "WALLBREAK_HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "COLUMNS": "200",
        }
        self._started = []

    def settings(self, **changes):
        """For a client in the test's own process."""
        return Settings().but(**{"home": self.home, "project": str(self.project), "timeout": 30} | changes)

    def run(self, *args, env=None, stdin=""):
        done = forked.run(list(map(str, args)), cwd=self.project, env=self.env | (env or {}), stdin=stdin, timeout=180)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *args):
        done = self.run(*args, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def spawn(self, *args, env=None, log=None):
        """Starts it in the background. What it prints goes to the file at `.log`."""
        log = log or self.folder / f"process-{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                ["wallbreak", *map(str, args)],
                cwd=self.project,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self._started.append(process)
        return process

    def kill_worker(self):
        self._kill(self.resident.worker.pid)

    def kill_server(self):
        self._kill(lambda: (running := self.resident.server.running()) and running.pid)

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()
        Gateway(self.home).stop()
        if self.resident.worker.pid():
            self.kill_worker()
        if self.resident.server.running():
            self.kill_server()
        self.resident.stop()

    @staticmethod
    def _kill(find):
        pid = until(find)
        os.kill(pid, signal.SIGKILL)
        until(lambda: find() != pid)
