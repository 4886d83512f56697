"""Past the limits on members and walls, nothing is left out in silence."""

from tests.protocol.simulation import PLAN, Simulation
from wallbreak.protocol import consensus
from wallbreak.protocol import messages as m
from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.rules import walls


def test_a_break_that_cannot_hold_all_whom_it_affects_fails_and_says_so(monkeypatch):
    monkeypatch.setattr(consensus, "MAX_MEMBERS", 2)
    world = Simulation()
    for id in ("second", "third"):
        world.start(id)
    world.start(partners=["second", "third"])
    world.say(m.Announce(signal=BreakSignal(break_id="b", severity="transient", reason="down", recoverable=True)))
    world.deliver_all()
    assert world.breaks["b"].state == "FAILED"
    assert "more than 2 members" in world.breaks["b"].question.text


def test_past_the_limit_of_open_walls_a_sub_agent_gets_a_notice_and_the_main_agent_still_a_wall():
    world = Simulation()
    state = world.start()
    told = [world.hit_wall(agent=f"helper{number}") for number in range(walls.MAX_OPEN + 1)]
    assert [verdict.allowed for verdict in told] == [False] * walls.MAX_OPEN + [True]
    assert "connection refused" in told[-1].message
    assert "already open" in world.say(m.Plan(stuck=PLAN), agent="another").message
    assert not world.hit_wall()
    assert len(state.walls) == walls.MAX_OPEN + 1
