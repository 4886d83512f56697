"""The names and payloads that live in histories. None of them can ever change.

Models travel as plain JSON, so they pass through any data converter and codec.
"""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError
from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

from wallbreak import sdk
from wallbreak.errors import explain
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.effects import Tell
from wallbreak.protocol.gate import Verdict
from wallbreak.protocol.live_policy import Overrides
from wallbreak.protocol.messages import Batch, Envelope, Inverted, OwnFault, Report
from wallbreak.protocol.model import Value
from wallbreak.protocol.notifications import Delivered, Delivery
from wallbreak.protocol.questions import Question
from wallbreak.protocol.records import Closing, RecallQuery, Records
from wallbreak.protocol.rounds import Attempt, CheckRun, Output, Review, Round
from wallbreak.protocol.spans import Emitted, Spans
from wallbreak.protocol.undo import UndoEntry
from wallbreak.protocol.wall import Recalled

ASSIGNMENT = "wallbreak.assignment"
WALL_BREAK = "wallbreak.wall_break"
BREAK = "wallbreak.break"
ROUND = "wallbreak.round"
ERRAND = "wallbreak.errand"
NOTIFY = "wallbreak.notify"

SEND = "wallbreak.send"
NEWS = "wallbreak.news"
FLUSH = "wallbreak.flush"
LOOK = "wallbreak.look"
STATE = "wallbreak.state"
WHOLE = "wallbreak.whole"
ACK = "wallbreak.ack"
DECIDE = "wallbreak.decide"

BAD_MESSAGE = "WallbreakBadMessage"
NO_SUCH_ASSIGNMENT = "WallbreakNoSuchAssignment"

TASK_TIMEOUT = timedelta(seconds=4)
"""Bounds how long a dead worker holds a task. A cold replay must fit in it."""
SHORT_HISTORY = 500
"""Events after which an assignment continues as new at the latest. With a twelfth of a core, they replay in time."""
HEARTBEAT = timedelta(seconds=5)
PATIENTLY = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=15))
ONCE = RetryPolicy(maximum_attempts=1)

In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out", bound=BaseModel)


def workflow_id(id: str) -> str:
    """Of an assignment, or of a part of one such as a wall."""
    return f"wallbreak:{id}"


def break_workflow_id(break_id: str) -> str:
    return f"wallbreak-break:{break_id}"


def undo_queue(task_queue: str) -> str:
    """Served only by workers that have inverses registered."""
    return f"{task_queue}-undo"


def telemetry_queue(task_queue: str) -> str:
    """Apart, so that exports to a collector that hangs cannot take the slots of work that agents wait for."""
    return f"{task_queue}-telemetry"


def pack(model: BaseModel) -> Any:
    return model.model_dump(mode="json")


def pack_batch(batch: Batch) -> Any:
    """Steps are most of what travels, and most of a step's fields have their defaults, which no release changes."""

    def packed(envelope: Envelope) -> Any:
        fields = envelope.model_dump(mode="json", exclude_defaults=isinstance(envelope.message, Report))
        fields["message"]["type"] = envelope.message.type
        return fields

    return {"sender": batch.sender, "agent": batch.agent, "envelopes": [*map(packed, batch.envelopes)]}


def unpack(model: type[In], given: Any) -> In:
    """For a handler: a bad message fails its own call, where any other error would fail the workflow's task."""
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise ApplicationError(explain(error), type=BAD_MESSAGE, non_retryable=True) from None


class Nothing(Value):
    pass


class Past(Value):
    """What the store knows when an assignment starts."""

    state: AssignmentState | None = None
    greeting: str = ""
    fault: OwnFault | None = None
    overrides: Overrides | None = None


class Writing(Records):
    labelling: bool = False
    """The writer would like to set its search attribute."""


class Written(Value):
    labelled: bool = False
    """The namespace has the search attribute. Setting one that it lacks fails the workflow's task, again and again."""
    overrides: Overrides | None = None
    """The live changes of policy, if the writer lacks any."""


class Inversion(Value):
    entry: UndoEntry
    traceparent: str = ""


class Post(Value):
    """For a notify workflow."""

    questions: tuple[Question, ...]
    window: float


class Recollection(Value):
    lessons: tuple[Recalled, ...] = ()
    fault: OwnFault | None = None


class Told(Value):
    verdict: Verdict | None = None
    """None if no assignment has that id."""


@dataclass(frozen=True)
class Job(Generic[In, Out]):
    """An activity's name and types, shared by the workflow that calls it and the worker that serves it."""

    name: str
    takes: type[In]
    gives: type[Out]

    async def __call__(self, argument: In, *, timeout: float = 10, within: float | None = None, **options: Any) -> Out:
        """Runs it, giving each try `timeout` seconds. It is retried for `within` seconds, by default for ever."""
        options.setdefault("retry_policy", PATIENTLY)
        with sdk.pulse_after():
            result = await workflow.execute_activity(
                self.name,
                pack(argument),
                start_to_close_timeout=timedelta(seconds=timeout),
                schedule_to_close_timeout=None if within is None else timedelta(seconds=within),
                **options,
            )
        return self.gives.model_validate(result)


LOOK_BACK = Job("wallbreak.look_back", Brief, Past)
SAVE = Job("wallbreak.save", Writing, Written)
RECALL = Job("wallbreak.recall", RecallQuery, Recollection)
CONCLUDE = Job("wallbreak.conclude", Closing, Nothing)
TRACE = Job("wallbreak.trace", Spans, Emitted)
DELIVER = Job("wallbreak.deliver", Delivery, Delivered)
TELL = Job("wallbreak.tell", Tell, Told)
UNDO = Job("wallbreak.undo", Inversion, Inverted)
ATTEMPT = Job("wallbreak.attempt", Round, Attempt)
CHECK = Job("wallbreak.check", CheckRun, Output)
REVIEW = Job("wallbreak.review", Review, Nothing)
