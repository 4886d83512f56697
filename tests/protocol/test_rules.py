"""The protocol's rules, one at a time, with no server."""

import pytest

from tests.protocol.simulation import PLAN
from wallbreak.protocol import consensus, machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import MAX_CARRIED
from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.rounds import Output
from wallbreak.protocol.undo import MAX_ARGS, MAX_ENTRIES, Fate, Undo
from wallbreak.protocol.wall import STAGES, Concern, Stage, Tier

TRANSIENT = BreakSignal(break_id="b", severity="transient", reason="down", recoverable=True)
OWNERS = {"lane_owners": {"api": "api-lead", "db": "db-lead"}, "governance_owner": "governor"}
EARLY = m.Finish(findings=(Finding(trigger=Trigger.PARTIAL_STOP, level=Level.WALL, evidence="2 todos are open"),))


def only(questions):
    (question,) = questions.values()
    return question


def test_every_stage_can_be_reached_and_closed():
    assert {stage for moves in STAGES.values() for stage in moves.values()} == set(Stage)
    assert all(Stage.CLOSED in moves.values() for stage, moves in STAGES.items() if stage is not Stage.CLOSED)


def test_refusals_in_one_turn_count_once(world):
    job = world.start()
    world.hit_wall()
    for turn in (1, 1, 1, 1, 2, 2):
        assert not world.say(m.Ask(call=world.digest(turn=turn)))
    assert job.status == "at_wall"
    world.say(m.Ask(call=world.digest(turn=3)))
    assert job.status == "waiting"


@pytest.mark.parametrize("threshold", [3, 5])
def test_failed_retries_escalate_at_the_threshold(world, threshold):
    job = world.start(policy={"failure_threshold": threshold})
    world.hit_wall()
    for _ in range(threshold):
        assert job.status == "at_wall"
        world.say(m.Plan(stuck=PLAN))
        world.step(m.Evidence.SAME_FAILURE, failed=True)
    assert f"{threshold} retries in a row have failed" in only(job.questions).text


def test_a_retry_with_no_evidence_has_failed_after_20_steps(world):
    job = world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    assert [bool(world.step(call=f"look {n}", kind=Kind.READ)) for n in range(20)] == [True] * 19 + [False]
    assert job.gate().wall.failed_retries == 1


def test_answers_that_are_always_rejected_reach_a_person(world):
    job = world.start()
    world.hit_wall()
    for _ in range(6):
        assert not world.say(m.Plan(stuck=PLAN, objection="It is not new."))
    assert "all rejected" in only(job.questions).text


@pytest.mark.parametrize(
    ("declared", "tier", "judge"),
    [
        ({"concerns": (Concern.DATA_MODEL,)}, "R2", "api-lead"),
        ({"concerns": (Concern.IRREVERSIBLE,), "tier": Tier.R1}, "R3", "api-lead"),
        ({"concerns": (Concern.GOVERNANCE,)}, "R2", "governor"),
        ({"concerns": (Concern.PEER_CONFLICT,)}, "R2", "operator"),
        ({"lane": "db"}, "R2", "operator"),
        ({"tier": Tier.R3}, "R3", "api-lead"),
    ],
)
def test_who_rules_on_a_risky_retry(world, declared, tier, judge):
    job = world.start(lane="api", policy=OWNERS)
    world.hit_wall()
    assert not world.say(m.Plan(stuck=PLAN.but(**declared)))
    assert (job.gate().wall.tier, only(job.questions).topic, only(job.questions).to) == (tier, "ruling", judge)
    world.step(m.Evidence.PASSED)
    world.answer(only(job.questions), Decision.REJECT)
    assert not world.say(m.Plan(stuck=PLAN)), "a tier is never lowered"


def test_an_irreversible_call_in_a_routine_retry_waits_for_a_ruling(world):
    job = world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    drop = m.Ask(call=world.digest("dropdb shop", Kind.EFFECT), concerns=(Concern.IRREVERSIBLE,))
    assert not world.say(drop)
    world.answer(only(job.questions))
    assert world.say(drop)


