"""The adapter for LangChain and LangGraph: `create_agent(..., middleware=[Wallbreak()])`.

It adds no node and no key to a graph's state. The model's messages carry the id of their assignment, so a
conversation finds it again whether it comes back from a checkpoint or as a list.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass, replace
from itertools import takewhile
from typing import Any, TypeVar, Unpack, cast

from pydantic import BaseModel

from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.model_tools import RECALL
from wallbreak.errors import UsageError
from wallbreak.integrations.frameworks import extras
from wallbreak.integrations.frameworks.flows import Flow, Outside, follow, follow_async
from wallbreak.integrations.frameworks.supervisor import Run, Supervisor, Terms, call_id, is_signed
from wallbreak.protocol.records import Status
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording import to_agent

with extras.needing("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool, StructuredTool
    from langgraph.config import get_config
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt import ToolNode
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.types import Command

__all__ = ["Wallbreak"]

Node = TypeVar("Node", bound=Callable[..., Any])
Result = ToolMessage | Command[Any]
ID = "wallbreak_id"
"""The key of the assignment's id, in a message's `response_metadata` and in a run's `configurable`."""
STATE = "wallbreak_state"
RECEIPT = "wallbreak_receipt"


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
        self._key = messages_key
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
        wrappers: dict[str, Any] = {"wrap_tool_call": self.wrap_tool_call, "awrap_tool_call": self.awrap_tool_call}
        return ToolNode([*others, *self.tools], messages_key=self._key, **wrappers, **options)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return follow(self._request(request), handler)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        return await follow_async(self._request(request), handler)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]) -> Result:
        return follow(self._use(request), handler)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        return await follow_async(self._use(request), handler)

    def _request(self, request: ModelRequest[Any]) -> Flow[ModelResponse[Any]]:
        history = self._messages(request.state)
        run = self._run(history)
        added = yield from self._open(run, history)
        while True:
            response: ModelResponse[Any] = yield Outside(
                request.override(messages=[*request.messages, *cast(Any, added)])
            )
            added += response.result
            if not (objection := (yield from self._judge(run, response.result, response.structured_response))):
                return replace(response, result=added)
            added.append(objection)

    def _node(self, state: Any) -> Flow[Any]:
        history = self._messages(state)
        run = self._run(history)
        added = yield from self._open(run, history)
        while True:
            output = yield Outside(self._with(state, [*history, *added]) if added else state)
            update = output.update if isinstance(output, Command) else output
            # A node may hand back the whole conversation, with its own message at the end.
            known = {id(message) for message in (*history, *added)}
            given = self._messages(update)
            new = [message for message in given if id(message) not in known]
            objection = yield from self._judge(run, new)
            if not (objection or added):
                return output
            added += new
            if not objection:
                whole = history and any(message is history[-1] for message in given)
                update = self._with(update, [*history, *added] if whole else added)
                return replace(output, update=update) if isinstance(output, Command) else update
            added.append(objection)

    def _open(self, run: Run, history: list[BaseMessage]) -> Flow[list[BaseMessage]]:
        new = list(takewhile(lambda message: not isinstance(message, AIMessage), reversed(history)))[::-1]
        news = yield self._supervisor.prompt(run, _said(new), first=len(new) == len(history))
        return [HumanMessage(news)] if news else []

    def _judge(self, run: Run, new: Sequence[BaseMessage], structured: Any = None) -> Flow[HumanMessage | None]:
        """Marks the model's message, and returns the objection if it is a final answer that comes too early."""
        answer = next((message for message in reversed(new) if isinstance(message, AIMessage)), None)
        if answer is None:
            return None
        answer.response_metadata[ID] = run.id
        answered = {message.tool_call_id for message in new if isinstance(message, ToolMessage)}
        goes_on = answer.invalid_tool_calls or any(call["id"] not in answered for call in answer.tool_calls)
        if goes_on or (answer.tool_calls and structured is None):
            return None
        stop = yield self._supervisor.finish(run, answer.text)
        answer.response_metadata[STATE] = stop.state.value
        if stop.receipt:
            answer.response_metadata[RECEIPT] = stop.receipt
        return HumanMessage(stop.objection) if stop.objection else None

    def _use(self, request: ToolCallRequest) -> Flow[Result]:
        asked, history = request.tool_call, self._messages(request.state)
        name, id = asked["name"], asked["id"]
        turn = next((message for message in reversed(history) if isinstance(message, AIMessage)), None)
        call = Call(tool=name, args=asked["args"], id=call_id(id), turn=turn and turn.id, text=turn and turn.text)
        run = self._run(history)
        if self._supervisor.owns(name):
            return ToolMessage((yield self._supervisor.answer(run, call)), name=name, tool_call_id=id)
        verdict = yield self._supervisor.check(run, call)
        if not verdict:
            return ToolMessage(verdict.message, name=name, tool_call_id=id, status="error")
        witness = _Witness(request.runtime.config)
        try:
            result: Result = yield Outside(request)
        except GraphBubbleUp:  # An interrupt, or a command for the parent graph.
            raise
        except Exception as error:
            if advice := to_agent.join(verdict.message, (yield self._supervisor.report(run, call, error))):
                error.add_note(advice)
            raise
        message = self._reply(result, id)
        text, failed = (message.text, message.status == "error") if message else ("", False)
        real = witness.error if failed and witness.error else text
        advice = to_agent.join(
            verdict.message, (yield self._supervisor.report(run, call, real, is_error=failed or None))
        )
        if request.tool and request.tool.return_direct:
            yield self._supervisor.finish(run, text)  # The graph ends here, so an objection is only recorded.
        elif message and advice:
            said = message.content
            message.content = to_agent.join(said, advice) if isinstance(said, str) else [*said, _block(advice)]
        return result

    def _run(self, history: Sequence[BaseMessage]) -> Run:
        marked = next((at for at in reversed(range(len(history))) if ID in history[at].response_metadata), None)
        name, goal = None, next(iter(_said(history)), "")
        if marked is not None:
            marks = history[marked].response_metadata
            # Work that follows a finished answer with no word from a person is another agent's, in a larger graph.
            if marks.get(STATE) != Status.DONE or _said(history[marked:]):
                name = marks[ID]
        elif history and isinstance(history[-1], AIMessage):  # Calls from a model that is not supervised.
            name = history[0].id
        with suppress(RuntimeError):  # Outside a graph.
            name = get_config().get("configurable", {}).get(ID) or name
        return self._supervisor.run(name, goal)

    def _reply(self, result: Any, id: str | None) -> ToolMessage | None:
        for one in result if isinstance(result, list) else [result]:
            for message in self._messages(one.update) if isinstance(one, Command) else [one]:
                if isinstance(message, ToolMessage) and message.tool_call_id == id:
                    return message
        return None

    def _messages(self, state: Any) -> list[BaseMessage]:
        """Of a state or an update, in each of the shapes that LangGraph takes."""
        if not isinstance(state, list | BaseMessage):
            state = state.get(self._key) if isinstance(state, Mapping) else getattr(state, self._key, None)
        return convert_to_messages(state if isinstance(state, list) else [state] if state else [])

    def _with(self, state: Any, messages: list[BaseMessage]) -> Any:
        if isinstance(state, list | BaseMessage):
            return messages
        if isinstance(state, BaseModel):
            return state.model_copy(update={self._key: messages})
        if is_dataclass(state) and not isinstance(state, type):
            return replace(state, **{self._key: messages})
        return {**(state or {}), self._key: messages}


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


def _said(messages: Sequence[BaseMessage]) -> list[str]:
    """People's words. A summary that replaces old messages is in their role, and is not theirs."""
    human = (it for it in messages if isinstance(it, HumanMessage) and "lc_source" not in it.additional_kwargs)
    return [str(it.text) for it in human if it.text and not is_signed(it.text)]


def _block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
