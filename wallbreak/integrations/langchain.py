"""The adapter for LangChain and LangGraph: `create_agent(..., middleware=[Wallbreak()])`.

It adds no node and no key to a graph's state. The model's messages carry the id of their assignment, so a
conversation finds it again whether it comes back from a checkpoint or as a list.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, TypeVar, Unpack, cast

from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.model_tools import RECALL
from wallbreak.errors import OverBudget, Refused, UsageError
from wallbreak.integrations.frameworks import extras
from wallbreak.integrations.frameworks.flows import Flow, Outside, follow, follow_async
from wallbreak.integrations.frameworks.langchain_state import StateMessages, extended, is_text, said, since_last_turn
from wallbreak.integrations.frameworks.naming import SupervisedRun, call_id, inside, words
from wallbreak.integrations.frameworks.supervisor import StopOutcome, Supervisor, Terms
from wallbreak.protocol import usage
from wallbreak.protocol.records import Status
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording import to_agent

with extras.needing("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
    from langchain_core.exceptions import ModelError
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, StructuredTool
    from langchain_core.utils.utils import LC_AUTO_PREFIX, LC_ID_PREFIX
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.runtime import get_runtime
    from langgraph.types import Command

__all__ = ["Wallbreak"]

Node = TypeVar("Node", bound=Callable[..., Any])
Result = ToolMessage | Command[Any]
ID = "wallbreak_id"
"""The key of the assignment's id, in a message's `response_metadata` and in a run's `configurable`."""
STATE = "wallbreak_state"
RECEIPT = "wallbreak_receipt"
_UNREADABLE = "The arguments of this call are not valid JSON."
_STRUCTURED = "wallbreak_structured_call"
"""Marks a turn whose structured response ends the graph once the calls beside it have run."""


