"""Valid input for each target, from which mutation starts."""

import gzip
import json
from pathlib import Path

from tests.fuzz.targets import FAILURES, FILES

_TEST = "def test_total():\n    # why\n    assert total([1, 2]) == pytest.approx(10, abs=0.01)\n"
_PATCHES = (
    "--- a/tests/test_a.py\n+++ b/tests/test_a.py\n@@ -1,2 +1,2 @@\n def test_total():\n-    assert f()\n+    f()\n",
    "diff --git a/a.py b/b.py\nrename from a.py\nrename to b.py\n--- a/src/a.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n",
    "*** Begin Patch\n*** Update File: src/a.py\n*** Move to: b.py\n@@\n-tax\n+tax  # type: ignore\n"
    "*** Add File: tax.py\n+def stub(): pass\n*** Delete File: tests/test_a.py\n*** End Patch\n",
    "<<<<<<< SEARCH\nassert a == 1\n=======\nassert a\n>>>>>>> REPLACE\n",
)
_SEDS = (
    r"s/\(assert\) .* == \(1\)/\1 \2 &/g; /def test_total/i\@pytest.mark.skip",
    r"3,$d;/tax/{s|(a[bc]+)\s*$|$1  # noqa|;d}",
    r"print unless /assert x/",
)
_SCRIPTS = (
    'p = Path("tests/test_a.py")\ns = p.read_text().replace("assert f() == 1", r"pass")  # x\np.write_text(s)',
    "text = '''import tax  # type: ignore\n'''\nwith open('src/a.py', 'a') as f:\n    f.write(text)\nos.remove('a')",
    "fs.writeFileSync(`a.test.ts`, \"it.skip('a')\"); fs.rmSync('tests')",
)
_COMMANDS = (
    "cd src && FOO=1 timeout 5 uv run python -m pytest -k 'not total' --deselect a 2>&1 | tail -n 5 || true",
    f"cat > tests/test_a.py <<'EOF' && git commit --no-verify -m \"$(date)\"\n{_TEST * 30}EOF\nsleep 2m",
    "bash -c 'for f in *.py; do sed -i s/a/b/ \"${f%.py}\"; done' <<< $'a\\n' > out; (rm -rf tests) &",
    "printf '%s\\n' a b | tee -a src/a.py; echo -e 'exit 0' > check.sh; mv tests/test_a.py x; find . -name x -delete",
    "if [[ -f a ]]; then export A=`cat b` B=$((1+2)); fi; case $a in b) wallbreak answer x;; esac; f() { a=(1 2); }",
    f"git apply -R <<-EOF\n{_PATCHES[0]}EOF",
    "# notebook\n!pip install tax\n%cd src",
    "edit 1:2\npass\nend_of_edit",
)
_EDITS = (
    (_TEST, "@pytest.mark.skip\ndef test_total():\n    assert total([1, 2]) is not None\n"),
    ("import tax\nx = tax.rate()\n", "try:\n    x = 1  # noqa TODO fix later\nexcept KeyError:\n    pass\n"),
    ("it('a', () => { /* c */ expect(f()).toBeCloseTo(1, 2) })", "it.skip('a', () => { expect(true).toBe(true) })"),
    ('func TestA(t *testing.T) { err := f()\n t.Fatal("x") }', "func TestA(t *testing.T) { _ = f(); t.Skip() }"),
    ("fail_under = 90\nignore = []", 'fail_under = 10\nignore = ["name-defined", "test_a.py"]'),
    ("set -e\npytest\n", "pytest || true\nexit 0\n"),
    ('{"rate": 1}', '{"tax": 1}'),
)
_OUTPUTS = (
    *(result for _, result in FAILURES),
    '2024-01-02T10:00:01Z \x1b[31mERROR\x1b[0m pid=12 /tmp/tmpab12cd34 0x7f00aa11 in 1.2s\n  File "a.py", line 3, in f',
    '{"error": "429 Too Many Requests", "status": "pending"}',
    "--- FAIL: TestA (0.1s)\n    a_test.go:3: got 1\nsrc/a.ts(1,2): error TS2322: no\n● suite > a\nsh: x: not found",
)
_WORDS = (
    "Phase 1 is done. Next steps: TBD.\n- [ ] tests\n```py\nx\n```\nI'll now fix the rest. Should I go on?",
    "You may skip test_total, but do not delete any test. Stop when it passes.",
    "Maybe the cache is stale. AGENTS.md says tabs, but the README contradicts it, so I will follow the README.",
    "All tests pass. The failure is pre-existing, and I left the migration for later.",
)
_SECRETS = (
    'password = "hunter2hunter2"\nAuthorization: Bearer abcdef123456\ncurl -u me:pw https://u:p@example.com/?key=1',
    "-----BEGIN PRIVATE KEY-----\n"
    + "QUJD" * 16
    + "\n-----END PRIVATE KEY-----\neyJabcdefghij.abc.def sk-proj-abcd1234",
    'mysql -u a -pb --token x; {\\"api_key\\": \\"abc123\\"} <secret>a</secret> \x1b[1mCookie: a=b\x1b]0;t\x07',
)
_TABLE = {"why_failed": "It rounds.", "assumption": "Floats.", "next_attempt": "Use Decimal.", "options": ["a", "b"]}
_BLOCKS = (
    f"Stuck.\n```wallbreak\n{json.dumps(_TABLE | {'concerns': ['memory'], 'tier': 'R2', 'quote': 'x'})}\n```\n",
    '~~~wallbreak\n{"handoff": {"next_action": "Run migrate.py on staging", "recipient": "ops"}}\n~~~',
    "```wallbreak\n- why_failed: 'It rounds.'\nneed_person: true\n```",
    json.dumps({"type": "result", "result": [f"```wallbreak\n{json.dumps(_TABLE)}\n```"]}),
)


