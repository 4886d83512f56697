"""A user's own worker with the plugin. Its workflow charges a card, and then has a pydantic-ai agent fix a test."""

import asyncio
import os
import signal
from datetime import timedelta
from pathlib import Path

from pydantic_ai import Agent, UsageLimits
from pydantic_ai import messages as m
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from pydantic_ai.models.function import FunctionModel
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from tests.chaos.checker import PASSING
from tests.chaos.ledger import Ledger
from tests.support.agents import GREEN, RED, TABLE, TEST
from wallbreak import WallbreakPlugin
from wallbreak.integrations.temporal.pydantic_ai import Wallbreak
from wallbreak.workflows.companion import assignment_id

QUEUE = "shop"
SURVEY = "Count the folders."
"""The prompt for healthy work, in which nothing fails."""
_OPTIONS = {
    "start_to_close_timeout": timedelta(seconds=15),
    "retry_policy": RetryPolicy(initial_interval=timedelta(seconds=0.2), backoff_coefficient=1),
}


def _file(name):
    return Path("projects", activity.info().workflow_id, name)


def _write(kind, **fields):
    info = activity.info()
    Ledger().write(kind, assignment_id(info.workflow_id, info.workflow_run_id), **fields)


@activity.defn
async def charge(order: str) -> str:
    if activity.info().attempt < 5:
        raise RuntimeError(PASSING)
    return f"charged {order}"


async def bash(command: str) -> str:
    """Runs a command."""
    if command.startswith("ls "):
        _write("tool", id=command, attempt=activity.info().attempt)
    if command != TEST[1]["command"]:
        return f"the output of {command}"
    return GREEN if _file("billing.py").exists() else f"Exit code 1\n{RED}"


async def write_file(path: str, content: str) -> str:
    """Writes a file."""
    _file(path).write_text(content)
    return "Written."


async def _respond(messages, info):
    """A model that runs the failing test until it is stopped. If the prompt has a question, it asks that."""
    await asyncio.sleep(0.2)
    texts = ["\n".join(str(part.content) for part in it.parts) if it.kind == "request" else None for it in messages]
    calls = [part for it in messages if it.kind == "response" for part in it.tool_calls]
    told = "\n".join(texts[len(texts) - texts[::-1].index(None) :]) if calls else ""
    question, last = texts[0].partition("Ask ")[2], calls[-1].tool_name if calls else ""
    _write("heard", text=told)
    asked = question and any(call.tool_name == "stuck" for call in calls)
    if SURVEY in texts[0]:
        if len(calls) >= 6:
            return m.ModelResponse([m.TextPart("There are six folders.")])
        call = "bash", {"command": f"ls folder{len(calls)}"}
    elif "Call `stuck`" in told:
        call = "stuck", {"need_person": True, "question": question} if question or last == "stuck" else TABLE
    elif len(calls) < 2 or (asked and not any("integer cents" in (text or "") for text in texts)):
        call = "bash", {"command": f"cat part{len(calls)}.py"}
    elif GREEN in told:
        return m.ModelResponse([m.TextPart("The rounding is fixed.")])
    elif last != "write_file" and any(call.tool_name == "stuck" for call in calls):
        call = "write_file", {"path": "billing.py", "content": f"DIGITS = {len(calls)}"}
    else:
        call = TEST
    return m.ModelResponse([m.ToolCallPart(*call, f"call-{len(calls)}")])


coder = Agent(
    FunctionModel(_respond),
    name="coder",
    tools=[bash, write_file],
    capabilities=[Wallbreak(), TemporalDurability(activity_config=_OPTIONS)],
)


@workflow.defn(sandboxed=False)
class Repair:
    @workflow.run
    async def run(self, prompt: str) -> str:
        if prompt != SURVEY:
            await workflow.execute_activity(charge, workflow.info().workflow_id, **_OPTIONS)
        return (await coder.run(prompt, usage_limits=UsageLimits(request_limit=None))).output


def serve():
    async def work():
        client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=[PydanticAIPlugin()])
        plugins = [AgentPlugin(coder), WallbreakPlugin(supervise=[charge])]
        sticky = {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=2)}
        async with Worker(client, task_queue=QUEUE, workflows=[Repair], activities=[charge], plugins=plugins, **sticky):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, (stopping := asyncio.Event()).set)
            await stopping.wait()

    asyncio.run(work())
