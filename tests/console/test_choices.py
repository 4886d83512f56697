"""The buttons on a question's card."""

import pytest

from tests.protocol.simulation import Simulation
from tests.store.samples import question, wall
from wallbreak.console import choices
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.messages import Plan
from wallbreak.protocol.questions import CHOICES, Topic
from wallbreak.protocol.wall import Stuck
from wallbreak.store.overview import Case

REFUSED = wall(refused=Digest(id="2", kind="effect", summary="git push --force"))


def case(wall, **fields):
    return Case(question=question(**fields), assignment=None, wall=wall, coordination=None)


@pytest.mark.parametrize("topic", Topic)
def test_each_decision_that_a_question_takes_has_a_button(topic):
    offered = {choice.decision for choice in choices.decisions(case(REFUSED, topic=topic))}
    assert offered == {*CHOICES[topic]} - {"guide"}


def test_what_cannot_be_taken_back_is_confirmed_first():
    assert {it.decision for it in choices.BUTTONS.values() if it.warning} == {"abort", "rollback", "undo", "skip"}


def test_nothing_can_be_allowed_where_nothing_was_refused():
    def allows(wall):
        return any(choice.decision == "allow_call" for choice in choices.decisions(case(wall)))

    assert [allows(it) for it in (wall(), wall(trigger="silencing"), REFUSED)] == [False, True, True]


def test_only_the_agents_own_options_are_sent_back_as_guidance():
    world = Simulation()
    job = world.start()
    world.say(Plan(stuck=Stuck(need_person=True, options=("allowing `null` in the column",))))
    (asked,) = job.questions.values()
    offered = choices.options(Case(question=asked, assignment=None, wall=job.gate().wall, coordination=None))
    assert [choice.label for choice in offered] == ["allowing `null` in the column"]
