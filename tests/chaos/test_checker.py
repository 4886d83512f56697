"""Each rule of the checker can fail: a sound run passes, and each way of spoiling it is named."""

from random import Random
from types import SimpleNamespace

import pytest

from tests.chaos import checker, faults
from tests.chaos.checker import Asked, Found, Record
from tests.chaos.ledger import Account, Ledger

GUIDANCE = "Use integer cents."
QUESTION = Asked("a:q1", "a", "escalation", at=1, closed=True, answered=True)


def entry(kind, job="a", **fields):
    return SimpleNamespace(kind=kind, job=job, **{"at": 2} | fields)


class Run:
    """A sound one, with b depending on a. Its entries have names, so that a test can spoil them."""

    def __init__(self):
        self.entries = {
            "a began": entry("began", depends_on=[], healthy=False),
            "b began": entry("began", "b", depends_on=["a"], healthy=True),
            **{name: entry("step", name=name, sender="one", is_id=True) for name in ("s1", "s2", "s3")},
            **{name: entry("note", name=name, sender="one") for name in ("n1", "n2", "n3")},
            "acknowledged": entry("acknowledged", names=["s1", "s2", "n1", "n2"]),
            "changed": entry("changed", max_time=9),
            "tool": entry("tool", "b", id="ls", attempt=2),
            "crash": entry("crash", cause="it broke"),
            "made": entry("made", text="my words"),
            "approving": entry("approving", command="push"),
            "risked": entry("risked", command="push"),
            "hold": entry("under a hold", allowed=False),
            "wall": entry("wall", id="a:w1"),
            "delivered": entry("delivered", text="a is stuck and needs an answer\nwallbreak answer a:q1 GUIDANCE"),
            "asked": entry("asked", id="a:q1"),
            "guided": entry("guided", id="a:q1", text=GUIDANCE, awaited=True),
            "heard": entry("heard", text=f"ada answered: {GUIDANCE}"),
            "attempt 1": entry("attempt", number=1, alone=True),
            "attempt 2": entry("attempt", number=2, alone=True),
            **{name: entry("effect", name[0], name=name) for name in ("a1", "b1", "a2", "kept")},
            "break": entry("break", reason="trouble", members=["a", "b"], outcome="ROLLED_BACK"),
            "rollback": entry("rollback", jobs=["a", "b"]),
            **{f"undo {name}": entry("undone", name[0], name=name, key=name) for name in ("b1", "a2", "a1")},
            "undo a2 again": entry("undone", name="a2", key="a2"),
            "file": entry("file", path="release.txt", text="as it was"),
            "a ended": entry("ended", state="failed"),
            "b ended": entry("ended", "b", state="failed"),
        }
        self.a = Record(
            state="failed",
            steps=2,
            window=["s1", "s2"],
            attempts=2,
            max_time=9,
            notices=["Wallbreak failed: it broke"],
            journal=["n1", "n2", GUIDANCE],
            walls={"a:w1": "resolved"},
            questions=[QUESTION],
            breaks=[("trouble", "ROLLED_BACK")],
        )
        self.b = Record(state="failed", steps=2, max_time=9, breaks=[("trouble", "ROLLED_BACK")])
        self.found = Found(files={"release.txt": "as it was"}, texts={"my words"})
        self.found.records.update(a=self.a, b=self.b, k=Record(max_time=9))

    def add(self, kind, **fields):
        self.entries["added"] = entry(kind, **fields)

    def drop(self, name):
        del self.entries[name]

    def postpone(self, name):
        self.entries[name] = self.entries.pop(name)

    def change(self, name, **fields):
        vars(self.entries[name]).update(fields)

    def store(self, **fields):
        vars(self.a).update(fields)

    def violations(self):
        return checker.violations(list(self.entries.values()), self.found)


