"""Export and import: a store as JSON Lines, the same from either database.

Vectors and indexes are left out, since they are made from the lessons.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection, Table, select

from wallbreak.errors import UsageError, explain
from wallbreak.protocol.breaks import Break
from wallbreak.protocol.lessons import Lesson
from wallbreak.protocol.live_policy import PolicyChange
from wallbreak.protocol.model import Value
from wallbreak.protocol.postmortems import Postmortem
from wallbreak.protocol.questions import Question
from wallbreak.protocol.records import Entry, Records, Saved, Summary
from wallbreak.protocol.wall import Wall
from wallbreak.store import lessons, migrations, policy_changes, postmortems, tables, upserts
from wallbreak.store.database import add_missing

_BATCH = 500


class _Conclusion(Value):
    wall: str
    assignment: str


class _Link(Value):
    postmortem: str
    id: str
    assignment: str


class _Vote(Value):
    lesson: str
    wall: str
    helped: bool


class _Forgotten(Value):
    id: str


class _Kind(NamedTuple):
    table: Table
    model: type[BaseModel]
    field: str = ""
    """Its place in `Records`, if it has one."""


KINDS = {
    "assignment": _Kind(tables.assignments, Summary, "summaries"),
    "saved": _Kind(tables.saved, Saved, "saved"),
    "wall": _Kind(tables.walls, Wall, "walls"),
    "question": _Kind(tables.questions, Question, "questions"),
    "entry": _Kind(tables.entries, Entry, "entries"),
    "break": _Kind(tables.breaks, Break, "breaks"),
    "conclusion": _Kind(tables.conclusions, _Conclusion),
    "postmortem": _Kind(tables.postmortems, Postmortem),
    "occurrence": _Kind(tables.occurrences, _Link),
    "forgotten": _Kind(tables.forgotten, _Forgotten),
    "lesson": _Kind(tables.lessons, Lesson),
    "vote": _Kind(tables.votes, _Vote),
    "policy_change": _Kind(tables.policy_changes, PolicyChange),
}


def dump(connection: Connection) -> Iterator[str]:
    """A first line with the version, a line for each record, and a last line that counts them."""
    yield json.dumps({"wallbreak_export": migrations.VERSIONS[-1]})
    count = 0
    for name, (table, _, _) in KINDS.items():
        whole = "body" in table.c
        rows = select(table.c.body if whole else table).order_by(*table.primary_key)
        for row in connection.execute(rows.execution_options(yield_per=_BATCH)):
            count += 1
            yield f'{{"{name}": {row.body if whole else json.dumps(row._asdict())}}}'
    yield json.dumps({"end": count})


def load(connection: Connection, lines: Iterable[str]) -> Counter[str]:
    """Merge an export into the store, and count what it held. Of two versions of a record, the later is kept."""
    counts: Counter[str] = Counter()
    for name, group in groupby(_parsed(lines), key=lambda each: each[0]):
        while batch := [record for _, record in islice(group, _BATCH)]:
            _store(connection, name, batch)
            counts[name] += len(batch)
    return counts


def _store(connection: Connection, name: str, batch: list[Any]) -> None:
    if field := KINDS[name].field:
        upserts.save(connection, Records.model_validate({field: batch}))
    elif name == "lesson":
        lessons.merge(connection, batch)
    elif name == "postmortem":
        for postmortem in batch:
            postmortems.put(connection, postmortem)
    elif name == "policy_change":
        policy_changes.put(connection, batch)
    elif name == "forgotten":
        for lesson in batch:
            lessons.forget(connection, lesson.id)
    else:
        add_missing(connection, KINDS[name].table, [row.model_dump() for row in batch])


def _parsed(lines: Iterable[str]) -> Iterator[tuple[str, BaseModel]]:
    entries = ((number, *_entry(number, line)) for number, line in enumerate(lines, 1) if line.strip())
    _, name, version = next(entries, (0, "", None))
    if name != "wallbreak_export":
        raise UsageError("This is not a file from `wallbreak store export`. Nothing was imported.")
    if version not in migrations.VERSIONS:
        raise UsageError("The export is from a newer Wallbreak. Upgrade it on this machine.")
    for count, (number, name, value) in enumerate(entries):
        if name == "end":
            if value == count and next(entries, None) is None:
                return
            break
        if name not in KINDS:
            raise UsageError(f"Line {number} of the export holds no known kind of record. Nothing was imported.")
        try:
            yield name, KINDS[name].model.model_validate(value)
        except ValidationError as error:
            raise UsageError(f"Line {number} of the export is bad: {explain(error)}. Nothing was imported.") from None
    raise UsageError("The export is cut short, or lines were added or removed. Nothing was imported.")


def _entry(number: int, line: str) -> tuple[str, object]:
    try:
        ((name, value),) = json.loads(line).items()
    except (ValueError, AttributeError, RecursionError):
        raise UsageError(f"Line {number} is not from `wallbreak store export`. Nothing was imported.") from None
    return name, value
