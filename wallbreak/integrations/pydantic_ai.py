"""The adapter for pydantic-ai: `Agent(..., capabilities=[Wallbreak()])`."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any, Self, TypeVar, Unpack

from pydantic import ValidationError
from temporalio import activity, workflow
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.model_tools import RECALL
from wallbreak.errors import OverBudget, Refused, UsageError
from wallbreak.integrations.frameworks import extras
from wallbreak.integrations.frameworks.naming import SupervisedRun, call_id, inside, is_signed, signed, words
from wallbreak.integrations.frameworks.supervisor import Pending, StopOutcome, Supervisor, Terms
from wallbreak.protocol import usage
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.model import Value
from wallbreak.protocol.patches import DO_NO_HARM
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording import to_agent
from wallbreak.workflows import verbs

with extras.needing("pydantic-ai"):
    from pydantic_ai import AgentRunResult, DeferredToolRequests, FunctionToolset, RunContext, Tool, exceptions
    from pydantic_ai import messages as m
    from pydantic_ai.capabilities import AbstractCapability, durable_operation
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.output import OutputContext, PendingModelResponse
    from pydantic_ai.tools import ToolDefinition
    from pydantic_graph import End

__all__ = ["Wallbreak"]

R = TypeVar("R")
_OUTCOMES = ("success", "failed", "retried")
RECEIPT = "wallbreak_receipt"
"""The key of the receipt in a result's `metadata`."""
_BAD_TERMS = "WallbreakUsageError"


class _Opening(Value):
    news: str = ""
    ending: str = ""
    """Why the run has to end, if it has to."""
    over_budget: bool = False
    unasked: Verdict = ALLOWED


