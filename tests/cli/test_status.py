import pytest

from tests.store.samples import summary
from wallbreak.cli import status
from wallbreak.cli.output import console
from wallbreak.protocol.details import Details


@pytest.mark.parametrize("id", ["job", "claude-code-0123456789abcdef-0123456789"])
def test_the_list_keeps_whole_ids_and_the_goal_in_80_columns(monkeypatch, capsys, id):
    monkeypatch.setenv("COLUMNS", "80")
    console().print(status._table([Details(**dict(summary(id, at=1e12)))]))
    printed = capsys.readouterr().out
    assert all(part in printed for part in (id, "running", "ago", "Fix the loader"))
    assert max(map(len, printed.splitlines())) <= 80
