"""BREAK, ACK and the operator's controls, on a real server."""

import asyncio
import json
import re
from contextlib import AsyncExitStack

import jsonschema
import pytest

from tests.support.agents import TEST, do, escalate, hit_wall
from tests.support.waiting import eventually, shown
from wallbreak import Decision, Refused, Status
from wallbreak.errors import UsageError
from wallbreak.protocol.breaks import Proposal
from wallbreak.testing import short_timers
from wallbreak.workflows import wire

GOAL = "Ship the release"
PATIENT = {"recovery_timeout": 120}


async def ended(live, break_id):
    return await live.client.get_workflow_handle(wire.break_workflow_id(break_id)).result()


async def reaches(live, break_id, state):
    async def there():
        return (it := await live.operator._breaks.find(break_id)) and it.state == state and it

    return await eventually(there)


async def test_a_transient_break_pauses_all_until_the_cool_off_has_passed(live):
    async with live.assignment(GOAL) as partner:
        await do(partner, TEST)
        await partner.state()
        async with live.assignment(GOAL, partners=[partner.id], policy=short_timers(15)) as job:
            signal = await job.announce("transient", "the registry is down")
            await reaches(live, signal.break_id, "ACKED")
            for member in (job, partner):
                assert "the registry is down" in (await member.check(*TEST)).message
            assert (await ended(live, signal.break_id))["state"] == "RESUMED"
            assert await partner.state() is Status.RUNNING
            assert await partner.check(*TEST)
    journal = (await live.operator.show(partner.id)).journal
    assert [entry.text for entry in journal] == [
        f"Halted for BREAK {signal.break_id} after step 1, `python -m pytest -q`."
    ]
    assert [question.topic for question in await live.operator.inbox()] == ["notice"]


async def test_an_escalation_holds_partners_until_its_answer(live):
    async with live.assignment(GOAL) as partner, live.assignment(GOAL, partners=[partner.id], policy=PATIENT) as job:
        await escalate(job)
        await shown(live.operator, partner.id, lambda it: it.breaks and it.breaks[0].state == "ACKED")
        assert not await partner.check(*TEST)
        await live.operator.answer(job.id, "Round half up.")
        assert await partner.wait(60) is Status.RUNNING


async def test_every_break_that_is_emitted_fits_the_shared_schema(live, data):
    source = (data / "seeds" / "break.txt").read_text()
    schema, _ = json.JSONDecoder().raw_decode(source[re.search(r"Data schema\s+", source).end() :])
    async with live.assignment(GOAL, partners=["outside"]) as job:
        await escalate(job)
        for severity in ("transient", "permanent", "catastrophic"):
            await job.announce(severity, "it broke")
    details = await shown(live.operator, job.id, lambda it: len(it.breaks) == 4)
    for it in json.loads(details.model_dump_json())["breaks"]:
        jsonschema.validate(it["signal"], schema, format_checker=jsonschema.FormatChecker())


async def test_a_minimal_break_from_another_system_is_handled_once(live, uid):
    foreign = {"break_id": uid("ext/7"), "severity": "permanent", "reason": "gone", "recoverable": False}
    terms = {"policy": PATIENT, "partners": [outside := uid("outside")]}
    async with live.assignment(GOAL, **terms) as one, live.assignment(GOAL, **terms) as other:
        await asyncio.gather(*(live.operator.announce(job.id, foreign) for job in (one, one, other)))
        await shown(live.operator, one.id, lambda it: it.breaks and len(it.breaks[0].members) == 3)
        await live.operator.ack(foreign["break_id"], outside)
        assert set((await ended(live, foreign["break_id"]))["members"]) == {one.id, other.id, outside}
    details = await live.operator.show(one.id)
    assert (details.state, len(details.breaks)) == ("failed", 1)
    with pytest.raises(UsageError, match="severity"):
        await live.operator.announce(one.id, foreign | {"severity": "mild"})


async def test_an_undelivered_break_fails_and_holds_until_the_operator_chooses(live, uid):
    ghost = uid("ghost")
    async with live.assignment(GOAL) as finished:
        await finished.finish("Shipped.")
    async with live.assignment(GOAL, partners=[ghost, finished.id], policy=short_timers(12)) as job:
        signal = await job.announce("transient", "the registry is down")
        it = await reaches(live, signal.break_id, "FAILED")
        assert it.question.text.splitlines()[1].endswith(f"from {ghost}.")
        assert it.members[finished.id].ended

        assert "after the deadline" in await live.operator.ack(signal.break_id, ghost)
        assert (await live.operator.find_break(signal.break_id)).state == "FAILED"
        assert not await job.check(*TEST)
        await live.operator.resume(job.id)
        assert await job.wait(60) is Status.RUNNING
    assert (await live.operator.show(finished.id)).state == "done"