class Wallbreak(AbstractCapability[Any]):
    """Makes each conversation an assignment, whose id is the `conversation_id` and whose goal is the first prompt.

    The terms are the arguments of `Assignment`; or give it an assignment of your own. `recall` renames that tool, or
    with None leaves it out. Beside `TemporalDurability`, every word with Wallbreak is an activity.
    """

    def __init__(
        self,
        assignment: Assignment | AsyncAssignment | None = None,
        /,
        *,
        recall: str | None = RECALL,
        **terms: Unpack[Terms],
    ) -> None:
        self.id = "wallbreak"  # With the names of the durable operations, this is in users' histories.
        self._supervisor = Supervisor("pydantic-ai", assignment, recall, terms)
        self._toolset = FunctionToolset[Any](
            [Tool.from_schema(_unused, it.name, it.description, it.parameters()) for it in self._supervisor.offers],
            id=self.id,
        )
        self._run = SupervisedRun(id="")
        self._unasked = ALLOWED
        self._said: list[str] = []
        self._used: tuple[Usage, ...] = ()
        self._deferred: dict[str, Call] = {}
        """Calls whose results come from outside the run, by the model's id."""
        self._answer_text: str | None = None
        """What the model gave to an output function."""
        self._receipt = ""
        self._prompted = False
        self._shut_out = False

    def close(self) -> None:
        """Delivers or spools what is queued. The end of a run does that too, and so does the end of the process."""
        self._supervisor.close()

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._toolset

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy.copy(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[AgentRunResult[Any]]]
    ) -> AgentRunResult[Any]:
        goal = next(iter(_said(ctx.messages)), _words(ctx.prompt or ""))
        self._run = self._supervisor.run(ctx.conversation_id, goal).but(spread=ctx.in_durable_context)
        new = _since_last_response(ctx)
        answered = {part.tool_call_id for part in _results(new)}
        calls = next((it.tool_calls for it in reversed(ctx.messages) if isinstance(it, m.ModelResponse)), [])
        self._deferred = {it.tool_call_id: _call(ctx, it) for it in calls if it.tool_call_id not in answered}
        # Only what starts a run is a person's. Tools, hooks and their results can all speak in the user's role.
        if ctx.prompt:
            self._said = [_words(ctx.prompt)]
        else:
            self._said = [] if self._deferred else _prompts(new)
        try:
            result = await handler()
            if self._receipt:  # A result has no public way to take metadata.
                result._state.metadata = {**(result.metadata or {}), RECEIPT: self._receipt}
            return result
        finally:
            if not self._run.spread:
                await self._supervisor.release(self._run)

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        new = _since_last_response(ctx)
        said, self._said = self._said, []
        # Release 0.1.0 took content that was enqueued for a person's, and made an activity of it.
        heard = self._prompted and _prompts(new) and not _since_0_2()
        if heard or self._shut_out or not self._prompted:
            first, self._prompted = len(new) == len(ctx.messages), True
            opening = await _or(_Opening(unasked=self._unasked), self._prompt(ctx, self._billed(), said, first))
            if opening.over_budget:
                raise _over_budget(opening.ending, self._run.id, ctx.messages)
            if opening.ending:
                raise _ending(opening.ending)
            self._unasked = opening.unasked
            if opening.news:
                ctx.enqueue(opening.news)
        self._shut_out = False
        for part in _results(new):
            if (call := self._deferred.pop(part.tool_call_id, None)) and part.outcome in _OUTCOMES and _since_0_2():
                await self._tell(
                    ctx, call, part.model_response_str(wrap_if_error=False), failed=part.outcome != "success"
                )
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: m.ModelResponse
    ) -> m.ModelResponse:
        if (used := usage.read(response)) and self._run.spread:
            self._used += (used,)
        elif used:
            await self._supervisor.used(self._run, [used])
        return response

    async def on_tool_validate_error(
        self,
        ctx: RunContext[Any],
        *,
        call: m.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        error: ValidationError | exceptions.ModelRetry,
    ) -> dict[str, Any]:
        self._deferred.pop(call.tool_call_id, None)
        if not (ctx.partial_output or self._supervisor.owns(call.tool_name)):
            await self._tell(ctx, _call(ctx, call), _error(error), failed=True)
        raise error

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: m.ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any]
    ) -> dict[str, Any]:
        """The last hook before an external tool's call leaves the run."""
        if tool_def.kind == "external" and not ctx.partial_output and _since_0_2():
            advice = await self._admit(ctx, ours := _call(ctx, call))
            self._defer(ctx, call, ours, advice)
        return args

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: m.ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Callable[[dict[str, Any]], Awaitable[Any]],
    ) -> Any:
        ours = _call(ctx, call)
        self._deferred.pop(call.tool_call_id, None)
        if self._supervisor.owns(call.tool_name):
            self._shut_out = True
            return await _or(to_agent.OUT_OF_REACH, self._answer(ctx, self._run, ours))
        advice = await self._admit(ctx, ours)
        try:
            with inside(self._run, ours.id):
                result = await handler(args)
        except (exceptions.CallDeferred, exceptions.ApprovalRequired):
            self._defer(ctx, call, ours, advice)
            raise
        except exceptions.SkipToolExecution:
            raise
        except Exception as error:
            await self._tell(ctx, ours, _error(error), failed=True, advice=advice)
            raise
        await self._tell(ctx, ours, _shown(result), failed=False, advice=advice)
        return result

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """An output function is both a call and a stop. It runs only when neither would be refused."""
        if not output_context.has_function or ctx.partial_output or not _since_0_2():
            return await handler(output)
        part = output_context.tool_call or m.ToolCallPart("output", {"output": words(output)}, "output")
        # `run_stream` processes a response that is still on its way, and cannot send it back.
        streamed = not isinstance(ctx.messages[-1], m.ModelResponse)
        try:
            objection = ""
            advice = await self._admit(ctx, _call(ctx, part).but(tool=output_context.function_name or part.tool_name))
        except exceptions.ToolFailed as refusal:
            if streamed:
                raise _ending(refusal.message) from None
            objection = refusal.message
        self._answer_text = words(output)
        if not (objection or streamed):
            stop = await _or(StopOutcome(), self._may_finish(ctx, self._run, self._answer_text))
            objection = stop.objection and to_agent.join(advice, stop.objection)
        if not objection:
            return await handler(output)
        ctx.enqueue(signed(objection))  # With a message pending, the run does not use this output.
        return output

    async def after_node_run(self, ctx: RunContext[Any], *, node: Any, result: Any) -> Any:
        paused = isinstance(result, End) and isinstance(result.data.output, DeferredToolRequests | PendingModelResponse)
        given, self._answer_text = self._answer_text, None
        if isinstance(result, End) and not (paused or ctx.pending_messages) and self._prompted:
            text = given or words(result.data.output) or _last_words(ctx) or ""
            stop = await _or(StopOutcome(), self._finish(ctx, self._billed(), text))
            self._receipt = stop.receipt
            if stop.objection:
                ctx.enqueue(stop.objection)  # Unlike ModelRetry, this spends none of the output's retries.
        return result

    async def _admit(self, ctx: RunContext[Any], call: Call) -> str:
        """Returns the advice for a call that may run. ModelRetry would spend the tool's retries, and so end the run."""
        verdict = await _or(self._unasked, self._check(ctx, self._run, call))
        if not verdict:
            self._shut_out = True
            raise exceptions.ToolFailed(verdict.message)
        return verdict.message

    def _billed(self) -> SupervisedRun:
        used, self._used = self._used, ()
        return self._run.but(usage=used)

    def _defer(self, ctx: RunContext[Any], part: m.ToolCallPart, call: Call, advice: str) -> None:
        self._deferred[part.tool_call_id] = call
        if advice:
            ctx.enqueue(signed(advice))

    async def _tell(self, ctx: RunContext[Any], call: Call, result: str, *, failed: bool, advice: str = "") -> None:
        """Advice follows the result as a message, so that the result keeps its type."""
        if message := to_agent.join(advice, await _or("", self._report(ctx, self._billed(), call, result, failed))):
            ctx.enqueue(signed(message))

    @durable_operation("prompt")
    async def _prompt(self, ctx: RunContext[Any], run: SupervisedRun, said: list[str], first: bool) -> _Opening:
        try:
            news = await self._do(self._supervisor.prompt(run, said, first=first))
        except Refused as error:
            return _Opening(ending=str(error), over_budget=isinstance(error, OverBudget))
        return _Opening(news=news, unasked=await self._do(self._supervisor.unasked(run)))

    @durable_operation("check")
    async def _check(self, ctx: RunContext[Any], run: SupervisedRun, call: Call) -> Verdict:
        return await self._do(self._supervisor.check(run, call))

    @durable_operation("report")
    async def _report(self, ctx: RunContext[Any], run: SupervisedRun, call: Call, result: str, failed: bool) -> str:
        return await self._do(self._supervisor.report(run, call, result, is_error=failed or None))

    @durable_operation("answer")
    async def _answer(self, ctx: RunContext[Any], run: SupervisedRun, call: Call) -> str:
        return await self._do(self._supervisor.answer(run, call))

    @durable_operation("finish")
    async def _finish(self, ctx: RunContext[Any], run: SupervisedRun, text: str) -> StopOutcome:
        return await self._do(self._supervisor.finish(run, text))

    @durable_operation("may_finish")
    async def _may_finish(self, ctx: RunContext[Any], run: SupervisedRun, text: str) -> StopOutcome:
        return await self._do(self._supervisor.finish(run, text, final=False))

    async def _do(self, verb: Pending[R]) -> R:
        if not activity.in_activity():
            return await verb
        self._supervisor.host = activity.client()
        limit = activity.info().start_to_close_timeout
        try:
            # By default Temporal would retry for ever an activity that is too slow, such as a long done check.
            async with asyncio.timeout(0.9 * limit.total_seconds() if limit else None):
                return await verb
        except TimeoutError:
            why = f"Wallbreak needs more than the activity's {limit}. Raise start_to_close_timeout."
            raise ApplicationError(why, non_retryable=True) from None
        except UsageError as error:
            raise ApplicationError(str(error), type=_BAD_TERMS, non_retryable=True) from error


