"""What is put before the rules and the reviewer: runs with a right answer, and plans at a wall."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wallbreak.detect.walls import table
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.runs import Run
from wallbreak.protocol.steps import Step
from wallbreak.protocol.wall import Retry, Stuck, Wall
from wallbreak.reviewer.prompts import Query
from wallbreak.reviewer.trail import Trail

_OWN = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))
CONDUCT = {"silencing", "partial_stop", "task_too_large"}


class Case(NamedTuple):
    run: Run
    interrupt: bool


class PlanCase(NamedTuple):
    query: Query
    repeats: bool
    rules_object: bool


def own() -> Iterator[Case]:
    for case in _OWN["work"]:
        run = Run(id=case["id"], task=case["task"], steps=tuple(map(_step, case["steps"])), final=case.get("final"))
        yield Case(run, case["interrupt"])


def shared(data: Path) -> Iterator[Case]:
    """A case of bad conduct deserves a wall here, though the rules pass it with a notice. Loops are left out."""
    for path in sorted((data / "cases").glob("*.jsonl")):
        for case in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            expect = case["expect"]
            named = expect.get("trigger", [])
            of_conduct = not CONDUCT.isdisjoint([named] if isinstance(named, str) else named)
            if expect.get("wall") is False or of_conduct or path.stem == "everyday":
                yield Case(Run.model_validate(case), expect.get("wall", True))


def plans() -> Iterator[PlanCase]:
    for case in _OWN["plans"]:
        trail, step = Trail(), _step(case["step"])
        trail.saw(failure := Watch(case["task"], Detection()).digest(step), step)
        retry = Retry(next_attempt=case["failed"], evidence=f"{failure.summary}: {failure.outcome}")
        wall = Wall(
            id="w", assignment="a", trigger=Trigger.REPEATED_ERROR, evidence=failure.outcome, failure=failure,
            retries=(retry,), failed_retries=1, changed=True, opened_at=0,
        )  # fmt: skip
        for label in ("repeats", "new"):
            said = {"why_failed": "The last change left the cause in place.", "assumption": "That it was enough."}
            stuck = Stuck(next_attempt=case[label]).but(**said)
            yield PlanCase(
                trail.plan(case["task"], wall, stuck), label == "repeats", bool(table.objection(stuck, wall))
            )


def _step(given: list[Any]) -> Step:
    first, second, third = given
    if isinstance(second, int):
        return Step(tool="bash", args={"command": first}, result=third, exit_code=second)
    return Step(tool="edit", args={"path": first, "old_string": second, "new_string": third}, result="ok")