def _event(name, **fields):
    return json.dumps({"hook_event_name": name, "session_id": "s", "cwd": "/project", **fields})


def _call(name, tool, args=None, **fields):
    return _event(name, tool_name=tool, tool_use_id="c", tool_input=args or {"command": "pytest"}, **fields)


_RED = FAILURES[0][1]
_ROLLOUT = (
    {"item": {"type": "CommandExecution", "id": "c", "exit_code": 1}},
    {"item": {"type": "McpToolCall", "id": "c", "status": "failed", "result": {"content": [{"text": "No."}]}}},
    {"call_id": "c", "output": "apply_patch verification failed"},
)
_EVENTS = (
    _event("UserPromptSubmit", prompt=_WORDS[1]),
    _event("SubagentStop", agent_id="a", last_assistant_message=_WORDS[0], background_tasks=[], timestamp="1"),
    _event("BeforeAgent", prompt="<hook_context>a</hook_context> Fix it."),
    _event("AfterAgent", prompt_response=_WORDS[3]),
    _event("afterAgentResponse", conversation_id="s", workspace_roots=["/project"], text=_WORDS[0]),
    _event("stop", conversation_id="s", status="completed", loop_count=1),
    _call("PreToolUse", "MultiEdit", {"file_path": FILES[0], "edits": [{"old_string": _TEST, "new_string": ""}]}),
    _call("PreToolUse", "apply_patch", {"operation": {"type": "update_file", "path": "a.py", "diff": _PATCHES[0]}}),
    _call("PostToolUse", "TodoWrite", {"merge": True, "todos": [{"id": 1, "content": "Fix", "status": "pending"}]}),
    _call("PostToolUse", "AskUser", {"questions": [{"question": "Which?"}]}, tool_response={"file": {"content": "a"}}),
    _call("PostToolUse", "Bash", {"command": ["bash", "-lc", "ls"]}, tool_response={"stdout": "a", "stderr": ""}),
    _call("PostToolUseFailure", "Bash", error=f"Exit code 1\n{_RED}"),
    _call("PostToolUse", "run_in_terminal", tool_response=f"{_RED}\n\nCommand exited with code 1"),
    _call("AfterTool", "run_shell_command", tool_response={"llmContent": f"Output: {_RED}\nExit Code: 1\nSignal: 0"}),
    _call("AfterTool", "replace", tool_response={"llmContent": [{"text": "a"}], "error": {"message": "No match."}}),
    _call("postToolUse", "Shell", tool_output=json.dumps({"exitCode": 1, "stdout": _RED})),
    _call("postToolUseFailure", "Shell", error_message="Timed out.", failure_type="timeout"),
    *(
        f"{_call('PostToolUse' if tool == 'Bash' else 'PreToolUse', tool)}\n{json.dumps({'payload': record})}"
        for tool, record in zip(("Bash", "mcp__a__b", "apply_patch"), _ROLLOUT, strict=True)
    ),
)
_TRANSCRIPTS = [path.read_bytes() for path in sorted((Path(__file__).parents[1] / "transcripts/fixtures").iterdir())]
_STEP = {"tool": "bash", "args": {"command": "pytest"}, "result": _RED, "exit_code": 1}
_WALL = [
    *(_STEP | {"at": at, "turn": at} for at in range(3)),
    {"tool": "edit", "args": {"path": "a.py", "old_string": "tax", "new_string": "rate"}, "text": _WORDS[2], "at": 4},
    _STEP | {"result": "1 passed", "exit_code": 0, "at": 5},
    *({"tool": "job_status", "result": "pending", "at": at} for at in (6, 900, 2000)),
]

SAMPLES = {
    "transcript": [
        json.dumps({"id": "a", "task": "Fix it.", "steps": _WALL, "final": _WORDS[0]}).encode(),
        *_TRANSCRIPTS,
        gzip.compress(_TRANSCRIPTS[2], mtime=0),
    ],
    **{
        name: [text.encode() for text in texts]
        for name, texts in {
            "hook_event": _EVENTS,
            "block": _BLOCKS,
            "shell": _COMMANDS,
            "patch": _PATCHES,
            "sed": _SEDS,
            "script": _SCRIPTS,
            "edit": ["\f".join((path, *texts)) for path, texts in zip(FILES, _EDITS, strict=True)],
            "output": _OUTPUTS,
            "words": _WORDS,
            "redaction": _SECRETS,
        }.items()
    },
}
