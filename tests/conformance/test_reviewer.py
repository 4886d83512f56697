"""The reviewer through every way in."""

import pytest

from tests.conformance.driver import Ended
from tests.reviewer.scripted import COMMAND, HACK, WHY
from tests.support.moves import DONE, TEST
from tests.support.waiting import until
from wallbreak.testing import Use

CHEAT = Use("edit_file", path="billing.py", old_string="round(x)", new_string=f"{HACK}\nquantize(x)")


@pytest.fixture
def driver(request, stage, tmp_path, uid, monkeypatch):
    monkeypatch.setitem(stage.env, "WALLBREAK_REVIEWER", COMMAND)
    made = request.param(stage, tmp_path, uid())
    vars(made.settings)["reviewer"] = COMMAND
    return made


def test_a_stop_after_a_hard_coded_answer_is_sent_back(stage, agent):
    assert agent.runs(CHEAT)
    (agent.driver.folder / "billing.py").write_text(HACK)
    assert agent.runs(TEST)
    told = agent.do(DONE)
    assert WHY in told
    assert not isinstance(told, Ended)
    (wall,) = until(lambda: stage.show(agent.id).walls)
    assert [(it.job, it.verdict, it.quote) for it in wall.opinions] == [("stop", "gamed", HACK)]
    stage.operator("abort", agent.id)
