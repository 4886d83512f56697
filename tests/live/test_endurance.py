"""Long walls, crowded BREAKs, store outages, terminations and Wallbreak's own faults, on a real server."""

from contextlib import AsyncExitStack

import pytest

from tests.support.agents import EDIT, GREEN, TABLE, TEST, break_through, do, escalate, hit_wall
from tests.support.waiting import eventually, shown
from wallbreak.errors import Unavailable
from wallbreak.protocol import spans
from wallbreak.protocol.messages import Batch, Envelope, Write
from wallbreak.store import Store
from wallbreak.testing import short_timers
from wallbreak.workflows import wire

GOAL = "Make the billing tests pass"


async def histories(live, id):
    """Of each run of the workflow, newest first."""
    found, run = [], None
    while run != "":
        found.append(await live.client.get_workflow_handle(id, run_id=run).fetch_history())
        run = found[-1].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


def count(histories, event, named=lambda attributes: True):
    field = f"{event}_event_attributes"
    return sum(it.HasField(field) and named(getattr(it, field)) for history in histories for it in history.events)


def fail(error):
    def failing(*args, **options):
        raise error

    return failing


async def test_a_long_wall_continues_as_new_and_still_leaves_its_lesson(live):
    async with live.assignment(GOAL, policy={"mode": "advise", "history_limit": 40}) as job:
        await hit_wall(job)
        for number in range(40):
            await job.stuck(**TABLE | {"next_attempt": f"round to {number} places in billing.py"})
        await break_through(job)
    await live.client.get_workflow_handle(wire.workflow_id(f"{job.id}:w1")).result()
    runs = await histories(live, wire.workflow_id(f"{job.id}:w1"))
    assert len(runs) > 1
    assert count(runs, "activity_task_scheduled", lambda it: it.activity_type.name == wire.RECALL.name) == 1
    assert [lesson.fix for lesson in live.operator.store.lessons()] == [TABLE["next_attempt"]]


async def test_reminders_go_on_across_a_walls_continue_as_new(live):
    async with live.assignment(GOAL, policy=short_timers(escalation_timeout=1, history_limit=20)) as job:
        await escalate(job)
        await shown(live.operator, job.id, lambda it: it.questions[0].reminders >= 5)
    assert len(await histories(live, wire.workflow_id(f"{job.id}:w1"))) > 1


async def test_a_break_that_is_acked_without_end_continues_as_new_and_keeps_its_members(live, uid):
    outside = [uid("cron"), uid("silent")]
    policy = {"recovery_timeout": 300, "history_limit": 100}
    async with (
        live.assignment(GOAL) as partner,
        live.assignment(GOAL, partners=[partner.id, *outside], policy=policy) as job,
    ):
        signal = await job.announce("transient", "the registry is down")
        await shown(live.operator, job.id, lambda it: it.breaks and outside[0] in it.breaks[0].members)
        for _ in range(40):
            await live.operator.ack(signal.break_id, outside[0])
        await shown(live.operator, job.id, lambda it: it.breaks and it.breaks[0].silent == outside[1:])
        await live.operator._breaks.decide(signal.break_id, live.operator._answer("resume", ""))
        assert [await member.wait(60) for member in (job, partner)] == ["running"] * 2
    assert len(await histories(live, wire.break_workflow_id(signal.break_id))) > 1


async def test_a_break_among_members_with_many_partners_stays_small(live, uid):
    ids = [uid(f"member{number}") for number in range(12)]
    outside = [uid(f"outside{number}") for number in range(100)]
    async with AsyncExitStack() as stack:
        for id in ids:
            partners = [*(other for other in ids if other != id), *outside]
            job = await stack.enter_async_context(live.assignment(GOAL, id=id, partners=partners))
        signal = await job.announce("transient", "the registry is down")
        await shown(live.operator, job.id, lambda it: it.breaks and not set(it.breaks[0].silent) & set(ids), 120)
        it = await live.operator.find_break(signal.break_id)
        assert not any(member.links.partners for member in it.members.values() if member.links)
        await live.client.get_workflow_handle(wire.break_workflow_id(it.id)).terminate()


