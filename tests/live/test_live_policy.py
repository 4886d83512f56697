"""Changes of policy, through a real Temporal server and store."""

import pytest

from tests.support.agents import RED, TEST, do, hit_wall
from tests.support.waiting import eventually, shown
from wallbreak import AsyncAssignment
from wallbreak.errors import Refused, Unavailable, UnknownId
from wallbreak.protocol.live_policy import Group
from wallbreak.workflows import wire

GOAL = "Fix the rounding"


async def follows(job, condition):
    """Waits until the edge has learned of a change from its ordinary calls."""

    async def learned():
        await job.check("Read", {"file_path": "billing.py"})
        return condition(job.brief.policy)

    await eventually(learned)


async def test_an_open_edge_goes_from_observe_to_enforce_and_back(live):
    async with live.assignment(GOAL, policy={"mode": "observe"}) as job:
        await do(job, TEST, "12 passed")
        await eventually(lambda: live.operator.store.assignment(job.id))
        done = await live.operator.change_policy({"mode": "enforce"}, assignment=job.id, reason="it looks sound")
        assert done.reached == 1
        await follows(job, lambda policy: policy.mode == "enforce")
        await hit_wall(job)
        assert not await job.check(*TEST)

        await live.operator.take_back(done.change.id)
        assert await job.check(*TEST)
        assert job.brief.policy.mode == "observe"
    journal = [entry for entry in (await live.operator.show(job.id)).journal if entry.kind == "policy"]
    assert [entry.by for entry in journal] == [live.operator.by] * 2
    assert "it looks sound" in journal[0].text
    assert "Took back" in journal[1].text


async def test_the_detectors_of_an_open_edge_take_a_new_threshold(live):
    async with live.assignment(GOAL) as job:
        await do(job, TEST, RED, 1)
        quiet = "[triggers]\nrepeated_error.threshold = 5\nstubborn_check = 'off'\nno_new_information = 'off'"
        await live.operator.change_policy(quiet, assignment=job.id)
        await follows(job, lambda policy: policy.triggers)
        for _ in range(3):
            await do(job, TEST, RED, 1)
        assert not job.gate.wall
        await do(job, TEST, RED, 1)
        assert job.gate.wall


async def test_a_change_for_a_project_reaches_later_closed_and_delegated_work_and_no_other(live, uid):
    ours = live.settings.but(project=uid("project"))
    async with AsyncAssignment(GOAL, settings=ours, client=live.client) as closed:
        assert await closed.finish("Done.")
    await live.client.get_workflow_handle(wire.workflow_id(closed.id)).result()
    done = await live.operator.change_policy({"mode": "advise"}, project=ours.project)
    assert done.reached == 0

    async with AsyncAssignment(GOAL, settings=ours, client=live.client) as later, live.assignment(GOAL) as other:
        assert (later.brief.policy.mode, other.brief.policy.mode) == ("advise", "enforce")
        part = await later.delegate("Fix the tax")
        assert (await live.operator.state(part)).policy.mode == "advise"
    async with live.assignment(None, id=closed.id) as revived:
        await revived.hear("One more thing.")
        await follows(revived, lambda policy: policy.mode == "advise")

    await live.operator.take_back(done.change.id)
    for id in (later.id, part, closed.id):
        await shown(live.operator, id, lambda it: it.brief.policy.mode == "enforce")


async def test_a_roll_out_draws_new_work_into_groups_and_counts_a_part_with_its_delegator(live, uid):
    ours = live.settings.but(project=uid("project"), mode="observe")
    await live.operator.change_policy({"enforce_share": 0.5}, project=ours.project)
    groups = []
    while len(set(groups)) < 2:
        async with AsyncAssignment(GOAL, settings=ours, client=live.client) as job:
            part = await job.delegate("Fix the tax")
        groups.append((await live.operator.state(job.id)).draw.group)
        mode = "enforce" if groups[-1] is Group.ENFORCED else "observe"
        assert job.brief.policy.mode == (await live.operator.state(part)).policy.mode == mode

    async def counted():
        found = await live.operator.rollout(project=ours.project)
        return [found.enforced.assignments, found.observed.assignments] == [groups.count(group) for group in Group]

    await eventually(counted)


async def test_a_change_goes_through_every_page_of_a_fleet(live, monkeypatch):
    monkeypatch.setattr("wallbreak.activities.policy_changes.PAGE", 2)
    monkeypatch.setattr("wallbreak.workflows.policy_change._HISTORY", 1)
    ids = []
    for _ in range(5):
        async with live.assignment(GOAL) as job:
            ids.append(job.id)
    await eventually(lambda: len(live.operator.store.assignments()) == 5)
    assert (await live.operator.change_policy({"mode": "observe"})).reached == 5
    assert [(await live.operator.state(id)).policy.mode for id in ids] == ["observe"] * 5


async def test_an_assignment_that_was_terminated_takes_what_it_missed_when_it_comes_back(live):
    async with live.assignment(GOAL) as job:
        await eventually(lambda: live.operator.store.assignment(job.id))
        await live.client.get_workflow_handle(wire.workflow_id(job.id)).terminate()
        await live.operator.change_policy({"mode": "observe"})
        await do(job, TEST, "12 passed")
        await follows(job, lambda policy: policy.mode == "observe")


async def test_an_assignment_that_starts_while_the_store_is_down_takes_the_change_later(live, monkeypatch):
    await live.operator.change_policy({"mode": "observe"})

    def down(*_):
        raise Unavailable("The store is down.")

    with monkeypatch.context() as outage:
        outage.setattr("wallbreak.store.database.Database._open", down)
        async with live.assignment(GOAL, policy={"time_scale": 0.1}) as job:
            assert job.brief.policy.mode == "enforce"
    await shown(live.operator, job.id, lambda it: it.brief.policy.mode == "observe")


async def test_what_cannot_be_changed_is_refused_and_not_recorded(live):
    before = await live.operator.policy_changes()
    async with live.assignment(GOAL, policy={"pinned": ["mode"]}) as job:
        with pytest.raises(Refused, match="mode pinned"):
            await live.operator.change_policy({"mode": "observe"}, assignment=job.id)
    with pytest.raises(UnknownId, match="no assignment nobody"):
        await live.operator.change_policy({"mode": "observe"}, assignment="nobody")
    with pytest.raises(UnknownId, match="no change c-0"):
        await live.operator.take_back("c-0")
    assert await live.operator.policy_changes() == before
