import re
import sys
from itertools import pairwise
from typing import Any

import pytest
from temporalio import workflow
from temporalio.api.enums.v1 import EventType

from tests.upgrades import replay
from tests.upgrades.release import RELEASES, Release
from wallbreak.protocol import machine
from wallbreak.protocol.wording import to_agent
from wallbreak.workflows import wire
from wallbreak.workflows.assignment import AssignmentWorkflow

each_release = pytest.mark.parametrize("release", RELEASES, ids=str)
FIRST = RELEASES[0]


@each_release
async def test_every_history_replays_to_what_was_recorded(release):
    runs = release.runs()
    assert {run.type for run in runs} >= set(re.findall(r"^workflow ([\w.]+)$", release.text("surface.txt"), re.M))
    problems = await replay.problems(runs)
    assert not problems, "\n".join([f"Runs of {release} would break. CONTRIBUTING.md has the safe way.", *problems])


def test_a_workflow_that_takes_updates_leaves_a_command_in_each_task_that_moves_it():
    """See `sdk.Pulsed`. Nothing waits for a child's end, or for an activity that was cancelled."""
    moving = ("EXECUTION_SIGNALED", "TIMER_FIRED", "ACTIVITY_TASK_COMPLETED", "CHILD_WORKFLOW_EXECUTION_STARTED")
    checked = 0
    for run in RELEASES[-1].runs():
        if run.type in (wire.ASSIGNMENT, wire.BREAK):
            moved = False
            for event, following in pairwise(run.history.events):
                moved |= EventType.Name(event.event_type).endswith(moving)
                if event.HasField("workflow_task_completed_event_attributes"):
                    idle = following.HasField("workflow_task_scheduled_event_attributes")
                    assert not (moved and idle), f"{run.history.workflow_id}, event {event.event_id}"
                    checked, moved = checked + moved, False
    assert checked > 100


@workflow.defn(name=wire.ASSIGNMENT, sandboxed=False)
class Sleepy(AssignmentWorkflow):
    @workflow.run
    async def run(self, given: Any) -> Any:
        await workflow.sleep(1)
        return await super().run(given)


@workflow.defn(name=wire.ASSIGNMENT, sandboxed=False)
class SleepyWithAPatch(AssignmentWorkflow):
    @workflow.run
    async def run(self, given: Any) -> Any:
        if workflow.patched("sleep-first"):
            await workflow.sleep(1)
        return await super().run(given)


async def test_a_changed_workflow_fails_the_replay_unless_it_is_patched():
    runs = FIRST.runs("wallbreak:python")[:1]
    (problem,) = await replay.problems(runs, [Sleepy])
    assert "Nondeterminism" in problem
    assert await replay.problems(runs, [SleepyWithAPatch]) == []


async def test_a_changed_rule_fails_the_replay_even_where_temporal_sees_no_change(monkeypatch):
    def changed(state, batch, now, receive=machine.receive):
        receipt = receive(state, batch, now)
        state.caller = "changed"
        return receipt

    monkeypatch.setattr(machine, "receive", changed)
    (problem,) = await replay.problems(FIRST.runs("wallbreak:python")[:1])
    assert "Nondeterminism" not in problem
    assert "caller: '' became 'changed'" in problem


async def test_the_final_state_of_an_open_run_is_compared_too(monkeypatch):
    def forgetting(state, now, advance=machine.advance):
        advance(state, now)
        state.undo.clear()

    monkeypatch.setattr(machine, "advance", forgetting)
    monkeypatch.setattr(replay, "recorded", lambda run: {})
    (problem,) = await replay.problems(FIRST.runs("wallbreak:open")[-1:])
    assert "query[0].undo" in problem


async def test_other_wording_passes_the_replay(monkeypatch):
    said = []
    monkeypatch.setattr(to_agent, "retry", lambda wall: said.append(wall) or "Now try that.")
    assert await replay.problems(FIRST.runs("wallbreak:python")) == []
    assert said


@each_release
def test_a_recording_is_small_and_tells_nothing_of_its_machine(release):
    assert sum(file.stat().st_size for file in release.folder.iterdir()) < 600_000
    assert release.leaks() == []


@pytest.mark.parametrize(
    "leak",
    [
        '{"folder":"/home/someone/shop"}',
        "cannot open /tmp/tmpab12/x",
        '{"identity":"4711@laptop"}',
        '{"stackTrace":"line 3"}',
        '{"kind":"TASK_QUEUE_KIND_STICKY"}',
        "postgresql://user:word@db/shop",
        "made on build-box",
    ],
)
def test_a_leak_is_found(tmp_path, leak):
    draft = Release(tmp_path)
    draft.write("histories.jsonl", leak)
    assert draft.leaks("build-box")


def test_the_recorder_leaves_a_release_alone(tmp_path, monkeypatch):
    from tests.upgrades import record

    monkeypatch.setattr(sys, "argv", ["record", "--into", str(tmp_path)])
    with pytest.raises(SystemExit, match="--overwrite"):
        record.main()
