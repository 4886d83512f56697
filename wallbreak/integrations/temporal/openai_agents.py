"""For Temporal's OpenAI Agents plugin: import `Runner` from here, in the place of the SDK's own."""

import copy
import functools
from contextvars import ContextVar
from dataclasses import replace
from itertools import takewhile
from typing import Any

import agents

from wallbreak.edge.model_tools import RECALL, ModelTool
from wallbreak.embedded.agent_loop import RUNNING, AgentLoop
from wallbreak.integrations.frameworks.naming import is_signed, words
from wallbreak.integrations.frameworks.openai_usage import Meter

__all__ = ["Runner"]

_MARK = "_wallbreak"
_LOOP = ContextVar[AgentLoop | None]("wallbreak.openai_agents", default=None)


class Runner:
    """Runs an agent in a workflow, as the SDK's `Runner` does, and supervises it and those that it hands off to."""

    @staticmethod
    async def run(
        starting_agent: agents.Agent[Any], input: Any, *, recall: str | None = RECALL, **options: Any
    ) -> agents.RunResult:
        """It takes the SDK's arguments. `recall` renames that tool, or with None leaves it out."""
        loop = AgentLoop(_prompt(input), recall=recall)
        options["hooks"] = _Hooks(loop, Meter(options.get("run_config")), options.get("hooks") or agents.RunHooks())
        outer = _LOOP.set(loop), RUNNING.set(None)
        try:
            result = await agents.Runner.run(_supervised(copy.copy(starting_agent)), input, **options)
            while not result.interruptions and (objection := await loop.objection(words(result.final_output))):
                result = await _send_back(result, objection, options)
            return result
        finally:
            loop.close()
            _LOOP.reset(outer[0])
            RUNNING.reset(outer[1])


async def _send_back(last: agents.RunResult, objection: str, options: dict[str, Any]) -> agents.RunResult:
    """The SDK cannot refuse an answer, so another of its runs follows. Input guardrails are for people's words."""
    if options.get("previous_response_id") or options.get("auto_previous_response_id"):
        options["previous_response_id"] = last.last_response_id
    if isinstance(config := options.get("run_config"), agents.RunConfig):
        options["run_config"] = replace(config, input_guardrails=None)
    options["context"] = last.context_wrapper.context
    kept = any(options.get(name) is not None for name in ("session", "conversation_id", "previous_response_id"))
    items: list[Any] = [*(() if kept else last.to_input_list()), {"role": "user", "content": objection}]
    result = await agents.Runner.run(replace(last.last_agent, input_guardrails=[]), items, **options)
    result.context_wrapper.usage.add(last.context_wrapper.usage)
    return result


@functools.lru_cache(maxsize=64)
def _gating(kind: Any) -> type:
    """A subclass, since Temporal's runner copies each agent and keeps only its class and its fields."""

    async def get_all_tools(agent: Any, context: Any) -> list[Any]:
        tools: list[Any] = await kind.get_all_tools(agent, context)
        if (loop := _LOOP.get()) is None:
            return tools
        return [_gated(loop, tool) for tool in (*tools, *map(_offered, loop.offers.values()))]

    return type(kind.__name__, (kind,), {"get_all_tools": get_all_tools, _MARK: True})


def _supervised(agent: agents.Agent[Any]) -> agents.Agent[Any]:
    """Changes the agent, which has to be a copy."""
    kind: type = type(agent)
    if not hasattr(kind, _MARK):
        agent.__class__ = _gating(kind)
    return agent


def _offered(tool: ModelTool) -> agents.FunctionTool:
    unused: Any = None  # The loop answers it.
    return agents.FunctionTool(tool.name, tool.description, tool.parameters(), unused, strict_json_schema=False)


def _gated(loop: AgentLoop, tool: Any) -> Any:
    """Function tools, those of MCP servers among them. Other kinds do not run through Temporal."""
    if not isinstance(tool, agents.FunctionTool):
        return tool

    async def invoke(context: Any, arguments: str) -> Any:
        return (await loop.call(tool.name, arguments, lambda: tool.on_invoke_tool(context, arguments))).shown

    gated = copy.copy(tool)
    gated.on_invoke_tool = invoke
    return gated


class _Hooks(agents.RunHooks[Any]):
    """Follows the turns and the handoffs, and passes everything on to the user's hooks."""

    def __init__(self, loop: AgentLoop, meter: Meter, theirs: agents.RunHooks[Any]) -> None:
        self._loop, self._meter, self._theirs = loop, meter, theirs
        for name in ("on_agent_start", "on_agent_end", "on_llm_start", "on_tool_start"):
            setattr(self, name, getattr(theirs, name))

    async def on_tool_end(self, context: Any, agent: Any, tool: Any, result: Any) -> None:
        for usage in self._meter.inner():
            self._loop.used(usage)
        await self._theirs.on_tool_end(context, agent, tool, result)

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        self._loop.depth += 1
        await self._theirs.on_handoff(context, from_agent, _supervised(to_agent))

    async def on_llm_end(self, context: Any, agent: Any, response: agents.ModelResponse) -> None:
        self._loop.next_turn("\n".join(filter(None, map(agents.ItemHelpers.extract_last_text, response.output))))
        for usage in self._meter.replied(context, agent, response):
            self._loop.used(usage)
        await self._theirs.on_llm_end(context, agent, response)


def _prompt(input: Any) -> str:
    """What people have said since the model's last turn."""
    if not isinstance(input, list):
        return input if isinstance(input, str) else ""
    new = list(takewhile(lambda item: item.get("role") in ("user", "system", "developer"), reversed(input)))[::-1]
    contents = (item.get("content", "") for item in new if item["role"] == "user")
    texts = (it if isinstance(it, str) else "\n".join(part.get("text", "") for part in it) for it in contents)
    return "\n".join(text for text in texts if not is_signed(text))
