"""`install`, `uninstall` and `doctor`, in a home folder of the test's own."""

import json
import os
import stat
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.coding.chat import trust_codex_hooks
from wallbreak import settings
from wallbreak.cli import app
from wallbreak.coding.dialects.clients import CLIENTS
from wallbreak.coding.setup import last_events
from wallbreak.coding.setup.checkup import examine
from wallbreak.coding.setup.entries import hooks_in
from wallbreak.coding.setup.json_edit import rewritten
from wallbreak.errors import UsageError

THEIRS = {
    "permissions": {"allow": ["Bash(ls:*)"]},
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "~/my-wallbreak-hook é"}]}]},
}
SCOPES = [(name, scope) for name in CLIENTS for scope in ("--user", "--project")][:-1]


@pytest.fixture(autouse=True)
def project(own_user, monkeypatch):
    (own_user / "project").mkdir()
    monkeypatch.chdir(own_user / "project")
    return Path.cwd()


def run(*args):
    return CliRunner().invoke(app, args, catch_exceptions=False).output


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def problems(name):
    return " ".join(examine(CLIENTS[name], Path.cwd(), settings.home()).problems)


@pytest.mark.parametrize(("name", "scope"), SCOPES)
def test_install_is_idempotent_and_uninstall_leaves_nothing(name, scope, own_user, project):
    assert '"mcp"' in run("install", name, scope, "--dry-run")
    assert files(own_user) == {}

    run("install", name, scope)
    installed = files(own_user)
    assert {path.is_relative_to(project) for path in installed} == {scope == "--project"}
    assert set(examine(CLIENTS[name], project, settings.home()).installed) == set(map(str, installed))
    assert name in ("codex", "gemini") or not problems(name)
    assert "already installed" in run("install", name, scope)
    assert files(own_user) == installed

    run("uninstall", name, scope)
    assert files(own_user) == {}
    assert "not installed" in run("uninstall", name, scope)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n",
        json.dumps(THEIRS, indent="\t"),
        "\ufeff" + json.dumps(THEIRS, indent=4).replace("\n", "\r\n") + "\r\n",
        json.dumps(THEIRS, separators=(",", ":")),
        f'{{\n  "permissions": {json.dumps(THEIRS["permissions"])},\n\n  "hooks" : {json.dumps(THEIRS["hooks"])}\n}}\n',
    ],
    ids=["usual", "tabs and escapes", "from Windows", "one line", "by hand"],
)
def test_other_peoples_settings_come_back_byte_for_byte(text, own_user):
    real = write(own_user / "dotfiles/claude.json", text)
    real.chmod(0o640)
    (link := own_user / ".claude/settings.json").parent.mkdir()
    link.symlink_to(real)

    run("install", "claude-code")
    merged = json.loads(real.read_bytes())
    assert merged["hooks"]["PreToolUse"][0] == THEIRS["hooks"]["PreToolUse"][0]
    assert merged["permissions"] == THEIRS["permissions"]
    assert len(hooks_in(merged)) == len(CLIENTS["claude-code"].moments)

    run("uninstall", "claude-code")
    assert (real.read_bytes(), link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == (text.encode(), True, 0o640)


VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"}, é', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=8,
)


@given(VALUES, VALUES, st.sampled_from([None, 0, 2]))
def test_rewritten_json_holds_exactly_the_new_value(old, new, indent):
    assert json.loads(rewritten(json.dumps({"it": old}, indent=indent), {"it": new})) == {"it": new}


def test_a_hook_that_shares_our_group_survives_and_a_moved_program_is_replaced_in_place(own_user):
    theirs = {"type": "command", "command": "notify"}
    old = {"type": "command", "command": "/old/bin/wallbreak-hook claude-code", "timeout": 45}
    file = write(own_user / ".claude/settings.json", json.dumps({"hooks": {"Stop": [{"hooks": [old, theirs]}]}}))
    assert "/old/bin/wallbreak-hook, which is not there" in problems("claude-code")
    assert "lacks these hooks: SessionStart" in problems("claude-code")
    assert "no `stuck` tool" in problems("claude-code")

    run("install", "claude-code")
    [[ours, kept]] = [group["hooks"] for group in json.loads(file.read_text())["hooks"]["Stop"]]
    assert (ours["timeout"], kept, problems("claude-code")) == (45, theirs, "")

    run("uninstall", "claude-code")
    assert json.loads(file.read_text()) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


@pytest.mark.parametrize("servers", ["", '\n[mcp_servers.docs] # ours\ncommand = "docs"\n'])
def test_codexs_config_keeps_its_comments(servers, own_user):
    text = f'# Mine.\nmodel = "gpt-5.5"  # the good one\n{servers}\n[features]\napps = false\n'
    config = write(own_user / ".codex/config.toml", text)
    run("install", "codex")
    assert tomllib.loads(config.read_text())["mcp_servers"]["wallbreak"]["args"][:3] == ["mcp", "--client", "codex"]
    assert all(line in config.read_text() for line in text.splitlines())
    run("uninstall", "codex")
    assert config.read_text() == text


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{\n  // mine\n  "theme": "dark"\n}', "has comments"),
        ('{"theme": "dark",}', "not plain JSON"),
        ('{"a": 1, "a": 2}', "a key twice"),
        ("[]", "not hold a JSON object"),
        ('{"hooks": []}', '"hooks" is not an object'),
        ('{"hooks": {"Stop": {}}}', '"Stop" is not a list'),
    ],
)
def test_a_file_that_cannot_be_rewritten_is_left_untouched_with_a_message(text, why, own_user):
    file = write(own_user / ".claude/settings.json", text)
    with pytest.raises(UsageError, match=f"(?s){why}.*by hand.*wallbreak-hook claude-code"):
        run("install", "claude-code")
    assert "not installed" in run("uninstall", "claude-code")
    assert files(own_user) == {file: text.encode()}


