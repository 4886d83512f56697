"""An agent's calls as they really were. These are raw: they may hold secrets and never leave the edge."""

from typing import Any

from wallbreak.protocol.model import Value


class Call(Value):
    """A tool call that is about to run."""

    tool: str
    args: Any = None
    id: str = ""
    """Unique within the assignment."""
    turn: int | str | None = None
    """Calls with one turn were sent together. None means that the call was sent alone."""
    text: str | None = None
    """What the agent said before the call."""
    at: float | None = None
    """Seconds on any steady clock; None in a transcript without times."""


class Step(Call):
    """A call with its result."""

    result: str = ""
    is_error: bool | None = None
    exit_code: int | None = None
    transient: bool = False
    """The caller knows that a failure may pass by itself, whatever its text says."""
    user: str | None = None
    """In a transcript, a person's message that came before the step."""


class Change(Value):
    """One file's text before and after an edit: the whole file, or only the edited part."""

    path: str
    before: str | None
    """Empty if the file is new; None if what it held is not known."""
    after: str | None
    """None if the file is deleted."""
