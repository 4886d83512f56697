"""Budgets from a client's transcripts, and from what a driven command prints."""

import json
import sys
import uuid

import pytest

from tests.coding.chat import GREEN, Chat
from tests.support.waiting import until
from wallbreak.coding.gateway.gateway import Gateway


def write(path, tokens):
    message = {"id": uuid.uuid4().hex, "model": "gpt-4o", "usage": {"input_tokens": tokens}}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps({"type": "assistant", "message": message}), file=file)


def test_a_session_counts_its_own_tokens_once_and_a_yes_in_the_chat_gives_more(served, tmp_path):
    chat = Chat(served, tmp_path, {"WALLBREAK_BUDGET__TOKENS": "1000"})
    chat.transcript = tmp_path / f"{chat.session}.jsonl"
    write(chat.transcript, 50_000)  # The session is resumed from before Wallbreak was installed.
    chat.prompt()
    write(chat.transcript, 300)
    write(tmp_path / chat.session / "subagents" / "agent-a1.jsonl", 400)
    chat.run("ls", GREEN, 0, agent_id="a1")
    Gateway(served.home).stop()
    Gateway(served.home).start()
    write(chat.transcript, 300)
    assert "1k tokens against a limit of 1k tokens" in until(chat.refused)
    assert 'A reply of "yes"' in chat.stop("I am out of budget.")["systemMessage"]
    chat.prompt("What is left to do?")
    assert chat.refused()
    chat.prompt("Continue")
    chat.run(output=GREEN, code=0)
    assert served.json("show", chat.id)["spent"]["tokens"] == 1000


_AGENT = """
import json, pathlib, sys, time, uuid
usage = {"input_tokens": 600}
for _ in range(int(sys.argv[1])):
    message = {"id": uuid.uuid4().hex, "model": "gpt-4o", "usage": usage, "content": [{"type": "tool_use"}]}
    print(json.dumps({"type": "assistant", "session_id": "one", "message": message}), flush=True)
    time.sleep(float(sys.argv[2]))
with pathlib.Path("attempts").open("a") as file:
    print("x", file=file)
"""


def drive(served, folder, id, budget, *args):
    options = ["--id", id, "--no-wait", "--budget", budget, "--done", "test $(wc -l < attempts) = 3"]
    served.project, usual = folder, served.project
    try:
        return served.run("run", "Count to three.", *options, "--", sys.executable, "-c", _AGENT, *args)
    finally:
        served.project = usual


def test_a_run_exits_4_at_its_budget_and_goes_on_after_a_yes(served, tmp_path, uid):
    stopped = drive(served, tmp_path, uid(), "cost=0.002", "1", "0")
    assert (stopped.returncode, (tmp_path / "attempts").read_text()) == (4, "x\nx\n"), stopped.stdout
    assert served.run("answer", uid(), "why?").returncode == 2
    assert served.run("answer", uid(), "yes").returncode == 0
    assert drive(served, tmp_path, uid(), "cost=0.002", "1", "0").returncode == 0
    assert served.json("show", uid())["spent"]["priced"] == pytest.approx(3 * 600 * 2.5e-6)


@pytest.mark.parametrize("budget", ["tokens=1000", "time=1"])
def test_an_attempt_that_would_not_end_is_stopped_midway(served, tmp_path, uid, budget):
    stopped = drive(served, tmp_path, uid(budget[:4]), budget, "1000", "0.2")
    assert (stopped.returncode, (tmp_path / "attempts").exists()) == (4, False), stopped.stdout


@pytest.mark.parametrize("budget", ["cost", "cost=-1", "dollars=5"])
def test_a_bad_budget_is_named(served, tmp_path, uid, budget):
    refused = drive(served, tmp_path, uid(), budget)
    assert (refused.returncode, f"Bad --budget: {budget.partition('=')[0]}" in refused.stderr) == (2, True)
