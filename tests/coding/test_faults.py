"""Wallbreak's own failure is never the agent's, and real conversations meet none."""

import os
import sys

import pytest

from tests.coding.chat import GREEN, TEST, Chat, refusal
from tests.coding.faulty_gateway import STAGES
from tests.coding.sealed import ROOT
from tests.support.waiting import shown, until
from wallbreak import transcripts
from wallbreak.coding.gateway.gateway import Gateway

REPLAYED = int(os.environ.get("WALLBREAK_TEST_REPLAYED", "1"))
"""Conversations from each project."""


@pytest.fixture(scope="module")
def fault(served):
    gateway, switch = Gateway(served.home), served.home / "fault"
    switch.write_text("")
    gateway.stop()
    command = [sys.executable, "-m", "tests.coding.faulty_gateway", str(served.home)]
    gateway.daemon.start(command, served.env | {"PYTHONPATH": str(ROOT)})
    until(gateway.answers)
    yield switch
    gateway.stop()
    served.run("server", "start")


@pytest.mark.parametrize("stage", STAGES, ids=lambda stage: stage.partition(":")[2])
async def test_a_healthy_agent_ends_done_and_the_operator_sees_the_fault(stage, fault, served, tmp_path, operator):
    fault.write_text(stage)
    (code := tmp_path / "billing.py").write_text("total = 10.0\n")
    chat = Chat(served, tmp_path)
    edit = chat.call(tool_name="Write", tool_input={"file_path": str(code), "content": "total = 10.01\n"})

    replies = [chat.prompt(), chat.run(), chat.before(edit), chat.before(script := chat.call("./format.sh"))]
    code.write_text("total = 10.01\n")
    replies.append(chat.after(edit, "", 0))
    code.write_text("total: float = 10.01\n")
    replies += [chat.after(script, "", 0), chat.run(TEST, GREEN, 0), chat.stop()]

    assert not any(map(refusal, replies))
    details = await shown(operator, chat.id, lambda it: it.faults, 20)
    assert all("injected" in it.cause for it in details.faults)
    assert (details.state, details.walls) == ("done", ())


async def test_a_pause_holds_although_the_gateway_fails(fault, chat, operator):
    fault.write_text(STAGES[-1])
    await operator.pause(chat.id, "The database is being moved.")
    assert "The database is being moved" in chat.refused("ls")


def play(chat, run):
    """Sends a recorded run as Claude Code's events. A call that is refused ran all the same, so it is reported."""
    stops = {}
    for stop in run.stops:
        stops.setdefault(stop.step, []).append(stop)
    yield chat.prompt(run.task)
    for number, step in enumerate(run.steps):
        for stop in stops.get(number, ()):
            yield from [chat.prompt(stop.user)] if stop.user else ()
            yield chat.stop(stop.text)
        yield from [chat.prompt(step.user)] if step.user else ()
        yield chat.before(call := chat.call(tool_name=step.tool, tool_input=step.args))
        yield chat.after(call, step.result, step.exit_code or int(bool(step.is_error)))
    yield chat.stop(run.final or "")


async def test_real_conversations_meet_no_exception(data, fault, served, tmp_path, operator):
    fault.write_text("")
    projects = [path for path in sorted((data / "everyday").iterdir()) if path.is_dir()]
    steps = 0
    for project in projects:
        runs = (run for source in transcripts.find([project]) for run in transcripts.read(source, print))
        for _, run in zip(range(REPLAYED), (run for run in runs if run.stops and len(run.steps) >= 10), strict=False):
            chat = Chat(served, tmp_path)
            said = [reply.get("systemMessage", "") for reply in play(chat, run)]
            assert [text for text in said if "unsupervised" in text or "could not judge" in text] == []
            details = await operator.show(chat.id)
            assert details.faults == ()
            steps += details.steps
    assert steps >= 5 * len(projects) > 0
