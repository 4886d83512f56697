"""The Temporal actions that an idle `wallbreak run` costs, by the server's own count, and how soon a pause arrives."""

import asyncio
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import psutil

from wallbreak import Operator, Settings
from wallbreak.local.temporal_program import find_program

SECONDS = 120
PAUSES = 10


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def actions(port: int) -> Counter[str]:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
        rows = re.findall(r'^action(?:_total)?\{.*?action_type="([^"]+)".*\} (\d+)', page.read().decode(), re.M)
    return sum((Counter({kind: int(count)}) for kind, count in rows), Counter())


async def until(probe: Callable[[], object]) -> None:
    async with asyncio.timeout(120):
        while not probe():  # noqa: ASYNC110 (It is another process.)
            await asyncio.sleep(0.01)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def measure(home: Path, work: Path, start: Callable[..., None]) -> None:
    port, metrics = free_port(), free_port()
    os.environ.update(TEMPORAL_ADDRESS=f"127.0.0.1:{port}", WALLBREAK_HOME=str(home), WALLBREAK_EMBEDDING_MODEL="none")
    start(find_program(home), "server", "start-dev", "--headless", f"--port={port}", f"--metrics-port={metrics}")
    await until(lambda: listens(port))
    await asyncio.sleep(3)
    start(sys.executable, "-m", "wallbreak", "worker")
    agent_command = ("sh", "-c", "echo $$ > pid.new; mv pid.new pid; exec sleep 3600")
    start(sys.executable, "-m", "wallbreak", "run", "Wait", "--id", "idle", "--", *agent_command)
    await until((work / "pid").exists)
    agent = psutil.Process(int((work / "pid").read_text()))
    await asyncio.sleep(10)

    before = actions(metrics)
    await asyncio.sleep(SECONDS)
    hourly = {kind: count * 3600 // SECONDS for kind, count in (actions(metrics) - before).items()}
    print(f"An idle run costs {sum(hourly.values())} actions an hour, counted over {SECONDS} s: {hourly}")

    delays = []
    async with Operator(settings=Settings(home=home)) as operator:
        for _ in range(PAUSES):
            asked = time.monotonic()
            await operator.pause("idle")
            await until(lambda: agent.status() == psutil.STATUS_STOPPED)
            delays.append(time.monotonic() - asked)
            await operator.resume("idle")
            await asyncio.sleep(3)
    print(f"A pause freezes the agent after {statistics.median(delays):.2f} s, and at most {max(delays):.2f} s.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        (work := Path(scratch, "work")).mkdir()

        def start(*command: str | Path) -> None:
            process = subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.terminate)

        asyncio.run(measure(Path(scratch, "home"), work, start))


if __name__ == "__main__":
    main()
