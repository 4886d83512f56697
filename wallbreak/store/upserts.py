"""Writes the records that workflows report, keeping the highest revision of each."""

from collections.abc import Iterable

from sqlalchemy import Connection

from wallbreak.protocol.breaks import Break
from wallbreak.protocol.postmortems import of_incident
from wallbreak.protocol.questions import Question, Topic
from wallbreak.protocol.records import Entry, Records, Saved, Summary
from wallbreak.protocol.wall import Wall
from wallbreak.store import postmortems, tables
from wallbreak.store.database import Row, add_missing, keep_highest
from wallbreak.store.spending import figures


def save(connection: Connection, records: Records) -> None:
    keep_highest(connection, tables.assignments, [_summary(each) for each in records.summaries])
    keep_highest(connection, tables.saved, [_revised(each) for each in records.saved])
    keep_highest(connection, tables.walls, [_wall(each) for each in records.walls])
    keep_highest(connection, tables.questions, [_question(each) for each in records.questions])
    add_missing(connection, tables.entries, [_entry(each) for each in records.entries])
    keep_highest(connection, tables.breaks, [_break(each) for each in records.breaks])
    add_missing(connection, tables.members, _members(records.breaks))
    for incident in records.incidents:
        postmortems.put(connection, of_incident(incident))


def _revised(record: Summary | Saved | Wall | Question | Break, **columns: object) -> Row:
    return {"id": record.id, "revision": record.revision, "body": tables.encode(record), **columns}


def _summary(summary: Summary) -> Row:
    return _revised(
        summary,
        project=summary.brief.project,
        state=summary.state,
        started_at=summary.started_at,
        updated_at=summary.updated_at,
        figures=figures(summary),
    )


def _wall(wall: Wall) -> Row:
    return _revised(
        wall,
        assignment=wall.assignment,
        project=wall.project,
        trigger=wall.trigger,
        fingerprint=wall.failure.fingerprint if wall.failure else "",
        outcome=wall.outcome,
        stepped_in=wall.stepped_in,
        opened_at=wall.opened_at,
        closed_at=wall.closed_at,
    )


def _question(question: Question) -> Row:
    return _revised(
        question,
        assignment=question.assignment,
        notice=question.topic is Topic.NOTICE,
        closed=question.closed_at is not None,
        asked_at=question.asked_at,
        closed_at=question.closed_at,
    )


def _entry(entry: Entry) -> Row:
    return {"id": entry.id, "assignment": entry.assignment, "at": entry.at, "body": tables.encode(entry)}


def _break(signal: Break) -> Row:
    return _revised(signal, state=signal.state, announced_at=signal.announced_at)


def _members(breaks: Iterable[Break]) -> list[Row]:
    return [{"member": member, "break_id": each.id} for each in breaks for member in each.members]
