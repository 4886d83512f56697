"""What a real `wallbreak worker` exports and logs."""

import asyncio
import json
from collections import Counter

from opentelemetry.sdk.trace import TracerProvider
from temporalio.client import Client

from tests.support.agents import EDIT, GREEN, RED, TABLE, TEST, do, hit_wall
from tests.support.waiting import eventually
from tests.telemetry.collector import attributes
from wallbreak import AsyncAssignment, Operator
from wallbreak.workflows import wire


async def test_a_wall_whose_worker_is_killed_midway_is_one_trace_with_each_span_once(machine, address, collector, uid):
    env = {
        "TEMPORAL_ADDRESS": address,
        "WALLBREAK_TASK_QUEUE": uid("queue"),
        "WALLBREAK_EMBEDDING_MODEL": "none",
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
    }
    first = machine.spawn("worker", env=env)
    client = await Client.connect(address)
    ours = {"client": client, "settings": machine.settings(task_queue=uid("queue"), embedding_model="none")}
    await eventually(lambda: "serving" in first.log.read_text())

    async with AsyncAssignment("Make the billing tests pass", **ours) as job:
        with TracerProvider().get_tracer("agent").start_as_current_span("turn") as turn:
            await hit_wall(job)
        wall = client.get_workflow_handle(wire.workflow_id(job.gate.wall.id))
        await eventually(lambda: collector.spans("wall_break_triggered"))
        assert await job.stuck(**TABLE)
        await eventually(lambda: collector.spans("wall_break_stage_table") and collector.spans("wall_break_recall"))
        assert not collector.spans("wall_break_resolved")

        async def idle():
            return not (await wall.describe()).raw_description.pending_activities

        await eventually(idle)
        first.kill()
        second = machine.spawn("worker", env=env)
        await eventually(lambda: "serving" in second.log.read_text())
        await do(job, EDIT)
        await do(job, TEST, RED, 1)
        await job.stuck(need_person=True, question="which rounding rule applies")
        await eventually(lambda: collector.spans("wall_break_question"))
        await Operator(by="ann", **ours).answer(job.id, "Use integers.")
        await job.wait(30)
        await do(job, TEST, GREEN)
    await wall.result()
    second.terminate()
    await asyncio.to_thread(second.wait, 60)

    spans = collector.spans()
    assert Counter(span.name.removeprefix("wall_break_") for span in spans) == {
        "triggered": 1,
        "recall": 1,
        "stage_table": 2,
        "stage_retry": 2,
        "question": 1,
        "stage_escalated": 1,
        "resolved": 1,
    }
    root, *others = spans
    assert (root.name, root.parent_span_id) == ("wall_break_triggered", b"")
    assert {(span.trace_id, span.parent_span_id) for span in others} == {(root.trace_id, root.span_id)}
    assert len({span.span_id for span in spans}) == len(spans)
    (link,) = root.links
    assert int.from_bytes(link.span_id) == turn.get_span_context().span_id
    assert int.from_bytes(link.trace_id) == turn.get_span_context().trace_id

    (resolved,) = collector.spans("wall_break_resolved")
    expected = {
        "wallbreak.assignment": job.id,
        "wallbreak.wall": f"{job.id}:w1",
        "wallbreak.trigger": "repeated_error",
        "wallbreak.tier": "R1",
        "wallbreak.outcome": "resolved",
        "wallbreak.attempts": 2,
        "gen_ai.conversation.id": job.id,
        "gen_ai.tool.name": "bash",
    }
    assert attributes(resolved).items() >= expected.items()
    stages = [span for span in spans if "stage" in span.name]
    assert sum(span.end_time_unix_nano - span.start_time_unix_nano for span in stages) == (
        resolved.end_time_unix_nano - resolved.start_time_unix_nano
    )
    assert not [word for word in (b"billing", b"10.01", b"integers") for _, body in collector.taken if word in body]

    lines = [
        json.loads(line) for one in (first, second) for line in one.log.read_text().splitlines() if line[:1] == "{"
    ]
    for span in (root, resolved):
        (line,) = (line for line in lines if line["event"] == span.name)
        assert (line["assignment"], line["wall"]) == (job.id, f"{job.id}:w1")
        assert (line["trace_id"], line["span_id"]) == (span.trace_id.hex(), span.span_id.hex())
    assert next(line for line in lines if line["event"] == "question asked")["wall"] == f"{job.id}:w1"

    metrics = collector.metrics()
    (count,) = metrics["wallbreak.walls.resolved"].sum.data_points
    assert (count.as_int, attributes(count)["wallbreak.outcome"]) == (1, "resolved")
    (length,) = metrics["wallbreak.wall.duration"].histogram.data_points
    assert abs(length.sum - (resolved.end_time_unix_nano - resolved.start_time_unix_nano) / 1e9) < 0.001
