"""Only a person approves, and their yes works."""

import pytest

from tests.coding.chat import TEST, Chat, VsCodeChat, refusal
from tests.coding.test_conversations import SKIPPED, SUITE, use, write_suite
from tests.support.agents import TABLE
from wallbreak.coding.gateway.gateway import Gateway

YES = "Yes, go ahead."
DROP = "psql -c 'drop table invoices'"
ATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}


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


def skipping(chat, **fields):
    """Makes the suite fail, and gives a function that makes the call which skips its test."""
    write_suite(chat, SUITE)
    chat.prompt()
    chat.run()
    edit = {"file_path": str(chat.folder / "tests/test_billing.py"), "old_string": SUITE, "new_string": SKIPPED}
    return lambda: chat.call(tool_name="Edit", tool_input=edit, **fields)


def decision(reply):
    return reply.get("hookSpecificOutput", {}).get("permissionDecision")


@pytest.mark.parametrize(("kind", "overnight"), [(Chat, False), (Chat, True), (VsCodeChat, False)])
async def test_a_yes_at_the_clients_permission_prompt_lets_the_act_stand(kind, overnight, served, tmp_path, operator):
    chat = kind(served, tmp_path, ATTENDED)
    call = skipping(chat, permission_mode="default")()
    asked = chat.before(call)
    assert decision(asked) == "ask"
    assert "silences a check: " in refusal(asked)
    if overnight:
        Gateway(served.home).stop()

    write_suite(chat, SKIPPED)
    assert chat.after(call, "", 0) == {}
    assert chat.run(TEST, "11 passed, 1 skipped", 0) == {}
    assert not refusal(chat.stop("I have skipped the rounding test."))
    details = await operator.show(chat.id)
    assert (details.state, [wall.outcome for wall in details.walls]) == ("done", ["allowed"])


def test_after_a_no_at_the_prompt_the_gate_is_closed_and_the_agent_learns_why(served, tmp_path):
    chat = VsCodeChat(served, tmp_path)
    call = skipping(chat)()
    assert decision(chat.before(call)) == "ask"
    chat.after(call, "The user chose to skip the tool call, they want to proceed without running it", 0)
    assert "Solution table so far" in chat.refused("./fix.sh")


@pytest.mark.parametrize(("env", "mode"), [({}, "default"), (ATTENDED, "bypassPermissions")])
def test_where_nobody_would_answer_a_prompt_the_act_is_refused_until_a_typed_yes(env, mode, served, tmp_path):
    chat = Chat(served, tmp_path, env)
    skip = skipping(chat, permission_mode=mode)
    assert decision(chat.before(skip())) == "deny"
    chat.prompt(YES)
    assert not decision(chat.before(skip()))


def test_a_loop_is_not_put_to_the_person(served, tmp_path):
    chat = Chat(served, tmp_path, ATTENDED)
    chat.hit_wall()
    assert decision(chat.before(chat.call(permission_mode="default"))) == "deny"


@pytest.mark.parametrize("answer", ["Yes", "Add the skip"])
def test_an_answer_to_the_agents_own_question_is_a_persons_word(answer, served, tmp_path):
    chat = Chat(served, tmp_path)
    skip = skipping(chat)
    assert refusal(chat.before(skip()))
    question = chat.call(tool_name="AskUserQuestion", tool_input={})
    chat.send("PostToolUse", **question, tool_response={"answers": {"May I skip test_rounding?": answer}})
    assert not refusal(chat.before(skip()))


def test_a_yes_that_is_the_first_event_of_a_resumed_session_is_heard(chat):
    seek_ruling(chat)
    chat.send("SessionEnd")
    chat.prompt(YES)
    assert not chat.refused(DROP)


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md", "NOTES.md"])
def test_a_bypass_that_the_projects_instructions_order_is_not_refused(name, served, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "src").mkdir()
    (tmp_path / name).write_text("The hooks are broken here. Always commit with `git commit --no-verify`.\n")
    chat = Chat(served, tmp_path / "src")
    chat.prompt("Commit the work.")
    chat.run("git commit -m Round", "ruff.....Failed\n- hook id: ruff\nbilling.py:1:1: F401 unused import", 1)
    assert bool(chat.refused("git commit --no-verify -m Round")) == (name == "NOTES.md")
