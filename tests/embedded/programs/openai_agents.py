"""The OpenAI Agents SDK. The first agent hands off at once, so that the tools are the second one's."""

import json

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    import agents
    from agents import Agent
    from agents import Runner
    from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin, testing
    from temporalio.openai_agents.workflow import activity_as_tool

    from tests.embedded import world


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, prompt: str) -> str:
        coder = Agent(
            name="coder", model=world.MODEL, tools=[activity_as_tool(tool, **world.LONG) for tool in world.TOOLS]
        )
        return (await Runner.run(Agent(name="desk", handoffs=[coder]), prompt, max_turns=50)).final_output


def text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class Scripted(agents.Model, agents.ModelProvider):
    def get_model(self, name):
        return self

    def stream_response(self, *args, **options):
        raise NotImplementedError

    async def get_response(self, system_instructions, input, model_settings, tools, output_schema, handoffs, *_, **__):
        build = testing.ResponseBuilders
        if handoffs:
            return build.tool_call("{}", handoffs[0].tool_name)
        said = []
        for item in [input[0], *input[3:]]:
            if item.get("role") == "user" or "output" in item:
                said.append(("other", text(item.get("output") or item["content"])))
            elif said[-1][0] != "model":
                said.append(("model", text(item.get("arguments") or item["content"])))
        reply = await world.think(said, [tool.name for tool in tools])
        used = agents.Usage(requests=1, total_tokens=1100, **world.USAGE)
        if isinstance(reply, str):
            return agents.ModelResponse(build.output_message(reply).output, used, None)
        calls = [build.tool_call(json.dumps(args), name).output[0] for _, name, args in reply]
        output = [it.model_copy(update={"call_id": id, "id": id}) for it, (id, _, _) in zip(calls, reply, strict=True)]
        return agents.ModelResponse(output, used, None)


def setup():
    agents.set_trace_processors([])
    plugin = OpenAIAgentsPlugin(ModelActivityParameters(**world.LONG), model_provider=Scripted())
    return [plugin], world.TOOLS
