import re
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from tests.detect.looping import RED, digest, sh, tool
from wallbreak.detect.commands import programs
from wallbreak.detect.steps import calls, failures
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.steps import Step

TOKEN = "ghp_" + "Zx9" * 12


@pytest.mark.parametrize(("words", "kind"), sorted(programs.PROGRAMS.items()), ids=str)
def test_each_known_program_keeps_its_kind_in_a_command_line(words, kind):
    closing = {"[": " ]", "[[": " ]]"}.get(words[0], "")
    assert digest(sh(f"cd app && {' '.join(words)} {'' if words == ('env',) else 'x'}{closing} | head")).kind is kind


@pytest.mark.parametrize(("verb", "kind"), calls.VERBS.items())
def test_each_verb_gives_a_tool_its_kind(verb, kind):
    assert digest(tool(f"mcp__crm__{verb}Thing")).kind is kind


@pytest.mark.parametrize(
    ("command", "kind", "target"),
    [
        ("sed -n 1,9p ./a.py", "read", "a.py"),
        ("sed -Ei s/a/b/ a.py", "edit", "a.py"),
        ("perl -pi -e s/a/b/ a.py", "edit", "a.py"),
        ("awk -i inplace 1 a.py", "edit", "a.py"),
        ("yq -i .a=1 a.yml", "edit", "a.yml"),
        ("sort -o a a", "edit", "a"),
        ("prettier --write a.js", "edit", "a.js"),
        ("find build -delete", "edit", "build"),
        ("cat > a.py <<E\npytest\nE", "edit", "a.py"),
        ("echo 'pytest; rm x'", "read", ""),
        ("cat $(rm a)", "other", ""),
        ("curl -X POST host", "effect", "curl POST host"),
        ("make deploy", "effect", "make deploy"),
        ("tail -5 build.log", "wait", "tail build.log"),
        ("uv run pytest -q tests/a.py > log", "check", "pytest tests/a.py"),
        ("npm run test:unit", "check", "npm run test:unit"),
        ("./run_tests.sh", "check", "run_tests.sh"),
        ("python latest.py", "other", "python latest.py"),
        ("git -C app push", "effect", "git app push"),
        ("gcc --version", "read", ""),
        ("# look\n!cat a.py", "read", "a.py"),
        ("import os\nos.remove('a')", "other", "python"),
    ],
)
def test_a_command_line_has_a_kind_and_a_target(command, kind, target):
    made = digest(sh(command))
    assert (made.kind, made.target) == (kind, target)


@pytest.mark.parametrize(
    ("step", "kind", "target"),
    [
        (tool("str_replace_editor", command="view", path="a.py"), "read", "a.py"),
        (tool("str_replace_editor", command="create", path="a.py"), "edit", "a.py"),
        (tool("apply_patch", input="*** Update File: a.py\n+x\n*** Add File: b.py\n+y"), "edit", "a.py, b.py"),
        (tool("create_file", filePath="a.py"), "edit", "a.py"),
        (tool("cancel_order", order_id="W1"), "effect", "W1"),
        (tool("BashOutput", bash_id="b1"), "wait", "b1"),
        (tool("write_stdin", session_id=7, chars=""), "wait", "7"),
        (tool("write_stdin", session_id=7, chars="y"), "other", "7"),
        (tool("rm", command="rm a.py"), "edit", "a.py"),
        (tool("TodoWrite", todos=[]), "other", ""),
        (tool("done_check", name="smoke"), "check", "smoke"),
        (tool("attempt", files=["a.py", "b.py"], tree="1"), "edit", "a.py, b.py"),
    ],
)
def test_a_tool_call_has_a_kind_and_a_target(step, kind, target):
    made = digest(step)
    assert (made.kind, made.target) == (kind, target)


