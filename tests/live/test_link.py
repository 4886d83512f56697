"""The client's line to its assignment, on a real server."""

import asyncio
import gc
import types

import pytest
from temporalio.client import Client, WorkflowHandle, WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError

from tests.support.agents import EDIT, RED, TEST, escalate
from tests.support.waiting import eventually
from wallbreak import AsyncAssignment, Refused, Settings
from wallbreak.edge import rate
from wallbreak.errors import UnknownId
from wallbreak.protocol import messages as m
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.workflows import wire


async def test_an_answer_that_went_to_a_caller_who_had_gone_comes_with_the_next_check(live):
    async with live.assignment("Fix the rounding") as job:
        await escalate(job)
        await live.operator.answer(job.id, "Use integer cents.")
        await job.wait()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(job._link, "_trusted_until", float("inf"))
            abandoned = asyncio.create_task(job.check(*EDIT))
            await asyncio.sleep(0)
            abandoned.cancel()
        await job.state()
        assert not job.gate.mail
        assert "Use integer cents." in (await job.check(*EDIT)).message
        assert (await job.check(*EDIT)).message == ""


async def test_an_agent_that_always_has_one_more_step_queued_comes_back_from_an_outage(live):
    async with live.assignment("Fix the rounding") as job:
        job._link._go_down("a test says so")
        async with asyncio.timeout(60):
            while await job.report(*TEST, RED, exit_code=1):  # noqa: ASYNC110
                await asyncio.sleep(0.005)
        assert job.gate.wall
    assert not list(live.settings.home.glob("spool/*/*"))


async def test_a_start_that_is_given_up_leaves_no_noise_in_the_users_program(address, tmp_path, uid):
    noise = []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: noise.append(context))
    settings = Settings(home=tmp_path, task_queue=uid("unserved"), timeout=0.1)
    client = await Client.connect(address)
    async with AsyncAssignment("Fix the rounding", id=uid(), settings=settings, client=client):
        await eventually(lambda: started(client, settings.task_queue))
    await asyncio.sleep(0.05)
    gc.collect()
    assert noise == []


async def started(client, queue):
    return (await client.count_workflows(f"TaskQueue = '{queue}'")).count


@pytest.mark.parametrize("id", ["\udcff", "x" * 5000], ids=["not text", "too long"])
async def test_an_id_that_temporal_cannot_hold_is_unknown(live, id):
    with pytest.raises(UnknownId, match="There is no assignment"):
        await live.operator.show(id)


async def test_past_the_rate_a_note_is_refused_until_the_minute_is_over_and_steps_go_on(live, monkeypatch):
    clock = types.SimpleNamespace(now=0)
    monkeypatch.setattr(rate, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(rate, "PER_MINUTE", 2)
    async with live.assignment("Fix the rounding") as job:
        await job.note("one")
        clock.now = 45
        await job.note("two")
        for refused in (job.note("three"), job.announce("transient", "a storm"), job.delegate("A part")):
            with pytest.raises(Refused, match=r"limit is 2 .* a minute\. Try again in 15 s"):
                await refused
        assert await job.check(*EDIT)
        clock.now = 60
        await job.note("four")
    details = await live.operator.show(job.id)
    assert ([entry.text for entry in details.journal], details.breaks) == (["one", "two", "four"], ())


async def test_an_update_that_the_sdk_skipped_is_sent_again(live, monkeypatch):
    async with live.assignment("Fix the rounding") as job:
        real = WorkflowHandle.execute_update

        async def skipped_once(*args, **options):
            monkeypatch.setattr(WorkflowHandle, "execute_update", real)
            raise WorkflowUpdateFailedError(ApplicationError("It was not processed.", type="UnprocessedUpdate"))

        monkeypatch.setattr(WorkflowHandle, "execute_update", skipped_once)
        await live.operator.pause(job.id)
        assert WorkflowHandle.execute_update is real
        assert await job.state() == "paused"


def test_a_step_travels_without_its_defaults_and_arrives_whole():
    digest = Digest(id="a", kind=Kind.CHECK, summary="pytest", turn=0, waited=0, failed=True)
    terms = m.Delegate(brief=Brief(id="part", goal="Fix it"))
    envelopes = [m.Envelope(number=1, message=m.Report(digest=digest), expires=0), m.Envelope(number=2, message=terms)]
    batch = m.Batch(sender="edge", envelopes=envelopes)
    step, other = (packed := wire.pack_batch(batch))["envelopes"]
    assert m.Batch.model_validate(packed) == batch
    assert "transient" not in step["message"]["digest"]
    assert other == wire.pack(envelopes[1])
