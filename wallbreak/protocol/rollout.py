"""Compares the enforced and the observed group of a roll-out.

The unit is an assignment with the parts that it delegated. Each counts in the group that it was drawn into, whatever
happened to it later, and an open one counts as it stands. So only the draw sets the groups apart.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from wallbreak.protocol.live_policy import Draw, Group
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Status, Summary
from wallbreak.protocol.spend import NOTHING, Spend

LEAST = 30
"""Assignments that each group needs."""
RISK = 0.05
"""The chance of reporting any difference where there is none: over all the measures, however often one looks."""
_TUNING = 0.11
"""Makes the intervals narrowest at about 200 assignments in each group."""


class Metric(StrEnum):
    DONE = "done"
    """The share that ended as done. The others are means for one assignment."""
    STEPS = "steps"
    TOKENS = "tokens"
    COST = "cost"
    SECONDS = "seconds"
    QUESTIONS = "questions"


class Result(StrEnum):
    """What enforcing does to a measure."""

    TOO_FEW = "too_few"
    UNCLEAR = "unclear"
    """The interval holds zero."""
    PENDING = "pending"
    """The share done differs so far, but the open assignments could still make up for that."""
    HIGHER = "higher"
    LOWER = "lower"


class Contrast(Value):
    metric: Metric
    result: Result
    enforced: float | None = None
    observed: float | None = None
    """None while a group has nothing to measure."""
    interval: tuple[float, float] | None = None
    """For enforced minus observed. None if there are too few."""


class Size(Value):
    assignments: int
    open: int
    waiting: int = 0
    """Those of the open ones that wait for a person."""
    switched: int
    """Those whose mode has changed since. They hide a part of any effect."""


class Comparison(Value):
    enforced: Size
    observed: Size
    contrasts: tuple[Contrast, ...]

    @property
    def empty(self) -> bool:
        """Whether no assignment started during a roll-out."""
        return not (self.enforced.assignments or self.observed.assignments)


class Sample(Value):
    """What the comparison needs of an assignment, or of a delegated part."""

    first: str
    """The id of the assignment that it counts with: its own, unless it is a part."""
    draw: Draw | None = None
    state: Status
    switched: bool = False
    spent: Spend = NOTHING
    asked: int = 0

    @classmethod
    def of(cls, it: Summary) -> "Sample | None":
        """None if it can be no part of a roll-out."""
        if not (it.draw or it.brief.delegator):
            return None
        first = it.brief.lineage[0]
        return cls(first=first, draw=it.draw, state=it.state, switched=it.switched, spent=it.spent, asked=it.asked)


class _Unit(NamedTuple):
    draw: Draw
    state: Status
    switched: bool
    spent: Spend
    asked: int


_MEASURES: dict[Metric, Callable[[_Unit], float | None]] = {
    Metric.DONE: lambda unit: unit.state is Status.DONE,
    Metric.STEPS: lambda unit: unit.spent.steps,
    Metric.TOKENS: lambda unit: unit.spent.tokens or None,
    Metric.COST: lambda unit: unit.spent.cost,
    Metric.SECONDS: lambda unit: unit.spent.seconds,
    Metric.QUESTIONS: lambda unit: unit.asked,
}


def compare(samples: Iterable[Sample]) -> Comparison:
    units = _units(samples)
    enforced, observed = ([unit for unit in units if unit.draw.group is group] for group in Group)
    contrasts = tuple(_done(units) if metric is Metric.DONE else _contrast(metric, units) for metric in Metric)
    return Comparison(enforced=_size(enforced), observed=_size(observed), contrasts=contrasts)


def _units(samples: Iterable[Sample]) -> list[_Unit]:
    drawn: dict[str, tuple[Draw, Status, bool]] = {}
    spent: dict[str, Spend] = defaultdict(lambda: NOTHING)
    asked: dict[str, int] = defaultdict(int)
    for it in samples:
        spent[it.first] += it.spent
        asked[it.first] += it.asked
        if it.draw:
            drawn[it.first] = it.draw, it.state, it.switched
    return [_Unit(*first, spent[id], asked[id]) for id, first in drawn.items()]


def _size(units: Sequence[_Unit]) -> Size:
    still_open = sum(not unit.state.ended for unit in units)
    waiting = sum(unit.state is Status.WAITING for unit in units)
    return Size(assignments=len(units), open=still_open, waiting=waiting, switched=sum(unit.switched for unit in units))


def _done(units: Sequence[_Unit]) -> Contrast:
    """A difference counts only if it would stand though every open assignment of the group that lags ended as done."""
    so_far = _contrast(Metric.DONE, units)
    lagging = {Result.LOWER: Group.ENFORCED, Result.HIGHER: Group.OBSERVED}.get(so_far.result)
    if lagging is None:
        return so_far
    at_best = [
        it._replace(state=Status.DONE) if it.draw.group is lagging and not it.state.ended else it for it in units
    ]
    return so_far if _contrast(Metric.DONE, at_best).result is so_far.result else so_far.but(result=Result.PENDING)


def _contrast(metric: Metric, units: Sequence[_Unit]) -> Contrast:
    """Compares within each share, or a share that grew while the work changed would look like an effect."""
    by_share: dict[float, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for unit in units:
        if (value := _MEASURES[metric](unit)) is not None:
            by_share[unit.draw.share][unit.draw.group is Group.OBSERVED].append(value)
    pairs = [pair for pair in by_share.values() if all(pair)]
    if not pairs:
        return Contrast(metric=metric, result=Result.TOO_FEW)
    weights = [1 / (1 / len(one) + 1 / len(other)) for one, other in pairs]
    enforced, observed = (fmean(map(fmean, side), weights) for side in zip(*pairs, strict=True))
    means = Contrast(metric=metric, result=Result.TOO_FEW, enforced=enforced, observed=observed)
    if min(sum(map(len, side)) for side in zip(*pairs, strict=True)) < LEAST:
        return means
    total, counted = sum(weights), metric in (Metric.DONE, Metric.QUESTIONS)
    variance = sum((weight / total) ** 2 * _variance(*pair) for weight, pair in zip(weights, pairs, strict=True))
    # Where nothing has varied yet, such as with no question in either group, a rare event is not ruled out.
    margin = _width(total) * math.sqrt(max(variance, counted / total**2))
    low, high = enforced - observed - margin, enforced - observed + margin
    result = Result.HIGHER if low > 0 else Result.LOWER if high < 0 else Result.UNCLEAR
    return means.but(result=result, interval=(low, high))


def _variance(one: list[float], other: list[float]) -> float:
    """Of the difference of two means. A few runs cost far more than the rest, which misleads each usual estimate.

    The groups' own spreads are too small when the smaller group has missed such runs, and their joint spread is too
    small when it has caught one. So this takes the larger.
    """
    apart = _spread(one) / len(one) + _spread(other) / len(other)
    return max(apart, _spread(one + other) * (1 / len(one) + 1 / len(other)))


def _spread(values: list[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values) / max(1, len(values) - 1)


def _width(size: float) -> float:
    """Standard errors to either side: a normal-mixture confidence sequence, with the risk split among the measures."""
    spread = size * _TUNING
    return math.sqrt((1 + 1 / spread) * (math.log(1 + spread) + 2 * math.log(len(Metric) / RISK)))
