from pprint import pformat

import pytest

from tests.store.samples import ERROR, a_break, closing, entry, everything, incident, lesson, question, raw, recalled
from wallbreak.errors import UsageError
from wallbreak.protocol.live_policy import PolicyChange
from wallbreak.protocol.records import Records
from wallbreak.store import tables, transfer

FORGOTTEN = lesson("stale advice")


def change(id, **scope):
    return PolicyChange(id=id, settings={"mode": "observe"}, by="ada", at=1, **scope)


def fill(store):
    store.policy_changes.record(change("c1", project="shop"))
    store.save(everything())
    store.save(Records(incidents=[incident()], entries=[entry(text="nul \0 漢字 \u2028 line\nend")]))
    for name in "ab":
        store.conclude(closing(f"{name}:1"))
    store.learn([FORGOTTEN, edited := lesson("to be edited")])
    store.forget_lessons([FORGOTTEN.id])
    store.edit_lesson(edited.id, at=7, fix="better")
    store.close_postmortem(store.postmortems()[0].id, at=300, note="done")


def rows(url):
    """As text, with the keys of a JSON column in order: Postgres has an order of its own."""
    with raw(url) as connection:
        return {
            name: sorted(pformat(tuple(row)) for row in connection.execute(table.select().with_only_columns(*kept)))
            for name, table in tables.metadata.tables.items()
            if (kept := [column for column in table.c if column.name != "number"]) and name not in ("vectors", "hosts")
        }


def test_a_store_moves_from_sqlite_and_back_with_every_row_of_every_table(open_any, url, tmp_path):
    urls = [f"sqlite:///{tmp_path / 'first.db'}", url, f"sqlite:///{tmp_path / 'last.db'}"]
    first, middle, last = map(open_any, urls)
    fill(first)
    for _ in range(2):
        assert middle.merge(first.export()).keys() == transfer.KINDS.keys()
    last.merge(middle.export())
    assert all(rows(urls[0]).values())
    assert rows(urls[0]) == rows(urls[1]) == rows(urls[2])
    assert recalled(middle, ERROR) == recalled(first, ERROR) != []


def test_an_older_export_undoes_no_edit_and_a_newer_one_brings_it(store, open_any):
    other = open_any("")
    store.learn([kept := lesson(), FORGOTTEN])
    older = list(store.export())
    other.merge(older)
    edited = store.edit_lesson(kept.id, at=7, fix="better")
    store.forget_lessons([FORGOTTEN.id])
    store.merge(older)
    other.merge(store.export())
    assert store.lessons() == other.lessons() == [edited]


def test_a_damaged_export_is_refused_whole(store, open_any):
    source = open_any("")
    fill(source)
    lines = list(source.export())
    damaged = [
        ("cut short", lines[:-1]),
        ("added or removed", lines[:3] + lines[4:]),
        ("added or removed", lines + lines),
        ("Line 6 is not from", [*lines[:5], lines[5][:20]]),
        ("Line 6 of the export is bad", [*lines[:5], '{"wall": {}}']),
        ("no known kind", [*lines[:5], '{"door": {}}']),
        ("not a file from", []),
        ("newer Wallbreak", ['{"wallbreak_export": "9999"}']),
    ]
    for why, each in damaged:
        with pytest.raises(UsageError, match=why):
            store.merge(each)
    assert len(list(store.export())) == 2


def test_pruning_takes_only_what_ended_long_ago_and_keeps_what_was_learned(store):
    for id, state, at in (("old", "done", 1), ("new", "done", 99), ("live", "waiting", 1), ("asked", "handed_off", 1)):
        store.save(everything(id, state, at))
    store.save(Records(questions=[question("open", "asked")], breaks=[a_break("halted", ["old"], state="FAILED")]))
    store.conclude(closing("old:1", tracked=True))
    for each in (change("gone", assignment="old"), change("kept", assignment="live"), change("fleet")):
        store.policy_changes.record(each)
    expected = {"assignments": 1, "saved": 1, "walls": 2, "questions": 1, "entries": 1, "breaks": 1}
    assert store.prune(50, dry_run=True) == store.prune(50) == expected
    assert {each.id for each in store.assignments()} == {"new", "live", "asked"}
    assert (store.walls("old"), store.journal("old"), store.saved("old")) == ([], [], None)
    assert [each.id for each in store.breaks("old")] == ["halted"]
    assert {each.id for each in store.policy_changes.all()} == {"kept", "fleet"}
    assert len(store.lessons()) == len(store.postmortems(assignment="old")) == 1
