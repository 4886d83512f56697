"""A tool loop in the shape of Anthropic's API, with one dynamic activity for all tools."""

from collections.abc import Sequence

from temporalio import activity, workflow
from temporalio.common import RawValue

with workflow.unsafe.imports_passed_through():
    from tests.embedded import world
    from tests.embedded.world import LONG
    from tests.embedded.world import SCHEMAS as TOOLS


@activity.defn
async def ask_model(messages: list, tools: list) -> dict:
    said = [("model" if it["role"] == "assistant" else "other", str(it["content"])) for it in messages]
    reply = await world.think(said, [tool["name"] for tool in tools if tool["input_schema"]["type"] == "object"])
    if isinstance(reply, str):
        return {"text": reply, "calls": []}
    return {"text": "", "calls": [{"name": name, "input": args} for _, name, args in reply]}


@activity.defn(dynamic=True)
async def run_tool(args: Sequence[RawValue]) -> str:
    given = activity.payload_converter().from_payload(args[0].payload, dict)
    return await getattr(world, activity.info().activity_type)(**given)


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        while True:
            reply = await workflow.execute_activity(ask_model, args=[messages, TOOLS], **LONG)
            messages.append({"role": "assistant", "content": reply})
            if not reply["calls"]:
                return reply["text"]
            for call in reply["calls"]:
                result = await workflow.execute_activity(call["name"], call["input"], **LONG)
                messages.append({"role": "user", "content": result})


def setup():
    """The framework's plugins, and the activities that the worker needs besides theirs."""
    return [], [ask_model, run_tool]
