import sys
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import until

AGENT = Path(__file__).parents[1] / "support" / "scripted_agent.py"
CHECK = "test -f ok || { echo 'AssertionError: the file ok is missing'; exit 1; }"


class Driven:
    """One assignment, named "job", under `wallbreak run`."""

    def __init__(self, machine):
        self.machine = machine
        self.kept = machine.folder / "prompts"
        machine.env["PROMPTS"] = str(self.kept)

    def command(self, script, *flags, done=CHECK):
        checks = ("--done", done) if done else ()
        return ("run", "Make the check pass", "--id", "job", *checks, *flags, "--", sys.executable, AGENT, script)

    def prompts(self):
        return [path.read_text() for path in sorted(self.kept.glob("*.txt"))]

    def lingering(self):
        until((self.kept / "pids").exists)
        processes = [psutil.Process(int(pid)) for pid in (self.kept / "pids").read_text().split()]
        (self.kept / "pids").unlink()
        return processes

    @staticmethod
    def gone(processes):
        def dead(process):
            try:
                return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        return until(lambda: all(map(dead, processes)))


@pytest.fixture
def driven(machine):
    return Driven(machine)
