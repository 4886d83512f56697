"""pydantic-ai, under its own Temporal integration."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent, RequestUsage
    from pydantic_ai import messages as m
    from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
    from pydantic_ai.models.function import FunctionModel

    from tests.embedded import world


async def respond(messages, info):
    said = [
        ("model", it.text or "") if it.kind == "response" else ("other", "\n".join(str(p.content) for p in it.parts))
        for it in messages
    ]
    used = RequestUsage(**world.USAGE)
    if isinstance(reply := await world.think(said, [tool.name for tool in info.function_tools]), str):
        return m.ModelResponse([m.TextPart(reply)], usage=used)
    return m.ModelResponse([m.ToolCallPart(name, args, id) for id, name, args in reply], usage=used)


model, tools = FunctionModel(respond, model_name=world.MODEL), world.TOOLS
durability = TemporalDurability(activity_config=world.LONG)
agent = Agent(model, name="coder", tools=tools, capabilities=[durability])


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, prompt: str) -> str:
        return (await agent.run(prompt)).output


def setup():
    return [PydanticAIPlugin(), AgentPlugin(agent)], []
