"""What a change of policy does to an assignment, and to its open walls."""

import itertools

import pytest

from tests.protocol.simulation import PLAN
from wallbreak.edge.policy_changes import checked
from wallbreak.errors import UsageError
from wallbreak.protocol import machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Reason
from wallbreak.protocol.live_policy import Draw, Group, Overrides, PolicyChange
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.wall import Concern, Outcome, Stuck

PUSH = {"call": "git push --force", "hazards": ("a force push",)}


def change(number, **settings):
    return PolicyChange(id=f"c-{number}", settings=checked(settings), by="dana", at=number, revision=number)


def told(*changes):
    return m.Override(overrides=Overrides.of(changes))


OBSERVE, ENFORCE = told(change(1, mode="observe")), told(change(2, mode="enforce"))


def test_a_later_change_wins_in_whatever_order_they_arrive(world):
    made = [change(1, mode="observe", retry_steps=5), change(2, mode="advise"), change(3, retry_steps=7)]
    for order in itertools.permutations(told(*made[:count]) for count in (1, 2, 3)):
        state = world.start()
        for message in order:
            world.say(message)
        assert (state.policy.mode, state.policy.retry_steps) == ("advise", 7)


def test_a_later_change_wins_though_it_was_recorded_first():
    earlier, later = change(1, mode="observe").but(revision=9), change(2, mode="advise")
    assert Overrides.of([later, earlier]).settings == {"mode": "advise"}


def test_a_change_to_one_trigger_keeps_the_rest_and_taking_it_back_restores_the_assignments_own(world):
    state = world.start(policy={"triggers": {"cycle": {"threshold": 4, "level": "wall"}, "silencing": "notice"}})
    own, made = state.policy, change(1, triggers={"cycle": {"threshold": 9}})
    world.say(told(made))
    tunings = {name: (it.level, it.threshold) for name, it in state.policy.triggers.items()}
    assert tunings == {"cycle": ("wall", 9), "silencing": ("notice", None)}

    state = world.assignments["job"] = AssignmentState.model_validate_json(state.model_dump_json())
    world.say(told(made.but(revision=2, taken_back_by="lee", taken_back_at=2)))
    assert state.policy == own
    assert [(entry.kind, entry.by) for entry in world.stored("entries")] == [("policy", "dana"), ("policy", "lee")]


def test_a_change_keeps_no_idle_assignment_alive_and_brings_back_no_ended_one(world):
    state = world.start(policy={"idle_timeout": 100})
    world.wait(90)
    world.say(OBSERVE)
    world.wait(11)
    assert state.status.ended
    world.say(ENFORCE)
    assert state.status.ended


def test_a_pause_outlasts_a_change_of_mode(world):
    state = world.start()
    world.say(m.Command(action="pause", by="lee"))
    world.say(OBSERVE)
    assert state.policy.mode == "observe"
    assert world.call().reason is Reason.HALTED


def test_to_stop_enforcing_opens_the_gate_of_a_wall(world):
    world.start()
    world.hit_wall()
    assert not world.call()
    world.say(OBSERVE)
    assert world.call()


def test_to_stop_enforcing_withdraws_wallbreaks_own_escalation_and_wakes_who_waits(world):
    state = world.start(policy={"on_wall": "ask"})
    world.hit_wall()
    assert not world.say(m.Await(workflow_id="flow"))
    world.say(OBSERVE)
    assert (state.questions, state.waiters) == ({}, [])
    assert [(it.answer, it.withdrawn_by) for it in world.stored("questions")] == [(None, "dana")]
    assert "withdrawn" in (verdict := world.call()).message
    assert verdict


@pytest.mark.parametrize("stuck", [PLAN.but(concerns=(Concern.DATA_MODEL,)), Stuck(need_person=True, question="Why?")])
def test_a_ruling_or_the_agents_own_question_holds_until_it_is_answered(world, stuck):
    state = world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=stuck))
    world.say(OBSERVE)
    assert world.call().reason is Reason.WAITING
    waiting = state.gate()
    assert state.policy.mode == "enforce"

    world.answer(world.question())
    assert state.policy.mode == "observe"
    assert state.gate().policy_version != waiting.policy_version


def test_to_stop_enforcing_does_not_fail_a_driven_run_that_waits_for_more_attempts(world):
    state = world.start(policy={"max_attempts": 1}, driven=True)
    world.hit_wall()
    world.deliver_all()
    state.drive.attempts = 1
    world.say(m.Launch(queue="launcher", brief=state.brief))
    world.say(OBSERVE)
    assert state.status == "waiting"
    world.answer(world.question())
    assert (state.policy.mode, state.drive.active) == ("observe", True)


def test_an_act_that_a_person_turned_down_still_needs_their_yes_in_observe_mode(world):
    state = world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    assert not world.call(**PUSH)
    world.say(OBSERVE)
    world.answer(world.question(), Decision.REJECT)
    assert state.policy.mode == "observe"
    assert state.gate().withheld == PUSH["hazards"]
    assert world.call("edit")

    for _ in range(2):
        assert world.call(**PUSH).reason is Reason.WAITING
    world.answer(world.question())
    assert world.call(**PUSH)
    assert state.policy.mode == "observe"


