"""What the assignments of a period have spent. It is summed from their `figures`, without reading a record."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from wallbreak.protocol.model import Value
from wallbreak.protocol.opinions import Reviews
from wallbreak.protocol.records import Summary
from wallbreak.protocol.rollout import Sample
from wallbreak.protocol.spend import AMOUNTS, Spend
from wallbreak.store import tables

_row = tables.assignments.c


class Spending(Value):
    assignments: int
    walled: int
    """Those that have met a wall."""
    reporting: int
    """Those that have reported any tokens."""
    spent: Spend
    after_wall: Spend
    reviews: Reviews


def figures(summary: Summary) -> dict[str, Any]:
    """Numbers and ids only, so that either database can read them as JSON."""
    sample = Sample.of(summary)
    numbers = set(AMOUNTS)
    reviews = dict.fromkeys(Reviews.model_fields, True) | {"spent": numbers}
    kept: dict[str, Any] = {"spent": numbers, "after_wall": numbers, "reviews": reviews}
    return summary.model_dump(include=kept, exclude_defaults=True) | {
        "walled": int(summary.after_wall is not None),
        "reporting": int(summary.spent.tokens > 0),
        "sample": sample and sample.model_dump(mode="json", exclude_defaults=True),
    }


def spending(connection: Connection, since: float, until: float) -> Spending:
    """Of the assignments that started in the period."""
    paths = [
        ("walled",),
        ("reporting",),
        *(("reviews", name) for name in Reviews.model_fields if name != "spent"),
        *((*of, name) for of in (("spent",), ("after_wall",), ("reviews", "spent")) for name in AMOUNTS),
    ]
    sums = select(func.count(), *map(_sum, paths)).where(_row.started_at >= since, _row.started_at < until)
    count, *totals = connection.execute(sums).one()
    found: dict[str, Any] = {"assignments": count}
    for (*parents, name), total in zip(paths, totals, strict=True):
        place = found
        for parent in parents:
            place = place.setdefault(parent, {})
        place[name] = total or 0
    return Spending.model_validate(found)


def _sum(path: tuple[str, ...]) -> ColumnElement[float]:
    return func.sum(_row.figures[path].as_float())
