"""Input that once crashed a parser, ran for hours or took gigabytes. Past a hang, the suite's own timeout ends it."""

import json
import tracemalloc

import pytest

from tests.fuzz.targets import TARGETS

MB = 1 << 20
DEEP = "[" * 100_000


def event(name, tool, **fields):
    return json.dumps({"hook_event_name": name, "session_id": "s", "tool_name": tool, "tool_use_id": "c", **fields})


FOUND = {
    "one long word in a stub": ("edit", "a.pyi\f\f" + "a" * (MB // 4)),
    "a script of blank lines": ("edit", ".ci/a.sh\f\f" + "\n" * (MB // 2)),
    "an exit code of 5,000 digits": (
        "hook_event",
        event("AfterTool", "run_shell_command", tool_response={"llmContent": "Output: a\nExit Code: " + "9" * 5000}),
    ),
    "a todo of control codes": (
        "hook_event",
        event("PostToolUse", "TodoWrite", tool_input={"todos": [{"content": "\0", "status": "pending"}]}),
    ),
    "a turn that is no name": ("transcript", json.dumps({"steps": [{"tool": "ls", "turn": "\0" * 40_000}]})),
    "deep JSON in Cursor's output": ("hook_event", event("postToolUse", "Shell", tool_output=DEEP)),
    "deep JSON in Codex's transcript": ("hook_event", f'{event("PostToolUse", "Bash")}\n["c", {DEEP}'),
}
MULTIPLIED = {
    "the mark of a lifted here-document": "echo " + "a\ue0000\ue000 " * 1000 + "; cat",
    "one text written to many files": "cat " + " ".join(f"> a{number}.py" for number in range(256)),
}


@pytest.mark.parametrize("name", FOUND)
def test_it_is_read(name):
    target, text = FOUND[name]
    TARGETS[target](text.encode())


def test_two_long_runs_with_one_id_stay_apart():
    call = {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": "c", "name": "ls", "input": {}}]}}
    both = ({"sessionId": "s/a"}, {"sessionId": "s", "parent_tool_use_id": "a"})
    data = "\n".join(json.dumps(call | whose) for whose in both * 4).encode()
    for padding in (b"", b"\n"):  # One of the two lengths is read in parts.
        TARGETS["transcript"](data + padding)


@pytest.mark.parametrize("name", MULTIPLIED)
def test_a_command_line_does_not_multiply_its_here_document_in_memory(name):
    tracemalloc.start()
    try:
        TARGETS["shell"](f"{MULTIPLIED[name]} <<EOF\n{'x' * (MB // 4)}\nEOF\n".encode())
        assert tracemalloc.get_traced_memory()[1] < 32 * MB
    finally:
        tracemalloc.stop()