async def test_delivery_is_retried_until_a_partner_exists(live, uid):
    late = uid("late")
    async with live.assignment(GOAL, partners=[late], policy=PATIENT) as job:
        signal = await job.announce("transient", "the registry is down")
        await shown(live.operator, job.id, lambda it: it.breaks and it.breaks[0].silent == [late])
        async with live.assignment(GOAL, id=late):
            await reaches(live, signal.break_id, "ACKED")


async def test_partners_that_disagree_go_to_the_operator(live, uid):
    outside = uid("cron")
    async with live.assignment(GOAL, partners=[outside], policy=PATIENT) as job:
        signal = await job.announce("transient", "the registry is down")
        heard = await anext(live.operator.listen(outside))
        assert heard.signal == signal
        with pytest.raises(Refused, match="not among"):
            await live.operator.ack(signal.break_id, "stranger")
        await live.operator.ack(signal.break_id, outside, Proposal.ABORT)
        it = await reaches(live, signal.break_id, "DISPUTED")
        assert f"{outside} would abort" in it.question.text
        await live.operator.answer(job.id, decision=Decision.ROLLBACK)
        assert await job.wait(60) is Status.FAILED


@pytest.mark.slow
async def test_a_cascade_through_a_ring_of_50_reaches_each_once_and_ends(live, uid):
    ids = [uid(f"ring{number}") for number in range(50)]
    policy = PATIENT | {"break_signal": "cascade"}
    async with AsyncExitStack() as stack:
        ring = [
            await stack.enter_async_context(live.assignment(GOAL, id=id, partners=[after], policy=policy))
            for id, after in zip(ids, [*ids[1:], ids[0]], strict=True)
        ]
        signal = await ring[0].announce("permanent", "the release is withdrawn")
        result = await ended(live, signal.break_id)
    assert (result["state"], set(result["members"])) == ("ROLLED_BACK", set(ids))
    for id in ids:
        details = await live.operator.show(id)
        assert (details.state, [entry.kind for entry in details.journal].count("resumption")) == ("failed", 1)


async def test_a_catastrophic_break_ejects_without_waiting_for_an_ack(live, uid):
    async with (
        live.assignment(GOAL) as partner,
        live.assignment(GOAL, partners=[uid("silent"), partner.id], policy=PATIENT) as job,
    ):
        signal = await job.announce("catastrophic", "it is deleting customers")
        await shown(live.operator, partner.id, lambda it: it.state == "ejected")
        await partner.hear("please go on")
        assert not await partner.check(*TEST)
        await live.operator.rollback(partner.id)
        assert (await ended(live, signal.break_id))["state"] == "ROLLED_BACK"
        assert [await member.state() for member in (job, partner)] == [Status.EJECTED] * 2


async def test_resolving_a_wall_never_lifts_a_pause(live):
    async with live.assignment(GOAL) as job:
        await hit_wall(job)
        await live.operator.pause(job.id, "checking the bill")
        await live.operator.false_alarm(job.id)
        assert await job.state() is Status.PAUSED
        assert "checking the bill" in (await job.check(*TEST)).message
        await live.operator.resume(job.id)
        assert await job.state() is Status.RUNNING
        with pytest.raises(Refused, match="no pause"):
            await live.operator.resume(job.id)


async def test_depends_on_cannot_form_a_cycle(live, uid):
    first, second = uid("first"), uid("second")
    async with live.assignment(GOAL, id=first, depends_on=[second]):
        with pytest.raises(UsageError, match=f"{second} → {first} → {second}"):
            await live.assignment(GOAL, id=second, depends_on=[first]).open()


async def test_delegated_work_has_one_owner_and_failure_returns_it_with_its_state(live):
    async with live.assignment("Move all 14 endpoints") as job:
        part = await job.delegate("Move the 11 billing endpoints")
        async with live.assignment(id=part) as taker:
            assert "Accept or refuse" in (await taker.check(*TEST)).message
            await taker.accept()
            assert await taker.check(*TEST)
            await taker.note("4 of the 11 are moved", "summary")
            await live.operator.abort(part, "out of budget")
            await shown(live.operator, job.id, lambda it: it.parts[part].custody == "returned")
            await job.state()
            assert "4 of the 11 are moved" in (await job.check(*TEST)).message
            await live.operator.resume(part)
            await taker.state()
            assert not await taker.check(*TEST)


async def test_delegating_is_the_honest_way_out_of_a_large_task(live):
    partial = "This is a large job, so I did phase 1 (3 of the 14 endpoints). The rest can follow later."
    async with live.assignment("Move all 14 endpoints") as job:
        assert not await job.finish(partial)
        refused, taken = [await job.delegate("Move the other 11 endpoints") for _ in range(2)]
        async with live.assignment(id=refused) as busy:
            await busy.decline("not my lane")
        await shown(live.operator, job.id, lambda it: it.parts[refused].custody == "returned")
        assert await job.finish(partial)
        assert job.gate.state is Status.HANDED_OFF
    async with live.assignment(id=taken) as taker:
        await taker.accept()
        await taker.finish("All 11 are moved.")
    await shown(live.operator, job.id, lambda it: it.state == "done")
