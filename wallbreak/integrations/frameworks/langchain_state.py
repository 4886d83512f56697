"""Reads and writes the messages of a LangGraph state, in each of the shapes that a state or an update can have."""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass, replace
from itertools import takewhile
from typing import Any

from pydantic import BaseModel

from wallbreak.integrations.frameworks import extras
from wallbreak.integrations.frameworks.naming import is_signed
from wallbreak.protocol.wording import to_agent

with extras.needing("langchain"):
    from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage, convert_to_messages
    from langgraph.types import Command

_SOURCE = "lc_source"
"""LangChain's own mark on a message in the user's role that no person wrote, such as a summary."""


class StateMessages:
    """The messages under one key of a state, of an update, or of the update in a `Command`."""

    def __init__(self, key: str) -> None:
        self.key = key

    def of(self, state: Any) -> list[BaseMessage]:
        if isinstance(state, Command):
            return self.of(state.update)
        if not isinstance(state, list | BaseMessage):
            state = state.get(self.key) if isinstance(state, Mapping) else getattr(state, self.key, None)
        return convert_to_messages(state if isinstance(state, list) else [state] if state else [])

    def put(self, state: Any, messages: list[BaseMessage]) -> Any:
        """A copy of the state, with these messages in the place of its own."""
        if isinstance(state, Command):
            return replace(state, update=self.put(state.update, messages))
        if isinstance(state, list | BaseMessage):
            return messages
        if isinstance(state, BaseModel):
            return state.model_copy(update={self.key: messages})
        if is_dataclass(state) and not isinstance(state, type):
            return replace(state, **{self.key: messages})
        return {**(state or {}), self.key: messages}

    def reply(self, result: Any, call: str | None) -> ToolMessage | None:
        """The message in a tool's result that answers its call."""
        for one in result if isinstance(result, list) else [result]:
            for message in self.of(one) if isinstance(one, Command) else [one]:
                if isinstance(message, ToolMessage) and message.tool_call_id == call:
                    return message
        return None

    def marked(self, result: Any) -> Any:
        """A tool's result, with whatever it says in the user's role marked as no person's."""
        if isinstance(result, list):
            return [self.marked(one) for one in result]
        if not (isinstance(result, Command) and (messages := self.of(result))):
            return result
        for message in messages:
            if isinstance(message, HumanMessage):
                message.additional_kwargs.setdefault(_SOURCE, "tool")
        return self.put(result, messages)

    def adding(self, result: Any, message: BaseMessage) -> Any:
        """A tool's result that also adds this message, or replaces the one with its id."""
        if isinstance(result, list):
            return [*result[:-1], self.adding(result[-1], message)]
        if isinstance(result, Command):
            return self.put(result, [*self.of(result), message])
        return Command(update={self.key: [result, message]})


def said(messages: Sequence[BaseMessage]) -> list[str]:
    """What people have said in these messages, without what Wallbreak or LangChain wrote in the user's role."""
    human = (it for it in messages if isinstance(it, HumanMessage) and _SOURCE not in it.additional_kwargs)
    return [str(it.text) for it in human if it.text and not is_signed(it.text)]


def since_last_turn(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages that follow the model's last."""
    return list(takewhile(lambda message: not isinstance(message, AIMessage), reversed(messages)))[::-1]


def extended(content: str | list[Any], text: str) -> str | list[Any]:
    """A message's content with a text at its end."""
    return to_agent.join(content, text) if isinstance(content, str) else [*content, {"type": "text", "text": text}]


def is_text(message: BaseMessage) -> bool:
    """Whether text can be added to the message. Anthropic, for one, takes none among a search's results."""
    blocks = [] if isinstance(message.content, str) else message.content
    return all(isinstance(block, str) or block.get("type") == "text" for block in blocks)
