"""Each contender reads a whole run and gives the step of its first wall."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from unwedge import Action, Guard
from unwedge.adapters import claude_code
from unwedge.adapters.generic import turn_from_command

from wallbreak.detect.replay import replay
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.findings import Level
from wallbreak.protocol.runs import Run
from wallbreak.protocol.steps import Call

Contender = Callable[[Run], int | None]


def audit(detection: Detection) -> Contender:
    """The code behind `wallbreak audit`: every trigger, and where the strict profile would fire."""

    def first_wall(run: Run) -> int | None:
        moments = [moment for part in replay([run], detection) for moment in part.moments]
        return next((m.step for m in moments if any(finding.level is Level.WALL for finding in m.findings)), None)

    return first_wall


def live(run: Run) -> int | None:
    """Every trigger in the default profile alone, called as an agent's edge calls them."""
    watch = Watch(run.task, Detection())
    found = []
    for number, step in enumerate(run.steps):
        if step.user:
            watch.add(watch.message(f"{number}-message", step.user, step.at))
        call = Call(tool=step.tool, args=step.args, id=step.id, turn=step.turn, text=step.text, at=step.at)
        watch.preview(call)
        found.append(watch.before(call) + watch.add(watch.digest(step)))
    found.append([] if run.final is None else watch.at_stop(run.final))
    return next((number for number, each in enumerate(found) if any(f.level is Level.WALL for f in each)), None)


def command_seconds(folder: Path, *, one_core: bool) -> tuple[float, float]:
    """CPU time and wall time of the whole `wallbreak audit --json`, which also starts Python, reads and prints."""
    before = os.times()
    command = [sys.executable, "-m", "wallbreak", "audit", "--json", str(folder)]
    pin = partial(os.sched_setaffinity, 0, {min(os.sched_getaffinity(0))}) if one_core else None
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True, preexec_fn=pin)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), after.elapsed - before.elapsed


def unwedge(run: Run) -> int | None:
    """Its code tier with its defaults, fed through its own adapters. A hint or an escalation counts as a wall."""
    guard = Guard(run.task, provider=None)
    walls = []
    for number, step in enumerate(run.steps):
        args = step.args if isinstance(step.args, dict) else {"input": json.dumps(step.args)}
        if step.tool in claude_code.SKIP_TOOLS:
            continue
        if isinstance(args.get("command"), str) and "path" not in args:
            command, kind = args["command"], None
        else:
            command = claude_code.command_for(step.tool, args)
            _, kind = claude_code.tool_and_class(step.tool, command)
        turn = turn_from_command(number + 1, command, step.result, failed=step.is_error, tool_class=kind)
        if guard.on_turn(turn).decision.action not in (Action.CONTINUE, Action.CASCADE, Action.FLAG):
            walls.append(number)
    return min(walls, default=None)


def step_cap(cap: int) -> Contender:
    return lambda run: cap if len(run.steps) > cap else None
