"""The plugin beside each of Temporal's tracers, in a project with modules named `workflows` and `activities`."""

import json
import subprocess
import sys

import pytest

MODULES = {
    "activities.py": """
from temporalio import activity

@activity.defn
async def charge(gateway: str) -> str:
    if gateway == "acme":
        raise KeyError("currency")
    return "charged"

@activity.defn
async def agent(prompt: str) -> str:
    return "The invoice is sent."
""",
    "workflows.py": """
from datetime import timedelta
from temporalio import workflow
from temporalio.common import RetryPolicy
from wallbreak import WallbreakPlugin  # As in a file that has both its workflows and its worker.
from wallbreak import workflow as wb

QUICK = {"start_to_close_timeout": timedelta(minutes=1), "retry_policy": RetryPolicy(timedelta(milliseconds=50))}
PLAN = {"why_failed": "acme refuses euros", "assumption": "that it takes them", "next_attempt": "charge through globex"}

@workflow.defn
class Order:
    @workflow.run
    async def run(self) -> str:
        loop = wb.AgentLoop("Charge the order.")
        for call in (("charge", "acme"), ("stuck", PLAN), ("charge", "globex")):
            await loop.execute_activity(*call, **QUICK)
        await wb.run_assignment("Send the invoice.", "agent")
        return wb.assignment_id()
""",
    "main.py": """
import asyncio, json, sys
from opentelemetry import trace
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio.client import Client
from temporalio.contrib.opentelemetry import OpenTelemetryPlugin, TracingInterceptor, create_tracer_provider
from temporalio.worker import Replayer, Worker
from wallbreak import WallbreakPlugin
import activities, workflows

async def main(address, name, tracer):
    provider, spans = create_tracer_provider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    tracing = {"plugins": [OpenTelemetryPlugin(add_temporal_spans=True)], "interceptors": [TracingInterceptor()]}
    client, plain = await Client.connect(address, **{tracer: tracing[tracer]}), await Client.connect(address)
    ours = {"workflows": [workflows.Order], "activities": [activities.charge, activities.agent]}
    async with Worker(client, task_queue=name, plugins=[WallbreakPlugin()], debug_mode=True, **ours):
        handle = await client.start_workflow(workflows.Order.run, id=name, task_queue=name)
        await plain.get_workflow_handle(f"wallbreak:{await handle.result()}:w1").result()
    for span in spans.get_finished_spans():
        ids = [span.context.trace_id, span.context.span_id, span.parent and span.parent.span_id]
        print(json.dumps([span.name, *ids, span.attributes.get("temporalWorkflowID")]))
    await Replayer(workflows=[workflows.Order], debug_mode=True).replay_workflow(await handle.fetch_history())

asyncio.run(main(*sys.argv[1:]))
""",
}


@pytest.mark.parametrize("tracer", ["plugins", "interceptors"])
def test_a_wall_is_in_the_users_trace_under_its_call_and_no_plumbing_is(address, tmp_path, uid, monkeypatch, tracer):
    for name, text in MODULES.items():
        (tmp_path / name).write_text(text)
    for name, value in {"TASK_QUEUE": uid("wallbreak"), "TIMEOUT": "30"}.items():
        monkeypatch.setenv(f"WALLBREAK_{name}", value)
    command = [sys.executable, "main.py", address, uid(), tracer]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    names, traces, ids, parents, workflows = zip(*map(json.loads, done.stdout.splitlines()), strict=True)
    triggered, resolved = names.index("wall_break_triggered"), names.index("wall_break_resolved")
    assert len(set(traces)) == 1
    assert (names[ids.index(parents[triggered])], parents[resolved]) == ("RunActivity:charge", ids[triggered])
    assert workflows[triggered] == workflows[resolved] == uid()
    assert "RunActivity:agent" in names
    assert [name for name in names if "wallbreak" in name] == ["StartChildWorkflow:wallbreak.assignment"]