def test_a_structural_wall_outside_the_lane_goes_to_its_owner_at_once(world):
    job = world.start(lane="api", policy=OWNERS)
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN.but(structural=True, lane="db")))
    assert (only(job.questions).topic, only(job.questions).to) == ("escalation", "db-lead")


def test_a_pass_that_silencing_bought_resolves_nothing(world):
    job = world.start(policy={"mode": "advise"})
    world.hit_wall()
    silencing = Finding(trigger=Trigger.SILENCING, level=Level.WALL, evidence="skips the test")
    assert world.say(m.Ask(call=world.digest("edit", Kind.EDIT), findings=(silencing,)))
    world.step(m.Evidence.PASSED)
    assert job.status == "at_wall"


def test_the_stop_gate_gives_way_escalates_and_does_not_record_done(world):
    job = world.start()
    assert [bool(world.say(EARLY)) for _ in range(4)] == [False, False, False, True]
    assert job.status == "waiting"
    world.answer(only(job.questions), Decision.ALLOW_STOP)
    assert world.say(EARLY)
    assert job.status == "handed_off"


def test_a_refused_stop_leaves_the_gate_open_for_the_work(world):
    job = world.start()
    assert not world.say(EARLY)
    assert world.say(m.Ask(call=world.digest("edit", Kind.EDIT)))
    assert world.say(m.Finish())
    assert job.status == "done"


def test_one_stop_with_two_findings_is_one_wall(world):
    job = world.start()
    too_large = Finding(trigger=Trigger.TASK_TOO_LARGE, level=Level.WALL, evidence="only phase 1")
    world.say(m.Finish(findings=(too_large, *EARLY.findings)))
    assert (job.counters["w"], job.gate().wall.joined) == (1, EARLY.findings)


def test_a_question_to_the_user_is_a_valid_stop_but_not_done(world):
    job = world.start()
    assert world.say(m.Finish(text="Now, or tonight?", asks=True))
    assert job.status == "handed_off"


def test_work_outside_a_finished_assignment_is_never_a_wall(world):
    job = world.start()
    world.say(m.Finish())
    assert world.hit_wall()
    assert job.status == "done"
    world.say(m.Heard(digest=world.digest(kind=Kind.MESSAGE)))
    assert not world.hit_wall()


def test_a_late_step_moves_no_gate(world):
    job = world.start()
    assert world.hit_wall(expires=world.now - 1)
    assert (job.status, job.steps) == ("running", 1)


def test_it_never_falls_idle_while_it_waits_or_is_paused(world):
    waiting, paused, idle = (world.start(id) for id in ("job", "paused", "idle"))
    world.say(m.Plan(stuck=PLAN.but(need_person=True)))
    world.say(m.Command(action="pause", by="operator"), "paused")
    world.wait(30 * 24 * 3600)
    assert [job.status for job in (waiting, paused, idle)] == ["waiting", "paused", "handed_off"]


@pytest.mark.parametrize(("after", "state"), [(59.999, "ACKED"), (60.001, "FAILED")])
def test_an_ack_just_before_or_just_after_the_deadline(world, after, state):
    world.start(partners=("cron",))
    start = world.now
    world.say(m.Announce(signal=TRANSIENT))
    world.deliver_all()
    world.wait(2)
    world.deliver_all()
    # The deadline's own timer has not fired yet, and must not be what decides.
    consensus.hear(world.breaks["b"], BreakNews(break_id="b", member="cron", news="ack"), start + after)
    assert world.breaks["b"].state == state


def test_the_policy_can_make_a_missing_ack_roll_back(world):
    job = world.start(partners=("cron",), policy={"on_missing_ack": "rollback"})
    world.say(m.Announce(signal=TRANSIENT))
    world.deliver_all()
    world.wait(61)
    world.deliver_all()
    assert (world.breaks["b"].state, job.status) == ("ROLLED_BACK", "failed")


@pytest.mark.parametrize(
    ("policy", "reached", "people"),
    [
        ({"break_signal": "silent"}, "ab", False),
        ({"break_signal": "loud"}, "ab", True),
        ({"break_signal": "cascade"}, "abcd", True),
        ({"break_signal": "cascade", "max_hops": 2}, "abc", True),
    ],
)
def test_who_hears_of_a_break(world, policy, reached, people):
    for id, partner in zip("abcd", "bcda", strict=True):
        world.start(id, partners=(partner,), policy=policy)
    world.say(m.Announce(signal=TRANSIENT), "a")
    world.deliver_all()
    assert "".join(id for id, job in world.assignments.items() if job.holds) == reached
    assert any(records.questions for records in world.records) is people


