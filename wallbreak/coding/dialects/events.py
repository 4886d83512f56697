"""What every client's hook events come down to. These are raw: they may hold secrets, and are never stored."""

from enum import StrEnum
from typing import Any

from wallbreak.protocol.model import Value


class Moment(StrEnum):
    START = "start"
    """Of the conversation, and again after it is resumed or compacted."""
    PROMPT = "prompt"
    BEFORE = "before"
    AFTER = "after"
    SAID = "said"
    """The agent's words, from a client whose stop event lacks them."""
    STOP = "stop"
    END = "end"


class Outcome(Value):
    text: str = ""
    exit_code: int | None = None
    is_error: bool | None = None
    unknown: bool = False
    """Nothing says whether the call worked."""


class Event(Value):
    moment: Moment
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
    args: Any = None
    outcome: Outcome | None = None
    """None if the call did not run to its end: a person declined or interrupted it."""

    text: str | None = None
    """The prompt, or the agent's last message."""
    unfinished: bool = False
    """The turn ends without the agent being through: it was interrupted, or waits for work in the background."""


class Reply(Value):
    refused: bool = False
    text: str = ""


SILENT = Reply()
