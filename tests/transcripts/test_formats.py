"""Every fixture tells one story, as far as its format can: two calls together, a person's word, a rerun, a stop."""

import json
import os
from pathlib import Path

import pytest
import zstandard

FIXTURES = Path(__file__).parent / "fixtures"

# file -> its format, and what it has no place for
STORIES = {
    "anthropic.json": ("Anthropic messages", "times"),
    "atif.json": ("ATIF", "failure exit_code"),
    "claude-code.jsonl": ("Claude Code", ""),
    "cline.json": ("Cline", "final"),
    "codex-exec.jsonl": ("Codex", "task person times"),
    "codex.jsonl": ("Codex", ""),
    "gemini-stream.jsonl": ("Gemini CLI", "failure exit_code"),
    "gemini.json": ("Gemini CLI", ""),
    "gemini.jsonl": ("Gemini CLI", ""),
    "langfuse.json": ("Langfuse", "exit_code"),
    "mini-swe-agent-1.json": ("mini-swe-agent", "person together times final"),
    "mini-swe-agent-2.json": ("mini-swe-agent", "final"),
    "openai-chat.json": ("OpenAI messages", "failure exit_code times"),
    "openai-responses.json": ("OpenAI messages", "failure exit_code times"),
    "opencode-run.jsonl": ("opencode", "task person"),
    "opencode.json": ("opencode", ""),
    "openhands-sdk.jsonl": ("OpenHands", ""),
    "openhands.json": ("OpenHands", ""),
    "otlp-genai.jsonl": ("OTLP", "failure exit_code"),
    "otlp-openinference.jsonl": ("OTLP", "exit_code"),
    "qwen-code.jsonl": ("Qwen Code", ""),
    "run-log.jsonl": ("run log", ""),
    "swe-agent.traj": ("SWE-agent", "failure exit_code person together times final"),
}


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.iterdir()))
def test_each_format_is_recognised_from_content_and_tells_the_same_story(name, runs_of):
    format, lacks = STORIES[name]
    (run,) = runs_of((FIXTURES / name).read_bytes())
    first, second, third = run.steps

    assert run.format == format
    assert run.task == ("" if "task" in lacks else "Fix the rounding.")
    assert [step.args for step in run.steps] == [{"command": c} for c in ("pytest -q", "cat billing.py", "pytest -q")]
    assert [step.result for step in run.steps] == ["1 failed", "def total(): ...", "1 passed"]
    assert [step.text for step in run.steps] == ["First the tests.", None, None]
    assert [step.user for step in run.steps] == [None, None, None if "person" in lacks else "Keep the old API."]
    assert [bool(step.is_error or step.exit_code) for step in run.steps] == ["failure" not in lacks, False, False]
    assert first.exit_code == (None if "exit_code" in lacks else 1)
    assert (first.turn == second.turn) == ("together" not in lacks)
    assert second.turn != third.turn
    if "times" in lacks:
        assert third.at is None
    else:
        assert third.at - first.at == (6 if format == "OTLP" else 7)
    assert run.final == (None if "final" in lacks else "The rounding is fixed.")
    assert not run.unanswered


def claude(role, content, **more):
    return {"type": role, "sessionId": "s", "message": {"role": role, "content": content}, **more}


def use(id, command="ls", **more):
    return claude("assistant", [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}], **more)


def result(id, text="ok", **more):
    return claude("user", [{"type": "tool_result", "tool_use_id": id, "content": text}], **more)


def test_an_abandoned_call_counts_but_the_result_goes_to_the_one_sent_again(runs_of):
    (run,) = runs_of([use("a", "first"), use("a", "second"), result("a")])
    assert [step.result for step in run.steps] == ["", "ok"]
    assert run.unanswered == {0}


@pytest.mark.parametrize("mark", [{"parent_tool_use_id": "b"}, {"isSidechain": True, "agentId": "b"}])
def test_a_sub_agent_has_a_run_of_its_own(mark, runs_of):
    records = [
        claude("user", "Main."),
        use("b"),
        claude("user", "Side.", **mark),
        use("c", **mark),
        result("c", **mark),
    ]
    runs = runs_of([*records, claude("assistant", "Found.", **mark), result("b"), use("d"), result("d")])
    assert [(run.id, run.task, len(run.steps), run.final) for run in runs] == [
        ("s", "Main.", 2, None),
        ("s/b", "Side.", 1, "Found."),
    ]


def test_sub_agents_without_names_are_told_apart_by_their_chains(runs_of):
    def side(id):
        start = claude("user", id, isSidechain=True, parentUuid=None, uuid=id)
        return [start, use(id, isSidechain=True), result(id, isSidechain=True)]

    assert [(run.id, len(run.steps)) for run in runs_of(side("a") + side("b"))] == [("s/a", 1), ("s/b", 1)]