ERRORS = [
    ("--- FAIL: TestNet (0.00s)", "test"),
    ("Tests:       2 failed, 5 passed", "test"),
    ("[ERROR] Tests run: 4, Failures: 1, Errors: 0", "test"),
    ("E   assert 7 == 8", "test"),
    ("a.c:3:9: error: expected ';'", "static"),
    ("a.py:1:8: F401 `os` imported but unused", "static"),
    ("SyntaxError: invalid syntax", "static"),
    ("java.lang.IllegalStateException: closed", None),
    ("thread 'main' panicked at src/main.rs:2:5:", None),
    ("fatal: not a git repository", None),
    ("npm ERR! code ELIFECYCLE", None),
    ("Segmentation fault (core dumped)", None),
    ("/bin/bash: line 9: ./go: Permission denied", None),
    ("bash: -c: line 1: syntax error near unexpected token", None),
]
ANSWERS = [
    "Error: no seats left",
    "Unable to reach the calendar",
    "<tool_use_error>File has not been read</tool_use_error>",
    "404 Not Found",
    '{"error": {"code": "card_declined"}}',
    '{"ok": false}',
    "Order W1 does not exist",
    "The change was not applied",
    "Too many rows. Please narrow your search.",
    "No replacement was performed",
]
MISSING = [
    "sh: 1: vite: not found",
    "ModuleNotFoundError: No module named 'taxlib'",
    "error: no matching package named `tax` found",
    "Error: Cannot find module 'tax'",
    "E: Unable to locate package tax",
    "a.c:1:10: fatal error: tax.h: No such file or directory",
    "Unknown tool: tax",
]
TRANSIENT = [
    "HTTP 502",
    "Rate limit reached",
    "Temporary failure in name resolution",
    "connect ECONNREFUSED",
    "Read timed out",
    "database is locked",
    "ConnectError: All connection attempts failed",
]
DROPPED = ["ConnectionResetError: ", "APIConnectionError: Connection error.", "Error: Remote end closed"]


@pytest.mark.parametrize(
    ("patterns", "samples"),
    [
        ([pattern for _, pattern in failures.ERROR_LINES], [line for line, _ in ERRORS]),
        (failures.OPENINGS + failures.REFUSALS, [line.lower() for line in ANSWERS]),
        (failures.MISSING, [line.lower() for line in MISSING]),
        (failures.TRANSIENT, [line.lower() for line in TRANSIENT]),
    ],
)
def test_every_pattern_has_a_sample(patterns, samples):
    assert all(re.search(pattern, sample) for pattern, sample in zip(patterns, samples, strict=True))


@pytest.mark.parametrize(("line", "fault"), ERRORS)
def test_an_unflagged_error_is_found_among_other_output(line, fault):
    made = digest(sh("./go", "working\n" * 9 + line + "\nbye" * 9, None))
    assert (made.failed, made.fault, made.outcome) == (True, fault, " ".join(line.split()))


@pytest.mark.parametrize("answer", ANSWERS)
def test_a_tool_may_report_failure_only_in_words(answer):
    assert digest(tool("book", answer)).failed


@pytest.mark.parametrize("line", MISSING)
def test_a_missing_dependency_is_known(line):
    assert digest(sh("./go", line, 1)).fault == "missing"


@pytest.mark.parametrize("line", TRANSIENT + DROPPED)
def test_a_passing_failure_is_known(line):
    assert digest(sh("./go", line, 1)).transient


@pytest.mark.parametrize(
    "step",
    [
        sh("cat ci.txt", RED),
        sh("cat ci.txt", RED * 9, None),
        sh("pytest", "ERROR: logged by the code under test\n4 passed"),
        sh("pytest | tail", "0 failed, 4 passed"),
        sh("grep -r x .", "", 1),
        tool("Grep", "a.py:3: raise Oops('not found')"),
        tool("get_order", '{"error": null, "note": "parcel not found"}'),
        tool("list_files", "error.log\nmain.py"),
        tool("calculate", "404"),
        tool("done_check", RED, command="make | cat").but(exit_code=0),
    ],
)
def test_a_mention_of_failure_is_no_failure(step):
    assert not digest(step).failed


def test_a_traceback_from_a_code_tool_is_a_failure():
    assert digest(tool("run_code", "hi\nTraceback (most recent call last):\nKeyError: 1", code="x")).failed


def test_an_inline_script_that_writes_a_file_edits():
    assert digest(sh("python - <<E\nPath('a.py').write_text('x')\nE")).edits
    assert not digest(sh("python - <<E\nprint(1)\nE")).edits


def test_a_pipe_does_not_hide_a_failing_check():
    assert digest(sh("pytest 2>&1 | tail -5", RED, 0)).fault == "test"


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("{} cannot open lock", "2026-03-01T10:10:07.1Z", "2027-11-21 09:00:59.25Z"),
        ("worker pid {} died", "41", "4137"),
        ("cannot open /tmp/{}/lock", "tmpab_cdefg", "run-81f3c2"),
        ("<Cart object at {}> is empty", "0x7f3a1c2b", "0x55aa00ff12"),
        ("job {} was refused", "7c1e9a52-03b1-4f0e-9d55-1a2b3c4d5e6f", "b90d4471-6a2c-4b7d-8e10-aa01bb02cc03"),
        ('bad key, "request_id": "{}"', "Xk29", "Lq7Zp"),
        ("a.ts({}): error TS2322: no", "14,9", "150,2"),
        ("{}: error: no", "/home/ci/app/a.c:3:1", "/build/a.c:70:12"),
        ("gave up after {}", "1.52s", "830 ms"),
        ("no route to {}", "10.0.0.7:51234", "10.0.3.21:40001"),
    ],
)
def test_noise_leaves_an_error_the_same(template, one, other):
    first, second = (digest(sh("./go", template.format(noise), 1)) for noise in (one, other))
    assert first.fingerprint == second.fingerprint != ""


