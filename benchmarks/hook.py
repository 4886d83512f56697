"""What a hook adds to a call: the whole process, against an interpreter that imports json and socket."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from pathlib import Path

from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.protocol.policy import GATE_TRUST

PROGRAMS = Path(sys.executable).parent
FLOOR = [sys.executable, "-c", "import json, socket"]
HOOK = [str(PROGRAMS / "wallbreak-hook"), "claude-code"]
LIMITS = (1.5, 3.0)
CALLS = 30
OUTPUT = "".join(f"src/module_{n}.py:{n}: def function_{n}(argument):\n" for n in range(80))


def timed(command: list[str], env: dict[str, str], event: bytes = b"") -> float:
    started = time.perf_counter()
    done = subprocess.run(command, env=env, input=event, capture_output=True, check=True)
    elapsed = time.perf_counter() - started
    assert b"deny" not in done.stdout
    return elapsed


def event(folder: str, name: str, **fields: object) -> bytes:
    return json.dumps({"session_id": "bench", "cwd": folder, "hook_event_name": name, **fields}).encode()


def healthy(folder: str, env: dict[str, str]) -> dict[str, list[float]]:
    """Calls come after the gateway's copy of the gate has expired, as a model's do, so each asks Temporal."""
    times = defaultdict(list)
    for number in range(CALLS):
        call = {"tool_name": "Bash", "tool_input": {"command": f"grep -rn name_{number} src"}}
        call["tool_use_id"] = uuid.uuid4().hex
        time.sleep(GATE_TRUST)
        timed(FLOOR, env)  # The first process after a sleep is slower, whichever it is.
        for label, body in (
            ("before a call", event(folder, "PreToolUse", **call)),
            ("after a call", event(folder, "PostToolUse", **call, tool_response={"stdout": f"{number}\n{OUTPUT}"})),
        ):
            times["floor"].append(timed(FLOOR, env))
            times[label].append(timed(HOOK, env, body))
            times["every event"].append(times[label][-1])
    return times


def broken(folder: str, env: dict[str, str], gateway: Gateway) -> dict[str, float]:
    call = event(folder, "PreToolUse", tool_name="Bash", tool_input={"command": "ls"})
    times = {"a malformed event": timed(HOOK, env, b'{"cut": "off')}
    times["a 50 MB event"] = timed(
        HOOK, env, event(folder, "PostToolUse", tool_name="Bash", tool_response="x" * 50_000_000)
    )
    pid = gateway.start()
    os.kill(pid, signal.SIGSTOP)
    times["a hung gateway"] = timed(HOOK, env, call)
    os.kill(pid, signal.SIGKILL)
    time.sleep(0.5)
    times["a killed gateway"] = timed(HOOK, env, call)
    while not gateway.answers(30):
        time.sleep(0.1)
    return times


def quantiles(times: list[float]) -> tuple[float, float]:
    return statistics.median(times), statistics.quantiles(times, n=20)[-1]


def main() -> int:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.environ["PATH"], "HOME": home, "WALLBREAK_HOME": home, "WALLBREAK_EMBEDDING_MODEL": "none"}

        def wallbreak(*args: str) -> bytes:
            return subprocess.run(
                [PROGRAMS / "wallbreak", *args], env=env, cwd=folder, capture_output=True, check=True
            ).stdout

        try:
            wallbreak("server", "start")
            timed(HOOK, env, event(folder, "UserPromptSubmit", prompt="Find the names."))
            times = healthy(folder, env)
            time.sleep(2)
            steps = json.loads(wallbreak("status", "claude-code-bench", "--json"))["steps"]
            assert steps == CALLS, f"{steps} of {CALLS} calls were recorded"
            outages = broken(folder, env, Gateway(Path(home)))
        finally:
            wallbreak("server", "stop")
    floor = quantiles(times["floor"])
    ratios = {label: [a / b for a, b in zip(quantiles(it), floor, strict=True)] for label, it in times.items()}
    print(f"{CALLS} calls, wall time, load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    print(f"{'':<16}{'median':>10}{'p95':>10}   to the floor")
    for label in ("floor", "before a call", "after a call", "every event"):
        median, p95 = quantiles(times[label])
        print(
            f"{label:<16}{median * 1e3:>7.1f} ms{p95 * 1e3:>7.1f} ms   {ratios[label][0]:.2f}, {ratios[label][1]:.2f}"
        )
    for label, seconds in outages.items():
        print(f"with {label}: {seconds:.2f} s")
    met = all(ratio <= limit for ratio, limit in zip(ratios["every event"], LIMITS, strict=True))
    print(f"The limits are {LIMITS[0]} at the median and {LIMITS[1]} at p95: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
