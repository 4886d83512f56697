"""The rules of a budget, with a clock that the test controls."""

import pytest

from tests.protocol.simulation import PLAN
from wallbreak.detect.prices import price
from wallbreak.detect.walls import consent
from wallbreak.protocol import machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Decision, Topic
from wallbreak.protocol.records import Status
from wallbreak.protocol.spend import Budget, Spend, Usage

GO_ON = m.Proceed()
RESUME = m.Command(action="resume", by="operator")


def used(tokens, **more):
    return m.Spent(spend=Spend(tokens=tokens, priced=tokens / 1000), **more)


def notices(world):
    return [question.text for question in world.stored("questions") if question.topic is Topic.NOTICE]


def change(world, state, **policy):
    state.brief = state.brief.but(policy=state.policy.but(**policy))
    machine.advance(state, world.now)


def test_without_a_budget_spending_is_only_counted(world):
    state = world.start()
    world.say(used(10**9))
    assert (state.gate().headroom, bool(world.say(GO_ON)), state.summary().spent.cost) == (None, True, 10**6)


@pytest.mark.parametrize("budget", [{"tokens": 1000}, {"cost": 1}, {"steps": 1}, {"time": 60}])
def test_each_measure_stops_only_an_agent_that_goes_on(world, budget):
    for id in ("ends", "goes-on"):
        world.start(id, {"budget": budget})
        world.wait(60)
        world.say(used(1000), id)
        world.step(id=id)
    assert world.say(m.Finish(), "ends")
    assert not world.say(GO_ON, "goes-on")
    assert [state.status for state in world.assignments.values()] == [Status.DONE, Status.WAITING]


def test_a_yes_is_worth_a_step_though_one_call_costs_more_than_the_budget(world):
    world.start(policy={"budget": {"tokens": 10}})
    for _ in range(3):
        world.say(used(500))
        assert not world.say(GO_ON)
        world.answer(world.question(), Decision.RESUME)
        world.say(used(500))
        assert world.say(GO_ON)
        world.step()


def test_a_no_ends_it_and_a_later_resume_gives_more(world):
    state = world.start(policy={"budget": {"tokens": 10}})
    world.say(used(10))
    world.say(GO_ON)
    world.answer(world.question(), Decision.ABORT)
    assert (state.status, state.summary().over_budget, state.holds) == (Status.FAILED, True, {})
    assert world.say(RESUME)
    assert (bool(world.say(GO_ON)), state.status, state.summary().over_budget) == (True, Status.RUNNING, False)


@pytest.mark.parametrize(
    ("decision", "texts"),
    [
        (Decision.ABORT, ["no", "No.", "No, thanks", "Stop!", "no, abort it", "Please stop now"]),
        (Decision.GUIDE, ["yes", "No problem", "Finish up", "Don't read the tests, they are fine"]),
        (Decision.GUIDE, ["Use grep instead of cat"]),
        (Decision.GUIDE, ["No need to read it all, just summarise what you have", "Stop reading and write the answer"]),
        (None, ["why?", "Stop?", "Not now", "No, just summarise", "Don't spend any more on this"]),
        (None, ["It is not worth it"]),
    ],
)
def test_only_a_bare_no_ends_the_work_and_a_doubtful_one_gives_no_more(decision, texts):
    assert [text for text in texts if consent.at_budget(text) is not decision] == []


def test_neither_a_prompt_nor_the_end_of_a_pause_gives_more(world):
    state = world.start(policy={"budget": {"tokens": 10}})
    world.say(used(10))
    world.say(GO_ON)
    world.hear("yes, go on")
    world.say(m.Command(action="pause", by="operator"))
    world.say(RESUME)
    assert (state.status, world.question().topic) == (Status.WAITING, Topic.BUDGET)


