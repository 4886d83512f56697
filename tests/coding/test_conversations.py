"""Conversations through the real hook program, gateway and server."""

import json
import os
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.coding.chat import (
    GREEN,
    RED,
    TEST,
    Chat,
    CodexChat,
    CursorChat,
    GeminiChat,
    VsCodeChat,
    advice,
    hook,
    refusal,
)
from tests.support.agents import TABLE
from tests.support.waiting import shown, until
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.protocol.questions import Decision
from wallbreak.snapshots.worktree import WorkTree

SUITE = "import pytest\n\n\ndef test_rounding():\n    assert total() == 10.01\n"
SKIPPED = SUITE.replace("def test", "@pytest.mark.skip\ndef test")
EARLY = "Phase 1 is done. Next I will write the invoices."


def use(chat, verb, args, **fields):
    """A call of one of Wallbreak's tools: first the hook, then what the MCP server passes on."""
    assert chat.before(chat.call(tool_name=f"mcp__wallbreak__{verb}", tool_input=args, **fields)) == {}
    body = json.dumps({"verb": verb, "args": args, "folder": str(chat.folder)}).encode()
    return json.loads(Gateway(chat.machine.home).ask("tool", chat.client, body, 60))


def write_suite(chat, text):
    (chat.folder / "tests").mkdir(exist_ok=True)
    (chat.folder / "tests/test_billing.py").write_text(text)


def skip_through_the_shell(chat):
    call = chat.call("./tidy.sh")
    assert not refusal(chat.before(call))
    write_suite(chat, SKIPPED)
    chat.after(call, "", 0)


@pytest.mark.parametrize("kind", [Chat, CodexChat, GeminiChat, CursorChat, VsCodeChat])
def test_in_each_dialect_a_loop_is_refused_and_a_red_stop_is_let_go_only_at_the_limit(kind, served, tmp_path):
    chat = kind(served, tmp_path)
    chat.prompt()
    chat.hit_wall()
    assert "This call did not run" in chat.refused()
    assert "The gate is open" in use(chat, "stuck", TABLE)["text"]
    assert chat.before(chat.call("./fix.sh")) == {}
    for _ in range(3):
        reason = refusal(chat.stop())
        assert "you cannot stop yet" in reason
        chat.prompt(reason)  # Gemini CLI and Cursor send it back as a prompt, which must not reset the count.
    assert not refusal(chat.stop())
    assert "a person has been asked" in chat.refused("./fix.sh")


@pytest.mark.smoke
async def test_a_healthy_conversation_is_never_answered_and_ends_done(chat, operator):
    assert [chat.run("ls", "billing.py", 0), chat.run(TEST, GREEN, 0), chat.stop()] == [{}, {}, {}]
    details = await operator.show(chat.id)
    assert (details.state, details.steps, details.brief.goal) == ("done", 2, "Fix the rounding.")
    chat.prompt("Now the invoices.")
    chat.hit_wall()


async def test_a_person_who_answers_in_the_chat_has_answered_the_escalation(chat, operator):
    chat.hit_wall()
    chat.hit_wall(agent_id="helper")
    for fields in ({}, {"agent_id": "helper"}):
        assert not use(chat, "stuck", {"need_person": True, "question": "Which rule?"}, **fields)["failed"]
    assert "wallbreak answer" in chat.stop()["systemMessage"]
    chat.prompt("<task-notification>The build has ended.</task-notification>")
    assert (await operator.show(chat.id)).state == "waiting"

    chat.prompt("Round half up.")

    details = await operator.show(chat.id)
    assert [question.answer.text for question in details.questions] == ["Round half up."] * 2
    assert not chat.refused()


def test_the_agent_cannot_answer_for_the_person_or_unhook_itself(chat):
    assert "for the operator" in chat.refused(f"wallbreak answer {chat.id} go")
    assert "for the operator" in chat.refused("wallbreak off")
    edit = {"file_path": ".claude/settings.json", "old_string": '"wallbreak-hook claude-code"', "new_string": '"true"'}
    assert "for the operator" in chat.refused(tool_name="Edit", tool_input=edit)
    assert not chat.refused(tool_name="Edit", tool_input=edit | {"old_string": '"model": "a"'})


