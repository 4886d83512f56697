"""What the three background processes cost: memory at work, and CPU time and writes while a session is open but idle.

They are started as a user's are, with the default settings, and the work is a coding agent's session through the hook.
The project has a lesson, so the embedding model is asked when the session starts and at the wall that ends it. Its
process counts as the worker's. It needs Linux. Exits 1 if they ever hold more than 300 MB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import psutil

from benchmarks.hook import HOOK, OUTPUT, PROGRAMS, event
from wallbreak.protocol.lessons import Lesson, identified
from wallbreak.settings import Settings
from wallbreak.store import Store

LIMIT_MB = 300
CALLS = 60
SETTLE = 25
"""Seconds after which the embedding model has been let go."""
ERROR = "KeyError: 'customer_id'"
NAMES = {"server": "pid", "worker": "worker_pid", "gateway": "gateway_pid"}


def family(pid: int) -> list[psutil.Process]:
    return [process := psutil.Process(pid), *process.children(recursive=True)]


def memory(pids: list[int], kind: str = "rss") -> list[float]:
    """Megabytes. RSS counts a library's pages in each process that uses them, and PSS shares them out."""
    read = psutil.Process.memory_info if kind == "rss" else psutil.Process.memory_full_info
    return [sum(getattr(read(process), kind) for process in family(pid)) / 1e6 for pid in pids]


def spent(pids: list[int]) -> list[tuple[float, int]]:
    """CPU seconds, and bytes written to storage."""
    return [(sum(it.cpu_times()[:4]), it.io_counters().write_bytes) for it in map(psutil.Process, pids)]


def send(folder: str, env: dict[str, str], name: str, **fields: object) -> None:
    subprocess.run(HOOK, env=env, input=event(folder, name, **fields), capture_output=True, check=True)


def calls(folder: str, env: dict[str, str], count: int, *, fail: bool = False) -> None:
    for number in range(count):
        command = "python report.py" if fail else f"grep -rn name_{number} src"
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"call-{fail}-{number}"}
        send(folder, env, "PreToolUse", **call)
        if fail:
            send(folder, env, "PostToolUseFailure", **call, error=f"Exit code 1\n{ERROR}")
        else:
            send(folder, env, "PostToolUse", **call, tool_response={"stdout": f"{number}\n{OUTPUT}"})


def peak_during(pids: list[int], work: Callable[[], object]) -> list[float]:
    with ThreadPoolExecutor() as threads:
        working, peak = threads.submit(work), memory(pids)
        while not wait([working], 0.1).done:
            peak = max(peak, memory(pids), key=sum)
    working.result()
    return peak


def row(name: str, values: list[float], digits: int = 0) -> None:
    print(f"{name:32}", *(f"{value:9.{digits}f}" for value in (*values, sum(values))), flush=True)


def measure(pids: list[int], folder: str, env: dict[str, str], idle: float) -> float:
    print(f"{'':32}", *(f"{name:>9}" for name in (*NAMES, "together")))
    send(folder, env, "SessionStart", source="startup")
    send(folder, env, "UserPromptSubmit", prompt="Find the names.")
    time.sleep(SETTLE)
    before = spent(pids)
    time.sleep(idle)
    used = [(new[0] - old[0], new[1] - old[1]) for old, new in zip(before, spent(pids), strict=True)]
    row("RSS when idle, MB", memory(pids))
    row("Idle CPU seconds a minute", [seconds * 60 / idle for seconds, _ in used], 2)
    row("Idle kB written a minute", [written * 60 / idle / 1e3 for _, written in used])
    row("RSS at work, at most, MB", peak_during(pids, lambda: calls(folder, env, CALLS)))
    row("PSS after that, MB", memory(pids, "pss"))
    row(
        "RSS at a wall, at most, MB",
        peak := peak_during(pids, lambda: (calls(folder, env, 3, fail=True), time.sleep(4))),
    )
    row("PSS after that, MB", memory(pids, "pss"))
    return sum(peak)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.laptop", description=__doc__)
    parser.add_argument("--idle", type=float, default=30, metavar="SECONDS")
    idle = parser.parse_args().idle
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
        env |= {"WALLBREAK_HOME": home, "TEMPORAL_CONFIG_FILE": os.devnull}

        def wallbreak(*args: str) -> dict:
            command = [PROGRAMS / "wallbreak", *args, "--json"]
            return json.loads(subprocess.run(command, env=env, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)

        with closing(Store(Settings(home=Path(home)))) as store:
            store.learn([identified(Lesson(id="", problem=ERROR, fix="Use account_id", project=folder))])
        try:
            started = wallbreak("server", "start")
            peak = measure([started[key] for key in NAMES.values()], folder, env, idle)
            shown = wallbreak("status", "claude-code-bench")
            assert (shown["steps"], [len(wall["lessons"]) for wall in shown["walls"]]) == (CALLS + 3, [1]), shown
        finally:
            wallbreak("server", "stop")
    print(f"The limit at work is {LIMIT_MB} MB of RSS: {'met' if peak <= LIMIT_MB else 'MISSED'}")
    return int(peak > LIMIT_MB)


if __name__ == "__main__":
    sys.exit(main())
