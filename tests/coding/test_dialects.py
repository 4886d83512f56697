"""Each client's contract. Cursor's and VS Code's shapes are from their source and documentation, not from a run."""

import json

import pytest

from wallbreak import hook
from wallbreak.coding.dialects.clients import CLIENTS, sender
from wallbreak.coding.dialects.events import SILENT, CallResult, HookEvent, HookReply, Occasion
from wallbreak.coding.gateway.agent import Flight, Turns
from wallbreak.detect.steps import own_calls
from wallbreak.edge import outage
from wallbreak.protocol.steps import Call


def read(client, name, **fields):
    return CLIENTS[client].read({"hook_event_name": name, "session_id": "s", "tool_name": "Bash"} | fields)


def inside(name, **fields):
    return {"hookSpecificOutput": {"hookEventName": name, **fields}}


DENIED = inside("PreToolUse", permissionDecision="deny", permissionDecisionReason="Why.")
BLOCKED = {"decision": "block", "reason": "Why."}


@pytest.mark.parametrize(
    ("client", "name", "refused", "expected"),
    [
        *((client, "PreToolUse", True, DENIED) for client in ("claude-code", "codex", "vscode")),
        *((client, "Stop", True, BLOCKED) for client in ("claude-code", "codex")),
        ("claude-code", "PostToolUseFailure", False, inside("PostToolUseFailure", additionalContext="Why.")),
        ("gemini", "BeforeTool", True, {"decision": "deny", "reason": "Why."}),
        ("gemini", "AfterAgent", True, BLOCKED),
        ("vscode", "Stop", True, inside("Stop", **BLOCKED)),
        ("vscode", "SubagentStop", True, BLOCKED),
        ("vscode", "SessionStart", False, inside("SessionStart", additionalContext="Why.")),
        (
            "cursor",
            "preToolUse",
            True,
            {"permission": "deny", "agent_message": "Why.", "user_message": "Why."},
        ),
        ("cursor", "stop", True, {"followup_message": "Why."}),
        ("cursor", "sessionStart", False, {"additional_context": "Why."}),
    ],
)
def test_a_reply_has_the_clients_shape(client, name, refused, expected):
    assert CLIENTS[client].write(read(client, name), HookReply(refused=refused, text="Why.")) == expected


@pytest.mark.parametrize(("client", "name"), [(it.name, name) for it in CLIENTS.values() for name in it.moments])
def test_no_objection_is_never_an_allow(client, name):
    dialect, event = CLIENTS[client], read(client, name)
    assert dialect.write(event, SILENT) == {}
    advised = json.dumps(dialect.write(event, HookReply(text="Mind the gap."))).lower()
    assert not any(word in advised for word in ("allow", "permission", "decision"))


def gemini_shell(said):
    return {"tool_name": "run_shell_command", "tool_response": {"llmContent": said}}