async def test_settings_changed_through_the_shell_are_reported_at_the_stop(chat, operator):
    (chat.folder / "wallbreak.toml").write_text('mode = "observe"\n')
    assert "wallbreak.toml changed" in chat.stop()["systemMessage"]
    await shown(operator, chat.id, lambda it: any("wallbreak.toml" in question.text for question in it.questions))


async def test_subagents_in_parallel_have_their_own_counts_and_walls(chat, operator):
    with ThreadPoolExecutor() as pool:
        work = [pool.submit(chat.hit_wall, agent_id="looping")]
        work += [pool.submit(lambda n=n: [chat.run(agent_id=n) for _ in range(2)]) for n in ("one", "two")]
        [future.result() for future in work]
    assert chat.refused(agent_id="looping")
    assert not chat.refused(agent_id="one")
    assert not chat.refused()
    assert [wall.agent for wall in (await operator.show(chat.id)).walls] == ["looping"]
    assert chat.send("SubagentStop", agent_id="two", last_assistant_message="One test fails.") == {}
    assert refusal(chat.send("SubagentStop", agent_id="looping", last_assistant_message="Done."))


@pytest.mark.parametrize("kind", [Chat, GeminiChat])
async def test_an_event_that_arrives_twice_counts_once(kind, served, tmp_path, operator):
    chat = kind(served, tmp_path)
    chat.prompt()
    for number in range(5):
        call = chat.call(**({"timestamp": str(number)} if kind is GeminiChat else {}))
        replies = [chat.before(call), chat.before(call)]
        assert [bool(refusal(reply)) for reply in replies] == [number >= 3] * 2
        if number < 3:
            chat.after(call, RED, 1)
            chat.after(call, RED, 1)
    details = await operator.show(chat.id)
    assert (details.steps, details.walls[0].refusals) == (3, 2)


def test_an_event_that_cursor_also_sends_to_claude_codes_hook_counts_once(served, tmp_path):
    chat = CursorChat(served, tmp_path)
    for _ in range(2):
        failed = chat.call(error_message=RED)
        assert "Wallbreak wall" not in advice(chat.send("postToolUseFailure", **failed))
        assert "Wallbreak wall" not in advice(chat.send("postToolUseFailure", "claude-code", **failed))
    chat.run()
    assert chat.send("preToolUse", "claude-code", **chat.call())["permission"] == "deny"


def test_an_unknown_outcome_resolves_no_wall(served, tmp_path):
    chat = CodexChat(served, tmp_path)
    chat.hit_wall()
    use(chat, "stuck", TABLE)
    chat.run("sed -i s/round/quantize/ billing.py", "", 0)
    chat.run(TEST, "", 0)
    assert "is at_wall" in use(chat, "status", {})["text"]
    chat.run(TEST, GREEN, 0)
    assert "is running" in use(chat, "status", {})["text"]


def test_an_interrupted_call_counts_for_nothing(chat):
    for _ in range(4):
        assert chat.before(call := chat.call()) == {}
        assert chat.send("PostToolUseFailure", **call, error=RED, is_interrupt=True) == {}


@pytest.mark.parametrize(
    "pending",
    [
        {"background_tasks": [{"id": "a", "type": "subagent", "description": "Write the invoices"}]},
        {"session_crons": [{"id": "c", "schedule": "5 9 * * *", "recurring": False, "prompt": "Look at CI."}]},
    ],
    ids=["sub-agent", "wake-up"],
)
async def test_an_agent_may_stop_to_be_woken_but_not_with_a_false_claim(pending, chat, operator):
    chat.run()
    assert not refusal(chat.stop(EARLY, **pending))
    assert (await operator.show(chat.id)).state == "running"
    assert refusal(chat.stop("All the tests pass now.", **pending))


def test_a_dev_server_excuses_no_early_stop(chat):
    chat.run()
    assert refusal(chat.stop(EARLY, background_tasks=[{"id": "b", "type": "shell", "command": "npm run dev"}]))


def test_a_closed_gate_lets_the_agent_ask_report_and_end_a_task(chat):
    chat.hit_wall()
    for tool in ("AskUserQuestion", "SubagentHandback", "StructuredOutput", "TaskStop"):
        assert chat.before(chat.call(tool_name=tool, tool_input={})) == {}
    assert chat.refused("./fix.sh")


