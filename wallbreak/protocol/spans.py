"""Spans as workflows describe them. An activity emits them, so a replay emits nothing. Their names never change."""

from itertools import pairwise

from pydantic import Field

from wallbreak.protocol.breaks import Break
from wallbreak.protocol.model import Value
from wallbreak.protocol.opinions import Opinion
from wallbreak.protocol.undo import UndoEntry
from wallbreak.protocol.wall import Moment, Stage, Wall

TRIGGERED = "wall_break_triggered"
RECALL = "wall_break_recall"
STAGES: dict[Stage, str] = {stage: f"wall_break_stage_{stage}" for stage in Stage if stage is not Stage.CLOSED}
QUESTION = "wall_break_question"
REVIEW = "wall_break_review"
RESOLVED = "wall_break_resolved"
ANNOUNCED = "break_announced"
ACK = "break_ack"
DECISION = "break_decision"
ENDED = "break_ended"
INVERSE = "rollback_inverse"

MAX_ACKS = 100
_MAX_CONTENT = 1000

Attributes = dict[str, str | int | float | bool]


class Span(Value):
    name: str
    key: str
    """Names this one occurrence. The span's ids come from it, so a span that is sent twice is still one span."""
    start: float
    end: float
    attributes: Attributes
    content: dict[str, str] = Field(default_factory=dict)
    """What agents, tools and people said. It is exported only on request."""
    link: str = ""
    """The traceparent of the call behind it."""
    parent: str = ""
    """The same, for a wall that belongs in the trace of the user's workflow."""


class Spans(Value):
    """Some spans of one trace, or the whole traces of several walls."""

    spans: tuple[Span, ...]
    parent: str = ""
    """A W3C traceparent. Without one, the first span is the root."""
    again: bool = False
    """They have been logged and counted, and only their export is owed."""


class Emitted(Value):
    traceparent: str = ""
    wanted: bool = False
    """Whether anything takes spans or metrics. If not, only the two ends of a trace are worth sending, for the log."""
    unsent: bool = False


def triggered(wall: Wall) -> Span:
    """Has no length, so that it is exported as the wall is raised."""
    span = _of_wall(wall, TRIGGERED, wall.opened_at, wall.opened_at, goal=wall.goal, evidence=wall.evidence)
    return span.but(parent=wall.caller) if wall.workflow_id else span.but(link=wall.caller)


def recalled(wall: Wall, lessons: int, start: float, end: float) -> Span:
    return _with(_of_wall(wall, RECALL, start, end), lessons=lessons)


def moved(before: Wall | None, wall: Wall) -> list[Span]:
    """A span for each stage and review that has ended since `before`, and a mark where a person has been asked."""
    known = before.timeline if before else ()
    found = [_stage(wall, began, ended) for began, ended in pairwise(wall.timeline) if ended not in known]
    found += (_review(wall, each) for each in wall.opinions if not (before and each in before.opinions))
    if wall.waits and wall.question != (before.question if before else ""):
        asked = wall.timeline[-1]
        mark = _of_wall(wall, QUESTION, asked.at, asked.at, wall.question, note=asked.note)
        found.append(_with(mark, stage=wall.stage, question=wall.question))
    return found


def resolved(wall: Wall) -> Span:
    """Covers the wall's whole life, however it ended."""
    span = _of_wall(wall, RESOLVED, wall.opened_at, wall.closed_at or wall.opened_at, resolution=wall.resolution)
    return _with(span, stepped_in=wall.stepped_in)


def whole(wall: Wall) -> list[Span]:
    """The trace of a wall that has closed."""
    return [triggered(wall), *moved(None, wall), resolved(wall)]


def announced(it: Break) -> Span:
    span = _of_break(it, ANNOUNCED, it.announced_at, it.announced_at)
    return span.but(link=it.caller, content=_content(reason=it.signal.reason))


def ended(it: Break, now: float) -> list[Span]:
    """The wait for each ACK and for the operator, and last the BREAK's whole life."""
    found = [
        _with(_of_break(it, ACK, it.announced_at, member.acked_at, name), member=name, proposal=member.proposal or "")
        for name, member in it.members.items()
        if member.acked_at is not None
    ][:MAX_ACKS]
    if (question := it.question) and question.answer:
        wait = _of_break(it, DECISION, question.asked_at, question.answer.at)
        found.append(_with(wait, question=question.id, decision=question.answer.decision))
    whole = _of_break(it, ENDED, it.announced_at, now)
    return [*found, _with(whole, outcome=it.state.lower(), members=len(it.members), silent=len(it.silent))]


def inverse(entry: UndoEntry) -> Attributes:
    """An inverse runs in an activity, which times it."""
    return _of_assignment(entry.id.partition(":")[0]) | _ours(entry=entry.id, inverse=entry.undo.inverse)


def _stage(wall: Wall, began: Moment, ended: Moment) -> Span:
    key = f"{began.at}/{ended.at}/{began.note}"
    span = _of_wall(wall, STAGES[began.stage], began.at, ended.at, key, note=began.note, result=ended.note)
    return _with(span, stage=began.stage, next_stage=ended.stage)


def _review(wall: Wall, opinion: Opinion) -> Span:
    spent, at = opinion.spent, opinion.at
    span = _of_wall(wall, REVIEW, at - spent.seconds, at, str(at), note=str(opinion))
    span = _with(span, job=opinion.job, verdict=opinion.verdict or "void", model=opinion.model, tokens=spent.tokens)
    return span if spent.cost is None else _with(span, cost=spent.cost)


def _of_wall(wall: Wall, name: str, start: float, end: float, which: str = "", **content: str) -> Span:
    attributes = _of_assignment(wall.assignment) | _ours(
        wall=wall.id,
        trigger=wall.trigger,
        tier=wall.tier,
        outcome=wall.outcome or "open",
        attempts=len(wall.retries),
        lane=wall.lane,
        surface=wall.surface,
    )
    if wall.workflow_id:
        attributes["temporalWorkflowID"] = wall.workflow_id  # As Temporal's own spans have it.
    if wall.agent:
        attributes["gen_ai.agent.id"] = wall.agent
    if wall.failure:
        attributes["gen_ai.tool.name"] = wall.failure.tool
    key = f"{wall.id}/{wall.opened_at}/{name}/{which}"
    return Span(name=name, key=key, start=start, end=end, attributes=attributes, content=_content(**content))


def _of_break(it: Break, name: str, start: float, end: float, which: str = "") -> Span:
    attributes = _of_assignment(it.announcer) | _ours(
        break_id=it.id, severity=it.signal.severity, recoverable=it.signal.recoverable, spread=it.spread, lane=it.lane
    )
    return Span(name=name, key=f"{it.id}/{it.announced_at}/{name}/{which}", start=start, end=end, attributes=attributes)


def _of_assignment(id: str) -> Attributes:
    return {"wallbreak.assignment": id, "gen_ai.conversation.id": id}


def _with(span: Span, **more: str | float) -> Span:
    return span.but(attributes=span.attributes | _ours(**more))


def _ours(**values: str | float) -> Attributes:
    return {f"wallbreak.{name}": value for name, value in values.items() if value != ""}


def _content(**texts: str) -> dict[str, str]:
    return {f"wallbreak.{name}": text[:_MAX_CONTENT] for name, text in texts.items() if text}
