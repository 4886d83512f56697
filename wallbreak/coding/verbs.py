"""The tools that an agent is offered. Models read these descriptions. None of them answers for a person."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ConfigDict, Field

from wallbreak.edge.model_tools import ABOUT_RECALL, Recall
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Verb
from wallbreak.protocol.wall import Stuck


class _Arguments(Value):
    model_config = ConfigDict(extra="forbid")


class Note(_Arguments):
    text: str
    kind: Verb = Field(default=Verb.NOTE, description="A delta is a passing change; a signal goes to a lane's owner.")
    next_action: str = Field(default="", description="Needed for a checkpoint and a postmortem.")
    to: str = Field(default="", description="The lane or person that a signal or an action is for.")


class HandOff(_Arguments):
    next_action: str = Field(description="The concrete next step: what to do, and where.")
    recipient: str = Field(min_length=1, description="The person or lane that takes it.")
    partial_state: str = Field(default="", description="What is done so far.")
    postmortem: str = Field(default="", description="What went wrong, if that is why you stop.")


class Status(_Arguments):
    pass


TOOLS: Mapping[str, tuple[type[Value], str]] = {
    "stuck": (
        Stuck,
        "Call this when Wallbreak refuses a call, when the same error has come twice, or before you would skip or "
        "weaken a check. Give why_failed, assumption and next_attempt, and the gate opens. Or set need_person.",
    ),
    "recall": (Recall, ABOUT_RECALL),
    "note": (Note, "Write to the journal: a note, delta, summary, checkpoint, postmortem or signal."),
    "handoff": (HandOff, "Call this before you stop with work still open."),
    "status": (Status, "Show this assignment's state, and any open wall with its solution table."),
}
HANDLE = "assignment"
"""The extra argument with which an agent names its assignment, where no hook does."""

_OURS = re.compile(rf"(?:.*wallbreak.*?[_:./-]|MCP:)({'|'.join(TOOLS)})")


class Use(Value):
    """A call of one of the tools, as the MCP server passes it to the gateway."""

    verb: str
    args: dict[str, Any]
    folder: str
    call: str = ""
    session: str = ""
    """The ids that the client's hooks use, where it also tells them to the server."""


class Answer(Value):
    text: str
    failed: bool = False


def verb_of(tool: str) -> str:
    """Which of them a client's name for a tool stands for, if any. Cursor leaves out the server's name."""
    return found[1] if (found := _OURS.fullmatch(tool[-200:])) else ""