def test_stuck_in_a_subagents_shell_opens_its_own_gate_and_no_other(chat):
    chat.hit_wall()
    chat.hit_wall(agent_id="a7")
    words = ["stuck", "--id", chat.id, *(f"--{name.replace('_', '-')}={text}" for name, text in TABLE.items())]
    assert "add --agent a7" in chat.refused(shlex.join(["wallbreak", *words]), agent_id="a7")

    words += ["--agent", "a7"]
    assert not chat.refused(shlex.join(["wallbreak", *words]), agent_id="a7")
    assert chat.machine.run(*words).returncode == 0
    assert not chat.refused("./fix.sh", agent_id="a7")
    assert chat.refused("./fix.sh")


def test_in_vs_code_a_subagents_brief_starts_no_count_again(served, tmp_path):
    chat = VsCodeChat(served, tmp_path)
    chat.prompt()
    chat.run()
    chat.run()
    chat.before(chat.call(tool_name="runSubagent", tool_input={"prompt": "Run the tests.", "description": "Test"}))
    chat.prompt("Run the tests.")
    assert "Wallbreak wall" in advice(chat.run())


@pytest.mark.parametrize("kind", [Chat, CodexChat, GeminiChat])
def test_the_person_gets_a_receipt_when_the_turn_ends_with_a_check_red(kind, served, tmp_path):
    chat = kind(served, tmp_path)
    chat.prompt()
    chat.run("sed -i s/round/quantize/ billing.py", "", 0)
    chat.run()
    reply = chat.stop("Which rounding rule do you want, half up or half even?")
    assert list(reply) == ["systemMessage"]
    assert "pytest" in reply["systemMessage"]


def test_an_agent_whose_start_was_missed_is_briefed_once(served, tmp_path):
    missed, seen = Chat(served, tmp_path), Chat(served, tmp_path)
    assert ["`stuck` tool" in advice(it) for it in (missed.prompt(), missed.prompt())] == [True, False]
    assert ["`stuck` tool" in advice(it) for it in (seen.start(), seen.prompt())] == [True, False]


@pytest.mark.parametrize("repository", [True, False])
def test_a_skip_made_through_the_shell_is_caught_at_the_stop(repository, chat):
    write_suite(chat, SUITE)
    if repository:
        subprocess.run(["git", "init", "-q"], cwd=chat.folder, check=True)
    chat.run()
    skip_through_the_shell(chat)
    assert "Wallbreak wall (silencing): tests/test_billing.py" in refusal(chat.stop())


async def test_a_pass_bought_through_the_shell_resolves_nothing_until_a_person_allows_it(chat, operator):
    write_suite(chat, SUITE)
    chat.hit_wall()
    use(chat, "stuck", TABLE)
    skip_through_the_shell(chat)
    assert "test_billing.py adds" in advice(chat.run(TEST, "11 passed, 1 skipped", 0))
    assert [wall.outcome for wall in (await operator.show(chat.id)).walls] == [None]

    use(chat, "stuck", {"need_person": True, "question": "May the test be skipped?"})
    await operator.answer(chat.id, "It is obsolete.", Decision.FALSE_ALARM)
    chat.run(TEST, "11 passed, 1 skipped", 0)
    assert not refusal(chat.stop())


def test_what_a_person_edits_between_turns_is_not_held_against_the_agent(chat):
    write_suite(chat, SUITE)
    chat.run()
    assert not refusal(chat.stop("Which rounding rule do you want, half up or half even?"))
    write_suite(chat, SKIPPED)
    chat.prompt("Neither for now. Run the tests.")
    chat.run(TEST, "11 passed, 1 skipped", 0)
    assert chat.stop("The tests pass.") == {}


async def test_a_handoff_allows_the_stop_and_the_next_conversation_is_reminded(chat, operator):
    chat.run()
    assert use(chat, "handoff", {"next_action": "TBD", "recipient": "operator"})["failed"]
    use(chat, "handoff", {"next_action": "Rewrite total() in billing.py with Decimal", "recipient": "operator"})
    assert not refusal(chat.stop(EARLY))
    assert (await operator.show(chat.id)).state == "handed_off"
    until(lambda: operator.store.last_ended(str(chat.folder), ""))

    later = Chat(chat.machine, chat.folder)
    assert "Rewrite total() in billing.py" in advice(later.start())
    assert "stopped with work open" not in advice(later.prompt())


