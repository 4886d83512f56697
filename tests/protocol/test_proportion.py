"""A response in proportion: reading, short refusals, plans, stops, receipts and Wallbreak's own faults."""

import pytest

from tests.protocol.simulation import PLAN
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Finding, Level, Remark, Trigger
from wallbreak.protocol.gate import Reason, Verdict
from wallbreak.protocol.questions import CHOICES, Answer, Question, Topic
from wallbreak.protocol.rules import faults
from wallbreak.protocol.wall import Stuck
from wallbreak.protocol.wording import for_record, to_person

FALSE_CLAIM = Finding(trigger=Trigger.PARTIAL_STOP, level=Level.WALL, evidence="it says that the tests pass")
NOQA = Remark(kind="suppression", place="tax.py", text="adds `# noqa: E501`")
RED = Remark(kind="red_check", place="mypy", text="was left failing")


def read(world, name):
    verdict = world.call(f"cat {name}", Kind.READ)
    if verdict:
        world.step(call=f"cat {name}", kind=Kind.READ)
    return bool(verdict)


def test_reading_at_a_wall_is_free_and_summons_nobody_until_it_has_no_end(world):
    job = world.start()
    world.hit_wall()
    assert all(read(world, number) for number in range(job.policy.retry_steps))
    assert job.status == "at_wall"
    assert not any(read(world, "more") for _ in range(3))
    assert job.status == "waiting"


def test_the_strict_profile_allows_one_read_and_any_reading_of_priors(world):
    world.start(policy={"profile": "strict"})
    world.hit_wall()
    assert [bool(world.call(f"cat {n}", Kind.READ, reads_prior=n > 1)) for n in range(4)] == [True, False, True, True]


def test_the_read_that_met_the_wall_is_not_free(world):
    world.start()
    world.hit_wall()
    assert not world.call("probe", Kind.READ)


def test_a_repeated_refusal_is_one_line_until_the_table_has_changed(world):
    world.start()
    world.hit_wall()
    first, second = world.call().message, world.call().message
    assert "Solution table" in first
    assert "\n" not in second
    assert "connection refused" in second
    assert "`stuck`" in second
    world.say(m.Plan(stuck=PLAN))
    world.step(m.Evidence.SAME_FAILURE, failed=True)
    assert "Solution table" in world.call().message


def test_the_same_plan_buys_no_patience(world):
    job = world.start()
    world.hit_wall()
    assert world.say(m.Plan(stuck=PLAN))
    assert not any(world.call("probe", Kind.CHECK) for _ in range(2))
    assert not world.say(m.Plan(stuck=PLAN))
    assert job.status == "waiting"


def test_an_agent_may_change_its_mind_and_keep_its_edits(world):
    job = world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    world.step(call="edit", kind=Kind.EDIT)
    assert world.say(m.Plan(stuck=PLAN.but(next_attempt="start the server first")))
    assert world.call("probe", Kind.CHECK)
    world.step(m.Evidence.PASSED)
    assert job.status == "running"


def test_a_working_agent_that_misuses_stuck_now_and_then_is_left_alone(world):
    job = world.start()
    for _ in range(10):
        assert world.say(m.Plan(stuck=PLAN, objection="It is not concrete.")).reason is Reason.REJECTED
        world.step()
    assert job.status == "running"


def test_stuck_does_not_say_go_ahead_during_a_pause(world):
    world.start()
    world.hit_wall()
    world.say(m.Command(action="pause", by="ada"))
    assert "Go ahead" not in world.say(m.Plan(stuck=PLAN)).message


def test_at_a_silencing_wall_stuck_endorses_no_plan_and_says_whom_to_ask(world):
    world.start()
    world.call(findings=(FALSE_CLAIM.but(trigger=Trigger.SILENCING),))
    told = world.say(m.Plan(stuck=PLAN)).message
    assert ("Go ahead" in told, "need_person" in told) == (False, True)


def test_each_refusal_has_its_reason(world):
    world.start()
    reasons = [world.say(m.Finish(passed=False)), world.hit_wall(), world.call()]
    reasons += [world.say(m.Ask(call=world.digest()), expires=0), world.say(m.Plan(stuck=PLAN.but(need_person=True)))]
    world.say(m.Command(action="pause", by="ada"))
    reasons.append(world.call())
    assert [verdict.reason for verdict in reasons] == ["work_open", "wall", "wall", "late", "waiting", "halted"]


@pytest.mark.parametrize("given", [{}, {"reason": "from_a_later_release"}])
def test_a_missing_or_unknown_reason_reads_as_none(given):
    assert Verdict.model_validate(given).reason is Reason.NONE


@pytest.mark.parametrize("excuse", [{"asks": True}, {"waiting": True}])
def test_someone_elses_move_excuses_red_checks_but_no_false_claim(world, excuse):
    world.start()
    assert world.say(m.Finish(passed=False, **excuse))
    assert not world.say(m.Finish(findings=(FALSE_CLAIM,), **excuse))


def test_a_stop_that_waits_for_a_job_ends_nothing(world):
    job = world.start()
    assert world.say(m.Finish(waiting=True))
    assert (job.status, job.partial_stop) == ("running", False)


