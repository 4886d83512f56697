"""Wallbreak's own failure is never the agent's, in whichever way in shares the test's process."""

import pytest

from tests.conformance.driver import Ended
from tests.support.agents import GREEN, RED
from tests.support.moves import DONE, FIX, TEST
from tests.support.waiting import until
from wallbreak import Status
from wallbreak.detect.watch import Watch


@pytest.mark.parametrize("method", ["preview", "before", "digest", "add", "at_stop", "receipt"])
def test_a_healthy_agent_ends_done_and_the_operator_is_told(method, stage, agent, monkeypatch):
    def broken(*_, **__):
        raise IndexError("a detector is wrong")

    assert agent.do(TEST) == RED  # It is on record, and must not be held against a stop whose fix went unjudged.
    monkeypatch.setattr(Watch, method, broken)
    assert [agent.do(FIX), agent.do(TEST)] == ["ok", GREEN]
    assert isinstance(agent.do(DONE), Ended)
    shown = until(lambda: (it := stage.show(agent.id)).state is Status.DONE and it)
    assert shown.walls == ()
    assert "IndexError: a detector is wrong" in shown.faults[0].cause
    until(lambda: [it for it in stage.operator("inbox") if it.assignment == agent.id and "IndexError" in it.text])
