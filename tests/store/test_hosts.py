"""Users' open workflows, and the compare-and-set on which dormant companions rely."""

import time
from concurrent.futures import ThreadPoolExecutor

from wallbreak.protocol import dormant, machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.records import Verb
from wallbreak.store.hosts import OpenHost


def host(id, age, connection="here"):
    return OpenHost(id=id, workflow_id=id, first_run_id="run", connection=connection, since=time.time() - age)


def test_a_host_is_due_for_one_worker_and_for_other_connections_only_when_long_overdue(store):
    due = [host("orphan", 1000, "elsewhere"), host("ours", 100)]
    for each in (*due, host("new", -100), host("theirs", 100, "elsewhere")):
        store.hosts.add(each)
    assert store.hosts.take_due("here", 10) == due
    assert store.hosts.take_due("here", 10) == []


def test_a_host_that_was_added_again_outlives_the_removal_of_its_earlier_life(store):
    for each in (earlier := host("reset", 200), again := host("reset", 100), ended := host("ended", 100)):
        store.hosts.add(each)
    store.hosts.remove(earlier)
    store.hosts.remove(ended)
    assert store.hosts.take_due("here", 10) == [again]


def test_of_writers_that_read_one_revision_only_one_leaves_anything(store):
    def write(name):
        state = machine.create(Brief(id="a", goal="Count"), 1)
        state.counters["j"] = 10 * ord(name)  # So that a loser's entry would not hide behind the winner's.
        return store.hosts.advance(
            dormant.receive(state, m.Batch.of(name, 1, m.Write(verb=Verb.NOTE, text=name)), 2)[1]
        )

    with ThreadPoolExecutor(4) as threads:
        (winner,) = [name for name, won in zip("wxyz", threads.map(write, "wxyz"), strict=True) if won]
    assert [entry.text for entry in store.journal("a")] == [winner]
    assert store.saved("a").state["senders"] == [[winner, 1]]
