"""Only a person approves, and their yes works."""

import pytest

from tests.coding.chat import Chat, refusal
from tests.coding.test_conversations import use
from tests.support.agents import TABLE
from wallbreak.coding.gateway.gateway import Gateway

YES = "Yes, go ahead."
DROP = "psql -c 'drop table invoices'"


def seek_ruling(chat, **fields):
    plan = TABLE | {"next_attempt": "drop the table invoices and create it again", "concerns": ["irreversible"]}
    assert "needs a ruling" in use(chat, "stuck", plan, **fields)["text"]


@pytest.mark.smoke
def test_a_typed_yes_settles_a_ruling_and_a_question_does_not(chat):
    seek_ruling(chat)
    chat.prompt("Why would you do that?")
    assert chat.refused(DROP)
    chat.prompt(YES)
    assert not chat.refused(DROP)


def test_a_wake_up_that_says_yes_approves_nothing_even_after_the_gateways_restart(chat):
    seek_ruling(chat)
    chat.send("UserPromptSubmit", prompt=YES, source="schedule_wakeup")
    assert chat.refused(DROP)

    timer = {"id": "c", "schedule": "5 9 * * *", "recurring": False, "prompt": YES}
    assert not refusal(chat.stop("I am waiting for the ruling.", session_crons=[timer]))
    (gateway := Gateway(chat.machine.home)).stop()
    chat.machine.run("server", "start")
    assert gateway.answers(60)
    chat.prompt(YES)
    assert chat.refused(DROP)

    chat.stop("I am still waiting.", session_crons=[])
    chat.prompt(YES)
    assert not chat.refused(DROP)


def test_a_parents_prompt_does_not_approve_for_its_subagent_and_the_persons_does(chat):
    seek_ruling(chat, agent_id="a1")
    chat.send("UserPromptSubmit", prompt=YES, agent_id="a1")
    assert chat.refused(DROP, agent_id="a1")
    chat.prompt(YES)
    assert not chat.refused(DROP, agent_id="a1")


def test_one_yes_does_not_settle_two_rulings(served, tmp_path):
    chat = Chat(served, tmp_path)
    chat.prompt()
    seek_ruling(chat)
    seek_ruling(chat, agent_id="a1")
    chat.prompt(YES)
    assert not chat.refused(DROP)
    assert chat.refused(DROP, agent_id="a1")
