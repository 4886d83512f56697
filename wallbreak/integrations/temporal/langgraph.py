"""For Temporal's LangGraph plugin: offer the model `TOOLS`, and compile `supervised(graph(name))` in the workflow."""

import copy
import functools
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
from langgraph.errors import GraphBubbleUp
from langgraph.graph import StateGraph
from langgraph.types import Command
from temporalio.exceptions import ApplicationError, is_cancelled_exception

from wallbreak.embedded import failures
from wallbreak.embedded.agent_loop import AgentLoop, ToolUse, running
from wallbreak.integrations.frameworks.langchain_state import extended, since_last_turn
from wallbreak.integrations.frameworks.naming import is_signed
from wallbreak.protocol.wording import to_agent
from wallbreak.workflows import verbs

__all__ = ["TOOLS", "supervised"]

Graph = TypeVar("Graph", bound=StateGraph[Any, Any, Any, Any])
Node = Callable[[Any], Awaitable[Any]]

TOOLS = AgentLoop().tools("openai-chat")
"""`stuck` and `recall`, for `bind_tools`. The workflow answers them, so your tool node does not need them."""


def supervised(graph: Graph, *, model: str = "agent", tools: str = "tools", messages_key: str = "messages") -> Graph:
    """A copy of the graph in which the nodes that call the `model` and run its `tools` are supervised."""
    if missing := [name for name in (model, tools) if name not in graph.nodes]:
        why = f"The graph has no node {missing[0]!r}. Give model= and tools= from: {', '.join(graph.nodes)}."
        raise ApplicationError(why, type=verbs.USAGE, non_retryable=True)
    nodes, made = _Nodes(messages_key), copy.copy(graph)
    made.nodes = graph.nodes | {
        model: _around(graph.nodes[model], nodes.ask_model),
        tools: _around(graph.nodes[tools], nodes.run_tools),
    }
    return made


def _around(spec: Any, hook: Callable[[Any, Node], Awaitable[Any]]) -> Any:
    """The plugin has made each node an async function that runs in the workflow, and may start an activity."""
    runnable, node = copy.copy(spec.runnable), spec.runnable.afunc

    async def wrapped(state: Any, **options: Any) -> Any:
        return await hook(state, functools.partial(node, **options))

    runnable.afunc = wrapped
    return replace(spec, runnable=runnable)


class _Nodes:
    def __init__(self, key: str) -> None:
        self._key = key
        self._loop = AgentLoop()

    async def ask_model(self, state: Any, node: Node) -> Any:
        """Asks again while the answer comes too early."""
        history = self._messages(state)
        new = since_last_turn(history)
        self._loop.hear("\n".join(it.text for it in new if isinstance(it, HumanMessage) and not is_signed(it.text)))
        added: list[BaseMessage] = []
        while True:
            output = await node(self._with(state, [*history, *added]) if added else state)
            given = self._messages(output)
            for reply in takewhile(lambda it: isinstance(it, AIMessage) and it not in history, reversed(given)):
                self._loop.used(reply)
            answer = given[-1] if given and isinstance(given[-1], AIMessage) else None
            final = answer and not (answer.tool_calls or answer.invalid_tool_calls)
            if not (answer and final and (objection := await self._loop.objection(answer.text))):
                return self._with(output, [*added, *given]) if added else output
            added += [answer, HumanMessage(objection)]

    async def run_tools(self, state: Any, node: Node) -> Any:
        """The node gets only the calls that may run. The others are answered here."""
        history = self._messages(state)
        asked = history.pop() if history else None
        if not (isinstance(asked, AIMessage) and asked.tool_calls):
            return await node(state)
        self._loop.next_turn(asked.text)
        uses = [(call, await self._loop.admit(call["name"], call["args"])) for call in asked.tool_calls]
        admitted = [(call, use) for call, use in uses if use.admitted]
        if len(admitted) < len(uses):
            state = self._with(state, [*history, asked.model_copy(update={"tool_calls": [it for it, _ in admitted]})])
        output = await self._run(state, node, admitted) if admitted else {}
        if not any(use.message for _, use in uses):
            return output
        results, others = {}, []
        for message in self._messages(output):
            if isinstance(message, ToolMessage):
                results[message.tool_call_id] = message
            else:
                others.append(message)
        replies = [_reply(call, use, results.get(call["id"] or "")) for call, use in uses]
        return self._with(output, [*replies, *others])

    async def _run(self, state: Any, node: Node, admitted: list[tuple[Any, ToolUse]]) -> Any:
        """One activity runs them all, so its retries and its failure count for the first."""
        first = admitted[0][1]
        try:
            with running(first):
                output = await node(state)
        except Exception as error:
            if isinstance(error, GraphBubbleUp) or is_cancelled_exception(error):
                raise
            if not await self._loop.record(first, error, failed=True):
                raise
            for _, use in admitted:
                use.failed, use.message = True, to_agent.join(failures.error_text(first.error or error), use.message)
            return {}
        results = {it.tool_call_id: it for it in self._messages(output) if isinstance(it, ToolMessage)}
        for call, use in admitted:
            if result := results.get(call["id"]):
                await self._loop.record(use, result.text, failed=result.status == "error")
        return output

    def _messages(self, state: Any) -> list[BaseMessage]:
        """Of a state or an update. What has been through an activity comes as dictionaries."""
        state = state.update if isinstance(state, Command) else state
        given = state.get(self._key) if isinstance(state, Mapping) else getattr(state, self._key, None)
        return convert_to_messages(given if isinstance(given, list) else [given] if given else [])

    def _with(self, state: Any, messages: list[Any]) -> Any:
        if isinstance(state, Command):
            return replace(state, update=self._with(state.update, messages))
        if state is None or isinstance(state, Mapping):
            return {**(state or {}), self._key: messages}
        setattr(changed := copy.copy(state), self._key, messages)
        return changed


def _reply(call: Any, use: ToolUse, result: ToolMessage | None) -> ToolMessage:
    if result is None:
        status = "error" if use.failed else "success"
        return ToolMessage(use.message, name=call["name"], tool_call_id=call["id"], status=status)
    if not use.message:
        return result
    return result.model_copy(update={"content": extended(result.content, use.message)})
