"""The short diffs that cards show: what they hold, what they hide, and which steps carry one."""

import pytest

from tests.support.agents import EDIT, GREEN, RED, TEST
from wallbreak.detect.changes.excerpts import OF_A_CALL, excerpt
from wallbreak.edge.judge import Judge
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.steps import Change, Step
from wallbreak.protocol.window import DIFFS

LONG = [f"line {number}" for number in range(5000)]
BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"


def change(before, after, path="a.py"):
    return Change(path=path, before=before, after=after)


def key(*lines):
    return "\n".join(("-----BEGIN PRIVATE KEY-----", *lines, "-----END PRIVATE KEY-----"))


@pytest.mark.parametrize(
    ("changes", "lines"),
    [
        ([change("a\nb\nc\n", "a\nB\nc\n"), change("x", "x\ny")], ["@a.py", "-b", "+B", "+y"]),
        ([change("a\r\nb\r\n", "a\r\nc\r\n")], ["@a.py", "-b", "+c"]),
        ([change("", "1\n2\n3\n4\n5"), change("x", None, "b")], ["@a.py", "+1", "+2", "+3", "+4", "…", "@b (deleted)"]),
        ([change("\n".join(LONG), "\n".join([*LONG[:3000], "new", *LONG[3000:]]))], ["@a.py", "+new", "…"]),
        ([change("A=1", "A=2", "app/.env")], ["@app/.env (not shown, as it holds secrets)"]),
        ([change(key(BODY, BODY), key(BODY, BODY[::-1]))], ["@a.py"]),
        ([change("", "\x1b[31mred", "two\nlines")], ["@two lines", "+red"]),
        ([], [""]),
    ],
)
def test_an_excerpt_has_the_changed_lines_and_no_secret(changes, lines):
    assert excerpt(changes).split("\n") == lines


def test_an_excerpt_is_bounded_and_says_that_it_was_cut():
    text = excerpt((change("", "x" * 100_000, f"{number}.py") for number in range(100)), OF_A_CALL)
    assert (len(text) <= OF_A_CALL, text[-2:]) == (True, "\n…")


def test_healthy_edits_carry_no_diff_and_a_window_keeps_only_the_newest():
    judge = Judge(Brief(id="a", goal="Fix it"))

    def step(call, result="ok", exit_code=0):
        made = Step(id=str(judge.window.count), tool=call[0], args=call[1], result=result, exit_code=exit_code)
        return judge.report(made, None).digest

    step(TEST, GREEN)
    assert step(EDIT).diff == ""
    step(TEST, RED, 1)
    diffs = [step(("Edit", EDIT[1] | {"new_string": str(number)})).diff for number in range(10)]
    assert diffs[-1] == "@billing.py\n-round(x)\n+9"
    assert [it.diff for it in judge.window.digests() if it.diff] == diffs[-DIFFS:]
