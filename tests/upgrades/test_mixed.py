"""This release beside a later one. What it does with the later one's data can never be changed afterwards."""

import json

import pytest
from pydantic import BaseModel
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowExecutionStatus

from tests.support.waiting import eventually
from tests.upgrades.release import RELEASES
from tests.upgrades.replay import recorded
from wallbreak.edge.channel import Channel
from wallbreak.errors import Unavailable, UsageError
from wallbreak.protocol import machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import Start
from wallbreak.protocol.breaks import Break
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Look, Peek
from wallbreak.protocol.notifications import Outbox
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.rounds import Round
from wallbreak.workflows import companion, wire
from wallbreak.workflows.background_retry import Undelivered
from wallbreak.workflows.wall_break import WallJob

INPUTS = {
    wire.ASSIGNMENT: Start,
    wire.WALL_BREAK: WallJob,
    wire.BREAK: Break,
    wire.ROUND: Round,
    wire.ERRAND: Undelivered,
    wire.NOTIFY: Outbox,
    companion.HOST_WATCH: companion.Host,
}
JOBS = {job.name: job for module in (wire, companion) for job in vars(module).values() if isinstance(job, wire.Job)}


def with_new_fields(value, packed):
    """The packed value, with a field that nobody knows yet in each of its models."""
    if isinstance(value, BaseModel):
        return {name: with_new_fields(getattr(value, name), each) for name, each in packed.items()} | {"later": 1}
    if isinstance(value, dict) and isinstance(packed, dict):
        return {key: with_new_fields(*pair) for key, *pair in zip(packed, value.values(), packed.values(), strict=True)}
    if isinstance(value, dict | list | tuple):
        pairs = zip(value.items() if isinstance(value, dict) else value, packed, strict=True)
        return [with_new_fields(*pair) for pair in pairs]
    return packed


def travelling(run):
    """Each model that the run took or gave, with its payload."""
    if run.history.workflow_id != "wallbreak:malformed":
        yield INPUTS[run.type], run.start.input
    for event in run.history.events:
        if job := JOBS.get((scheduled := event.activity_task_scheduled_event_attributes).activity_type.name):
            yield job.takes, scheduled.input
        if (
            update := event.workflow_execution_update_accepted_event_attributes.accepted_request.input
        ).name == wire.SEND:
            yield m.Batch, update.args


def test_a_field_from_a_later_release_is_ignored_wherever_it_is():
    runs = RELEASES[-1].runs(*(f"wallbreak{id}" for id in (":carried", ":gate", ":launched", "-break:doom")))
    values = [model.model_validate_json(given.payloads[0].data) for run in runs for model, given in travelling(run)]
    values += [m.BatchReply.model_validate(receipt) for (receipt,) in recorded(runs[-1])["update_response"]]
    policy = Policy(triggers={"cycle": "off"}, tools={"deploy": {"kind": "effect"}})
    brief = Brief(id="a", goal="g", policy=policy)
    for value in [*values, Start(brief=brief), Look(gate={}, brief=brief)]:
        assert type(value).model_validate(with_new_fields(value, wire.pack(value))) == value


async def test_a_message_from_a_later_release_is_refused_and_the_assignment_goes_on(live, uid):
    async with live.assignment("Fix the build", id=uid()) as job:
        later = m.Envelope.model_construct(number=1, message=m.Open.model_construct(type="later"))
        batch = m.Batch.model_construct(sender="newer", envelopes=(later,))
        with pytest.raises(UsageError, match="older release"), pytest.warns(UserWarning, match="serializer"):
            await Channel(live.operator.connection, job.id).send(batch)
        assert await job.finish("The build is fixed.")
        assert await job.state() == "done"


async def test_a_state_from_a_later_release_waits_for_a_worker_that_can_read_it(live, uid):
    brief = Brief(id=uid(), goal="Fix the build")
    start = wire.pack(Start(brief=brief, state=machine.create(brief, 0)))
    start["state"]["ended_as"] = "a later status"
    handle = await live.client.start_workflow(
        wire.ASSIGNMENT, start, id=wire.workflow_id(brief.id), task_queue=live.settings.task_queue
    )

    async def tried():
        ends = (EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED, EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED)
        return any(event.event_type in ends for event in (await handle.fetch_history()).events)

    await eventually(tried)
    assert (await handle.describe()).status is WorkflowExecutionStatus.RUNNING
    await handle.terminate()


async def test_an_answer_from_a_later_release_is_an_outage_that_names_the_fix(live, uid, monkeypatch):
    async with live.assignment("Fix the build", id=uid()) as job:
        pack = wire.pack
        monkeypatch.setattr(wire, "pack", lambda it: json.loads(json.dumps(pack(it)).replace('"running"', '"later"')))
        with pytest.raises(Unavailable, match="Upgrade Wallbreak"):
            await Channel(live.operator.connection, job.id).look(Peek())
        assert await job.report("bash", {"command": "make"}, "no rule to make target", exit_code=2)
        assert list(live.settings.home.glob("spool/*/*.jsonl"))
        monkeypatch.undo()