def queued(prompt, **more):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt, **more}}


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (claude("user", "Skill text.", isMeta=True), None),
        (claude("user", "Summary.", isCompactSummary=True), None),
        (claude("user", "Hook text.", isSynthetic=True), None),
        (claude("user", "From a peer.", origin={"kind": "peer"}), None),
        (claude("user", "<command-name>/model</command-name><command-args>big</command-args>"), None),
        (
            claude(
                "user",
                "<command-message>fix</command-message><command-name>/fix</command-name><command-args>it</command-args>",
            ),
            "/fix it",
        ),
        (queued("Use tabs.", commandMode="prompt"), "Use tabs."),
        (queued("A job ended.", commandMode="task-notification"), None),
    ],
)
def test_only_a_person_speaks_as_the_user(record, words, runs_of):
    (run,) = runs_of([use("a"), result("a"), record, use("b")])
    assert run.steps[1].user == words


@pytest.mark.parametrize(
    "ending",
    [
        claude("assistant", "API Error: 529", isApiErrorMessage=True),
        claude("user", "[Request interrupted by user]"),
        claude("user", "One more thing."),
        {"type": "result", "subtype": "error_max_turns", "session_id": "s"},
        {"type": "assistant", "message": {"content": "Next I will", "stop_reason": "max_tokens"}},
    ],
)
def test_a_run_that_was_cut_short_has_no_final_message(ending, runs_of):
    (run,) = runs_of([use("a"), result("a"), claude("assistant", "Now I'll edit it."), ending])
    assert run.final is None


def test_streams_of_several_sessions_in_one_file_are_several_runs(runs_of):
    def session(id):
        return [{"type": "system", "subtype": "init", "session_id": id}, use("a", sessionId=id), result("a")]

    assert [(run.id, len(run.steps)) for run in runs_of(session("x") + session("x") + session("y"))] == [
        ("x", 2),
        ("y", 1),
    ]


def test_a_server_tool_is_a_step_and_what_follows_its_result_is_a_new_turn(runs_of):
    def ran(id, content):
        call = {"type": "server_tool_use", "id": id, "name": "bash_code_execution", "input": {}}
        return [call, {"type": "bash_code_execution_tool_result", "tool_use_id": id, "content": content}]

    blocks = ran("a", {"return_code": 2, "stdout": "", "stderr": "no"}) + ran("b", {"error_code": "unavailable"})
    (run,) = runs_of([{"role": "assistant", "content": [*blocks, {"type": "text", "text": "It failed."}]}])
    first, second = run.steps
    assert (first.exit_code, first.result, second.is_error, run.final) == (2, "no", True, "It failed.")
    assert first.turn != second.turn


def test_old_function_calls_and_malformed_arguments_are_read(runs_of):
    call = {"role": "assistant", "function_call": {"name": "find", "arguments": '{"q": '}}
    (run,) = runs_of([call, {"role": "function", "name": "find", "content": "bad arguments"}])
    assert (run.steps[0].args, run.steps[0].result) == ({"arguments": '{"q": '}, "bad arguments")


def test_conversations_on_lines_or_in_an_array_are_runs_with_distinct_ids(runs_of):
    messages = json.loads((FIXTURES / "openai-chat.json").read_text())
    for records in ([messages] * 2, [{"messages": messages}] * 2, [[{"traj": messages}] * 2]):
        runs = runs_of(records)
        assert [len(run.steps) for run in runs] == [3, 3]
        assert runs[0].id != runs[1].id