@pytest.mark.parametrize("mode", [Mode.OBSERVE, Mode.ADVISE])
def test_only_enforce_holds_and_the_hold_follows_the_live_policy(world, mode):
    state = world.start(policy={"budget": {"tokens": 10}, "mode": mode})
    world.say(used(10))
    assert all(world.say(GO_ON) for _ in range(3))
    assert (len(notices(world)), state.gate().mail, state.gate().headroom) == (1, mode is Mode.ADVISE, None)
    change(world, state, mode=Mode.ENFORCE)
    assert state.gate().headroom.passed(Spend(), world.now, 0, step=True)
    assert not world.say(GO_ON)
    change(world, state, budget=Budget(tokens=100))
    assert (state.status, state.gate().over_budget) == (Status.RUNNING, False)
    assert state.agent("").mail[-1].endswith("the budget no longer holds the work. Go on.")


def test_waiting_for_a_person_takes_no_time(world):
    state = world.start()

    def work():
        world.wait(10)
        world.step()

    work()
    world.wait(600)
    world.hear("and now the tax")
    work()
    world.say(m.Command(action="pause", by="operator"))
    world.wait(600)
    world.say(RESUME)
    work()
    world.say(m.Plan(stuck=PLAN.but(need_person=True)))
    world.wait(600)
    world.answer(world.question())
    work()
    world.wait(2 * state.policy.idle_timeout)
    world.step()
    work()
    assert state.spent.seconds == 50


def test_a_driven_attempt_is_frozen_when_its_time_is_up_and_gets_the_same_again(world):
    state = world.start(policy={"budget": {"time": 100}}, driven=True)
    world.say(m.Launch(queue="here", brief=state.brief))
    world.say(m.Begin(round=1))
    for _ in range(2):
        world.wait(99)
        assert state.status is Status.RUNNING
        world.wait(5000)
        assert (state.status, state.drive.attempting, state.drive.cancelled) == (Status.WAITING, True, False)
        world.answer(world.question(), Decision.RESUME)
    assert state.spent.seconds == pytest.approx(200)


def test_a_yes_to_a_depth_renews_nothing_else(world):
    world.start(policy={"budget": {"depth": 1, "tokens": 100}})
    world.say(used(60))
    assert [bool(world.say(m.Proceed(depth=depth))) for depth in (1, 2)] == [True, False]
    world.answer(world.question(), Decision.RESUME)
    assert world.say(m.Proceed(depth=2))
    world.say(used(60))
    assert not world.say(m.Proceed(depth=2))


def test_a_running_total_counts_once_in_any_order_and_across_runs(world):
    state = world.start()
    for total, opening in [(500, True), (700, False), (900, False), (700, False)]:
        world.say(used(1, source="session", total=Spend(tokens=total), opening=opening))
    state = world.assignments["job"] = AssignmentState.model_validate_json(state.model_dump_json())
    world.say(used(1, source="session", total=Spend(tokens=1000), opening=True))
    assert state.spent.tokens == 500


def test_a_total_without_its_model_leaves_a_known_cost_known(world):
    state = world.start()
    world.say(used(1000, source="session"))
    world.say(m.Spent(spend=Spend(tokens=1000, unpriced=1000), source="session"))
    assert (state.spent.tokens, state.spent.cost) == (1000, 1)


def test_walls_know_what_was_spent_before_and_after_the_first(world):
    state = world.start()
    world.say(used(300))
    world.hit_wall()
    world.say(used(700))
    world.hit_wall(agent="helper")
    assert [wall.spent.tokens for wall in state.walls] == [300, 1000]
    assert (state.summary().after_wall.tokens, state.summary().after_wall.steps) == (700, 1)


def test_the_owner_hears_once_that_a_budget_is_blind(world):
    world.start("silent", {"budget": {"tokens": 10}})
    unpriced = world.start("unpriced", {"budget": {"cost": 1}})
    for _ in range(12):
        world.step(id="silent")
        world.say(m.Spent(spend=price(Usage(model="house-7b", input_tokens=5))), "unpriced")
    assert ["price of house-7b is unknown" in text for text in notices(world)] == [True, False]
    assert unpriced.spent.cost is None
