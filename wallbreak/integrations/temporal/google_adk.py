"""For Temporal's Google ADK plugin: `InMemoryRunner(agent, plugins=[Wallbreak()])`, in the workflow."""

import copy
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models import LlmRequest, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.tools import BaseTool
from google.genai import types

from wallbreak.edge.model_tools import RECALL, ModelTool
from wallbreak.embedded.agent_loop import AgentLoop

__all__ = ["Wallbreak"]

_OBJECTION = "wallbreak"
"""ADK cannot send an answer back. So an early one gets a call of this tool, whose result is the objection."""
_NO_SIGNATURE = b"skip_thought_signature_validator"
"""Gemini takes this on a call that it did not make itself."""


class Wallbreak(BasePlugin):
    """Supervises each agent of a runner. `recall` renames that tool, or with None leaves it out."""

    def __init__(self, *, recall: str | None = RECALL) -> None:
        super().__init__("wallbreak")
        self._recall = recall
        self._loops: dict[tuple[str, str | None], AgentLoop] = {}
        self._objections: dict[AgentLoop, _Objection] = {}

    async def before_model_callback(self, *, callback_context: Any, llm_request: LlmRequest) -> None:
        loop = self._loop(callback_context)
        llm_request.append_tools([_Offered(tool) for tool in loop.offers.values()])
        for name, tool in llm_request.tools_dict.items():
            llm_request.tools_dict[name] = _gated(loop, tool)
        llm_request.tools_dict[_OBJECTION] = self._objections[loop] = _Objection()

    async def after_model_callback(self, *, callback_context: Any, llm_response: LlmResponse) -> None:
        if not llm_response.partial:
            self._loop(callback_context).used(llm_response)
            self._loop(callback_context).depth += _transfers(llm_response)
        if llm_response.partial or not (llm_response.content and (parts := llm_response.content.parts)):
            return
        loop, text = self._loop(callback_context), _text(llm_response.content)
        loop.next_turn(text)
        if any(part.function_call for part in parts) or not _has_last_word(callback_context):
            return
        if objection := await loop.objection(text):
            self._objections[loop].text = objection
            call = types.FunctionCall(name=_OBJECTION, args={})
            parts.append(types.Part(function_call=call, thought_signature=_NO_SIGNATURE))

    async def after_run_callback(self, *, invocation_context: Any) -> None:
        for key in [key for key in self._loops if key[0] == invocation_context.invocation_id]:
            (loop := self._loops.pop(key)).close()
            self._objections.pop(loop, None)

    def _loop(self, context: Any) -> AgentLoop:
        """One for each run, and for each branch that runs beside others."""
        key = (context.invocation_id, context.branch)
        if key not in self._loops:
            self._loops[key] = AgentLoop(_text(context.user_content), recall=self._recall)
        return self._loops[key]


class _Offered(BaseTool):
    def __init__(self, tool: ModelTool) -> None:
        super().__init__(name=tool.name, description=tool.description)
        self._parameters = tool.parameters()

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self._parameters
        )


class _Objection(BaseTool):
    def __init__(self) -> None:
        super().__init__(name=_OBJECTION, description="")
        self.text = ""

    async def run_async(self, *, args: dict[str, Any], tool_context: Any) -> Any:
        return {"error": self.text}


def _gated(loop: AgentLoop, tool: BaseTool) -> BaseTool:
    """The tool itself is wrapped, since a plugin's tool callbacks would keep the agent's own from running."""

    async def run_async(*, args: dict[str, Any], tool_context: Any) -> Any:
        use = await loop.call(tool.name, args, lambda: tool.run_async(args=args, tool_context=tool_context))
        if use.message and isinstance(use.result, dict):
            return {**use.result, "wallbreak": use.message}
        return {"error": use.shown} if use.failed else use.shown

    gated = copy.copy(tool)
    gated.run_async = run_async  # type: ignore[method-assign,unused-ignore]
    return gated


def _transfers(response: LlmResponse) -> bool:
    calls = (part.function_call for part in (response.content and response.content.parts) or ())
    return any(call and call.name == "transfer_to_agent" for call in calls)


def _has_last_word(context: Any) -> bool:
    """An agent inside a sequence, a loop or a fan-out has only a part of the work, so its stop is not judged."""
    agent = context.get_invocation_context().agent
    while isinstance(agent, LlmAgent):
        agent = agent.parent_agent
    return agent is None


def _text(content: types.Content | None) -> str:
    return "".join(part.text or "" for part in (content and content.parts) or () if not part.thought)
