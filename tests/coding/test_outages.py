"""Whatever happens to the gateway or to Temporal, the agent goes on. `benchmarks.hook` measures how soon."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.coding.chat import RED, Chat, advice, hook, refusal
from tests.support.machine import Machine
from tests.support.waiting import shown, until
from wallbreak import hook as program
from wallbreak import settings
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.local.temporal_program import free_port


async def test_a_hung_gateway_warns_once_and_catches_up_on_what_it_missed(chat, operator):
    gateway = Gateway(chat.machine.home)
    chat.env = {}
    os.kill(pid := gateway.daemon.pid(), signal.SIGSTOP)
    try:
        call = chat.call()
        replies = [chat.before(call), chat.after(call, RED, 1), chat.stop("Next I will do the rest.")]
    finally:
        os.kill(pid, signal.SIGCONT)
    assert [list(reply) for reply in replies] == [["systemMessage"], [], ["systemMessage"]]
    assert replies[2]["systemMessage"] == program.NOT_JUDGED

    await shown(operator, chat.id, lambda it: it.steps == 1)
    until(lambda: chat.before(chat.call("ls")) == {} and not (gateway.home / "run/gap").exists())
    details = await shown(operator, chat.id, lambda it: any("did not answer" in entry.text for entry in it.journal))
    assert details.walls == ()  # The stop had gone ahead, so it is not refused afterwards.


def test_a_gateway_that_cannot_start_lets_the_call_through(tmp_path):
    machine = Machine(tmp_path)
    machine.home.write_text("A file is in the way.")
    assert Chat(machine, machine.project, {"WALLBREAK_TIMEOUT": "1"}).before({"tool_name": "Bash"}) == {}


def test_an_input_that_is_never_closed_does_not_hang_the_hook(served):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["wallbreak-hook", "codex"], env=served.env, **pipes) as process:
        assert process.wait(60) == 0
        assert process.stdout.read().startswith(b"{")


def test_a_private_gateway_starts_on_demand_in_a_deep_home_and_rides_out_a_missing_temporal(tmp_path):
    (deep := tmp_path / ("long" * 30)).mkdir()
    machine = Machine(deep)
    machine.env |= {"TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}"}
    gateway, patient = Gateway(machine.home), {"WALLBREAK_TIMEOUT": "3"}
    try:
        chat = Chat(machine, machine.project, patient)
        chat.prompt()
        until(gateway.answers)
        assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (gateway.socket, gateway.socket.parent)] == [0, 0]

        for _ in range(4):
            chat.run()
        assert chat.stop()["systemMessage"] == program.NOT_JUDGED
        (machine.project / "wallbreak.toml").write_text("fail_closed = true\nmode = = advise\n")
        strict = Chat(machine, machine.project, patient)
        assert "may not run without it" in strict.refused()
        assert "decision" not in strict.stop("Next I will do the rest.")
    finally:
        assert machine.json("server", "stop") == {"stopped": True}
    assert gateway.daemon.pid() is None
    assert sum(path.read_text().count('"report"') for path in machine.home.glob("spool/*/*.jsonl")) == 4


def test_a_gateway_that_stays_hung_is_replaced_and_one_without_its_socket_leaves():
    gateway = Gateway(settings.home())
    try:
        os.kill(hung := gateway.start(), signal.SIGSTOP)
        gateway.revive(patience=0.5)
        assert gateway.daemon.pid() not in (hung, None)
        assert gateway.answers(60)

        gateway.socket.unlink()
        until(lambda: gateway.daemon.pid() is None)
    finally:
        gateway.stop()


def test_events_that_come_while_everything_starts_are_recorded_in_order(machine):
    chat = Chat(machine, machine.project, {"WALLBREAK_TIMEOUT": "1", "WALLBREAK_EMBEDDING_MODEL": "none"})
    gateway = Gateway(machine.home)
    try:
        told = [chat.start()]
        until(gateway.socket.exists)
        told.append(chat.prompt("Fix the rounding, from cold."))
        assert "systemMessage" not in told[1]
        for _ in range(2):
            told.append(chat.after(chat.call(), RED, 1))
        until(gateway.answers)
        until(lambda: '"steps": 2' in machine.run("show", chat.id, "--json").stdout, 120)
        assert machine.json("show", chat.id)["brief"]["goal"] == "Fix the rounding, from cold."
        told.append(chat.after(chat.call("ls"), "billing.py", 0))
        assert sum("`stuck` tool" in advice(reply) for reply in told) == 1
    finally:
        gateway.stop()


def test_a_stop_that_finds_no_gateway_is_judged_or_said_to_be_unjudged(chat):
    chat.run()
    (gateway := Gateway(chat.machine.home)).stop()
    chat.env = {}
    reply = chat.stop("All the tests pass.")
    until(gateway.answers)
    assert "you cannot stop yet" in refusal(reply) or program.NOT_JUDGED in reply["systemMessage"]


async def test_a_gateway_that_nobody_asks_leaves_and_loses_nothing(chat, operator):
    (gateway := Gateway(chat.machine.home)).stop()
    chat.env["WALLBREAK_REST_AFTER"] = "2"
    chat.run("ls", "billing.py", 0)
    until(lambda: gateway.daemon.pid() is None)
    del chat.env["WALLBREAK_REST_AFTER"]
    chat.run("pwd", "/project", 0)
    await shown(operator, chat.id, lambda it: it.steps == 2)


def test_an_unknown_client_is_let_through(served):
    assert "decision" not in hook(served, "emacs", {"hook_event_name": "Stop"})


def test_the_hook_imports_nothing_slow():
    code = "import sys; known = set(sys.modules); import wallbreak.hook; print(*set(sys.modules) - known)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) <= {"wallbreak", "wallbreak.hook", "_socket", "select", "time"}


@pytest.mark.parametrize("env", [{}, {"XDG_DATA_HOME": "/data"}, {"WALLBREAK_HOME": "~/elsewhere"}])
def test_the_hook_finds_the_same_home_as_the_commands(env, monkeypatch):
    monkeypatch.delenv("WALLBREAK_HOME")
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert Path(program.home()) == settings.home()
