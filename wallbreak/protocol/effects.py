"""What an assignment asks its workflow to do."""

from typing import Annotated, Literal

from pydantic import Field

from wallbreak.protocol.breaks import Break, Links, Proposal
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.messages import Batch
from wallbreak.protocol.model import Value
from wallbreak.protocol.rounds import Round
from wallbreak.protocol.wall import Wall


class WallNews(Value):
    """Starts the wall's workflow, or tells it of a new stage. The wall's revision numbers the signal."""

    type: Literal["wall"] = "wall"
    wall: Wall
    first: bool = False


class StartRound(Value):
    type: Literal["start_round"] = "start_round"
    round: Round


class CancelRound(Value):
    type: Literal["cancel_round"] = "cancel_round"
    number: int


class StartBreak(Value):
    type: Literal["start_break"] = "start_break"
    announced: Break


class BreakNews(Value):
    """From a member to its BREAK. Each kind is idempotent."""

    type: Literal["break"] = "break"
    break_id: str
    member: str
    news: Literal["join", "ack", "answered", "rolled_back"]
    proposal: Proposal = Proposal.RESUME
    links: Links | None = None


class Tell(Value):
    """A message for another assignment, delivered however long it takes."""

    type: Literal["tell"] = "tell"
    to: str
    batch: Batch
    brief: Brief | None = None
    """Starts the assignment if it does not exist."""
    insist: bool = False
    """Keep trying while no assignment has that id."""


class Wake(Value):
    """Signals a user's workflow that waits for this assignment."""

    type: Literal["wake"] = "wake"
    workflow_id: str


Effect = Annotated[
    WallNews | StartRound | CancelRound | StartBreak | BreakNews | Tell | Wake, Field(discriminator="type")
]
