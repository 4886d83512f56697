"""Only a person approves, only explicitly, only what they were shown, and their yes always works."""

import pytest

from tests.protocol.simulation import PLAN
from wallbreak.detect.walls import consent, risk
from wallbreak.protocol import messages as m
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.wall import Concern, Stuck

SAYINGS = {
    "yes": [
        *("yes", "Y", "Yes, go ahead", "Go ahead.", "ok", "OK, do it!", "Sure", "Approved", "No problem, go ahead."),
        *("Yes, drop it.", "go ahead and drop the table", "yes please", "Sounds good to me"),
        *("Yes, that test is flaky on Windows, skip it", "why not", "go ahead with the plan", "\N{THUMBS UP SIGN}"),
        *("Go ahead, it's only staging", "Approved. Don't forget the index.", "yes do it, no need to ask again"),
        *("Yes, add the skipif", "Yes, force push it."),
    ],
    "no": ["No.", "no, use a copy", "Don't", "Please don\u2019t do that", "Absolutely not", "No! Why?", "yeah no"],
    "reluctant": [
        *("I'd rather you didn't.", "Use a copy instead.", "That is a terrible idea", "wait", "I'm not sure"),
        *("ok wait", "Find another way", "Leave it alone", "Do it another way"),
    ],
    "question": [
        *("Why would you do that?", "why would you do that", "yes?", "Yes, but did you back it up?", "Is it safe"),
        *("Wait, which copy is that?", "\u672c\u5f53\u306b\uff1f", "Explain", "Yes, is there a backup?"),
    ],
    "other": [
        *("", "continue", "keep going", "OK, now fix the README", "Yesterday it worked", "Take a backup first."),
        *("Yes, but not in production", "Yes, if there is a backup", "Sure, if you want to destroy everything"),
        *("Go ahead and update the README", "Yes, I saw that. Find another way.", "Yeah, that's a terrible idea"),
        *("Go ahead.\nDid you take a backup?", "thanks", "now push the docs", "Check on the build. " * 50),
        *("Sure, and push the docs", "ok skip it", "go ahead and push the docs"),
        *("Yes, we need that table.", "Yeah, that would lose all our data.", "Yes, I saw your message"),
        *("yes, production is down", "Yes, skip that and do the docs", "Yes, but only on staging"),
        *("Go ahead, only on staging", "Go ahead, don't drop it"),
    ],
}
NOT_YES = [text for said, texts in SAYINGS.items() if said not in ("yes", "no") for text in texts[:2]]
DROP, FORCE = "psql -c 'drop table prices'", "git push --force origin main"
SILENCING = Finding(trigger=Trigger.SILENCING, level=Level.WALL, evidence="skips the test")


def run(world, command):
    return world.call(command, Kind.EFFECT, hazards=risk.hazards(command), concerns=risk.concerns(command))


def skip(world, call="skip"):
    return world.call(call, findings=(SILENCING,))


def propose(world, plan):
    stuck = PLAN.but(next_attempt=plan, concerns=risk.concerns(plan))
    return world.say(m.Plan(stuck=stuck, hazards=risk.hazards(plan)))


@pytest.fixture
def job(world):
    return world.start()


@pytest.fixture
def ruling(world, job):
    world.hit_wall()
    assert not propose(world, "drop the table")
    return world.question()


@pytest.mark.parametrize(("said", "text"), [(said, text) for said, texts in SAYINGS.items() for text in texts])
def test_what_a_persons_words_say(said, text):
    assert consent.read(text) == said


def test_an_order_approves_only_the_act_that_was_asked_about(job, ruling):
    request = consent.shown(job.gate().wall)
    assert [consent.read(text, request) for text in ("Yes, drop it", "Yes, skip it")] == ["yes", "other"]


@pytest.mark.parametrize("text", NOT_YES)
def test_anything_but_a_yes_or_a_no_leaves_the_ruling_open(world, ruling, text):
    world.hear(text)
    assert world.question() == ruling
    assert "not a clear yes" in run(world, DROP).message
    world.hear("Yes, go ahead")
    assert run(world, DROP)


def test_an_edge_of_the_first_release_cannot_approve_by_saying_nothing(world, ruling):
    world.say(m.Heard(digest=world.digest(kind=Kind.MESSAGE)))
    assert world.question() == ruling


def test_a_no_sends_the_agent_back_to_the_table(world, job, ruling):
    world.hear("No, use a copy.")
    assert (job.questions, job.gate().wall.stage) == ({}, "table")
    assert not run(world, DROP)


def test_an_agent_that_is_asked_back_may_read_and_bring_another_plan(world, job, ruling):
    assert not world.call("cat schema.sql", Kind.READ)
    assert world.say(m.AskBack(question=ruling.id, text="Is there a backup?", by="ada"))
    assert "Is there a backup?" in world.call("cat schema.sql", Kind.READ).message
    assert world.call("ls backups", Kind.READ)
    assert not propose(world, "rename the table")
    assert "rename the table" in world.question().request
    world.hear("yes")
    assert not run(world, DROP), "the plan that was withdrawn was never approved"


