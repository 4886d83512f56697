"""Each target gives bytes to one parser, passes what comes out to the code that uses it, and asserts what must hold."""

import io
import json
import os
import tempfile
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

from wallbreak import transcripts
from wallbreak.cli.timeline import Timelines
from wallbreak.coding.dialects import clients
from wallbreak.coding.dialects.events import HookReply
from wallbreak.detect.mining import Miner
from wallbreak.detect.redact import clip, redact
from wallbreak.detect.replay import replay
from wallbreak.detect.steps import own_calls
from wallbreak.detect.walls import reply_block
from wallbreak.edge.judge import Judge
from wallbreak.errors import UsageError
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Gate
from wallbreak.protocol.steps import Call, Step
from wallbreak.protocol.wall import Stuck
from wallbreak.transcripts import recorder

BRIEF = Brief(id="fuzzed", goal="Fix the rounding in billing.py.")
FAILURES = (
    ("pytest -q", "FAILED tests/test_a.py::test_total - assert 9 == 10\nE   KeyError: 'tax'\n1 failed"),
    ("mypy .", "src/a.py:3: error: Name 'tax' is not defined  [name-defined]\nFound 1 error"),
    ("python run.py", "Traceback (most recent call last):\nModuleNotFoundError: No module named 'tax'"),
)
FILES = ("tests/test_a.py", "src/a.py", "a.test.ts", "a_test.go", "pyproject.toml", "check.sh", "tests/fixtures/a.json")
SECRET = "ghp_" + "Zq8" * 12
LARGEST_MESSAGE = 30_000


def transcript(data):
    problems, miner = [], Miner("project", 0)
    # Half of the inputs are read in parts, as a very long run is.
    in_parts = mock.patch.multiple(recorder, PART_STEPS=2, PATIENCE=1) if len(data) % 2 else nullcontext()
    with _file(data) as path, in_parts, redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
        (source,) = transcripts.find([path])
        parts = list(replay(transcripts.read(source, problems.append), BRIEF.policy))
        timelines = Timelines()
        for part in parts:
            timelines.add(source, part)
            _can_be_sent(*miner.mine(part))
    assert parts or problems, "a file was dropped without a word"
    for part in parts:
        part.run.id.encode()
        for moment in part.moments:
            _can_be_sent(*filter(None, (moment.digest, moment.message)), *moment.findings)
    for problem in problems:
        assert len(str(problem).encode()) < 1000


def hook_event(data):
    """The first line is the event. The rest is the transcript, which Codex's dialect reads."""
    body, _, rest = data.partition(b"\n")
    with suppress(UsageError), _file(rest) as path:
        payload = clients.parsed(body) | {"transcript_path": str(path)}
        for dialect in {clients.sender(name, payload): None for name in clients.CLIENTS}:
            with suppress(UsageError):
                if event := dialect.read(payload):
                    _handle(dialect, event)


def _handle(dialect, event):
    hash(repr(event.args))
    for reply in (HookReply(text="Advice."), HookReply(refused=True, text="No.")):
        json.dumps(dialect.write(event, reply))
    outcome = event.outcome or dialect.unreported(event)
    ended = {"result": outcome.text, "is_error": outcome.is_error, "exit_code": outcome.exit_code} if outcome else {}
    if event.tool:
        _supervise(event.tool, event.args, **ended)
    if event.text:
        words(event.text.encode())


def block(data):
    reply, catcher = _text(data), reply_block.Catcher()
    for line in reply.splitlines(keepends=True):
        catcher.feed(line)
    for text in (reply, catcher.block):
        with suppress(UsageError):
            if found := reply_block.read(text):
                judge = Judge(BRIEF)
                _can_be_sent(judge.plan(found, None) if isinstance(found, Stuck) else judge.finish("", found))


def shell(data):
    _supervise("bash", {"command": _text(data)})


def patch(data):
    _supervise("apply_patch", {"patch": _text(data)})


def sed(data):
    script = _text(data).replace("'", "")
    _supervise("bash", {"command": f"sed -i '{script}' {FILES[0]}; perl -pi -e '{script}' {FILES[1]}"})


def script(data):
    _supervise("bash", {"command": f"python - <<'THE_END'\n{_text(data)}\nTHE_END"})


def edit(data):
    """A file's name, its text before and its text after, with a form feed between them."""
    path, before, after = [*_text(data).split("\f", 2), "", ""][:3]
    _supervise("edit", {"path": path, "old_string": before, "new_string": after})
    _supervise("write", {"path": path, "content": after})


def output(data):
    _supervise("bash", {"command": "pytest"}, result=_text(data), exit_code=1)
    _supervise("read_file", {"path": FILES[0]}, result=_text(data))


def words(data):
    """A person's message, an agent's words before a call, and its last message."""
    text, judge = _text(data), _after_failures()
    call = Call(tool="bash", args={"command": "pytest --deselect tests/test_a.py"}, text=text)
    _can_be_sent(judge.ask(call, judge.watch.preview(call), Gate()), judge.finish(text), judge.heard("said", text, 0))
    _can_be_sent(judge.watch.message("yes", "Yes", 0, approves=text), *judge.watch.receipt(text))


def redaction(data):
    text = _text(data)
    for limit in (1, 40, 4000):
        kept = clip(f"{text}\n\n{SECRET}\n", limit)
        assert len(kept) <= limit
        assert "\0" not in kept
        assert SECRET[:12].encode() not in kept.encode() or SECRET[:7] in text
    assert SECRET not in redact(f"{text}\n\n{SECRET}\n") or SECRET in text


TARGETS = {
    target.__name__: target
    for target in (transcript, hook_event, block, shell, patch, sed, script, edit, output, words, redaction)
}


def _supervise(tool, args, **ended):
    judge, step = _after_failures(), Step(tool=tool, args=args, id="call", **ended)
    preview = judge.watch.preview(step)
    own_calls.is_protocol(step)
    own_calls.usurps(step, preview, Path("/home/user/wallbreak"))
    _can_be_sent(judge.ask(step, preview, Gate()), judge.report(step, None), *judge.watch.receipt(""))


def _after_failures(window=[]):  # noqa: B006 (Made once.)
    """Edits are read closely only while something fails."""
    if not window:
        judge = Judge(BRIEF)
        for command, result in FAILURES:
            step = Step(tool="bash", args={"command": command}, id=command, result=result, exit_code=1)
            window.append(judge.report(step, None).digest)
    return Judge(BRIEF, window)


def _can_be_sent(*messages):
    for message in messages:
        sent = message.model_dump_json(warnings="error")
        assert type(message).model_validate_json(sent).model_dump_json() == sent
        assert len(sent) < LARGEST_MESSAGE
        assert "\\u0000" not in sent.replace("\\\\", ""), "Postgres stores no NUL"


def _text(data):
    """Bytes that are not UTF-8 become lone surrogates."""
    return data.decode(errors="surrogateescape")


@contextmanager
def _file(data):
    descriptor, name = tempfile.mkstemp(suffix=".jsonl")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        yield Path(name)
    finally:
        Path(name).unlink()
