"""Peak memory of `wallbreak audit` on a large JSON Lines file: many runs, and one long session.

    python benchmarks/audit_memory.py [--megabytes 200] [--shape runs|session|traces]... [--timeline]

Each file is generated in a temporary folder and deleted afterwards. Exits 1 if the peak reaches 300 MB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

LIMIT_MB = 300
STEPS_PER_RUN = 40
SOURCE = "".join(f"def field_{row}(record):\n    return record.get('field_{row}', {row})\n\n" for row in range(130))

Batch = tuple[int, list[dict[str, Any]]]
"""A number of steps, and the records that hold them."""


def step(number: int) -> tuple[str, str, bool]:
    """A command, its output and whether it failed: files of 8 kB are read, and one call in five is part of a loop."""
    if number % 20 >= 16:
        return "python report.py", "Traceback (most recent call last):\nKeyError: 'customer_id'", True
    name = "".join(chr(ord("g") + int(digit)) for digit in str(number))
    return f"cat src/{name}.py", f"# {name}\n{SOURCE}", False


def runs() -> Iterator[Batch]:
    for first in count(0, STEPS_PER_RUN):
        steps = [
            {"turn": turn, "tool": "bash", "args": {"command": command}, "result": output, "is_error": failed}
            for turn, (command, output, failed) in enumerate(map(step, range(first, first + STEPS_PER_RUN)))
        ]
        yield len(steps), [{"id": f"run-{first}", "task": "Build the report.", "steps": steps, "final": None}]


def session() -> Iterator[Batch]:
    """In Claude Code's format."""
    for number in count():
        command, output, failed = step(number)
        call = {"type": "tool_use", "id": f"call-{number}", "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": f"call-{number}", "content": output, "is_error": failed}
        pair = ("assistant", call), ("user", result)
        yield 1, [{"type": role, "sessionId": "long", "message": {"content": [block]}} for role, block in pair]


def traces() -> Iterator[Batch]:
    """In OTLP, with a hundred traces mixed together."""
    for number in count():
        command, output, failed = step(number // 100)
        values = {"name": "bash", "call.arguments": json.dumps({"command": command}), "call.result": output}
        span = {
            "traceId": str(number % 100),
            "spanId": str(number),
            "startTimeUnixNano": number * 10**9,
            "status": {"code": 2 if failed else 1},
            "attributes": [
                {"key": f"gen_ai.tool.{key}", "value": {"stringValue": text}} for key, text in values.items()
            ],
        }
        yield 1, [{"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}]


SHAPES = {"runs": runs, "session": session, "traces": traces}


def measure(shape: str, megabytes: int, *, timeline: bool) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path, report = Path(folder, "large.jsonl"), Path(folder, "report")
        steps, batches = 0, SHAPES[shape]()
        with path.open("wb") as file:
            while file.tell() < megabytes << 20:
                more, records = next(batches)
                steps += more
                file.writelines(json.dumps(record).encode() + b"\n" for record in records)
        with report.open("w") as output:
            command = [sys.executable, "-m", "wallbreak", "audit", str(path), *([] if timeline else ["--json"])]
            child = subprocess.Popen(command, stdout=output, cwd=folder, env=os.environ | {"WALLBREAK_HOME": folder})
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        text = report.read_text()
    if child.returncode:
        sys.exit(f"{shape}: audit exited with {child.returncode}")
    if not (
        f"{steps:,} steps." in text if timeline else sum(json.loads(row)["steps"] for row in text.splitlines()) == steps
    ):
        sys.exit(f"{shape}: audit did not report all {steps:,} steps")
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(f"{shape:8} {megabytes} MB, {steps:,} steps: peak {peak:.0f} MB, {usage.ru_utime + usage.ru_stime:.0f} CPU s")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--timeline", action="store_true", help="measure the output for people, not --json")
    options = parser.parse_args()
    peaks = [measure(shape, options.megabytes, timeline=options.timeline) for shape in options.shape or SHAPES]
    sys.exit(max(peaks) >= LIMIT_MB)


if __name__ == "__main__":
    main()