def test_doubtful_silencing_does_not_keep_green_work_from_done(world):
    job = world.start()
    doubt = Finding(trigger=Trigger.SILENCING, level=Level.NOTICE, evidence="adds a noqa")
    assert world.say(m.Finish(passed=True, asks=True, findings=(doubt,)))
    assert job.status == "done"


@pytest.mark.parametrize("first_release", [False, True])
def test_a_workflow_that_completes_after_its_assignment_fell_idle_is_done(world, monkeypatch, first_release):
    if not first_release:
        monkeypatch.setattr(for_record, "IDLE", "Nothing has happened for a while.")
    job = world.start()
    world.wait(4000)
    carried = job.model_dump(mode="json", exclude={"ended_by"} if first_release else None)
    job = world.assignments["job"] = AssignmentState.model_validate(carried)
    world.say(m.HostClosed(completed=True, reason="completed"))
    assert (job.status, job.gate().host_closed) == ("done", True)


def test_clean_work_has_no_receipt(world):
    world.start()
    assert world.say(m.Finish()) == Verdict()
    assert world.stored("entries") == []


def test_the_receipt_goes_to_the_person_and_on_the_record(world):
    job = world.start()
    assert not world.say(m.Finish(passed=False, remarks=(RED,))).receipt
    verdict = world.say(m.Finish(passed=True, remarks=(NOQA,)))
    assert (verdict.message, verdict.receipt.splitlines()[1:]) == ("", ["- tax.py: adds `# noqa: E501`"])
    assert (job.status, world.stored("summaries")[0].receipt) == ("done", (NOQA,))
    world.hear("Thanks. Now the README.")
    world.say(m.Finish())
    assert job.receipt == ()
    assert [entry.text for entry in world.stored("entries")] == [str(NOQA)]


def test_a_sub_agents_remarks_reach_the_main_agents_receipt_once(world):
    job = world.start()
    assert str(NOQA) in world.say(m.Finish(remarks=(NOQA,)), agent="helper").receipt
    world.say(m.Finish(remarks=(RED,), asks=True))
    assert job.receipt == (RED, NOQA)
    assert not world.say(m.Finish()).receipt


def test_wallbreaks_own_fault_reaches_the_operator_once_and_blames_nobody(world):
    job = world.start()
    for number in range(50):
        assert world.say(m.OwnFault(stage="judging a call", cause=f"IndexError: {number}"))
    assert world.say(m.Finish())
    (notice,) = world.stored("questions")
    assert (notice.topic, notice.to, "IndexError: 0" in notice.text) == ("notice", "operator", True)
    assert [(fault.count, fault.cause) for fault in world.stored("summaries")[0].faults] == [(50, "IndexError: 49")]
    assert (job.status, world.stored("walls"), world.stored("incidents")) == ("done", [], [])


def test_faults_are_bounded(world):
    job = world.start()
    for number in range(200):
        world.say(m.OwnFault(stage=f"stage {number}", cause="x" * 10_000))
    assert len(world.stored("questions")) == len(job.faults) == faults.MAX_STAGES + 1
    assert len(job.summary().model_dump_json()) < 15_000


def test_a_retry_that_wallbreak_could_not_judge_is_not_held_against_the_agent(world):
    job = world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    world.say(m.OwnFault(stage="judging a step", cause="KeyError", missed_step=True))
    assert world.call("probe", Kind.CHECK)
    assert world.say(m.Finish())
    assert job.status == "done"


def test_an_agents_own_question_is_put_as_it_was_asked(world):
    job = world.start()
    world.say(m.Plan(stuck=Stuck(need_person=True, question="Should amounts be in cents?")))
    assert world.question().text.splitlines()[:2] == ["I need a decision.", "Should amounts be in cents?"]
    assert job.gate().wall.heading == "The agent asks"


@pytest.mark.parametrize(("profile", "whole"), [("default", False), ("strict", True)])
def test_a_question_cites_no_spec_and_recommends_nothing_unless_it_has_them(world, profile, whole):
    world.start(policy={"profile": profile, "on_wall": "ask"})
    world.hit_wall()
    assert [part in world.question().text for part in ("The spec is silent", "I recommend")] == [whole] * 2


@pytest.mark.parametrize("topic", Topic)
def test_each_answer_is_confirmed_in_plain_words(topic):
    asked = Question(id="a:q1", assignment="a", topic=topic, to="ada", text="Which?", asked_at=0)
    said = [to_person.answered(asked.but(answer=Answer(decision=it, by="ada"))) for it in CHOICES[topic]]
    assert len(set(said)) == len(said)
    assert not any("_" in text or "guide" in text for text in said)


def test_a_persons_words_are_not_listed_as_attempts(world):
    job = world.start()
    world.hit_wall()
    world.hear("Look at the port")
    world.step(call="edit port.py", kind=Kind.EDIT)
    world.step(m.Evidence.SAME_FAILURE, failed=True)
    assert job.gate().wall.table[-1].tried == "following the user; edit port.py; probe"
