"""The way to change a rule that CONTRIBUTING.md gives, tried on one that changes both the state and the commands."""

from contextlib import contextmanager

import pytest

from tests.support import agents
from tests.upgrades import replay
from tests.upgrades.release import RELEASES, Run
from wallbreak import testing
from wallbreak.edge.channel import Channel
from wallbreak.protocol import patches
from wallbreak.protocol.messages import Open
from wallbreak.protocol.rules import walls
from wallbreak.workflows import wire

ID = "escalate-at-once"


@contextmanager
def changed(*, patched):
    def raise_wall(state, *args, old=walls.raise_wall, **options):
        wall = old(state, *args, **options)
        return wall if ID in state.predates else walls.escalate(state, wall, "every wall needs a person")

    with pytest.MonkeyPatch.context() as change:
        change.setattr(walls, "raise_wall", raise_wall)
        change.setattr(patches, "PATCHES", (*patches.PATCHES, *[ID] * patched))
        yield


async def test_old_histories_replay_only_if_the_change_is_listed():
    runs = RELEASES[0].runs("wallbreak:python")[:1]
    with changed(patched=False):
        assert await replay.problems(runs)
    with changed(patched=True):
        assert await replay.problems(runs) == []


async def test_a_run_in_flight_keeps_the_old_rule_and_the_next_run_has_the_new(address, tmp_path, uid):
    def worker():
        return testing.harness(address, tmp_path, task_queue=uid("queue"), embedding_model="none")

    async with worker() as old, old.assignment("Fix the totals", id=uid(), policy={"history_limit": 150}):
        handle = old.client.get_workflow_handle(wire.workflow_id(uid()))
        first = (await handle.describe()).run_id

    with changed(patched=True):
        async with worker() as new, new.assignment(id=uid()) as job:
            await agents.hit_wall(job)
            assert job.gate.wall.stage == "table"
            while (await handle.describe()).run_id == first:
                await Channel(new.operator.connection, job.id).say(Open())
            async with job.subagent("later") as later:
                await agents.hit_wall(later)
                assert later.gate.wall.stage == "escalated"
            histories = [
                await new.client.get_workflow_handle(handle.id, run_id=id).fetch_history() for id in (first, None)
            ]
        assert await replay.problems([Run(history, []) for history in histories]) == []
    assert await replay.problems([Run(histories[-1], [])]), "an old worker must not take a run that has the change"
