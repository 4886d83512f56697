"""Strands Agents."""

import json

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from strands.models import Model
    from temporalio.strands_agents import StrandsPlugin, TemporalAgent
    from temporalio.strands_agents.workflow import activity_as_tool

    from tests.embedded import world
    from tests.embedded.world import LONG


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, prompt: str) -> str:
        tools = [activity_as_tool(tool, **LONG) for tool in world.TOOLS]
        agent = TemporalAgent(model="main", tools=tools, **LONG)
        return str(await agent.invoke_async(prompt)).strip()


def texts(blocks):
    return "\n".join(texts(it["toolResult"]["content"]) if "toolResult" in it else it.get("text", "") for it in blocks)


class Scripted(Model):
    get_config = update_config = structured_output = lambda self, **_: {}

    async def stream(self, messages, tool_specs=None, *args, **options):
        said = [("model" if it["role"] == "assistant" else "other", texts(it["content"])) for it in messages]
        reply = await world.think(said, [spec["name"] for spec in tool_specs])
        yield {"messageStart": {"role": "assistant"}}
        if isinstance(reply, str):
            yield {"contentBlockDelta": {"delta": {"text": reply}}}
            yield {"contentBlockStop": {}}
        for id, name, args in () if isinstance(reply, str) else reply:
            yield {"contentBlockStart": {"start": {"toolUse": {"toolUseId": id, "name": name}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps(args)}}}}
            yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "end_turn" if isinstance(reply, str) else "tool_use"}}
        usage = {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}


def setup():
    return [StrandsPlugin(models={"main": Scripted})], world.TOOLS