def test_codex_patches_and_hosted_searches_are_steps(runs_of):
    payloads = [
        ("response_item", {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": "*** Begin"}),
        ("event_msg", {"type": "patch_apply_end", "call_id": "a", "success": False}),
        ("response_item", {"type": "custom_tool_call_output", "call_id": "a", "output": "no match"}),
        ("response_item", {"type": "web_search_call", "action": {"query": "q"}}),
        ("response_item", {"type": "message", "role": "assistant", "phase": "commentary", "content": "Next I'll"}),
    ]
    (run,) = runs_of([{"type": kind, "payload": payload} for kind, payload in payloads])
    assert [(step.tool, step.args, step.is_error) for step in run.steps] == [
        ("apply_patch", {"input": "*** Begin"}, True),
        ("web_search", {"query": "q"}, False),
    ]
    assert run.final is None


def test_codex_exec_plans_become_calls_of_the_plan_tool(runs_of):
    item = {"id": "p", "type": "todo_list", "items": [{"text": "Port it", "completed": False}]}
    (run,) = runs_of([{"type": stage, "item": item} for stage in ("item.started", "item.completed")])
    assert [step.args for step in run.steps] == [{"plan": [{"step": "Port it", "status": "pending"}]}]


def test_gemini_calls_added_to_a_message_later_were_not_sent_together(runs_of):
    calls = [{"id": str(n), "name": "ls", "result": [], "timestamp": f"2026-01-05T10:00:0{n}Z"} for n in (1, 5)]
    (run,) = runs_of([{"id": "m", "type": "gemini", "toolCalls": calls}])
    assert run.steps[0].turn != run.steps[1].turn


def test_the_last_words_of_a_killed_gemini_stream_are_no_stop_of_the_next_session(runs_of):
    def session(id):
        said = [{"type": "message", "role": role, "content": f"{role} of {id}"} for role in ("user", "assistant")]
        return [{"type": "init", "session_id": id}, *said]

    killed, whole = runs_of([*session("one"), *session("two"), {"type": "result", "status": "success"}])
    assert (killed.final, whole.stops, whole.final) == (None, (), "assistant of two")


def test_a_gemini_command_that_was_killed_failed(runs_of):
    reply = [{"functionResponse": {"response": {"output": "Output: (empty)\nSignal: 9\nProcess Group PGID: 5"}}}]
    (run,) = runs_of([{"type": "gemini", "toolCalls": [{"name": "run_shell_command", "result": reply}]}])
    assert (run.steps[0].result, run.steps[0].is_error, run.steps[0].exit_code) == ("", True, None)


def test_a_folder_of_openhands_events_is_one_run_in_numeric_order(tmp_path, runs_of):
    (folder := tmp_path / "conversation" / "events").mkdir(parents=True)
    for number, event in enumerate(json.loads((FIXTURES / "openhands.json").read_text()), 5):
        (folder / f"{number}.json").write_text(json.dumps(event, indent=2))
    (run,) = runs_of(folder.parent)
    assert (run.id, [step.exit_code for step in run.steps]) == (str(folder), [1, 0, 0])


def test_atif_sub_agents_copied_context_and_terminal_commands(runs_of):
    reply = json.dumps({"analysis": "Look.", "commands": [{"keystrokes": "ls\n"}]})
    step = {"source": "agent", "message": reply, "observation": {"results": [{"content": "a.txt"}]}}
    child = {"trajectory_id": "child", "steps": [step]}
    steps = [{**step, "is_copied_context": True}, step]
    runs = runs_of(
        [{"schema_version": "ATIF-v1.7", "session_id": "s", "steps": steps, "subagent_trajectories": [child]}]
    )
    assert [(run.id, [(step.args, step.result) for step in run.steps]) for run in runs] == [
        (id, [({"command": "ls"}, "a.txt")]) for id in ("s", "s/child")
    ]


def span(id, start, attributes, *, parent="", trace="t", scope="", **more):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    times = {"startTimeUnixNano": start * 10**9, "endTimeUnixNano": (start + 2) * 10**9}
    body = {"traceId": trace, "spanId": id, "parentSpanId": parent, "attributes": pairs, **times, **more}
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": [body]}]}]}


def test_each_agent_in_each_trace_is_a_run_however_the_spans_are_mixed(runs_of):
    tool = {"gen_ai.tool.name": "search"}
    records = [
        span("3", 3, tool, parent="side"),
        span("4", 4, tool, trace="u"),
        span("side", 2, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "scout"}, parent="1"),
        span("1", 1, tool),
        span("1", 1, tool),
        span("inner", 1, tool, parent="1"),
    ]
    assert [(run.id, len(run.steps)) for run in runs_of(records)] == [("t", 1), ("t/scout", 1), ("u", 1)]


@pytest.mark.parametrize("own_tree", [False, True])
def test_a_call_that_two_instrumentations_recorded_counts_once_with_what_each_knew(own_tree, runs_of):
    records = [span(name, 0, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}) for name in "ab"]
    for turn in range(3):
        for call in ("x", "y"):
            # They take turns at being first, and only one has the result.
            one = {"gen_ai.tool.name": "search", "gen_ai.tool.call.arguments": call}
            other = {
                "openinference.span.kind": "TOOL",
                "tool.name": "search",
                "input.value": call,
                "output.value": call,
            }
            records.append(span(f"a{turn}{call}", 10 * turn + turn % 2, one, parent="a", scope="genai"))
            tree = "b" if own_tree else "a"
            records.append(span(f"b{turn}{call}", 10 * turn + 1 - turn % 2, other, parent=tree, scope="openinference"))
    (run,) = runs_of(records)
    assert [(step.args, step.result) for step in run.steps] == [("x", "x"), ("y", "y")] * 3


def test_a_reply_that_two_instrumentations_recorded_counts_once_though_its_calls_have_no_ids(runs_of):
    asked = {"gen_ai.completion.0.tool_calls.0.name": "search", "gen_ai.prompt.0.role": "user"}
    asked["gen_ai.prompt.0.content"] = "Find it."
    (run,) = runs_of([span("a", 1, asked, scope="one"), span("b", 2, asked, scope="other", parent="a")])
    assert [step.user for step in run.steps] == [None]


