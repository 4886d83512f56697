import pytest

from tests.store.samples import summary, wall
from wallbreak.cli import show, status
from wallbreak.cli.output import console
from wallbreak.protocol.details import Details
from wallbreak.protocol.opinions import Opinion, Reviews
from wallbreak.protocol.spend import Spend
from wallbreak.protocol.wall import Row


@pytest.mark.parametrize("id", ["job", "claude-code-0123456789abcdef-0123456789"])
def test_the_list_keeps_whole_ids_and_the_goal_in_80_columns(monkeypatch, capsys, id):
    monkeypatch.setenv("COLUMNS", "80")
    console().print(status._table([Details(**dict(summary(id, at=1e12)))]))
    printed = capsys.readouterr().out
    assert all(part in printed for part in (id, "running", "ago", "Fix the loader"))
    assert max(map(len, printed.splitlines())) <= 80


def test_show_has_diffs_spending_and_the_reviewers_opinion(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "200")
    spent, opinion = Spend(tokens=2000, unpriced=2000), Opinion(job="plan", void="It took too long.")
    row = Row(tried="edit a.py", result="ok", diff="@a.py\n-rate[0]\n+rate[1]")
    met = wall(table=(row,), spent=spent, opinions=(opinion,), declared=True)
    it = summary().but(spent=spent + spent, after_wall=spent, reviews=Reviews.of(opinion))
    console().print(*show._parts(Details(**dict(it), walls=(met,))))
    printed = " ".join(capsys.readouterr().out.split())
    said = (
        "Spent 4k tokens, cost unknown",
        "After a wall 2k",
        "failed 1",
        "The agent is stuck",
        "+rate[1]",
        "too long",
    )
    assert [words for words in said if words not in printed] == []