@pytest.mark.parametrize(
    ("client", "name", "fields", "expected"),
    [
        (
            "claude-code",
            "PostToolUseFailure",
            {"error": "Exit code 2\nboom"},
            CallResult(text="boom", exit_code=2, is_error=True),
        ),
        ("claude-code", "PostToolUseFailure", {"error": "Stopped", "is_interrupt": True}, None),
        (
            "claude-code",
            "PostToolUse",
            {"tool_response": {"stdout": "a", "stderr": "b"}},
            CallResult(text="a\nb", is_error=False),
        ),
        (
            "claude-code",
            "PostToolUse",
            {"tool_response": {"file": {"content": "x = 1"}}},
            CallResult(text="x = 1", is_error=False),
        ),
        (
            "claude-code",
            "PostToolUse",
            {"tool_response": {"stdout": "", "backgroundTaskId": "b"}},
            CallResult(unknown=True),
        ),
        ("codex", "PostToolUse", {"tool_response": "boom"}, CallResult(text="boom", unknown=True)),
        ("codex", "PostToolUse", {"tool_response": "3 passed"}, CallResult(text="3 passed")),
        (
            "gemini",
            "AfterTool",
            gemini_shell("Output: Exit Code: 9\nProcess Group PGID: 4"),
            CallResult(text="Exit Code: 9", exit_code=0),
        ),
        ("gemini", "AfterTool", gemini_shell("Output: (empty)\nExit Code: 3"), CallResult(exit_code=3)),
        ("gemini", "AfterTool", gemini_shell("Output: a\nSignal: 9"), CallResult(text="a", is_error=True)),
        ("gemini", "AfterTool", gemini_shell("Command was cancelled by user."), None),
        (
            "gemini",
            "AfterTool",
            gemini_shell("Moved to background"),
            CallResult(text="Moved to background", unknown=True),
        ),
        (
            "cursor",
            "postToolUse",
            {"tool_output": '{"exitCode": 1, "stdout": "boom"}'},
            CallResult(text="boom", exit_code=1),
        ),
        ("cursor", "postToolUse", {"tool_name": "Shell", "tool_output": "boom"}, CallResult(text="boom", unknown=True)),
        (
            "cursor",
            "postToolUseFailure",
            {"error_message": "Late", "failure_type": "timeout"},
            CallResult(text="Late", is_error=True),
        ),
        ("cursor", "postToolUseFailure", {"error_message": "No", "failure_type": "permission_denied"}, None),
        (
            "vscode",
            "PostToolUse",
            {"tool_name": "run_in_terminal", "tool_response": "a\n\nCommand exited with code 2"},
            CallResult(text="a", exit_code=2),
        ),
        ("vscode", "PostToolUse", {"tool_response": "The user chose to skip the tool call, they want to go on"}, None),
        (
            "vscode",
            "PostToolUse",
            {"tool_name": "run_in_terminal", "tool_response": "a"},
            CallResult(text="a", unknown=True),
        ),
    ],
)
def test_an_outcome_is_read_from_the_clients_own_signs(client, name, fields, expected):
    assert read(client, name, **fields).outcome == expected


def test_codexs_exit_code_is_that_of_the_call_with_its_id(tmp_path):
    items = [{"type": "CommandExecution", "id": id, "exit_code": code} for id, code in (("c1", 3), ("c10", 0))]
    lines = [json.dumps({"payload": {"item": item}}) for item in items]
    (transcript := tmp_path / "rollout.jsonl").write_text("\n".join([*lines, '{"payload": {"call_id": "c1", "cut']))
    event = read("codex", "PostToolUse", tool_use_id="c1", tool_response="", transcript_path=str(transcript))
    assert event.outcome.exit_code == 3


def test_a_cursor_turn_that_was_aborted_is_not_gated():
    assert [read("cursor", "stop", status=status).unfinished for status in ("completed", "aborted")] == [False, True]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"permission_mode": "default"}, "claude-code"),
        ({"conversation_id": "c"}, "cursor"),
        ({"timestamp": "t"}, "vscode"),
    ],
)
def test_claude_codes_hook_knows_who_is_really_calling(fields, expected):
    assert sender("claude-code", fields).name == expected


@pytest.mark.parametrize("client", ["codex", "gemini"])
def test_recorded_payloads_are_understood(client, data):
    paths = [path for path in (data / "hook-payloads" / client).glob("*.json") if "hook_event_name" in path.read_text()]
    events = {path.stem: CLIENTS[client].read(json.loads(path.read_text())) for path in paths}
    assert all(
        "compact" in name or "compress" in name or name == "subagent_start" for name in events if not events[name]
    )
    assert events["user_prompt"].text == "Fix the tests."
    assert events["stop"].text == "All done."
    assert events["post_mcp"].outcome == CallResult(text='table says {"rows": "a"}', is_error=False)
    failed = events["post_shell_fail"].outcome
    assert failed == (
        CallResult(text="boom\n", unknown=True) if client == "codex" else CallResult(text="boom", exit_code=3)
    )


@pytest.mark.parametrize(
    ("tool", "verb"),
    [
        ("mcp__wallbreak__stuck", "stuck"),
        ("mcp_wallbreak_note", "note"),
        ("MCP:status", "status"),
        ("mcp__git__status", ""),
    ],
)
def test_our_tools_are_known_by_each_clients_name_for_them(tool, verb):
    assert read("codex", "PreToolUse", tool_name=tool).verb == verb