def test_to_start_enforcing_closes_no_gate_for_a_wall_that_the_agent_was_never_told_of(world):
    world.start(policy={"mode": "observe"})
    world.hit_wall()
    world.say(ENFORCE)
    assert world.call()
    assert world.stored("walls")[0].outcome is Outcome.UNRESOLVED
    assert not world.hit_wall()


def test_a_raised_budget_lets_the_work_go_on(world):
    state = world.start(policy={"budget": {"steps": 1}})
    world.step()
    assert not world.say(m.Proceed())
    world.say(told(change(1, budget={"steps": 50})))
    assert world.say(m.Proceed())
    assert not state.questions
    assert world.stored("questions")[0].withdrawn_by == "dana"


@pytest.mark.parametrize(
    ("triggers", "closes"),
    [
        ({"repeated_error": {"threshold": 6}}, True),
        ({"repeated_error": "off"}, True),
        ({"repeated_error": {"threshold": 2}}, False),
        ({"cycle": "off"}, False),
    ],
)
def test_a_setting_closes_the_walls_that_it_would_have_prevented_but_no_ruling(world, triggers, closes):
    state, ruled = world.start(), world.start("ruled")
    for id in ("job", "ruled"):
        world.hit_wall(id)
    world.say(m.Plan(stuck=PLAN.but(concerns=(Concern.DATA_MODEL,))), "ruled")
    for id in ("job", "ruled"):
        world.say(told(change(1, triggers=triggers)), id)
    assert (not state.walls, world.call().allowed) == (closes, closes)
    assert ruled.status == "waiting"


def test_a_pinned_setting_stays(world):
    state = world.start(policy={"mode": "advise", "pinned": ["mode"]})
    world.say(told(change(1, enforce_share=0.5, retry_steps=5)))
    assert (state.policy.mode, state.policy.retry_steps) == ("advise", 5)


def test_a_change_that_this_release_cannot_read_is_told_once_and_alters_nothing(world):
    state = world.start()
    world.say(told(change(1, mode="observe").but(settings={"mode": "coach"})))
    assert (state.policy, state.brief.policy_revision) == (Policy(), 1)
    assert list(state.faults) == ["changing the policy"]


def test_a_larger_share_keeps_all_that_a_smaller_one_enforced():
    def enforced(share):
        policy = Policy(enforce_share=share)
        return {n for n in range(4000) if Draw.of(f"job-{n}", policy).group is Group.ENFORCED}

    none, tenth, half = map(enforced, (0, 0.1, 0.5))
    assert none == set()
    assert tenth < half
    assert (len(tenth), len(half)) == pytest.approx((400, 2000), abs=80)


def test_the_group_is_the_one_that_it_started_in(world):
    state = world.start(policy={"enforce_share": 0})
    assert (state.policy.mode, state.summary().switched) == ("observe", False)
    world.say(ENFORCE)
    summary = state.summary()
    assert (state.policy.mode, summary.draw.group, summary.switched) == ("enforce", Group.OBSERVED, True)


def test_work_that_was_under_way_follows_a_roll_out_but_is_not_compared(world):
    state = world.start()
    world.say(told(change(1, enforce_share=0)))
    assert (state.policy.mode, state.draw) == ("observe", None)


def test_a_share_never_enforces_on_work_that_is_to_be_observed(world):
    state = world.start(policy={"mode": "observe", "enforce_share": 0.999})
    assert (state.policy.mode, state.draw) == ("observe", None)


def test_parts_at_any_depth_have_the_mode_of_the_first_assignment_and_no_draw_of_their_own():
    for n in range(20):
        state = first = machine.create(Brief(id=f"job{n}", goal="Go", policy=Policy(enforce_share=0.5)), 0)
        for _ in range(3):
            part = Brief(id=f"{state.id}.a", goal="Go", delegator=state.id)
            state = machine.create(state.brief.handed_down(part), 0)
            assert (state.policy.mode, state.draw, state.brief.lineage[0]) == (first.policy.mode, None, first.id)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({}, "Name a setting"),
        ({"mdoe": "observe"}, "mdoe"),
        ({"mode": "off"}, "observe"),
        ({"enforce_share": 20}, "enforce_share"),
        ({"store": "sqlite:///other.db"}, "wallbreak.toml"),
        ({"triggers": {"silencing": {"threshold": 3}}}, "takes no threshold"),
        ({"max_time": float("inf")}, "infinity"),
        ({"operator": "x" * 5000}, "4,000"),
        ({"operator": "ghp_" + "a1B2c3" * 6}, "secret"),
        ("mode = observe", "not TOML"),
    ],
)
def test_a_bad_change_is_refused_with_its_cause(given, complaint):
    with pytest.raises(UsageError, match=complaint):
        checked(given)