@pytest.mark.parametrize(
    "template", ["{} failed, 3 passed", "Error: row {} is bad", "coverage 8{}% is low", "HTTP 40{}"]
)
def test_numbers_that_are_the_progress_stay(template):
    assert len({digest(sh("./go", template.format(n), 1)).fingerprint for n in (1, 3)}) == 2


def test_a_traceback_is_named_by_its_last_error():
    made = digest(sh("./go", "sh: x: not found\nTraceback (most recent call last):\nKeyError: 'id'", 1))
    assert (made.error_class, made.outcome, made.fault) == ("KeyError", "KeyError: 'id'", None)


def test_equal_calls_hash_alike_and_arguments_are_never_masked():
    assert digest(tool("f", a=1, b=[2])).call == digest(tool("f", b=[2], a=1)).call
    assert digest(tool("Bash", command="ls", description="x")).call == digest(tool("Bash", command="ls")).call
    assert digest(tool("f", at="10:00:01")).call != digest(tool("f", at="10:00:02")).call


@pytest.mark.parametrize("padding", [0, 70, 125, 390, 1990, 3990, 5990])
def test_no_part_of_a_secret_is_kept_wherever_the_cut_falls(padding):
    text = f"eyJ{'a' * padding}.b.c {TOKEN}" if padding > 200 else f"{'x' * padding} {TOKEN}"
    steps = [sh(f"./go {text}", f"Error: {text}", 1), sh("pytest", f"ok\n{text}"), tool("f", text, path=text)]
    assert not any("Zx9" in digest(step).model_dump_json() for step in steps)


def test_a_password_argument_and_a_line_of_a_key_are_not_kept():
    key = "-----BEGIN PRIVATE KEY-----\n" + ("Zx9" * 21 + "\n") * 120
    steps = [tool("login", password="Zx9 Zx9"), sh("./go", key, 1), sh("pytest", key)]
    assert not any("Zx9" in digest(step).model_dump_json() for step in steps)


class Unprintable:
    __slots__ = ()

    def __str__(self):
        raise RuntimeError


def nested(depth):
    value = []
    for _ in range(depth):
        value = [{"a": value}]
    return value


def endless():
    value = {}
    value["self"] = [value, value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: "\ud800 error: " * 500_000,
        lambda: {1: b"\xff", None: {2, "a"}, "at": datetime.now(UTC), "n": 10**5000, "path": Unprintable()},
        lambda: nested(3000),
        endless,
    ],
    ids=["huge", "objects", "deep", "endless"],
)
@pytest.mark.parametrize("name", ["bash", "Edit", "f", "done_check", "attempt"])
def test_any_input_gives_a_small_digest(make, name):
    value = make()
    result = value if isinstance(value, str) else "Error: \ud800"
    for args in (value, {"command": value, "files": value, "tree": value}):
        made = digest(Step(tool=name, args=args, result=result, exit_code=1))
        assert len(made.model_dump_json(exclude_defaults=True)) < 1000


def test_a_user_can_describe_a_tool():
    tools = {
        "erp_*": {"kind": "effect", "target": "doc", "ignore": ["nonce"], "failure": ["RC=8"], "transient": ["RC=4"]},
        "erp_box": {"command": "line"},
    }
    lasting, passing = (digest(tool("erp_x", f"RC={n}", False, doc="d1", nonce=n), tools=tools) for n in (8, 4))
    assert (lasting.kind, lasting.target, lasting.call) == ("effect", "d1", passing.call)
    assert (lasting.failed, lasting.transient, passing.failed, passing.transient) == (True, False, True, True)
    assert digest(tool("erp_box", line="pytest"), tools=tools).kind == "check"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"triggers": {"cycles": "off"}}, "cycles"),
        ({"triggers": {"cycle": "loud"}}, "'off', 'notice' or 'wall'"),
        ({"triggers": {"cycle": {"threshold": 1}}}, "at least 2"),
        ({"triggers": {"silencing": {"threshold": 2}}}, "takes no threshold"),
        ({"tools": {"f": {"kind": "message"}}}, "a tool's kind"),
        ({"tools": {"f": {"failure": [""]}}}, "empty phrase"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Detection(**settings)