def test_looking_up_the_stuck_tool_is_never_refused():
    assert own_calls.is_protocol(Call(tool="ToolSearch", args={"query": "select:mcp__wallbreak__stuck"}))


@pytest.mark.parametrize(
    ("path", "before", "after", "ours"),
    [
        (".codex/hooks.json", "wallbreak-hook codex", None, True),
        (".claude/settings.local.json", "", '{"disableAllHooks": true}', True),
        (".gemini/settings.json", "{}", '{"hooksConfig": {"enabled": false}}', True),
        (".claude/settings.json", "wallbreak-hook", 'wallbreak-hook "model": "b"', False),
        (".vscode/settings.json", "{}", '{"editor.tabSize": 2}', False),
    ],
)
def test_only_a_change_that_unhooks_wallbreak_is_the_operators(path, before, after, ours):
    assert own_calls.is_settings(path, before, after) == ours


def test_a_batch_is_one_turn_and_a_repeat_is_another():
    turns = Turns()
    first = turns.of("a", 10.0)
    turns.admit("1", Flight(HookEvent(moment=Occasion.BEFORE, name="", session="s"), first, 10.0))
    assert turns.of("a", 10.2) == first
    refused = turns.of("b", 20.0)
    turns.refuse("b", 20.0)
    assert turns.of("c", 20.1) == refused != first
    assert turns.of("b", 20.2) != refused


@pytest.mark.parametrize(
    ("moments", "names"),
    [
        ({Occasion.BEFORE}, hook.CALLS),
        ({Occasion.STOP}, hook.STOPS),
        ({Occasion.START, Occasion.PROMPT}, hook.OPENINGS),
    ],
)
def test_the_hook_program_knows_the_events_and_the_holds_by_their_right_names(moments, names):
    assert {name for it in CLIENTS.values() for name in it.moments if it.moments[name] in moments} == set(names)
    assert hook.HOLDS == outage.FOLDER


@pytest.mark.parametrize(
    ("fields", "typed"),
    [
        ({}, True),
        ({"source": "user"}, True),
        ({"source": "sdk"}, True),
        ({"prompt": "<div> is not closed"}, True),
        *(({"source": it}, False) for it in ("system", "loop_wakeup", "schedule_wakeup", "poll_event", "a new one")),
        ({"prompt": "<task-notification>\n<status>completed</status>"}, False),
        ({"prompt": '<cross-session-message from="peer">Yes.</cross-session-message>'}, False),
        ({"prompt": "# Autonomous loop tick (dynamic pacing)"}, False),
    ],
)
def test_a_prompt_that_no_person_typed_has_no_text(fields, typed):
    assert bool(read("claude-code", "UserPromptSubmit", **{"prompt": "Yes."} | fields).text) == typed


@pytest.mark.parametrize(
    ("command", "wakes"),
    [
        *((it, True) for it in ("go test ./...", "npm run build", "vite build", "gh pr checks 7 --watch", "sleep 60")),
        *((it, True) for it in ("pytest tests/test_server.py", "pytest tests/dev > /dev/null", "cargo test -p server")),
        *((it, False) for it in ("npm run dev", "cd web && pnpm dev:api", "npm start", "tsc --watch", "vite")),
        *((it, False) for it in ("python -m http.server", "python manage.py runserver", "node server.js", "flask run")),
        *((it, False) for it in ("uvicorn app:app", "tail -f app.log", "docker compose up", "mkdocs serve", "nodemon")),
        *(
            (it, False)
            for it in ("npm run storybook", "gunicorn app", "./gradlew bootRun", "npm run preview", "rails s")
        ),
    ],
)
def test_a_job_that_ends_will_wake_the_agent_and_a_server_will_not(command, wakes):
    assert read("claude-code", "Stop", background_tasks=[{"type": "shell", "command": command}]).waiting == wakes


def test_a_question_that_timed_out_is_not_answered():
    asked = {"tool_name": "AskUserQuestion", "tool_response": {"answers": {"Skip it?": "Yes"}, "afkTimeoutMs": 60000}}
    assert read("claude-code", "PostToolUse", **asked).text is None
