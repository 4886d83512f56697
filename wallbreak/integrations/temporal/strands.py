"""For Temporal's Strands plugin: `TemporalAgent(..., hooks=[Wallbreak()])`, in the workflow."""

from typing import Any

from strands import hooks
from strands.tools.tools import PythonAgentTool
from temporalio.exceptions import is_cancelled_exception

from wallbreak.edge.model_tools import RECALL
from wallbreak.embedded.agent_loop import RUNNING, AgentLoop, ToolUse
from wallbreak.integrations.frameworks.naming import is_signed

__all__ = ["Wallbreak"]


class Wallbreak:
    """Supervises one agent. `recall` renames that tool, or with None leaves it out.

    `model` names the model for its price, since the workflow does not know it.
    """

    def __init__(self, *, recall: str | None = RECALL, model: str = "") -> None:
        self._model = model
        self._loop = AgentLoop(recall=recall)
        self._uses: dict[str, ToolUse] = {}

    def register_hooks(self, registry: hooks.HookRegistry, **_: Any) -> None:
        registry.add_callback(hooks.AgentInitializedEvent, self._offer)
        registry.add_callback(hooks.MessageAddedEvent, self._read)
        registry.add_callback(hooks.BeforeToolCallEvent, self._admit)
        registry.add_callback(hooks.AfterToolCallEvent, self._record)
        registry.add_callback(hooks.AfterInvocationEvent, self._stop)

    def _offer(self, event: hooks.AgentInitializedEvent) -> None:
        for tool in self._loop.offers.values():
            spec: Any = {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.parameters()}}
            event.agent.tool_registry.register_tool(PythonAgentTool(tool.name, spec, self._answer))

    async def _answer(self, call: Any, **_: Any) -> Any:
        text = self._uses.pop(call["toolUseId"]).message
        return {"toolUseId": call["toolUseId"], "status": "success", "content": [{"text": text}]}

    def _read(self, event: Any) -> None:
        text = _text(event.message["content"])
        if event.message["role"] == "assistant":
            self._loop.next_turn(text)
            self._loop.used(event.message.get("metadata"), model=self._model)
        elif not is_signed(text):
            self._loop.hear(text)

    async def _admit(self, event: Any) -> None:
        call = event.tool_use
        if event.cancel_tool:
            return
        use = await self._loop.admit(call["name"], call["input"])
        if use.failed:
            event.cancel_tool = use.message
        else:
            self._uses[call["toolUseId"]] = use
            RUNNING.set(use)  # The tool runs next, in this task.

    async def _record(self, event: Any) -> None:
        RUNNING.set(None)
        use, result = self._uses.pop(event.tool_use["toolUseId"], None), event.result
        if not (use and use.admitted) or event.cancel_message or is_cancelled_exception(event.exception or Exception()):
            return
        outcome = event.exception or _text(result["content"]) or result["content"]
        await self._loop.record(use, outcome, failed=result["status"] == "error")
        if use.message:  # After a wall, the result is already its text.
            content = [it for it in result["content"] if it.get("text") != use.wall]
            event.result = {**result, "content": [*content, {"text": use.message}]}

    async def _stop(self, event: hooks.AfterInvocationEvent) -> None:
        result = event.result
        if result is None:
            self._loop.close()
        elif result.stop_reason == "end_turn" and event.resume is None:
            event.resume = await self._loop.objection(_text(result.message["content"])) or None


def _text(blocks: list[Any]) -> str:
    return "\n".join(block["text"] for block in blocks if "text" in block)
