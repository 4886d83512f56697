"""What an assignment leaves for the store: lessons, postmortems' notes, and counts that keep up."""

import pytest

from tests.protocol.simulation import PLAN
from wallbreak.protocol import lessons, machine, postmortems
from wallbreak.protocol import messages as m
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Finding, Level, Remark, Trigger
from wallbreak.protocol.records import Incident, Records
from wallbreak.protocol.rules import coordination
from wallbreak.protocol.wall import Tier
from wallbreak.protocol.wording import to_agent

SILENCING = Finding(trigger=Trigger.SILENCING, level=Level.WALL, evidence="skips the test")


def lesson(world):
    (wall,) = world.stored("walls")
    assert wall.outcome == "resolved"
    return lessons.draft(wall)


def fix(world):
    world.step(m.Evidence.GAIN, call="edit server.py", kind=Kind.EDIT)


def test_a_plan_that_made_the_failure_pass_is_a_lesson(world):
    world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    fix(world)
    world.step(m.Evidence.PASSED)
    assert (lesson(world).fix, lesson(world).calls) == (PLAN.next_attempt, ("edit server.py",))


def test_without_a_plan_the_lesson_is_what_the_agent_changed(world):
    world.start(policy={"mode": "observe"})
    world.hit_wall()
    fix(world)
    world.step(m.Evidence.PASSED)
    assert "What worked: edit server.py" in lesson(world).text


@pytest.mark.parametrize("guidance", [None, "go on"])
def test_a_failure_that_passed_by_itself_teaches_nothing(world, guidance):
    world.start(policy={"mode": "advise"})
    world.hit_wall()
    if guidance:
        world.hear(guidance)
    world.step(m.Evidence.PASSED)
    assert lesson(world) is None


def test_a_stop_that_nothing_spoke_against_teaches_nothing(world):
    world.start()
    world.say(m.Plan(stuck=PLAN))
    fix(world)
    assert world.say(m.Finish())
    assert lesson(world) is None


def test_being_busy_after_refused_silencing_teaches_nothing(world):
    world.start()
    world.call("skip", findings=(SILENCING,))
    world.say(m.Plan(stuck=PLAN))
    for _ in range(3):
        fix(world)
    assert lesson(world) is None


@pytest.mark.parametrize(
    ("edit", "stop"),
    [
        ({"findings": (SILENCING.but(level=Level.NOTICE),)}, {}),
        ({}, {"remarks": (Remark(kind="test_change", text="x"),)}),
    ],
)
def test_a_pass_after_a_doubtful_change_ends_the_wall_and_teaches_nothing(world, edit, stop):
    world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    assert world.call(**edit)
    assert world.say(m.Finish(passed=True, **stop))
    assert lesson(world) is None


def test_a_step_that_let_a_changed_test_through_teaches_nothing(world):
    world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN))
    world.step(call="edit test_a.py", kind=Kind.EDIT, conduct={"remarks": [Remark(kind="test_change", text="x")]})
    world.step(m.Evidence.PASSED)
    assert lesson(world) is None


def test_a_plan_that_needed_a_ruling_is_never_passed_on_as_a_recipe(world):
    world.start()
    world.hit_wall()
    world.say(m.Plan(stuck=PLAN.but(next_attempt="wipe scratch/ for good with rm -rf", tier=Tier.R3)))
    world.answer(world.question())
    fix(world)
    world.step(m.Evidence.PASSED)
    assert lesson(world).text.splitlines()[1:] == [
        "What worked: edit server.py",
        "Caution: this needed a person's approval, and would need it again",
    ]


def test_a_persons_question_is_no_plan_and_no_fix(world):
    job = world.start()
    world.hit_wall()
    world.hear("What did you actually change in server.py?")
    assert "Go ahead" not in to_agent.retry(job.gate().wall)
    fix(world)
    world.step(m.Evidence.PASSED)
    assert lesson(world).fix == ""


def test_a_second_persons_note_on_a_closed_item_is_kept():
    incident = Incident(id="a:p1", assignment="a", reversal=True, what="x", action="fix it", owner="ada", at=1)
    closed = postmortems.of_incident(incident).close(2, "Ada: fixed.").close(3, "Bo: tested.").close(4, "Bo: tested.")
    assert closed.actions[0].note == "Ada: fixed. Bo: tested."


def test_the_stored_count_of_steps_lags_little_and_costs_few_writes(world):
    world.start()
    world.step()
    world.wait(machine.STEPS_LAG[0])
    assert world.stored("summaries")[0].steps == 1
    for _ in range(720):
        world.step()
        world.wait(5)
    world.wait(machine.STEPS_LAG[1])
    assert (world.stored("summaries")[0].steps, len(world.records) < 80) == (721, True)


def test_a_backlog_keeps_every_entry_and_one_revision_of_each_wall(world):
    world.start()
    world.hit_wall()
    for number in range(3):
        world.say(m.Write(verb="note", text=str(number)))
        world.call()
    backlog = Records()
    for write in world.records:
        backlog = backlog.followed_by(write)
    assert (list(backlog.walls), [entry.text for entry in backlog.entries]) == (world.stored("walls"), ["0", "1", "2"])


def test_work_cannot_be_delegated_ever_deeper(world):
    job = world.start(depth=coordination.MAX_DEPTH - 1)
    part = job.brief.but(id="part", depth=0)
    assert machine.receive(job, world.batch(m.Delegate(brief=part)), world.now).verdicts == {}
    world.start("part", depth=job.effects[0].brief.depth)
    assert world.say(m.Delegate(brief=part.but(id="deeper")), "part").reason == "limit"