async def _or(fallback: R, operation: Awaitable[R]) -> R:
    """An activity of Wallbreak's that fails counts as an outage, which ends no run."""
    try:
        return await operation
    except ActivityError as error:
        if isinstance(error.cause, CancelledError) or getattr(error.cause, "type", None) == _BAD_TERMS:
            raise
        if workflow.in_workflow():
            workflow.logger.warning("Wallbreak failed, and the run goes on: %s", error.cause)
        return fallback


def _ending(why: str) -> Exception:
    """The exception that ends a run. In a workflow, any other would fail only its task, for ever."""
    return ApplicationError(why, type=Refused.__name__, non_retryable=True) if workflow.in_workflow() else Refused(why)


def _over_budget(why: str, id: str, messages: Sequence[m.ModelMessage]) -> Exception:
    spent = OverBudget(why, id)
    spent.messages = list(messages)
    if not workflow.in_workflow():
        return spent
    error = ApplicationError(why, type=verbs.OVER_BUDGET, non_retryable=True)
    error.__cause__ = spent
    return error


def _since_0_2() -> bool:
    """False in a user's workflow that release 0.1.0 started, whose replay must make the same activities."""
    return not workflow.in_workflow() or workflow.patched(DO_NO_HARM)


def _since_last_response(ctx: RunContext[Any]) -> list[m.ModelMessage]:
    return list(takewhile(lambda message: isinstance(message, m.ModelRequest), reversed(ctx.messages)))[::-1]


