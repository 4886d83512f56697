"""What a user's workflow can say to Wallbreak, and the errors that it can get. These names live in histories.

Each verb is a local activity. It runs on the host's own worker, so it needs no task queue and works through an outage,
and Temporal stores only its result, so what it is given is redacted before anything keeps it.
"""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any, Generic

from pydantic import JsonValue
from temporalio import workflow

from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.brief import Activity, Brief
from wallbreak.protocol.gate import Verdict
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import Spread
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.undo import Rollback, Undo
from wallbreak.protocol.wall import Stuck
from wallbreak.workflows import wire
from wallbreak.workflows.companion import Resumed

WALL_HIT = "WallHit"
PAUSED = "WallbreakPaused"
REFUSED = "WallbreakRefused"
OVER_BUDGET = "WallbreakOverBudget"
USAGE = "WallbreakUsage"

PREFIX = "wallbreak.verb."
MOVE_HEADER = "wallbreak-move"
"""On an activity that a model has called: that `Move`, without its arguments."""
CALLER_HEADER = "wallbreak-caller"
"""On a verb: the traceparent of the workflow code that used it."""

_TIMEOUT = timedelta(minutes=2)


class Text(Value):
    text: str


class StopRequest(Value):
    message: str | None = None
    handoff: Handoff | None = None


class Note(Value):
    text: str
    verb: str
    next_action: str
    to: str


class PlannedEffect(Value):
    """A side effect that is about to be caused."""

    id: str
    tool: str
    undo: Undo


class Admission(Value):
    later: bool = False
    """Not admitted yet, because of a pause or an outage."""


class Settlement(Value):
    intent: PlannedEffect
    happened: bool | None
    args: dict[str, JsonValue]


class DrivenTerms(Value):
    """A driven assignment as the workflow asks for it: raw, and not yet checked."""

    goal: str
    id: str
    agent: Activity
    done: tuple[Activity, ...]
    priors: tuple[str, ...]
    partners: tuple[str, ...]
    depends_on: tuple[str, ...]
    lane: str | None
    folder: str | None
    policy: dict[str, Any]


class Prepared(Value):
    brief: Brief
    task_queue: str


class Address(Value):
    assignment: str
    task_queue: str


class Waiting(Value):
    """What a workflow waits for: by default, that an agent may go on."""

    assignment: str = ""
    """Empty for the workflow's companion."""
    agent: str = ""
    rollback: bool = False


class Promise(Value):
    over: bool
    will_signal: bool
    """The assignment has heard of the wait. False in an outage."""


class Standing(Value):
    resumed: Resumed
    rollback: Rollback | None = None


class Reversal(Value):
    assignment: str
    reason: str


class Announcement(Value):
    severity: str
    reason: str
    recoverable: bool | None
    spread: Spread | None


class Move(Value):
    """Something that a model has done or said in its loop: raw, and not yet judged."""

    agent: str = ""
    id: str = ""
    tool: str = ""
    args: Any = None
    turn: str = ""
    text: str = ""
    result: str = ""
    failed: bool = False
    wall: str = ""
    """The text of the wall that has ended the retries of the tool's activity."""
    handoff: Handoff | None = None
    usage: tuple[Usage, ...] = ()
    """What the workflow's models have used since its last move that told of it."""
    depth: int = 0
    """How many handoffs or inner runs below the workflow's first agent."""


class Next(StrEnum):
    """What a model's loop does after a move."""

    GO = "go"
    REFUSED = "refused"
    WAIT = "wait"
    """For a person's answer, which then goes to the model."""
    HOLD = "hold"
    """For a pause or an outage to end. The model hears nothing of it."""
    END = "end"


class LoopReply(Value):
    next: Next = Next.GO
    text: str = ""
    handoff: Handoff | None = None
    receipt: str = ""
    over_budget: bool = False

    @property
    def waits(self) -> bool:
        return self.next is Next.WAIT


@dataclass(frozen=True)
class LocalJob(Generic[wire.In, wire.Out]):
    job: wire.Job[wire.In, wire.Out]

    async def __call__(self, argument: wire.In) -> wire.Out:
        result = await workflow.execute_local_activity(
            self.job.name, wire.pack(argument), start_to_close_timeout=_TIMEOUT, retry_policy=wire.PATIENTLY
        )
        return self.job.gives.model_validate(result)


STUCK = LocalJob(wire.Job("wallbreak.verb.stuck", Stuck, Verdict))
RECALL = LocalJob(wire.Job("wallbreak.verb.recall", Text, Text))
NOTE = LocalJob(wire.Job("wallbreak.verb.note", Note, wire.Nothing))
FINISH = LocalJob(wire.Job("wallbreak.verb.finish", StopRequest, Verdict))
ADMIT = LocalJob(wire.Job("wallbreak.verb.admit", PlannedEffect, Admission))
SETTLE = LocalJob(wire.Job("wallbreak.verb.settle", Settlement, wire.Nothing))
KEEP = LocalJob(wire.Job("wallbreak.verb.keep", wire.Nothing, wire.Nothing))
LOCATE = LocalJob(wire.Job("wallbreak.verb.locate", wire.Nothing, Address))
PREPARE = LocalJob(wire.Job("wallbreak.verb.prepare", DrivenTerms, Prepared))
AWAIT = LocalJob(wire.Job("wallbreak.verb.await", Waiting, Promise))
LOOK = LocalJob(wire.Job("wallbreak.verb.look", Waiting, Standing))
ROLL_BACK = LocalJob(wire.Job("wallbreak.verb.roll_back", Reversal, wire.Nothing))
ANNOUNCE = LocalJob(wire.Job("wallbreak.verb.announce", Announcement, BreakSignal))

HEAR = LocalJob(wire.Job("wallbreak.verb.hear", Move, LoopReply))
CHECK = LocalJob(wire.Job("wallbreak.verb.check", Move, LoopReply))
REPORT = LocalJob(wire.Job("wallbreak.verb.report", Move, LoopReply))
USE = LocalJob(wire.Job("wallbreak.verb.use", Move, LoopReply))
STOP = LocalJob(wire.Job("wallbreak.verb.stop", Move, LoopReply))
COLLECT = LocalJob(wire.Job("wallbreak.verb.collect", Move, LoopReply))