def test_cline_ends_with_its_finishing_tool_and_a_file_is_no_persons_word(read):
    def said(role, text):
        return {"role": role, "content": [{"type": "text", "text": text}]}

    page = "<content><feedback>Nice.</feedback></content>"
    write = f"<write_to_file>\n<path>a.xml</path>\n<content>\n{page}\n</content>\n</write_to_file>"
    records = [
        said("user", "<task>\nWrite it.\n</task>"),
        said("assistant", "I will."),
        said("user", "[ERROR] You did not use a tool in your previous response!"),
        said("assistant", f"Now.\n{write}"),
        said("user", f"[write_to_file for 'a.xml'] Result:\nSaved: {page}"),
        said("assistant", "<attempt_completion>\n<result>\nWritten.\n</result>\n</attempt_completion>"),
    ]
    (run,), problems = read(records)
    assert (run.task, run.steps[0].args, run.final) == ("Write it.", {"path": "a.xml", "content": page}, "Written.")
    assert (problems, run.stops, [step.user for step in run.steps]) == ([], (), [None, None])


def test_qwen_codes_stream_is_named_for_it(runs_of):
    start = {"type": "system", "subtype": "init", "session_id": "s", "qwen_code_version": "0.15.10"}
    assert [run.format for run in runs_of([start, use("a"), result("a")])] == ["Qwen Code"]


@pytest.mark.parametrize(
    ("records", "said"),
    [
        ([use("a"), use("b"), result("a"), use("c")], "no result for 2 of 3 calls"),
        ([{"role": "user", "content": "Go."}, {"role": "assistant", "content": "ls"}], "no tool calls in the conv"),
        ([{"id": "a", "steps": []}, {"id": "b", "steps": [{"tool": "ls", "result": ""}]}], "calls in 1 of 2 conv"),
        ([{"id": "a", "steps": [{"tool": "ls"}, {"tool": "ls"}]}], "all 2 calls have empty results"),
    ],
)
def test_what_a_transcript_lacks_is_said(records, said, read):
    (problem,) = read(records)[1]
    assert said in problem.message
    assert problem.warning


def test_zstd_is_read_in_a_folder_and_damage_to_it_is_said(tmp_path, read):
    lines = (FIXTURES / "codex.jsonl").read_bytes().splitlines(keepends=True)
    frames = zstandard.compress(b"".join(lines[:5])) + zstandard.compress(b"".join(lines[5:]))
    (tmp_path / "whole.jsonl.zst").write_bytes(frames)
    (tmp_path / "cut.jsonl.zst").write_bytes(frames[:20])
    (tmp_path / "damaged.jsonl.zst").write_bytes(frames[:4] + b"\xff" * 40)
    (run,), problems = read(tmp_path)
    assert (run.format, len(run.steps)) == ("Codex", 3)
    assert [problem.path.name for problem in problems] == ["cut.jsonl.zst", "damaged.jsonl.zst"]


def test_spans_without_content_keep_their_errors_and_do_not_look_alike(runs_of):
    raised = [{"name": "exception", "attributes": [{"key": "exception.type", "value": {"stringValue": "KeyError"}}]}]
    tool = {"gen_ai.tool.name": "search"}
    (run,) = runs_of([span("a", 1, tool), span("b", 2, tool), span("c", 9, tool, status={"code": 2}, events=raised)])
    first, second, third = run.steps
    assert first.args != second.args
    assert first.turn == second.turn != third.turn
    assert (third.is_error, third.result) == (True, "KeyError")


@pytest.mark.parametrize(
    ("folder", "format", "steps"),
    [
        ("anthropic-messages", "Anthropic messages", 4),
        ("atif", "ATIF", 38),
        ("claude-code", "Claude Code", 42),
        ("codex", "Codex", 21),
        ("gemini-cli", "Gemini CLI", 14),
        ("mini-swe-agent", "mini-swe-agent", 58),
        ("openai-chat", "OpenAI messages", 30),
        ("openhands", "OpenHands", 14),
        ("otlp", "OTLP", 3),
        ("swe-agent", "SWE-agent", 35),
    ],
)
def test_real_transcripts_are_read(folder, format, steps, runs_of):
    if not os.environ.get("WALLBREAK_DATA"):
        pytest.skip("WALLBREAK_DATA is not set")
    path = Path(os.environ["WALLBREAK_DATA"], "transcripts", folder)
    runs = runs_of(path)
    assert [run.format for run in runs] == [format] * len(list(path.iterdir()))
    assert sum(len(run.steps) for run in runs) == steps