def test_a_transient_break_that_is_not_recoverable_rolls_back(world):
    job = world.start()
    world.say(m.Announce(signal=TRANSIENT.but(recoverable=False)))
    world.wait(1)
    world.deliver_all()
    assert job.status == "failed"


def test_a_call_that_lands_after_its_rollback_is_still_undone(world):
    job = world.start()
    call = world.digest("charge", Kind.EFFECT)
    world.say(m.Ask(call=call, undo=Undo(inverse="refund")))
    world.wait(601)
    world.say(m.RollBack(by="operator"))
    job.rollback.running = job.undo[0].id
    machine.apply(job, m.Inverted(entry=job.undo[0].id, fate=Fate.VOID), world.now)
    assert job.rollback is None
    world.say(m.Settle(call=call.id, fate=Fate.HAPPENED))
    assert world.invert("job")
    assert job.undo[0].fate == "undone"


def test_a_full_state_still_fits_a_payload_and_a_full_undo_log_refuses(world):
    job = world.start()
    undo = Undo(inverse="refund", args={"note": "x" * (MAX_ARGS - 20)})
    verdicts = [world.say(m.Ask(call=world.digest("c" * 200), undo=undo)) for _ in range(MAX_ENTRIES + 1)]
    assert all(verdicts[:-1])
    assert "undo log is full" in verdicts[-1].message
    for agent in range(40):
        for _ in range(50):
            job.agent(f"helper {agent}").window.add(world.digest("c" * 200, target="t" * 200))
    job.shed()
    assert len(job.model_dump_json()) <= MAX_CARRIED
    assert job.agents["helper 39"].window.recent


def test_a_spent_budget_asks_a_person_whose_answer_renews_it(world):
    job = world.start(driven=True, policy={"max_attempts": 2})
    world.say(m.Launch(queue="launcher", brief=job.brief))
    for round in (1, 2):
        assert world.say(m.Begin(round=round))
        world.say(m.Reviewed(round=round))
    assert "budget of 2 attempts is spent" in only(job.questions).text
    world.deliver_all()
    world.answer(only(job.questions))
    assert world.say(m.Begin(round=3))


def test_rounds_that_keep_breaking_down_reach_a_person_and_are_no_wall(world):
    job = world.start(driven=True, done=("make test",))
    world.say(m.Launch(queue="launcher", brief=job.brief))
    for round in (1, 2, 3):
        world.say(m.RoundLost(round=round, why="disk full"))
        world.wait(2)
    assert "disk full" in world.stored("questions")[0].text
    assert (job.status, job.drive.active, world.stored("walls")) == ("handed_off", False, [])


def green_round(world, job, exit_code=0):
    round = job.drive.round
    assert world.say(m.Begin(round=round))
    said = Output(name="agent", text="", exit_code=exit_code)
    return m.Reviewed(round=round, said=said, checks=(Output(name="true", text="", exit_code=0),))


def test_a_crash_under_checks_that_were_always_green_is_not_done(world):
    job = world.start(driven=True)
    world.say(m.Launch(queue="launcher", brief=job.brief))
    world.say(green_round(world, job, exit_code=1))
    assert job.status == "running"
    world.say(green_round(world, job))
    assert job.status == "done"


def test_green_checks_do_not_drop_a_question_that_the_agent_asked(world):
    job = world.start(driven=True)
    world.say(m.Launch(queue="launcher", brief=job.brief))
    reviewed = green_round(world, job)
    world.say(m.Plan(stuck=PLAN.but(need_person=True)))
    world.say(reviewed)
    assert job.status == "waiting"


def test_a_question_about_a_stop_quotes_the_agents_last_words(world):
    job = world.start()
    for _ in range(4):
        world.say(m.Finish(text="Sorry, I cannot refund\nthis order.", passed=False))
    assert 'saying "Sorry, I cannot refund this order."' in only(job.questions).text
