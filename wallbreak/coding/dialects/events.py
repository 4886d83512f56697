"""What every client's hook events and tool calls come down to. They may hold secrets, and are never stored."""

from enum import StrEnum
from typing import Any

from wallbreak.protocol.model import Value

HANDLE = "assignment"
"""The extra argument with which an agent names its assignment to a tool, where no hook does."""


class Occasion(StrEnum):
    """The point in a conversation at which a hook fires."""

    START = "start"
    """Of the conversation, and again after it is resumed or compacted."""
    PROMPT = "prompt"
    ANSWER = "answer"
    """A person's answer to a question that the agent has asked through a tool."""
    BEFORE = "before"
    AFTER = "after"
    SAID = "said"
    """The agent's words, from a client whose stop event lacks them."""
    STOP = "stop"
    END = "end"


class CallResult(Value):
    """How a call ended."""

    text: str = ""
    exit_code: int | None = None
    is_error: bool | None = None
    unknown: bool = False
    """Nothing says whether the call worked."""


class HookEvent(Value):
    """One hook event, in the same terms for every client."""

    moment: Occasion
    name: str
    """The client's own name for it."""
    session: str
    agent: str = ""
    """Empty for the main agent."""
    folder: str = ""
    transcript: str = ""
    stamp: str = ""
    """Tells this event from a later one with the same content, in a client that gives it no id."""

    call: str = ""
    tool: str = ""
    verb: str = ""
    """Which of Wallbreak's own MCP tools it is, if any."""
    args: Any = None
    outcome: CallResult | None = None
    """None if the call did not run to its end: a person declined or interrupted it."""

    text: str | None = None
    """A person's prompt or answer, or the agent's last message. A prompt that no person typed has none."""
    own_prompts: tuple[str, ...] = ()
    """Texts by the agent that will come back as prompts: wake-ups, and sub-agents' briefs. A stop has all of them."""
    unfinished: bool = False
    """The turn was interrupted, so it is not the agent that stops."""
    waiting: bool = False
    """A sub-agent, a job or a timer will wake the agent after this stop."""


class ToolCall(Value):
    """A call of one of Wallbreak's tools, as the MCP server passes it to the gateway."""

    verb: str
    args: dict[str, Any]
    folder: str
    call: str = ""
    session: str = ""
    """The ids that the client's hooks use, where it also tells them to the server."""


class HookReply(Value):
    """The gateway's answer to an event, before it is put into the client's dialect."""

    refused: bool = False
    text: str = ""
    """For the model."""
    notice: str = ""
    """For the person."""
    question: str = ""
    """For the client's permission prompt. With it, a refused call runs after all if the person says yes."""


SILENT = HookReply()
