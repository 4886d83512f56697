"""For pydantic-ai in a workflow: `Agent(..., capabilities=[Wallbreak(), TemporalDurability()])`."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic_ai import DeferredToolRequests, FunctionToolset, RunContext, Tool, exceptions
from pydantic_ai import messages as m
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.output import PendingModelResponse
from pydantic_graph import End
from temporalio import workflow

from wallbreak.edge.model_tools import RECALL
from wallbreak.embedded.agent_loop import AgentLoop
from wallbreak.errors import UsageError
from wallbreak.integrations.frameworks.naming import words

__all__ = ["Wallbreak"]

_STEERING = (exceptions.ApprovalRequired, exceptions.CallDeferred, exceptions.SkipToolExecution)


class _Loop(AgentLoop):
    def interrupts(self, error: Exception) -> bool:
        return isinstance(error, _STEERING) or super().interrupts(error)


class Wallbreak(AbstractCapability[Any]):
    """Supervises each run of an agent in a workflow. `recall` renames that tool, or with None leaves it out."""

    def __init__(self, *, recall: str | None = RECALL) -> None:
        self.id = "wallbreak"
        self._recall = recall
        self._loop = _Loop(recall=recall)
        offers = self._loop.offers.values()
        self._toolset = FunctionToolset[Any](
            [Tool.from_schema(_unused, it.name, it.description, it.parameters()) for it in offers], id=self.id
        )

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._toolset

    async def for_run(self, ctx: RunContext[Any]) -> "Wallbreak":
        made = type(self)(recall=self._recall)
        made._toolset = self._toolset
        return made

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> Any:
        if not workflow.in_workflow():
            raise UsageError("This capability is for a run in a workflow. Use wallbreak.integrations.pydantic_ai.")
        parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or ()
        self._loop.hear("\n".join(part for part in parts if isinstance(part, str)))
        try:
            return await handler()
        finally:
            self._loop.close()

    async def after_model_request(self, ctx: RunContext[Any], *, request_context: Any, response: Any) -> Any:
        self._loop.next_turn(response.text)
        self._loop.used(response)
        return response

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: m.ToolCallPart,
        tool_def: Any,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        use = await self._loop.call(call.tool_name, call.args, lambda: handler(args), _shown)
        if use.failed:
            raise exceptions.ToolFailed(use.message)  # ModelRetry would spend the tool's retries, and so end the run.
        if use.admitted and use.message:
            ctx.enqueue(use.message)  # It follows as a message, so that the result keeps its type.
        return use.result if use.admitted else use.message

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        if isinstance(result, End) and not ctx.pending_messages:
            output = result.data.output
            paused = isinstance(output, DeferredToolRequests | PendingModelResponse)
            if not paused and (objection := await self._loop.objection(words(output))):
                ctx.enqueue(objection)  # Unlike ModelRetry, this spends none of the output's retries.
        return result


def _shown(result: Any) -> Any:
    return result.return_value if isinstance(result, m.ToolReturn) else result


def _unused(**_: Any) -> str:
    raise UsageError("Wallbreak's tools are answered by its capability, which this run does not have.")