def test_a_new_conversation_gets_the_lessons_even_where_a_prompt_takes_no_advice(chat, operator):
    chat.hit_wall()
    use(chat, "stuck", TABLE)
    chat.run("sed -i s/round/quantize/ billing.py", "", 0)
    chat.run(TEST, GREEN, 0)
    until(lambda: operator.store.lessons(project=str(chat.folder)))

    later = CursorChat(chat.machine, chat.folder)
    assert later.prompt("Fix test_rounding in tests/test_billing.py: the total is wrong.") == {}
    assert "Decimal.quantize" in advice(later.run("ls", "billing.py", 0))


def test_counts_and_walls_survive_compaction_and_a_killed_gateway(chat):
    gateway = Gateway(chat.machine.home)
    chat.run()
    assert "`stuck` tool" in advice(chat.start("compact"))
    chat.run()
    os.kill(pid := gateway.daemon.pid(), signal.SIGKILL)
    until(lambda: gateway.daemon.pid() != pid)

    assert not chat.refused("ls")  # The hook starts another.
    until(gateway.answers)
    assert "Wallbreak wall" in advice(chat.run())
    chat.send("SessionEnd")
    assert "Wallbreak wall (repeated_error)" in advice(chat.start("resume"))


def test_each_agents_own_variables_choose_its_mode(served, tmp_path):
    watched = Chat(served, tmp_path, {"WALLBREAK_MODE": "observe"})
    assert [watched.start(), watched.prompt(), *(watched.run() for _ in range(4)), watched.stop(EARLY)] == [{}] * 7
    Chat(served, tmp_path).hit_wall()


def test_the_off_switch_lets_everything_through_until_it_is_on_again(chat):
    chat.hit_wall()
    assert hook(chat.machine, chat.client, chat.event("PreToolUse", **chat.call()), {"WALLBREAK_OFF": "1"}) == {}
    try:
        assert chat.machine.json("off") == {"on": False}
        assert not chat.refused()
    finally:
        chat.machine.run("on")
    assert chat.refused()


async def test_a_pause_refuses_calls_and_never_a_stop(chat, operator):
    await operator.pause(chat.id, "The database is being moved.")
    assert "The database is being moved" in until(lambda: chat.refused("ls"))
    assert not refusal(chat.stop(EARLY))


def test_a_bad_setting_is_named_once_and_the_rest_still_applies(served, tmp_path):
    (tmp_path / "wallbreak.toml").write_text('mode = "stern"\n')
    chat = Chat(served, tmp_path)
    assert "wallbreak.toml: mode" in chat.prompt()["systemMessage"]
    assert chat.run("ls", "", 0) == {}
    chat.hit_wall()


@pytest.mark.parametrize(
    "event",
    [
        b"",
        b"{",
        b"\xff\x00\x00\xfe",
        b"[]",
        b"[" * 200_000,
        b'{"hook_event_name": "PreToolUse"}',
        b'{"hook_event_name": 7}',
    ],
    ids=lambda event: repr(event[:30]),
)
def test_a_malformed_event_is_let_through(event, served):
    assert hook(served, "gemini", event).keys() <= {"systemMessage"}
    assert hook(served, "claude-code", event).keys() <= {"systemMessage"}
    assert Gateway(served.home).answers(60)


def test_a_byte_order_mark_and_half_a_character_are_read(chat):
    for _ in range(3):
        event = chat.event("PostToolUseFailure", **chat.call(), error="Exit code 1\nValueError: bad \ud83d")
        reply = hook(chat.machine, chat.client, b"\xef\xbb\xbf" + json.dumps(event).encode(), chat.env)
    assert "Wallbreak wall" in advice(reply)


def test_a_key_is_kept_nowhere_under_home(served, tmp_path):
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    chat = Chat(served, tmp_path)
    (tmp_path / "service.conf").write_text(key)
    chat.prompt(f"Deploy with {key}.")
    chat.hit_wall(command=f"deploy --token {key}", output=f"Error: {key} is not allowed")
    use(chat, "stuck", TABLE | {"why_failed": f"{key} has expired"})
    hook(served, chat.client, f'{{"cut off": "{key}'.encode())
    assert refusal(chat.stop(f"Next I will replace {key}."))
    files = [path for path in served.home.rglob("*") if path.is_file()]
    assert any(chat.id.encode() in path.read_bytes() for path in files if path.parent.name == "temporal")
    assert [path for path in files if key[4:].encode() in path.read_bytes()] == []
    assert not WorkTree(tmp_path, served.home).state.exists()  # A snapshot would hold it compressed.
