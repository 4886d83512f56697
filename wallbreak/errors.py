"""Errors that a user can act on. Each message names the cause and the fix; each code is stable."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class WallbreakError(Exception):
    code = "error"


class UsageError(WallbreakError, ValueError):
    """A bad argument, setting or input."""

    code = "usage"


class UnknownId(UsageError):
    code = "unknown_id"


class Unavailable(WallbreakError):
    """Temporal, its worker or the store is out of reach."""

    code = "unavailable"


class Refused(WallbreakError):
    """The assignment did not allow a call or a command. The message says why, and what to do."""

    code = "refused"


class OverBudget(Refused):
    """The budget is spent, and a person has been asked for more. The work is kept, and can go on after their yes."""

    code = "over_budget"

    def __init__(self, message: str, assignment_id: str = "") -> None:
        super().__init__(message)
        self.assignment_id = assignment_id
        self.messages: list[Any] = []
        """From a framework's adapter: the conversation so far, from which a new run goes on."""
        self.agent: Any = None
        """From the OpenAI Agents SDK: the agent that was at work."""


def explain(error: "ValidationError") -> str:
    """The problems in one line, without the values, which may be secret."""
    problems = (
        (".".join(map(str, problem["loc"])), _plainly(problem["type"], problem["msg"]))
        for problem in error.errors()[:5]
    )
    return "; ".join(f"{where}: {what}" if where else what for where, what in problems)


def _plainly(kind: str, message: str) -> str:
    if kind == "extra_forbidden":
        return "unknown name"
    if kind == "string_pattern_mismatch" and "{0,159}" in message:  # The pattern of an id.
        return "use up to 160 letters, digits and . _ @ + = -, starting with a letter or digit"
    return message.removeprefix("Value error, ")