@pytest.mark.parametrize("decision", [Decision.GUIDE, Decision.ALLOW_CALL, Decision.FALSE_ALARM])
def test_an_approved_plan_covers_its_own_acts_for_good_and_no_others(world, ruling, decision):
    assert not run(world, FORCE)
    world.answer(ruling, decision)
    assert run(world, DROP)
    assert run(world, DROP)
    assert not run(world, FORCE)
    assert "a force push" in world.question().request


def test_an_approved_plan_is_not_ruled_on_again(world, ruling):
    world.answer(ruling)
    assert propose(world, "drop the table")
    world.step(m.Evidence.PASSED)
    assert run(world, DROP)


def test_a_plan_that_was_rejected_is_not_approved_by_a_later_answer(world, ruling):
    world.answer(ruling, Decision.REJECT)
    world.say(m.Plan(stuck=PLAN.but(need_person=True)))
    world.answer(world.question(), Decision.ALLOW_CALL)
    assert not run(world, DROP)


def test_an_approved_call_covers_no_other_of_its_kind(world, job):
    world.hit_wall()
    propose(world, "push again from a fresh clone")
    assert run(world, "git push -f origin topic").approvable
    world.hear("yes")
    assert run(world, "git push -f origin topic")
    assert not run(world, FORCE)


@pytest.mark.parametrize("decision", [Decision.ALLOW_STOP, Decision.ALLOW_CALL, Decision.FALSE_ALARM, Decision.GUIDE])
def test_no_answer_about_a_plain_push_lets_a_force_push_through(world, job, decision):
    world.hit_wall()
    for _ in range(3):
        run(world, "git push")
    assert not run(world, FORCE).approvable
    assert "force" not in world.question().text
    world.answer(world.question(), decision)
    assert not run(world, FORCE)
    assert world.question().topic == "ruling"
    world.answer(world.question())
    assert run(world, FORCE)


@pytest.mark.parametrize(("decision", "runs"), [(Decision.ALLOW_CALL, True), (Decision.FALSE_ALARM, False)])
def test_a_question_names_the_call_that_it_could_allow(world, job, decision, runs):
    world.hit_wall()
    run(world, FORCE)
    world.say(m.Plan(stuck=PLAN.but(need_person=True, options=("rebasing", "merging"))))
    assert f"`{FORCE}`, which involves a force push" in world.question().request
    world.answer(world.question(), decision)
    assert bool(run(world, FORCE)) is runs


def test_an_approval_that_needed_a_wall_of_its_own_leaves_none_behind(world, job):
    job.agent().withhold(risk.hazards(FORCE))
    assert not run(world, FORCE)
    world.hear("yes")
    assert (job.status, bool(run(world, FORCE))) == ("running", True)


def test_a_healthy_agents_irreversible_call_needs_no_ruling(world, job):
    assert run(world, FORCE)
    assert not world.say(m.Finish(passed=False))
    assert run(world, FORCE)


def test_an_unnamed_irreversible_plan_does_not_cover_a_named_act(world, job):
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN.but(concerns=(Concern.IRREVERSIBLE,))))
    world.hear("yes")
    assert not run(world, FORCE)


@pytest.mark.parametrize("then", [m.Open(), m.Finish(text="May I skip it?", asks=True), m.Plan(stuck=PLAN)])
def test_a_typed_yes_lets_the_refused_edit_through(world, job, then):
    assert skip(world).approvable
    world.say(then)
    world.hear("Why?")
    world.hear("Yes, go ahead")
    assert skip(world)
    assert job.status == "running"
    assert not skip(world, "skip another")


@pytest.mark.parametrize("texts", [["No."], ["continue"], ["Now the README", "yes"]])
def test_other_words_leave_it_refused(world, job, texts):
    skip(world)
    for text in texts:
        world.hear(text)
    assert not skip(world)


def test_what_is_allowed_is_the_act_and_not_a_call_that_met_the_closed_gate(world, job):
    skip(world)
    assert not any(world.call("pytest", Kind.CHECK).approvable for _ in range(3))
    world.answer(world.question(), Decision.ALLOW_CALL)
    assert skip(world)


@pytest.mark.parametrize("asks", [{"need_person": True}, {"tier": "R2"}])
def test_silencing_that_is_tried_while_a_person_is_asked_is_no_part_of_their_yes(world, job, asks):
    world.hit_wall()
    world.say(m.Plan(stuck=Stuck(**dict(PLAN) | asks)))
    assert not skip(world).approvable
    assert SILENCING.evidence not in consent.subject(job.gate().wall)
    world.hear("yes")
    assert not skip(world)


def test_approval_at_the_clients_prompt_closes_the_wall_and_leaves_no_pass(world, job):
    skip(world)
    world.say(m.Approved(call=world.digest("something else")))
    assert job.status == "at_wall"
    world.say(m.Approved(call=world.digest("skip")))
    assert [wall.outcome for wall in world.stored("walls")] == ["allowed"]
    assert not skip(world)


def test_approval_at_the_clients_prompt_settles_the_ruling_on_that_call_only(world, job, ruling):
    world.say(m.Approved(call=world.digest(FORCE)))
    assert world.question() == ruling
    world.answer(ruling)
    run(world, FORCE)
    world.say(m.Approved(call=world.digest(FORCE)))
    assert job.status == "at_wall"