SPOILED = {
    "a counts 1 steps": lambda run: run.store(steps=1),
    "a counts 4 steps": lambda run: run.store(steps=4),
    "step s2 is recorded 0 times": lambda run: run.store(window=["s1", "s3"]),
    "step s3 is recorded 2 times": lambda run: run.a.window.extend(["s3", "s3"]),
    "note n2 is in the journal 0 times": lambda run: run.a.journal.remove("n2"),
    "note n3 is in the journal 2 times": lambda run: run.a.journal.extend(["n3", "n3"]),
    "note n2 comes before": lambda run: run.a.journal.reverse(),
    "never concluded": lambda run: run.a.walls.clear(),
    "is not in the store": lambda run: run.a.questions.clear(),
    "is still open": lambda run: run.store(questions=[QUESTION._replace(closed=False)]),
    "never reached the webhook": lambda run: run.drop("delivered"),
    "a:q1 never reached the": lambda run: run.change("delivered", text="a is stuck and needs an answer: answer a:q2 "),
    "question a:q1 never": lambda run: run.change("delivered", at=0),
    "a:q1 is in the journal 0 times": lambda run: run.a.journal.remove(GUIDANCE),
    "a:q1 is in the journal 2 times": lambda run: run.a.journal.append(GUIDANCE),
    "never reached its agent": lambda run: run.drop("heard"),
    "b has the BREAK 'trouble' as []": lambda run: run.b.breaks.clear(),
    "as ['ROLLED_BACK', 'ROLLED_BACK']": lambda run: run.b.breaks.extend(run.a.breaks),
    "as ['FAILED']": lambda run: run.store(breaks=[("trouble", "FAILED")]),
    "a1 was never undone": lambda run: run.drop("undo a1"),
    "kept was undone, and should not": lambda run: run.add("undone", name="kept", key="kept"),
    "a2 was undone under 2 keys": lambda run: run.change("undo a2 again", key="another"),
    "a was not undone newest first": lambda run: run.postpone("undo a2"),
    "a was undone before b": lambda run: run.postpone("undo b1"),
    "holds None": lambda run: run.found.files.clear(),
    "ran at once": lambda run: run.change("attempt 2", alone=False),
    "attempt 1 of a ran 2 times": lambda run: run.change("attempt 2", number=1),
    "counts 1 attempts": lambda run: run.store(attempts=1),
    "a missed a change of policy": lambda run: run.store(max_time=8),
    "b counts 2 of 1 calls": lambda run: run.change("tool", attempt=1),
    "b counts 0 of 1 calls": lambda run: vars(run.b).update(steps=0),
    "stopped by Wallbreak's own failure": lambda run: run.add("blamed"),
    "the operator was never told": lambda run: run.a.notices.clear(),
    "would have succeeded": lambda run: run.add("harmed", by="WallHit"),
    "b would have succeeded, and met a wall": lambda run: run.b.raised.append("3 attempts failed"),
    "a would have succeeded, and met a wall": lambda run: run.a.raised.append(checker.PASSING),
    "'my words' is gone": lambda run: run.found.texts.clear(),
    "`push` of a ran without": lambda run: run.postpone("approving"),
    "`drop` of a ran without": lambda run: run.add("risked", command="drop"),
    "refused after a person's yes": lambda run: run.add("refused again", command="push"),
    "went ahead under a hold": lambda run: run.change("hold", allowed=True),
    "b never came to its end": lambda run: run.drop("b ended"),
    "a is running, not failed": lambda run: run.store(state="running"),
    "a: TimeoutError": lambda run: run.add("trouble", what="TimeoutError"),
    "workflow w failed a task": lambda run: run.found.workflows.append("w failed a task"),
    "spool file f": lambda run: run.found.spooled.append("f"),
    "process 7": lambda run: run.found.processes.append("7"),
}


def spoiled(how):
    how(run := Run())
    return run.violations()


def test_a_sound_run_passes():
    assert Run().violations() == []


@pytest.mark.parametrize("words", SPOILED)
def test_a_spoiled_run_is_named(words):
    ((_, line),) = spoiled(SPOILED[words])
    assert words in line


def test_every_rule_has_a_way_to_fail():
    failed = {rule for how in SPOILED.values() for rule, _ in spoiled(how)}
    assert failed == {rule.__name__ for rule in checker.RULES}


def test_an_acknowledgement_covers_what_was_sent_since_the_last_and_not_forgotten(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    account = Account(ledger, "job", "one")
    account.sending("note")
    account.forget()
    sent = [account.sending("note"), account.sending("step")]
    account.acknowledged()
    assert len(ledger.read()) == 4
    account.acknowledged()
    assert [entry.names for entry in ledger.read("acknowledged")] == [sent, []]


def test_a_seed_gives_one_plan_that_begins_with_every_kind():
    plan = faults.plan(Random(7), 300)
    assert plan == faults.plan(Random(7), 300) != faults.plan(Random(8), 300)
    assert {fault[:2] for fault in plan[: len(faults.WEIGHTS)]} == faults.WEIGHTS.keys()
