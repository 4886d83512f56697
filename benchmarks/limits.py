"""CPU time and peak memory far past each limit, through the Python client, the hook and `audit`.

Each row has its ratio to the same path with ordinary input, measured just before it. It needs Linux and 3 GB of memory.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tests.limits import inputs
from wallbreak import AsyncAssignment, testing
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.errors import UsageError

GB = 1 << 30
CAP_MB = 512
WALLBREAK = (sys.executable, "-m", "wallbreak")
MEASURE = """import resource, subprocess, sys
code, used = subprocess.call(sys.argv[1:]), resource.getrusage(resource.RUSAGE_CHILDREN)
print("", code, used.ru_utime + used.ru_stime, used.ru_maxrss)"""
"""A child's peak starts from its parent's, so its parent must be small."""


def row(name: str, seconds: float, floor: float, megabytes: float) -> None:
    print(f"| {name} | {seconds:.3f} | {seconds / floor:,.0f} | {megabytes:.0f} |", flush=True)


def process(folder: Path, command: Iterable[str], pieces: Iterable[bytes] = ()) -> tuple[float, float]:
    """CPU seconds and peak resident megabytes. It is an error to run out of memory."""
    env = os.environ | {"WALLBREAK_HOME": str(folder), "WALLBREAK_TIMEOUT": "25"}
    measured = (sys.executable, "-c", MEASURE, *inputs.capped(CAP_MB, *command))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(measured, cwd=folder, env=env, **pipes) as child:
        child.stdin.writelines(pieces)
        said = child.communicate()[0]
    code, seconds, kilobytes = map(float, said.split()[-3:])
    if code not in (0, 2) or b"wallbreak-hook:" in said:
        sys.exit(said.decode()[-2000:])
    return seconds, kilobytes / 1024


def audit(folder: Path) -> None:
    (folder / "sound").write_text(json.dumps(inputs.run("sound")))
    for name, bomb in inputs.bombs(GB).items():
        (folder / "bomb").write_bytes(bomb)
        floor, _ = process(folder, (*WALLBREAK, "audit", "--json", "sound"))
        seconds, peak = process(folder, (*WALLBREAK, "audit", "--json", "bomb"))
        row(f"`audit`, gzipped: {name}", seconds, floor, peak)


def hook(folder: Path) -> None:
    command = (sys.executable, "-m", "wallbreak.hook", "claude-code")
    event = {"hook_event_name": "PostToolUse", "session_id": "s", "cwd": str(folder), "tool_name": "Bash"}
    event["tool_response"] = ["FILLER"]
    Gateway(folder).start()
    try:
        for name, filler in {"a huge result": b"x" * 79 + b"\\n", "one endless array": b"1,"}.items():
            floor, _ = process(folder, command, inputs.around(event, filler, 0))
            seconds, peak = process(folder, command, inputs.around(event, filler, GB))
            row(f"Hook: {name}", seconds, floor, peak)
    finally:
        process(folder, (*WALLBREAK, "server", "stop"))


async def client(folder: Path) -> None:
    """Each value is a call's arguments and its result. Memory is what Python allocates beyond the value."""

    async def step(job: AsyncAssignment, value: Any) -> float:
        started = time.thread_time()
        tool = "bash" if isinstance(value, dict) and "command" in value else "put"
        await job.check(tool, value)
        await job.report(tool, value, value)
        return time.thread_time() - started

    with testing.server(folder / "temporal") as address:
        async with testing.harness(address, folder / "home", embedding_model="none") as live:
            values, times = inputs.values(GB), {}
            for name, value in values.items():
                async with live.assignment("Measure it.") as job:
                    floor = sum([await step(job, {"path": f"{number}.py"}) for number in range(20)]) / 20
                    times[name] = await step(job, value), floor
            partners, started = [f"p{number}" for number in range(10_000)], time.thread_time()
            with suppress(UsageError):
                live.assignment("Measure it.", partners=partners)
                sys.exit("10,000 partners were not refused")
            refusing = time.thread_time() - started
            tracemalloc.start()  # For good: stopping it beside the SDK's threads can crash CPython (gh-128679).
            for name, value in values.items():
                async with live.assignment("Measure it.") as job:
                    before = tracemalloc.get_traced_memory()[0]
                    tracemalloc.reset_peak()
                    await step(job, value)
                    row(f"Client: {name}", *times[name], (tracemalloc.get_traced_memory()[1] - before) / inputs.MB)
            print(f"\n10,000 partners are refused in {1000 * refusing:.2f} ms")


def main() -> None:
    print("| Input | CPU s | Times ordinary input | Peak MB |\n|---|---|---|---|")
    for measure in (audit, hook, lambda folder: asyncio.run(client(folder))):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
