import random

from tests.store.samples import a_break, entry, everything, incident, question, summary, wall
from wallbreak.protocol.records import Records, Saved, Status


def ids(records):
    return [record.id for record in records]


def test_every_kind_of_record_reads_back_whole_and_once_after_two_writes(store):
    records = everything()
    store.save(records)
    store.save(records)
    assert store.assignments() == [store.assignment("a")] == list(records.summaries)
    assert store.saved("a") == records.saved[0]
    assert store.walls("a") == list(records.walls)
    assert store.questions("a") == [store.question("a:q")] == list(records.questions)
    assert store.journal("a") == list(records.entries)
    assert store.breaks("a") == [store.find_break("a-b")] == list(records.breaks)
    unknown = (store.assignment, store.saved, store.question, store.find_break, store.lesson, store.postmortem)
    assert [find("nobody") for find in unknown] == [None] * 6


def test_the_highest_revision_wins_in_any_order_and_within_one_write(store):
    revisions = [2**62 + number for number in range(12)] * 2
    random.Random(1).shuffle(revisions)
    for batch in zip(revisions[::2], revisions[1::2], strict=True):
        store.save(
            Records(
                summaries=[summary(revision=each) for each in batch],
                saved=[Saved(id="a", revision=each, state={}) for each in batch],
                walls=[wall(revision=each) for each in batch],
                questions=[question(revision=each) for each in batch],
                breaks=[a_break(revision=each) for each in batch],
            )
        )
    kept = (store.assignment("a"), store.saved("a"), *store.walls("a"), store.question("q"), store.find_break("b"))
    assert [record.revision for record in kept] == [max(revisions)] * 5


def test_assignments_are_listed_by_last_update_and_filtered(store):
    rows = [("a", "done", "shop"), ("b", "failed", "shop"), ("c", "running", "shop"), ("d", "done", "blog")]
    store.save(Records(summaries=[summary(id, 1, state, project, at) for at, (id, state, project) in enumerate(rows)]))
    assert ids(store.assignments()) == ["d", "c", "b", "a"]
    assert ids(store.assignments(limit=2, offset=1)) == ["c", "b"]
    assert ids(store.assignments(state=Status.DONE, project="shop")) == ["a"]
    assert [store.last_ended("shop", other).id for other in "cb"] == ["b", "a"]
    assert store.last_ended("blog", "d") is None


def test_the_inbox_puts_what_blocks_an_agent_first_and_drops_what_is_closed(store):
    asked = [question("notice", topic="notice", at=1), question("late", at=3), question("early", at=2), question("old")]
    store.save(Records(questions=[*asked, question("old", revision=1, closed_at=4)]))
    assert ids(store.inbox()) == ["early", "late", "notice"]


def test_the_journal_gives_its_newest_entries_in_the_order_they_were_numbered(store):
    store.save(Records(entries=[entry(f"a:{number}") for number in range(12)]))
    assert ids(store.journal("a", limit=4)) == ["a:8", "a:9", "a:10", "a:11"]


def test_a_break_is_found_by_each_member_that_it_came_to_have(store):
    store.save(Records(breaks=[a_break(members=("a", "bb"), revision=2), a_break(revision=1), a_break("other", ["b"])]))
    assert ids(store.breaks("bb")) == ["b"]
    assert ids(store.breaks("b")) == ["other"]


def test_text_that_a_database_would_refuse_is_kept(store):
    odd = "nul \0 quote ' 漢字 \N{COLLISION SYMBOL} %s :name"
    records = Records(summaries=[summary(project=odd)], entries=[entry(odd, text=f"{odd} \ud800")])
    store.save(records)
    assert store.assignments(project=odd) == list(records.summaries)
    assert store.journal("a") == list(records.entries)


def test_an_incident_becomes_one_postmortem_which_a_repeat_does_not_reopen(store):
    records = Records(incidents=[incident("undo"), incident("told", reversal=False)])
    store.save(records)
    found = store.postmortems(assignment="a")
    assert sorted(each.reasons for each in found) == [("filed",), ("reversal",)]
    store.close_postmortem(found[0].id, at=1)
    store.save(records)
    assert sorted(each.state for each in store.postmortems()) == ["closed", "open"]