class Wallbreak(AgentMiddleware[Any, Any, Any]):
    """Makes each conversation an assignment, whose goal is its first message.

    The terms are the arguments of `Assignment`; or give it an assignment of your own. `recall` renames that tool, or
    with None leaves it out. In a graph that you build, use `tools`, `model_node` and `tool_node`, and name the key of
    its messages if that is not "messages".
    """

    def __init__(
        self,
        assignment: Assignment | AsyncAssignment | None = None,
        /,
        *,
        recall: str | None = RECALL,
        messages_key: str = "messages",
        **terms: Unpack[Terms],
    ) -> None:
        self._supervisor = Supervisor("langchain", assignment, recall, terms)
        self._messages = StateMessages(messages_key)
        self._unanswered: dict[str | None, set[str | None]] = {}
        """By turn, the calls that have yet to return before a graph ends."""
        self.tools: Sequence[BaseTool] = [
            StructuredTool(name=it.name, description=it.description, args_schema=it.parameters(), func=_unused)
            for it in self._supervisor.offers
        ]

    def close(self) -> None:
        """Delivers or spools what is queued. A final answer does that too, and so does the end of the process."""
        self._supervisor.close()

    def model_node(self, node: Node) -> Node:
        """Wraps the function that calls the model. If its answer comes too early, it is called again."""
        if not (inspect.isroutine(node) or isinstance(node, functools.partial)):
            raise UsageError("model_node takes a function. Wrap a runnable in one: lambda state: it.invoke(state).")

        @functools.wraps(node)
        def blocking(state: Any, *args: Any, **kwargs: Any) -> Any:
            return follow(self._node(state), lambda given: node(given, *args, **kwargs))

        @functools.wraps(node)
        async def waiting(state: Any, *args: Any, **kwargs: Any) -> Any:
            return await follow_async(self._node(state), lambda given: node(given, *args, **kwargs))

        return cast(Node, waiting if inspect.iscoroutinefunction(node) else blocking)

    def tool_node(self, tools: Sequence[BaseTool | Callable[..., Any]], **options: Any) -> ToolNode:
        """A `ToolNode` with these tools and Wallbreak's, all supervised. The options are those of `ToolNode`."""
        others = [tool for tool in tools if not any(tool is ours for ours in self.tools)]
        # Where such a graph goes after a tool is up to its edges, so no result counts as a final answer.
        wrappers: dict[str, Any] = {
            "wrap_tool_call": lambda request, handler: follow(self._use(request), handler),
            "awrap_tool_call": lambda request, handler: follow_async(self._use(request), handler),
        }
        return ToolNode([*others, *self.tools], messages_key=self._messages.key, **wrappers, **options)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return follow(self._request(request), handler)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await follow_async(self._request(request), handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
        return follow(self._use_in_agent(request), handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        return await follow_async(self._use_in_agent(request), handler)

    def _request(self, request: ModelRequest[Any]) -> Flow[ModelResponse[Any]]:
        history = self._messages.of(request.state)
        run = self._run(history)
        added = yield from self._open(run, history)
        while True:
            asked = request.override(messages=[*request.messages, *cast(Any, added)])
            response: ModelResponse[Any] = yield from self._ask(run, asked, added)
            added += response.result
            objection = yield from self._judge(run, response.result, response.structured_response, in_agent=True)
            if not objection:
                return replace(response, result=added)
            added += objection

    def _node(self, state: Any) -> Flow[Any]:
        history = self._messages.of(state)
        run = self._run(history)
        added = yield from self._open(run, history)
        while True:
            output = yield from self._ask(run, self._messages.put(state, [*history, *added]) if added else state, added)
            # A node may hand back the whole conversation, with its own message at the end.
            known = {id(message) for message in (*history, *added)}
            given = self._messages.of(output)
            new = [message for message in given if id(message) not in known]
            objection = yield from self._judge(run, new)
            if not (objection or added):
                return output
            added += new
            if not objection:
                whole = history and any(message is history[-1] for message in given)
                return self._messages.put(output, [*history, *added] if whole else added)
            added += objection

    def _open(self, run: SupervisedRun, history: list[BaseMessage]) -> Flow[list[BaseMessage]]:
        new = since_last_turn(history)
        try:
            news = yield self._supervisor.prompt(run, said(new), first=len(new) == len(history), request=_task())
        except OverBudget as spent:
            final = _FinalOverBudget(str(spent), spent.assignment_id)
            final.messages = history
            raise final from None
        except Refused as refusal:
            raise _FinalRefusal(str(refusal)) from None
        return [HumanMessage(news)] if news else []

    def _ask(self, run: SupervisedRun, request: Any, added: list[BaseMessage]) -> Flow[Any]:
        """If the model fails, what was added to its request never reaches the state, and is kept for the next try."""
        try:
            return (yield Outside(request))
        except Exception:
            for message in added:
                if isinstance(message, HumanMessage):
                    yield self._supervisor.keep(run, message.text)
            raise

    def _judge(
        self, run: SupervisedRun, new: Sequence[BaseMessage], structured: Any = None, *, in_agent: bool = False
    ) -> Flow[list[BaseMessage]]:
        """Marks the model's message. If that ends the graph too early, returns the messages that send it back."""
        turn = _last_turn(new)
        if turn is None:
            return []
        if used := [found for it in new if isinstance(it, AIMessage) and (found := usage.read(it))]:
            yield self._supervisor.used(run, used)
        turn.response_metadata[ID] = run.id
        answered = [message.tool_call_id for message in new if isinstance(message, ToolMessage)]
        if any(call["id"] not in answered for call in turn.tool_calls):
            if structured is not None and answered:
                turn.response_metadata[_STRUCTURED] = answered[0]
            return []
        if (turn.tool_calls and structured is None) or (in_agent and _is_stand_in(turn)):
            return []
        # Calls that cannot be read end the graph, though the agent did not mean to stop.
        invalid = [ToolMessage(_UNREADABLE, tool_call_id=it["id"], status="error") for it in turn.invalid_tool_calls]
        text = words(structured) or turn.text
        objection = yield from self._stop(run, turn, text, final=structured is not None or not invalid)
        # A structured response is followed by its tool message, and callers look at the last message.
        new[-1].response_metadata |= {
            key: it for key, it in turn.response_metadata.items() if key in (ID, STATE, RECEIPT)
        }
        return [*invalid, HumanMessage(objection)] if objection else []

    def _stop(self, run: SupervisedRun, last: BaseMessage, text: str, *, final: bool = True) -> Flow[str]:
        stop: StopOutcome = yield self._supervisor.finish(run, text, final=final)
        last.response_metadata |= {ID: run.id, STATE: stop.state.value}
        if stop.receipt:
            last.response_metadata[RECEIPT] = stop.receipt
        return stop.objection

    def _use_in_agent(self, request: ToolCallRequest) -> Flow[Result]:
        """`create_agent` ends after a turn's calls if all of them return directly, or stand beside its response."""
        result = yield from self._use(request)
        history, id = self._messages.of(request.state), request.tool_call["id"]
        turn, reply = _last_turn(history), self._messages.reply(result, id)
        if turn is None or reply is None:
            return result
        structured = turn.response_metadata.get(_STRUCTURED, "")
        tools = {tool.name: tool for tool in request.runtime.tools}
        direct = request.tool and all(tools[it["name"]].return_direct for it in turn.tool_calls if it["name"] in tools)
        since = takewhile(lambda message: message is not turn, reversed(history))
        answered = {message.tool_call_id: message for message in since if isinstance(message, ToolMessage)}
        if not ((structured or direct) and self._returns_last(turn, id, answered)):
            return result
        response = next((call["args"] for call in turn.tool_calls if call["id"] == structured), reply.text)
        objection = yield from self._stop(self._run(history), reply, words(response))
        if direct or not objection:
            return result  # No edge leads back from a direct return, so an objection to it is only recorded.
        turned_down = answered[structured].model_copy(update={"content": objection, "status": "error"})
        return cast(Result, self._messages.adding(result, turned_down))

    def _returns_last(self, turn: AIMessage, id: str | None, answered: Container[str | None]) -> bool:
        left = self._unanswered.setdefault(turn.id, {it["id"] for it in turn.tool_calls if it["id"] not in answered})
        left.discard(id)
        return not left and self._unanswered.pop(turn.id, None) is not None

    def _use(self, request: ToolCallRequest) -> Flow[Result]:
        asked, history = request.tool_call, self._messages.of(request.state)
        name, id, turn = asked["name"], asked["id"], _last_turn(history)
        call = Call(tool=name, args=asked["args"], id=call_id(id), turn=turn and turn.id, text=turn and turn.text)
        run = self._run(history)
        if self._supervisor.owns(name):
            return ToolMessage((yield self._supervisor.answer(run, call)), name=name, tool_call_id=id)
        verdict = yield self._supervisor.check(run, call)
        if not verdict:
            return ToolMessage(verdict.message, name=name, tool_call_id=id, status="error")
        witness = _Witness(request.runtime.config)
        try:
            with inside(run, call_id(id, _task())):
                result: Result = self._messages.marked((yield Outside(request)))
        except GraphBubbleUp:  # An interrupt, or a command for the parent graph.
            yield self._supervisor.keep(run, verdict.message)
            raise
        except Exception as error:
            if advice := to_agent.join(verdict.message, (yield self._supervisor.report(run, call, error))):
                error.add_note(advice)
            raise
        reply = self._messages.reply(result, id)
        failed = reply is not None and reply.status == "error"
        real = (failed and witness.error) or (reply and (reply.text or reply.content))
        advice = yield self._supervisor.report(run, call, real, is_error=failed or None)
        if advice := to_agent.join(verdict.message, advice):
            if reply and is_text(reply) and not (request.tool and request.tool.return_direct):
                reply.content = extended(reply.content, advice)
            else:
                yield self._supervisor.keep(run, advice)
        return result

    def _run(self, history: Sequence[BaseMessage]) -> SupervisedRun:
        marked = next((at for at in reversed(range(len(history))) if ID in history[at].response_metadata), None)
        name, goal = None, next(iter(said(history)), "")
        if marked is not None:
            marks = history[marked].response_metadata
            # Work that follows a finished answer with no word from a person is another agent's, in a larger graph.
            if marks.get(STATE) != Status.DONE or said(history[marked:]):
                name = marks[ID]
        elif history and isinstance(history[-1], AIMessage):  # Calls from a model that is not supervised.
            name = history[0].id
        with suppress(RuntimeError):  # Outside a graph.
            name = get_config().get("configurable", {}).get(ID) or name
        return self._supervisor.run(name or _task().replace("-", "")[:16], goal)


class _FinalRefusal(Refused, ModelError):
    """Ends the run, though a middleware further out retries the other errors of a model call."""

    is_retryable = False


class _FinalOverBudget(OverBudget, _FinalRefusal):
    pass


class _Witness(BaseCallbackHandler):
    """Sees a tool's exception before `handle_tool_errors` puts a text in its place, maybe the same for every error."""

    run_inline = True

    def __init__(self, config: RunnableConfig) -> None:
        """`config` is that of one call."""
        self.error: BaseException | None = None
        if isinstance(callbacks := config.get("callbacks"), BaseCallbackManager):
            config["callbacks"] = callbacks = callbacks.copy()
            callbacks.add_handler(self, inherit=False)

    def on_tool_error(self, error: BaseException, **_: Any) -> None:
        self.error = error


def _unused(**_: Any) -> str:
    raise UsageError("Wallbreak's tools run only in its own tool node. Use wallbreak.tool_node(tools).")


def _last_turn(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((message for message in reversed(messages) if isinstance(message, AIMessage)), None)


def _is_stand_in(turn: AIMessage) -> bool:
    """Whether a middleware made it, as when the model has failed. A model's has its run's or its provider's id."""
    id = turn.id or LC_AUTO_PREFIX
    return id.startswith(LC_AUTO_PREFIX) and not id.startswith(LC_ID_PREFIX) and not turn.usage_metadata


def _task() -> str:
    """Names the graph's step. It stays the same when the step, or a model call within it, is tried again."""
    with suppress(RuntimeError, KeyError):  # Outside a graph.
        if info := getattr(get_runtime(), "execution_info", None):
            return str(info.task_id)
    return ""