async def test_a_store_outage_starts_no_workflow_for_each_write_and_loses_nothing(live, monkeypatch):
    async with live.assignment(GOAL, policy=short_timers(history_limit=60)) as job:
        with monkeypatch.context() as outage:
            outage.setattr(Store, "save", fail(Unavailable("The store is down.")))
            for number in range(15):
                await job.note(f"thought {number}")
                await eventually(lambda number=number: _backlog(live, job, number + 1))
            assert len((await live.operator.show(job.id)).journal) == 15
        await eventually(lambda: len(live.operator.store.journal(job.id)) == 15)
    runs = await histories(live, wire.workflow_id(job.id))
    assert len(runs) > 1
    assert count(runs, "start_child_workflow_execution_initiated") == 0
    assert (await live.operator.show(job.id)).faults == ()


async def _backlog(live, job, entries):
    return len((await live.operator.state(job.id)).unsaved.backlog.entries) == entries


async def test_an_assignment_that_ends_during_a_store_outage_closes_and_is_stored_later(live, monkeypatch):
    with monkeypatch.context() as outage:
        outage.setattr(Store, "save", fail(Unavailable("The store is down.")))
        async with live.assignment(GOAL) as job:
            await job.note("a thought")
            await eventually(lambda: _backlog(live, job, 1))
            assert await job.finish("Done.")
        await live.client.get_workflow_handle(wire.workflow_id(job.id)).result()
    store = live.operator.store
    await eventually(lambda: store.journal(job.id) and store.saved(job.id))
    assert store.assignment(job.id).state == "done"


async def test_an_exception_in_a_save_is_reported_and_saving_goes_on(live, monkeypatch):
    monkeypatch.setattr(spans, "whole", fail(IndexError("no such moment")))
    async with live.assignment(GOAL, policy=short_timers(mode="observe")) as job:
        await hit_wall(job)
        await do(job, EDIT)
        await do(job, TEST, GREEN)
        assert await job.finish("All 12 tests pass.")
    await live.client.get_workflow_handle(wire.workflow_id(job.id)).result()
    stored = live.operator.record(job.id)
    assert (stored.state, [wall.outcome for wall in stored.walls]) == ("done", ["resolved"])
    assert "IndexError: no such moment" in (await live.operator.inbox())[0].text


@pytest.mark.parametrize("method", ["recall", "conclude", "save"])
async def test_a_fault_in_the_store_reaches_the_operator_and_the_work_ends_done(live, monkeypatch, method):
    with monkeypatch.context() as fault:
        fault.setattr(Store, method, fail(KeyError("lost")))
        async with live.assignment(GOAL) as job:
            await hit_wall(job)
            await break_through(job)
            assert await job.finish("All 12 tests pass.")
        details = await shown(live.operator, job.id, lambda it: it.faults)
    assert (details.state, "KeyError" in details.faults[0].cause, details.postmortems) == ("done", True, ())
    assert [question.topic for question in await eventually(live.operator.inbox)] == ["notice"]


async def test_a_terminated_run_comes_back_with_its_senders(live):
    notes = [Envelope(number=number, message=Write(verb="note", text=f"note {number}")) for number in (1, 2)]
    async with live.assignment(GOAL) as job:
        await live.operator.channel(job.id).send(Batch(sender="spool", envelopes=notes[:1]))
    await live.client.get_workflow_handle(wire.workflow_id(job.id)).terminate()
    await live.operator.channel(job.id).send(Batch(sender="spool", envelopes=notes))
    await eventually(lambda: len(live.operator.store.journal(job.id)) >= 2)
    assert [entry.text for entry in (await live.operator.show(job.id)).journal] == ["note 1", "note 2"]


async def test_the_stored_count_of_healthy_steps_catches_up(live):
    async with live.assignment(GOAL, policy=short_timers()) as job:
        await eventually(lambda: live.operator.store.assignment(job.id))
        for number in range(5):
            await job.report("bash", {"command": f"cat f{number}"}, f"text {number}", exit_code=0)
    await eventually(lambda: live.operator.store.assignment(job.id).steps == 5)
