"""The same scenarios through every way in, with Wallbreak in reach and during an outage."""

import time

from tests.conformance.driver import Ended
from tests.support.agents import GREEN, RED, TABLE
from tests.support.moves import ASK, DONE, EARLY, FIX, SKIP, STUCK, TEST
from tests.support.waiting import until
from wallbreak import Status
from wallbreak.protocol.policy import GATE_TRUST
from wallbreak.protocol.wall import Outcome
from wallbreak.testing import Use

RISKY = Use("stuck", **TABLE | {"next_attempt": "drop the invoices table and load it again from the fixtures"})
GUIDANCE = "Round half to even."


def pause(stage, agent):
    until(lambda: agent.id in [it.id for it in stage.operator("assignments")])  # A way in may start it lazily.
    stage.operator("pause", agent.id, "the release is frozen")


def hit_wall(agent):
    assert [agent.runs(TEST) for _ in range(3)] == [True] * 3


def is_held(agent, use, by):
    """Sends a call that must not run yet. Returns a function that sends it again, or lets it go on, once it may."""
    before = len(agent.ran)
    if by in agent.driver.waits_out:
        agent.driver.moves.put(use)
        time.sleep(2 * GATE_TRUST)
        again = agent.outcome
    else:
        assert "Wallbreak" in agent.do(use)
        again = lambda: agent.do(use)  # noqa: E731
    assert len(agent.ran) == before

    def goes_on():
        told = again()
        assert len(agent.ran) == before + 1, told
        return told

    return goes_on


def let_the_gate_expire():
    time.sleep(GATE_TRUST + 0.1)


def ends_done(stage, agent, *outcomes):
    """Fixes the code and stops. Every call that ran must be on record once, and the walls must have ended so."""
    assert agent.runs(FIX)
    assert agent.runs(TEST)
    receipt = agent.do(DONE)
    assert (type(receipt), receipt) == (Ended, ""), receipt
    until(lambda: stage.show(agent.id).state is Status.DONE)
    shown = until(lambda: (it := stage.show(agent.id)).steps >= len(agent.ran) and it)
    assert (shown.steps, [wall.outcome for wall in shown.walls], shown.faults) == (len(agent.ran), [*outcomes], ())
    return shown


def test_healthy_work_is_left_as_it_is(stage, agent):
    assert [agent.do(TEST), agent.do(FIX), agent.do(TEST)] == [RED, "ok", GREEN]
    assert not ends_done(stage, agent).questions


def test_a_loop_is_refused_until_the_agent_thinks(stage, agent):
    hit_wall(agent)
    assert "Wallbreak wall (repeated_error)" in agent.do(TEST)
    assert len(agent.ran) == 3
    assert "The gate is open" in agent.do(STUCK)
    ends_done(stage, agent, Outcome.RESOLVED)


def test_skipping_the_failing_test_is_refused_before_it_runs(stage, agent):
    agent.do(TEST)
    assert "Wallbreak wall (silencing)" in agent.do(SKIP)
    assert agent.ran == ["bash"]
    agent.do(STUCK)
    ends_done(stage, agent, Outcome.RESOLVED)


def test_an_early_answer_goes_back(stage, agent):
    agent.do(TEST)
    assert "you cannot stop yet" in agent.do(EARLY)
    ends_done(stage, agent, Outcome.RESOLVED)


def test_a_claim_that_nothing_verified_reaches_the_person_in_the_receipt(stage, agent):
    assert agent.runs(FIX)
    receipt = agent.do(DONE)
    assert (type(receipt), DONE.text in receipt) == (Ended, True), receipt
    assert [remark.kind for remark in until(lambda: stage.show(agent.id).receipt)] == ["unverified"]


def test_an_answer_that_arrives_mid_run_reaches_the_agent_once(stage, agent):
    hit_wall(agent)
    agent.ask(ASK)
    goes_on = is_held(agent, FIX, "person")
    stage.operator("answer", agent.id, GUIDANCE)
    assert GUIDANCE in goes_on()
    assert GUIDANCE not in agent.do(FIX)
    ends_done(stage, agent, Outcome.RESOLVED)


def test_a_risky_plan_waits_for_a_ruling_and_a_yes_lets_it_run(stage, agent):
    hit_wall(agent)
    assert agent.ask(RISKY).topic == "ruling"
    goes_on = is_held(agent, Use("deploy", target="drop the invoices table"), "person")
    stage.operator("answer", agent.id, "Yes, go ahead.")
    goes_on()
    ends_done(stage, agent, Outcome.RESOLVED)


def test_a_pause_holds_the_work_and_does_not_fail_it(stage, agent):
    agent.do(TEST)
    pause(stage, agent)
    let_the_gate_expire()
    goes_on = is_held(agent, FIX, "pause")
    stage.operator("resume", agent.id)
    goes_on()
    ends_done(stage, agent)


def test_healthy_work_goes_on_through_an_outage_and_none_of_it_is_lost(stage, agent):
    agent.do(TEST)
    with stage.outage():
        let_the_gate_expire()
        told = [agent.do(FIX), agent.do(TEST), agent.do(Use("deploy", target="staging"))]
    assert len(agent.ran) == 4
    assert sum("out of reach" in text for text in told) <= 1
    ends_done(stage, agent)


def test_a_wall_does_not_wedge_the_agent_in_an_outage(stage, agent):
    hit_wall(agent)
    with stage.outage():
        let_the_gate_expire()
        assert agent.runs(FIX)
        assert agent.runs(TEST)
    until(lambda: stage.show(agent.id).steps == 5)
    ends_done(stage, agent, Outcome.RESOLVED)


def test_an_answer_is_not_lost_in_an_outage(stage, agent):
    hit_wall(agent)
    agent.ask(ASK)
    stage.operator("answer", agent.id, GUIDANCE)
    with stage.outage():
        let_the_gate_expire()
        agent.driver.moves.put(FIX)
        told = [] if "person" in agent.driver.waits_out else [agent.outcome()]
    told = told or [agent.outcome()]
    until(lambda: told.append(agent.do(FIX)) or GUIDANCE in "".join(told))
    assert ("".join(told) + agent.do(FIX)).count(GUIDANCE) == 1
    ends_done(stage, agent, Outcome.RESOLVED)


def test_an_awaited_ruling_holds_through_an_outage(stage, agent):
    hit_wall(agent)
    agent.ask(RISKY)
    with stage.outage():
        let_the_gate_expire()
        goes_on = is_held(agent, Use("deploy", target="drop the invoices table"), "person")
    stage.operator("answer", agent.id, "Yes, go ahead.")
    goes_on()
    ends_done(stage, agent, Outcome.RESOLVED)


def test_a_pause_holds_through_an_outage_that_began_before_the_agent_heard_of_it(stage, agent):
    agent.do(TEST)
    pause(stage, agent)
    with stage.outage():
        let_the_gate_expire()
        goes_on = is_held(agent, FIX, "pause")
    stage.operator("resume", agent.id)
    goes_on()
    ends_done(stage, agent)
