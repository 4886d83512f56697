"""What the walls and assignments of a period add up to."""

from collections import Counter
from enum import StrEnum
from typing import TypeVar

from sqlalchemy import ColumnElement, Connection, and_, case, func, select

from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.model import Value
from wallbreak.protocol.rollout import Comparison
from wallbreak.protocol.wall import Outcome, Stage, Wall
from wallbreak.store import tables
from wallbreak.store.policy_changes import rollout
from wallbreak.store.spending import Spending, spending

Kind = TypeVar("Kind", bound=str)

RECURRING = 10

_row = tables.walls.c


class Ending(StrEnum):
    """How a wall ended, by what it cost a person."""

    ALONE = "alone"
    """Resolved with no escalation answered and no ruling sought."""
    HELPED = "helped"
    """Resolved after a person's guidance, or let through by one."""
    UNBROKEN = "unbroken"
    FALSE_ALARM = "false_alarm"
    OPEN = "open"


class Tally(Value):
    endings: dict[Ending, int]
    total: int

    @classmethod
    def of(cls, counts: Counter[Ending]) -> "Tally":
        return cls(endings={ending: counts[ending] for ending in Ending}, total=counts.total())


class Interval(Value):
    start: float
    walls: Tally


class Durations(Value):
    """Seconds from raised to resolved, by nearest rank."""

    median: float
    p90: float


class Recurring(Value):
    """Walls with one error in one project."""

    count: int
    assignments: int
    latest: Wall


class Trends(Value):
    since: float
    until: float
    walls: Tally
    share_alone: float | None
    """Of the walls that have closed and were no false alarm. None if there are none."""
    time_to_resolve: Durations | None
    by_trigger: dict[Trigger, Tally]
    """Of the walls that no agent declared. The commonest first."""
    over_time: tuple[Interval, ...]
    recurring: tuple[Recurring, ...]
    spending: Spending | None = None
    rollout: Comparison | None = None
    """Both are always given. They have defaults because 0.1.0 had neither."""
    declared: dict[str, Tally] = {}  # noqa: RUF012 (pydantic copies it.)
    """The walls that agents declared themselves, by the heading of their card. The commonest first."""


def trends(connection: Connection, since: float, until: float, intervals: int) -> Trends:
    """Of the walls that were raised in the period, and the assignments that started in it."""
    within = and_(_row.opened_at >= since, _row.opened_at < until)
    width = (until - since) / intervals
    walls = select(
        _row.trigger,
        case((_row.body.contains('"declared":true'), _row.body)).label("declared_body"),
        _ending().label("ending"),
        func.floor((_row.opened_at - since) / width).label("slot"),
    )
    inner = walls.where(within).subquery()
    by_trigger: dict[Trigger, Counter[Ending]] = {}
    declared: dict[str, Counter[Ending]] = {}
    slots: list[Counter[Ending]] = [Counter() for _ in range(intervals)]
    for trigger, body, ending, slot, count in connection.execute(select(inner, func.count()).group_by(*inner.c)):
        if body:
            declared.setdefault(tables.decode(Wall, body).heading, Counter())[Ending(ending)] += count
        else:
            by_trigger.setdefault(Trigger(trigger), Counter())[Ending(ending)] += count
        slots[min(int(slot), intervals - 1)][Ending(ending)] += count
    every = sum(slots, Counter[Ending]())
    real = every[Ending.ALONE] + every[Ending.HELPED] + every[Ending.UNBROKEN]
    return Trends(
        since=since,
        until=until,
        walls=Tally.of(every),
        share_alone=every[Ending.ALONE] / real if real else None,
        time_to_resolve=_durations(connection, within),
        by_trigger=_commonest_first(by_trigger),
        declared=_commonest_first(declared),
        over_time=tuple(Interval(start=since + n * width, walls=Tally.of(slot)) for n, slot in enumerate(slots)),
        recurring=_recurring(connection, within),
        spending=spending(connection, since, until),
        rollout=rollout(connection, since),
    )


def _commonest_first(counts: dict[Kind, Counter[Ending]]) -> dict[Kind, Tally]:
    return {kind: Tally.of(counts[kind]) for kind in sorted(counts, key=lambda kind: (-counts[kind].total(), kind))}


def _ending() -> ColumnElement[str]:
    # Only the wall's timeline shows a ruling. No text in the body can pass for this, since its quotes are escaped.
    ruled = _row.body.contains(f'"stage":"{Stage.RULING}"')
    return case(
        (_row.outcome.is_(None), Ending.OPEN.value),
        (_row.outcome == Outcome.FALSE_ALARM, Ending.FALSE_ALARM.value),
        (and_(_row.outcome == Outcome.RESOLVED, ~_row.stepped_in, ~ruled), Ending.ALONE.value),
        (_row.outcome.in_([Outcome.RESOLVED, Outcome.ALLOWED]), Ending.HELPED.value),
        else_=Ending.UNBROKEN.value,
    )


def _durations(connection: Connection, within: ColumnElement[bool]) -> Durations | None:
    took = _row.closed_at - _row.opened_at
    seconds = connection.scalars(select(took).where(within, _row.outcome == Outcome.RESOLVED).order_by(took)).all()
    if not seconds:
        return None
    return Durations(median=seconds[(len(seconds) - 1) // 2], p90=seconds[(9 * len(seconds) - 1) // 10])


def _recurring(connection: Connection, within: ColumnElement[bool]) -> tuple[Recurring, ...]:
    real = and_(within, _row.fingerprint != "", _row.outcome.is_distinct_from(Outcome.FALSE_ALARM))
    groups = (
        select(_row.project, _row.fingerprint, func.count(), func.count(_row.assignment.distinct()))
        .where(real)
        .group_by(_row.project, _row.fingerprint)
        .having(func.count() > 1)
        .order_by(func.count().desc(), func.max(_row.opened_at).desc())
    )
    found = []
    for project, fingerprint, count, assignments in connection.execute(groups.limit(RECURRING)).all():
        alike = select(_row.body).where(real).filter_by(project=project, fingerprint=fingerprint)
        latest = connection.execute(alike.order_by(_row.opened_at.desc()).limit(1)).scalar_one()
        found.append(Recurring(count=count, assignments=assignments, latest=tables.decode(Wall, latest)))
    return tuple(found)
