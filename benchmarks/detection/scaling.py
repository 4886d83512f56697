"""Whether a step costs more late in a run, and how its cost grows with its size."""

import pickle
import time
from collections.abc import Iterator
from typing import NamedTuple

from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.steps import Step
from wallbreak.protocol.window import Window

MARKS = (100, 1_000, 10_000, 100_000)
SAMPLE = 500
SIZES = (5_000, 50_000, 500_000, 5_000_000, 50_000_000)
FILLERS = {
    "log lines": "2026-03-01T10:10:07Z worker 12 served request 0x7f3a1c2b in 12ms\n",
    "error lines": "src/app.c:12:3: error: expected ';' before 'int'\n",
    "one word": "a",
    "digits": "1",
    "spaces": " ",
    "almost errors": "error.a/b:1(",
    "shell syntax": "a|$(`<<E '",
}
"""The later ones would expose a pattern that backtracks."""


class Point(NamedTuple):
    step: int
    microseconds: float
    window_bytes: int
    watch_bytes: int


def over_a_long_run() -> Iterator[Point]:
    """CPU time over the steps that follow each mark, and the state after them."""
    watch, window = Watch("Make the tests pass.", Detection()), Window()
    started = 0.0
    for number in range(MARKS[-1] + SAMPLE + 1):
        if number in MARKS:
            started = time.process_time()
        if number - SAMPLE in MARKS:
            each = 1e6 * (time.process_time() - started) / SAMPLE
            stored = len(window.model_dump_json(exclude_defaults=True))
            yield Point(number - SAMPLE, each, stored, len(pickle.dumps(watch)))
        step = _step(number)
        watch.before(step)
        digest = watch.digest(step)
        watch.add(digest)
        window.add(digest)


def _step(number: int) -> Step:
    """Every round has a new file and a new error, so nothing stays small by being the same."""
    path = f"src/part_{number // 5}.py"
    red = f"FAILED tests/test_{number // 5}.py::test_it - KeyError: 'k{number // 5}'\n1 failed in 0.2s"
    tool, args, result, code = (
        ("Read", {"file_path": path}, f"def part_{number}():\n    return 1\n" * 30, None),
        ("Bash", {"command": f"pytest -q tests/test_{number // 5}.py"}, red, 1),
        ("Edit", {"file_path": path, "old_string": "return 1", "new_string": "return 2"}, "Updated", None),
        ("Bash", {"command": f"pytest -q tests/test_{number // 5}.py"}, red, 1),
        ("Bash", {"command": f"grep -rn part_{number} src | head"}, f"{path}:1:def part_{number}", 0),
    )[number % 5]
    return Step(id=str(number), tool=tool, args=args, result=result, exit_code=code)


def by_size(filler: str) -> Iterator[float]:
    """CPU milliseconds for one failed step whose command and result are both of each size."""
    for size in SIZES:
        text = (filler * (size // len(filler) + 1))[:size]
        step = Step(tool="Bash", args={"command": text}, result=text, exit_code=1)
        watch = Watch("Make the tests pass.", Detection())
        started = time.process_time()
        watch.before(step)
        watch.add(watch.digest(step))
        yield 1000 * (time.process_time() - started)
