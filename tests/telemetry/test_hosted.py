"""Spans through a host's own provider, and with none."""

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from temporalio.contrib.opentelemetry import create_tracer_provider
from temporalio.worker import Replayer

from tests.support.agents import GREEN, break_through, do, hit_wall
from tests.support.waiting import eventually, until
from tests.telemetry.collector import attributes
from wallbreak import Assignment, Undo, testing
from wallbreak.telemetry import tracing
from wallbreak.worker import workers
from wallbreak.worker.workers import WORKFLOWS
from wallbreak.workflows import wire

GOAL = "Make the billing tests pass"


@pytest.fixture
def provide(monkeypatch, collector):
    """Stands in for `set_tracer_provider`, which works once in a process."""
    made = []

    def provide(provider=None, processor=tracing.Acknowledged, timeout=30):
        made.append(provider := provider or TracerProvider())
        provider.add_span_processor(processor(OTLPSpanExporter(f"{collector.url}/v1/traces", timeout=timeout)))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        return provider

    yield provide
    collector.answering.set()
    for provider in made:
        provider.shutdown()


async def one_wall(live):
    async with live.assignment(GOAL) as job:
        await hit_wall(job)
        await break_through(job)
    return live.client.get_workflow_handle(wire.workflow_id(f"{job.id}:w1"))


async def test_with_no_exporter_a_wall_sends_only_its_two_ends(live):
    wall = await one_wall(live)
    await wall.result()
    events = (await wall.fetch_history()).events
    scheduled = [event.activity_task_scheduled_event_attributes.activity_type.name for event in events]
    assert scheduled.count(wire.TRACE.name) == 2


async def test_observed_walls_have_no_workflow_and_still_leave_their_traces_and_lessons(live, provide, collector):
    provide()
    async with live.assignment(GOAL, policy={"mode": "observe"}) as job:
        for name in ("billing", "export"):
            test = ("bash", {"command": f"pytest tests/test_{name}.py"})
            await hit_wall(job, test, f"KeyError: '{name}'")
            await do(job, ("Edit", {"file_path": f"{name}.py", "old_string": "a", "new_string": "b"}))
            await do(job, test, GREEN)
            await job.state()
    await workers.flush(live.operator.connection)
    await eventually(lambda: len(collector.spans("wall_break_resolved")) == len(live.operator.store.lessons()) == 2)
    roots = collector.spans("wall_break_triggered")
    assert [root.parent_span_id for root in roots] == [b"", b""]
    assert [end.parent_span_id for end in collector.spans("wall_break_resolved")] == [root.span_id for root in roots]
    events = (await live.client.get_workflow_handle(wire.workflow_id(job.id)).fetch_history()).events
    assert not any(event.HasField("start_child_workflow_execution_initiated_event_attributes") for event in events)


async def test_temporals_own_provider_gets_one_trace_and_a_replay_adds_nothing(live, provide, collector):
    provider = provide(create_tracer_provider(), BatchSpanProcessor)
    wall = await one_wall(live)
    await wall.result()
    root, *others = before = collector.spans()
    assert others[-1].name == "wall_break_resolved"
    assert {(span.trace_id, span.parent_span_id) for span in others} == {(root.trace_id, root.span_id)}
    await Replayer(workflows=WORKFLOWS).replay_workflow(await wall.fetch_history())
    provider.force_flush()
    assert collector.spans() == before


async def test_a_collector_that_is_down_gets_the_whole_trace_when_it_is_back(live, provide, collector):
    provide(timeout=0.5)
    collector.status = 503
    await (await one_wall(live)).result()
    assert not collector.spans()
    collector.status = 200
    await eventually(lambda: len({span.span_id for span in collector.spans()}) == 5)
    root = collector.spans("wall_break_triggered")[0]
    assert {span.parent_span_id for span in collector.spans()} == {b"", root.span_id}


async def test_a_collector_that_hangs_holds_up_no_agent_and_no_lesson(live, provide, collector):
    provide()
    collector.answering.clear()
    async with live.assignment(GOAL) as job:
        await hit_wall(job)
        await eventually(lambda: collector.tries)
        await break_through(job)
        assert await job.finish("Rounding is fixed and all 12 tests pass.")
    await live.client.get_workflow_handle(wire.workflow_id(job.id)).result()
    await eventually(live.operator.store.lessons)
    assert (collector.tries, collector.taken) == (1, [])
    collector.answering.set()


async def test_a_break_with_its_acks_and_inverses_is_one_trace(address, tmp_path, provide, collector):
    provider, tries = provide(), []

    def refund(order):
        tries.append(order)
        if len(tries) == 1:
            raise ConnectionError("card 4242 is out of reach")

    async with testing.harness(address, tmp_path / "home", inverses={"refund": refund}) as live:
        async with live.assignment(GOAL) as job:
            async with job.undoable("charge", {"order": 7}, undo=Undo(inverse="refund", args={"order": 7})):
                pass
            with provider.get_tracer("operator").start_as_current_span("halt") as halt:
                signal = {"break_id": f"{job.id}-b", "severity": "permanent", "reason": "bad", "recoverable": False}
                await live.operator.announce(job.id, signal)
        (ended,) = await eventually(lambda: collector.spans("break_ended"))
    provider.force_flush()
    (root,) = collector.spans("break_announced")
    assert int.from_bytes(root.links[0].span_id) == halt.get_span_context().span_id
    assert attributes(ended)["wallbreak.outcome"] == "rolled_back"
    (ack,) = collector.spans("break_ack")
    failed, undone = collector.spans("rollback_inverse")
    assert {(it.trace_id, it.parent_span_id) for it in (ack, failed, undone, ended)} == {(root.trace_id, root.span_id)}
    assert (failed.status.code, attributes(failed)["error.type"]) == (
        failed.status.STATUS_CODE_ERROR,
        "ConnectionError",
    )
    assert attributes(undone)["wallbreak.outcome"] == "undone"
    assert not any(b"4242" in body for _, body in collector.taken)


def test_the_blocking_client_links_its_callers_span_and_content_comes_on_request(
    address, tmp_path, provide, collector, monkeypatch
):
    monkeypatch.setenv(tracing.CONTENT, "true")
    tracer = provide().get_tracer("agent")
    with testing.rig(address, tmp_path / "home", setenv=monkeypatch.setenv):
        with Assignment(GOAL) as job, tracer.start_as_current_span("turn") as turn:
            job.stuck(problem="the rounding rule is unknown", need_person=True, question="which rule applies")
        (root,) = until(lambda: collector.spans("wall_break_triggered"))
    assert int.from_bytes(root.links[0].span_id) == turn.get_span_context().span_id
    assert attributes(root)["wallbreak.evidence"] == "the rounding rule is unknown"
