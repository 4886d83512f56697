"""An assignment's life as lanes of bars, and as a story in order of time."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise, zip_longest
from typing import NamedTuple

from wallbreak.protocol.breaks import Break
from wallbreak.protocol.details import Details
from wallbreak.protocol.records import Entry
from wallbreak.protocol.undo import Fate
from wallbreak.protocol.wall import Stage, Wall

MAX_CHAPTERS = 12
"""Closed walls and BREAKs that are drawn and told, unless all are asked for: the newest."""
_TICK_GAP = 24

STAGES = {
    Stage.TABLE: "Gate closed",
    Stage.RETRY: "Retrying",
    Stage.RULING: "Waiting for a ruling",
    Stage.ESCALATED: "Waiting for a person",
    Stage.CLOSED: "Closed",
}


class Mark(NamedTuple):
    """A bar, or a point if it has no end."""

    kind: str
    title: str
    start: float
    end: float | None = None


class Lane(NamedTuple):
    label: str
    anchor: str
    marks: list[Mark]


class Drawing(NamedTuple):
    lanes: list[Lane]
    places: dict[float, float]
    """Each moment's place on the axis, in percent."""
    ticks: list[float]


def chapters(details: Details, *, whole: bool = False) -> list[Wall | Break]:
    """Oldest first. Those that are open are always among them."""
    every: list[Wall | Break] = [*details.walls, *details.breaks]
    every.sort(key=began)
    old = 0 if whole else len(every) - MAX_CHAPTERS
    return [it for n, it in enumerate(every) if n >= old or not (it.over if isinstance(it, Break) else it.outcome)]


def story(details: Details, told: list[Wall | Break]) -> list[Wall | Break | Entry]:
    """Newest first."""
    events: list[Wall | Break | Entry] = [*told, *details.journal]
    return sorted(events, key=began)[::-1]


def began(it: Wall | Break | Entry) -> float:
    return it.opened_at if isinstance(it, Wall) else it.announced_at if isinstance(it, Break) else it.at


def draw(details: Details, told: list[Wall | Break], now: float) -> Drawing:
    end = max(details.started_at, details.updated_at if details.state.ended else now)
    life = [Mark("work", "Under way", details.started_at, end)]
    life += [Mark("held", hold.reason, hold.since, max(end, hold.since)) for hold in details.holds]
    lanes = [Lane("Assignment", "main", life)]
    for it in told:
        if isinstance(it, Wall):
            lanes.append(Lane(f"Wall {number(it)}", it.id, list(_wall(it, end))))
        else:
            lanes.append(Lane("BREAK", f"break-{it.id}", list(_break(it, end))))
    effects = [Mark(entry.fate, entry.summary, entry.at) for entry in details.undo if entry.fate is not Fate.VOID]
    notes = [Mark("person" if it.kind == "operator" else "note", it.text[:200], it.at) for it in details.journal]
    lanes += [Lane("Side effects", "undo", effects), Lane("Journal", "story", notes)]
    lanes = [lane for lane in lanes if lane.marks]
    places = _axis({at for lane in lanes for mark in lane.marks for at in (mark.start, mark.end) if at is not None})
    return Drawing(lanes, places, _ticks(places))


def number(wall: Wall) -> str:
    return wall.id.partition(":")[2].removeprefix("w")


def _wall(wall: Wall, end: float) -> Iterator[Mark]:
    for moment, after in zip_longest(wall.timeline, wall.timeline[1:]):
        if moment.stage is Stage.CLOSED:
            yield Mark(wall.outcome or "closed", moment.note, moment.at)
        else:
            until = after.at if after else max(end, moment.at)
            yield Mark(moment.stage, f"{STAGES[moment.stage]}: {moment.note}", moment.at, until)


def _break(it: Break, end: float) -> Iterator[Mark]:
    acks = {name: member.acked_at for name, member in it.members.items() if member.acked_at}
    if it.over:  # Its end is not recorded, so it is drawn to the last moment that is.
        decided = it.question.closed_at if it.question else None
        end = max((decided or min(it.resume_at or 0, end), *acks.values()))
    yield Mark("break", it.signal.reason, it.announced_at, max(end, it.announced_at))
    yield from (Mark("ack", f"ACK from {name}", at) for name, at in acks.items())


def _axis(moments: set[float]) -> dict[float, float]:
    """A gap's width goes by its logarithm. To scale, a wall of a minute would vanish in a run of days."""
    ordered = sorted(moments)
    offsets = [0.0, *accumulate(math.log1p(later - earlier) for earlier, later in pairwise(ordered))]
    return {at: 100 * offset / (offsets[-1] or 1) for at, offset in zip(ordered, offsets, strict=True)}


def _ticks(places: dict[float, float]) -> list[float]:
    first, *rest = places
    ticks = [first]
    for at in rest:
        if places[ticks[-1]] + _TICK_GAP <= places[at] <= 100 - _TICK_GAP or at == rest[-1]:
            ticks.append(at)
    return ticks
