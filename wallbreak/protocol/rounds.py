"""A driven assignment's rounds: one attempt, then the done checks."""

from pydantic import Field

from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.model import State, Value

HALTED = "it was halted"
"""Why a round that was cancelled has ended."""


class Output(Value):
    """What an agent or a check printed, redacted and cut."""

    name: str
    text: str
    exit_code: int


class Round(Value):
    brief: Brief
    number: int
    attempt: int
    """Zero if the round only runs the done checks."""
    prompt: str = ""
    launcher: str = ""
    table_due: int | None = None
    """If the prompt asks for a solution table: how many answers the wall had got by then."""


class Attempt(Value):
    said: Output
    block: str = ""
    """Its last `wallbreak` block, which may be from before the part of its output that is kept."""
    files: tuple[str, ...] = ()
    tree: str = ""
    diff: str = ""
    """A few redacted lines of what it changed."""


class Review(Value):
    round: Round
    attempt: Attempt | None = None
    checks: tuple[Output, ...] = ()


class CheckRun(Value):
    round: Round
    index: int


class Drive(State):
    launcher: str = ""
    """The task queue of the one process that may run this assignment's commands."""
    round: int = 0
    active: bool = False
    cancelled: bool = False
    attempting: bool = False
    frozen_for: tuple[str, ...] = ()
    verify: bool = True
    """The next round only runs the done checks."""
    not_before: float = 0
    losses: int = 0
    """Rounds in a row that broke down by themselves."""
    loss: str = ""

    attempts: int = 0
    completed: int = 0
    """Attempts that ran to a clean end."""
    budget_from: int = 0
    spent: float = 0
    started_at: float = 0

    baseline: str = ""
    """The working tree that changes are checked against."""
    silenced: bool = False
    failures: dict[str, Digest] = Field(default_factory=dict)
    """The latest failure of each check, kept after it passes: a pass may have been bought."""
    said: Output | None = None
    checks: tuple[Output, ...] = ()
    told: tuple[str, ...] = ()
    """The mail in the running attempt's prompt, which is sent again if the attempt is cut short."""
