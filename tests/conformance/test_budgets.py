"""A budget through every way in. Each of the model's moves uses 1,100 tokens, which cost $0.0035."""

from contextlib import closing

import pytest

from tests.conformance.driver import Agent
from tests.conformance.test_scenarios import ends_done
from tests.support.moves import GOAL
from tests.support.waiting import until
from wallbreak import Decision, Status
from wallbreak.protocol.questions import Topic
from wallbreak.protocol.spend import Budget
from wallbreak.testing import Use


def start(driver, **budget):
    if getattr(driver, "program", "") == "hand_written":
        pytest.skip("Its recipe leaves out `loop.used`, which the other programs' adapters call.")
    driver.settings = driver.settings.but(budget=Budget(**budget))
    return closing(Agent(driver, GOAL))


def asked(stage, agent):
    return [question for question in stage.show(agent.id).questions if question.topic is Topic.BUDGET]


def has_spent(stage, agent, moves):
    spent = until(lambda: (it := stage.show(agent.id).spent).tokens >= 1100 * moves and it)
    assert (spent.tokens, spent.cost) == (1100 * moves, pytest.approx(0.0035 * moves) if agent.driver.priced else None)


def test_work_that_ends_on_its_last_step_and_past_its_last_token_is_done(stage, driver):
    with start(driver, tokens=3000, steps=2, time=3600, depth=1) as agent:
        shown = ends_done(stage, agent)
        has_spent(stage, agent, 3)
        assert (shown.questions, shown.over_budget) == ((), False)


def test_at_the_budget_a_person_is_asked_and_their_yes_lets_the_work_finish(stage, driver):
    with start(driver, tokens=5400) as agent:
        told = [agent.do(Use("deploy", target=f"region {name}")) for name in "abcd"]
        assert not any("budget" in text for text in told[:3])
        driver.moves.put(Use("deploy", target="region e"))
        (question,) = until(lambda: asked(stage, agent))
        assert "5.5k tokens against a limit of 5.4k tokens" in question.text
        shown = stage.show(agent.id)
        assert (shown.state, shown.over_budget, shown.walls) == (Status.WAITING, True, ())

        stage.operator("answer", agent.id, decision=Decision.RESUME)
        told.append(agent.outcome())
        notice = "The budget is nearly spent: 4.4k tokens against a limit of 5.4k tokens."
        assert notice in [entry.text for entry in shown.journal]
        assert (notice in "".join(told)) == driver.advised
        assert not ends_done(stage, agent).over_budget
        has_spent(stage, agent, 8)
        assert len(asked(stage, agent)) == 1