def _results(messages: Iterable[m.ModelMessage]) -> list[m.ToolReturnPart]:
    return [part for message in messages for part in message.parts if isinstance(part, m.ToolReturnPart)]


def _unused(**_: Any) -> str:
    raise UsageError("Wallbreak's tools are answered by its capability, which this run does not have.")


def _call(ctx: RunContext[Any], part: m.ToolCallPart) -> Call:
    turn = f"{(ctx.run_id or '')[-8:]}.{ctx.run_step}"
    id = call_id(part.tool_call_id, f"{ctx.run_id}.{ctx.run_step}")
    return Call(tool=part.tool_name, args=part.args_as_dict(), id=id, turn=turn, text=_last_words(ctx))


def _last_words(ctx: RunContext[Any]) -> str | None:
    return next((message.text for message in reversed(ctx.messages) if isinstance(message, m.ModelResponse)), None)


def _said(messages: Iterable[m.ModelMessage]) -> list[str]:
    texts = (_words(part.content) for it in messages for part in it.parts if isinstance(part, m.UserPromptPart))
    return [text for text in texts if text and not is_signed(text)]


def _prompts(messages: Iterable[m.ModelMessage]) -> list[str]:
    """What is said in the user's role, in the messages that carry no tool's result."""
    return _said(message for message in messages if not _results([message]))


def _words(content: str | Sequence[m.UserContent]) -> str:
    if isinstance(content, str):
        return content
    parts = (part.content if isinstance(part, m.TextContent) else part for part in content)
    return "\n".join(part for part in parts if isinstance(part, str))


def _shown(result: Any) -> str:
    """A tool's result as the model will see it."""
    value = result.return_value if isinstance(result, m.ToolReturn) else result
    try:
        return m.ToolReturnPart("", value, "").model_response_str()
    except ValueError:  # Another capability may yet turn it into something that can be sent.
        return repr(value)


def _error(error: BaseException) -> str:
    """The tool's own error, without what pydantic-ai and Temporal have wrapped it in."""
    while isinstance(error, ActivityError | exceptions.ToolRetriesExceeded) and error.__cause__:
        error = error.__cause__
    if isinstance(error, ApplicationError):
        return f"{error.type}: {error.message}" if error.type else error.message
    told = exceptions.ToolRetryError | exceptions.ToolFailedError | exceptions.ModelRetry | exceptions.ToolFailed
    return str(error) if isinstance(error, told) else f"{type(error).__name__}: {error}"
