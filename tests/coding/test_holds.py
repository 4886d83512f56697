"""A hold that was seen refuses calls, whatever is away."""

import asyncio
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.coding.chat import Chat, CursorChat, GeminiChat, refusal
from tests.coding.test_approval import seek_ruling
from tests.support.waiting import until
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.protocol.policy import GATE_TRUST

PUSH = "git push --force"
HASTY = {"WALLBREAK_TIMEOUT": "1"}


@contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


async def test_an_ejected_agent_is_refused_by_a_gateway_that_is_not_yet_running(chat, operator):
    gateway, healthy = Gateway(chat.machine.home), Chat(chat.machine, chat.folder, HASTY)
    await operator.eject(chat.id, "It went astray.")
    gateway.stop()
    chat.env = HASTY
    try:
        with frozen(chat.machine.resident.worker.pid()):
            assert "It went astray" in chat.refused(PUSH)
            until(gateway.answers)
            assert "It went astray" in chat.refused(PUSH)
            assert "It went astray" in chat.refused(PUSH, agent_id="never seen")
            assert not healthy.refused(PUSH)
    finally:
        until(gateway.answers)


@pytest.mark.parametrize("kind", [GeminiChat, CursorChat])
async def test_a_pause_holds_while_the_gateway_hangs_and_ends_with_its_resume(kind, served, tmp_path, operator):
    chat, gateway = kind(served, tmp_path), Gateway(served.home).daemon.pid()
    chat.prompt()
    chat.env = HASTY
    await operator.pause(chat.id, "The database is being moved.")
    with frozen(gateway):
        assert "The database is being moved" in chat.refused(PUSH)
        await operator.resume(chat.id)
        assert not chat.refused(PUSH)
    chat.env = {"WALLBREAK_TIMEOUT": "25"}
    assert not chat.refused("ls")


def test_parallel_calls_all_meet_an_awaited_ruling_during_an_outage(served, tmp_path):
    chat = Chat(served, tmp_path, {"WALLBREAK_TIMEOUT": "3"})
    chat.prompt()
    seek_ruling(chat)
    with frozen(served.resident.worker.pid()):
        replies = at_once(*(lambda n=n: chat.before(chat.call(f"./drop.sh {n}")) for n in range(3)))
    assert ["a person has been asked" in refusal(reply) for reply in replies] == [True] * 3


async def test_four_subagents_that_check_at_once_all_meet_a_pause(served, tmp_path, operator):
    chat = Chat(served, tmp_path, HASTY)
    chat.prompt()
    for n in range(4):
        chat.run("ls", "billing.py", 0, agent_id=f"a{n}")
    await operator.pause(chat.id, "Wait for the release.")
    await asyncio.sleep(GATE_TRUST)
    said = at_once(*(lambda n=n: chat.refused(PUSH, agent_id=f"a{n}") for n in range(4)))
    assert ["Wait for the release" in text for text in said] == [True] * 4