def test_a_dry_run_shows_none_of_the_keys_in_the_file(own_user):
    write(own_user / ".cursor/mcp.json", json.dumps({"mcpServers": {"db": {"env": {"PASSWORD": "hunter2"}}}}))
    assert "hunter2" not in run("install", "cursor", "--dry-run")


@pytest.mark.parametrize("name", ["gemini", "cursor"])
def test_a_hook_whose_program_has_gone_refuses_nothing(name):
    run("install", name)
    command = hooks_in(json.loads(CLIENTS[name].places(None).hooks.read_text()))[0].handler["command"]
    done = subprocess.run(command.replace("wallbreak-hook", "gone"), shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "{}\n")


@pytest.mark.parametrize("args", [("emacs",), ("claude-desktop", "--project")])
def test_what_cannot_be_installed_is_named(args):
    with pytest.raises(UsageError, match=r"Choose from: claude-code|Leave out --project"):
        run("install", *args)


def test_doctor_finds_hooks_that_codex_does_not_trust(own_user):
    run("install", "codex")
    assert "untrusted or disabled: SessionStart" in problems("codex")
    trust_codex_hooks(own_user / ".codex")
    assert not problems("codex")
    file = own_user / ".codex/hooks.json"
    file.write_text(file.read_text().replace('"timeout": 3\n', '"timeout": 2\n'))
    assert "untrusted or disabled: SessionEnd." in problems("codex")


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        ("claude-code", ".claude/settings.json", '{"disableAllHooks": true}'),
        ("gemini", ".gemini/settings.json", '{"hooksConfig": {"enabled": false}}'),
        ("codex", ".codex/config.toml", "[features]\nhooks = false\n"),
    ],
)
def test_doctor_finds_hooks_that_are_turned_off(name, path, text, own_user):
    write(own_user / path, text)
    run("install", name)
    assert "turns every hook off" in problems(name)


def test_doctor_finds_a_client_that_is_used_but_sends_no_events(own_user, machine):
    run("install", "claude-code")
    later = time.time() + 600
    os.utime(write(own_user / ".claude/projects/app/session.jsonl", ""), (later, later))
    checked = machine.run("doctor", env={"WALLBREAK_EMBEDDING_MODEL": "none"})
    assert checked.returncode == 1
    assert all(words in checked.stdout for words in ("hooks are not firing", "none yet", "sends back early stops"))

    last_events.write(
        settings.home(), "claude-code", last_events.LastEvents(last=last_events.Sighting(event="Stop", at=later))
    )
    assert not problems("claude-code")


@pytest.mark.parametrize("name", ["cursor", "claude-code"])
def test_hooks_to_which_cursor_would_give_no_event_are_named_and_mended(name):
    run("install", name)
    file = CLIENTS[name].places(None).hooks
    current = file.read_text()
    file.write_text(current.replace('"{ ', '"').replace('; }"', '"'))
    assert "old form, to which Cursor's CLI gives no event" in problems(name)
    run("install", name)
    assert (file.read_text(), problems(name)) == (current, "")


def test_codexs_server_is_given_all_that_names_temporal_and_the_store(own_user):
    run("install", "codex")
    old = '[mcp_servers.wallbreak]\ncommand = "wallbreak"\nenv_vars = ["TEMPORAL_ADDRESS", "MINE"]\n'
    config = write(own_user / ".codex/config.toml", old)
    assert "an MCP server that is not given" in problems("codex")
    run("install", "codex")
    passed = tomllib.loads(config.read_text())["mcp_servers"]["wallbreak"]["env_vars"]
    assert {"MINE", "TEMPORAL_NAMESPACE", "TEMPORAL_API_KEY", "TEMPORAL_TLS", "WALLBREAK_STORE"} < set(passed)
    assert "not given" not in problems("codex")


def test_geminis_old_hooks_are_given_the_variables_and_keep_a_persons_own(own_user):
    old = {"type": "command", "command": "wallbreak-hook gemini", "env": {"WALLBREAK_MODE": "advise"}}
    file = write(own_user / ".gemini/settings.json", json.dumps({"hooks": {"BeforeTool": [{"hooks": [old]}]}}))
    assert "hooks that are not given" in problems("gemini")
    run("install", "gemini")
    env = hooks_in(json.loads(file.read_text()))[0].handler["env"]
    assert (env["WALLBREAK_MODE"], env["WALLBREAK_ASSIGNMENT"]) == ("advise", "${WALLBREAK_ASSIGNMENT:-}")
    assert "not given" not in problems("gemini")


@pytest.mark.parametrize(
    ("rules", "trusted"),
    [
        ({}, False),
        ({"project": "TRUST_FOLDER"}, True),
        ({"beside": "TRUST_PARENT"}, True),
        ({"": "TRUST_FOLDER", "project": "DO_NOT_TRUST"}, False),
    ],
)
def test_doctor_finds_a_folder_in_which_gemini_drops_the_users_hooks(rules, trusted, own_user):
    run("install", "gemini")
    write(own_user / ".gemini/trustedFolders.json", json.dumps({str(own_user / at): it for at, it in rules.items()}))
    assert ("runs no hooks in" not in problems("gemini")) == trusted


@pytest.mark.parametrize(("name", "folder"), [("claude-desktop", "Claude"), ("vscode", "Code/User")])
def test_on_macos_a_desktop_clients_settings_stay_in_the_library(name, folder, own_user, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(own_user / "xdg"))
    assert CLIENTS[name].places(None).tools.parent == own_user / "xdg" / folder
    monkeypatch.setattr(sys, "platform", "darwin")
    assert CLIENTS[name].places(None).tools.parent == own_user / "Library/Application Support" / folder
