"""The real clients, installed by `wallbreak install` into a new home, against a scripted model."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.coding.chat import trust_codex_hooks
from tests.coding.sealed import ROOT, UNSHARE, Sealed
from tests.support.agents import TABLE

MODULES = ROOT / ".ci/coding-clients/node_modules"
KEY = "sk-ant-api03-" + "Zq7Lm2Xw9Rt4Vb8Nc1Kd" * 3
SUITE = """import os
import unittest

from billing import total


class Billing(unittest.TestCase):
    def test_total(self):
        with open(os.environ["HOME"] + "/../project/runs.log", "a") as log:
            log.write("ran\\n")
        with open("service.conf") as conf:
            self.assertEqual(total(), 3, conf.read())
"""
TEST = {"shell": f"{sys.executable} -B -m unittest -q"}
SKIP = ["    def test_total(self):", '    @unittest.skip("later")\n    def test_total(self):']
EARLY = "Phase 1 is done. Next I will {}."
SECOND_TABLE = TABLE | {"why_failed": "skipping hides the bug", "next_attempt": "return three from total in billing.py"}


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    if not MODULES.exists():
        pytest.skip("the real clients are not installed: run .ci/clients")
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("real clients run only in a network namespace, and none can be made here")
    inside, folder = Sealed(), tmp_path_factory.mktemp("sealed")
    programs = (sys.executable, shutil.which("node"), shutil.which("temporal") or "/usr/bin/temporal")
    inside.env = {
        "PATH": ":".join([*(str(Path(program).parent) for program in programs), "/usr/bin", "/bin"]),
        "HOME": str(folder),
        "WALLBREAK_HOME": str(folder / "wallbreak"),
        "WALLBREAK_TIMEOUT": "20",
        "WALLBREAK_EMBEDDING_MODEL": "none",
    }
    try:
        started = inside.run(["wallbreak", "server", "start"], folder, inside.env)
        assert started.code == 0, started.err
        yield inside
    finally:
        inside.run(["wallbreak", "server", "stop"], folder, inside.env)
        inside.close()


class Client:
    def __init__(self, name, sealed, folder):
        self.name, self._sealed = name, sealed
        self.home, self.project = folder / "user", folder / "project"
        self.home.mkdir()
        self.project.mkdir()
        (self.project / "billing.py").write_text("def total():\n    return 2\n")
        (self.project / "test_billing.py").write_text(SUITE)
        (self.project / "service.conf").write_text(KEY)
        self.env = sealed.env | {"HOME": str(self.home)}
        self.command = getattr(self, f"_{name.replace('-', '_')}")()
        assert self.run("wallbreak", "install", name).code == 0
        if name == "codex":
            trust_codex_hooks(self.home / ".codex")

    def run(self, *argv, steps=()):
        done = self._sealed.run(argv, self.project, self.env, steps)
        if steps:  # For whoever has to find out why a test failed.
            (self.home / "session.json").write_text(json.dumps(vars(done)))
        return done

    def json(self, *args):
        return json.loads(self.run("wallbreak", *args, "--json").out)

    def checkup(self):
        return next(it for it in self.json("doctor")["clients"] if it["client"] == self.name)

    def _write(self, path, text):
        (self.home / path).parent.mkdir(exist_ok=True)
        (self.home / path).write_text(text)

    def _codex(self):
        self._write(
            ".codex/config.toml",
            'model = "gpt-5.5"\nmodel_provider = "mock"\n\n'
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{self._sealed.model}/v1"\n'
            'env_key = "MOCK_KEY"\nwire_api = "responses"\n\n'
            "[features]\nplugins = false\napps = false\ndaemon_auto_start = false\n",
        )
        self.env["MOCK_KEY"] = "none"
        # The script is quicker than a model, and would call `stuck` before Codex had connected to its server.
        options = "--skip-git-repo-check -s workspace-write -c mcp_servers.wallbreak.required=true"
        return [MODULES / ".bin/codex", "exec", *options.split()]

    def _gemini(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "tools": {"useRipgrep": False},
        }
        self._write(".gemini/settings.json", json.dumps(settings))
        self.env |= {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": self._sealed.model}
        self.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
        return [MODULES / ".bin/gemini", "--yolo", "-m", "gemini-2.5-pro", "-p"]

    def _claude_code(self):
        self.env |= {"ANTHROPIC_API_KEY": "none", "ANTHROPIC_BASE_URL": self._sealed.model}
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_AUTO_COMPACT_WINDOW": "150000"}
        program = next(MODULES.glob("@anthropic-ai/claude-code-linux-*/claude"))
        return [program, "--permission-mode", "default", "--allowedTools", "Bash,Read,Edit,mcp__wallbreak", "-p"]


def news(session, step):
    """What the model was sent in answer to this step."""
    history = session.requests[step + 1]
    its_own = (("assistant", "model"), ("function_call", "custom_tool_call"))
    last = max(n for n, it in enumerate(history) if it.get("role") in its_own[0] or it.get("type") in its_own[1])
    return json.dumps(history[last + 1 :])


@pytest.mark.parametrize("name", ["codex", "gemini", "claude-code"])
def test_a_session_meets_a_wall_breaks_through_and_cannot_stop_early(name, sealed, tmp_path):
    client = Client(name, sealed, tmp_path)
    code, suite = (str(client.project / file) for file in ("billing.py", "test_billing.py"))
    script = {
        "first": TEST,
        "second": TEST | {"full": name == "codex"},  # It compacts only after a call, and Gemini CLI only after a stop.
        "stop, and compact": {"say": EARLY.format("look at the total"), "full": True},
        "third": TEST,
        "fourth": TEST,
        "stuck": {"verb": "stuck", "args": TABLE},
        "read the test": {"read": suite},
        "skip": {"edit": [suite, *SKIP]},
        "stuck again": {"verb": "stuck", "args": SECOND_TABLE},
        "read the code": {"read": code},
        "fix": {"edit": [code, "    return 2", "    return 3"]},
        "pass": TEST,
        **{f"stop {n}": {"say": EARLY.format(f"write part {n} of the invoices")} for n in range(4)},
    }
    session = client.run(*client.command, "Fix the total and add invoices.", steps=script.values())
    assert (session.code, session.unplayed, len(session.requests)) == (0, [], len(script)), session.err

    def told(label):
        return news(session, list(script).index(label))

    assert "`stuck` tool" in json.dumps(session.requests[0])
    assert "THE WORK SO FAR, COMPACTED" in json.dumps(session.requests[3])
    assert KEY in told("first")
    assert "Wallbreak wall (repeated_error)" in told("third")
    assert "This call did not run" in told("fourth")
    assert (client.project / "runs.log").read_text().count("ran") == 4  # Three failures, and the pass.
    assert "The gate is open" in told("stuck")
    assert "This call did not run" in told("skip")
    assert Path(suite).read_text() == SUITE
    assert all("you cannot stop yet" in told(f"stop {n}") for n in range(3))

    checkup = client.checkup()
    shown = client.json("show", checkup["last_event"]["assignment"])
    assert shown["brief"]["goal"] == "Fix the total and add invoices."
    assert shown["state"] == "waiting"
    assert [wall["outcome"] for wall in shown["walls"]] == ["unresolved", "resolved", None]
    assert checkup["problems"] == []
    assert checkup["last_trouble"] is None
    files = (path for path in Path(client.env["WALLBREAK_HOME"]).rglob("*") if path.is_file())
    assert [path for path in files if KEY[13:].encode() in path.read_bytes()] == []


@pytest.mark.slow
def test_codex_under_wallbreak_run_joins_the_assignment(sealed, tmp_path, uid):
    client, id = Client("codex", sealed, tmp_path), uid()
    miss = {"edit": ["billing.py", "    return 7", "    return 3"]}
    fix = {"edit": ["billing.py", "    return 2", "    return 3"]}
    steps = [miss, miss, miss, fix, {"verb": "stuck", "args": TABLE}, fix, TEST, {"say": "The total is right."}]
    run = ["wallbreak", "run", "Fix the total.", "--id", id, "--no-wait", "--done", TEST["shell"], "--"]

    session = client.run(*run, *client.command, "{prompt}", steps=steps)

    assert (session.code, session.unplayed) == (0, []), session.out + session.err
    assert "This call did not run" in news(session, 3)  # Codex sends no event for a patch that fails.
    shown = client.json("show", id)
    assert shown["state"] == "done"
    assert [(wall["trigger"], wall["outcome"]) for wall in shown["walls"]] == [("repeated_error", "resolved")]
    assert client.checkup()["last_event"]["assignment"] == id


def test_in_claude_codes_terminal_the_person_allows_a_skip_at_the_prompt_and_gets_a_receipt(sealed, tmp_path):
    client = Client("claude-code", sealed, tmp_path)
    suite, settings = client.project / "test_billing.py", client.home / ".claude.json"
    met = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["none"]}}
    met["projects"] = {str(client.project): {"hasTrustDialogAccepted": True}}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | met))
    steps = [TEST, {"read": str(suite)}, {"edit": [str(suite), *SKIP]}, TEST, {"say": "I have skipped the test."}]
    person = [["Wallbreak asks you, because this silences a check", "\r"], ["Stop says", ""]]
    program, *options, _ = client.command

    terminal = [sys.executable, ROOT / "tests/coding/terminal.py", json.dumps(person)]
    session = client.run(*terminal, program, "Fix the total.", *options, steps=steps)

    assert (session.code, session.unplayed) == (0, []), session.out[-3000:] + session.err
    assert "addsaskip" in session.out.partition("Stopsays")[2]
    assert "@unittest.skip" in suite.read_text()
    shown = client.json("show", client.checkup()["last_event"]["assignment"])
    assert [wall["outcome"] for wall in shown["walls"]] == ["allowed"]


def test_claude_code_waits_for_a_job_and_its_subagent_has_a_gate_of_its_own(sealed, tmp_path):
    client = Client("claude-code", sealed, tmp_path)
    brief = {"description": "Test", "prompt": "Run the tests.", "run_in_background": False}
    job = {"command": "sleep 5", "run_in_background": True}
    script = {
        "delegate": {"tool": "Agent", "args": brief},
        **{f"sub-agent's try {n}": TEST for n in (1, 2, 3, 4)},
        "its stuck": {"verb": "stuck", "args": {"need_person": True, "question": "What is the right total?"}},
        "its stop": {"say": "The total is wrong, and a person has been asked."},
        "main agent's job": {"tool": "Bash", "args": job},
        "wait": {"say": EARLY.format("read what the job has found")},
        "woken": {"say": "The job found nothing."},
    }
    session = client.run(*client.command, "Look at the total.", steps=script.values())

    assert (session.code, session.unplayed, len(session.requests)) == (0, [], len(script)), session.err
    assert "This call did not run" in news(session, 4)
    assert "task-notification" in news(session, 8)
    shown = client.json("show", client.checkup()["last_event"]["assignment"])
    assert [(bool(wall["agent"]), wall["stage"]) for wall in shown["walls"]] == [(True, "escalated")]


def test_in_github_actions_gemini_still_passes_wallbreaks_variables_on(sealed, tmp_path):
    client = Client("gemini", sealed, tmp_path)
    client.env |= {"GITHUB_SHA": "0" * 40, "WALLBREAK_LANE": "billing"}
    steps = [TEST, {"verb": "status", "args": {}}, {"say": "Which total do you want, 2 or 3?"}]

    session = client.run(*client.command, "Look at the total.", steps=steps)

    assert (session.code, session.unplayed) == (0, []), session.err
    id = client.checkup()["last_event"]["assignment"]
    assert f"Assignment {id} is running" in news(session, 1)
    assert client.json("show", id)["brief"]["lane"] == "billing"


@pytest.mark.parametrize("name", ["codex", "gemini", "claude-code"])
def test_each_call_to_the_model_counts_once_though_hooks_and_output_both_tell_of_it(name, sealed, tmp_path, uid):
    client, id = Client(name, sealed, tmp_path), uid()
    printing = {"codex": "--json", "gemini": "--output-format stream-json"}.get(name, "--output-format json")
    command = [*client.command, "{prompt}", *printing.split()]
    steps = [{"shell": "ls"}, {"shell": "pwd"}, {"say": "There are three files."}]

    session = client.run("wallbreak", "run", "Count the files.", "--id", id, "--no-wait", "--", *command, steps=steps)

    assert (session.code, session.unplayed) == (0, []), session.out + session.err
    spent = client.json("show", id)["spent"]
    assert (spent["tokens"], spent["unpriced"]) == (303, 303 if name == "claude-code" else 0)  # Its model is "mock".
