"""An assignment as a child of the user's workflow, with activities as its agent and its done checks."""

import asyncio
import json

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError

import wallbreak
from tests.embedded.flows import Driver
from tests.support.agents import RED, TABLE
from tests.support.waiting import eventually, shown
from wallbreak.workflows import wire

SECRET = "ghp_" + "a1B2" * 9


async def test_attempts_repeat_through_a_wall_until_the_checks_pass_and_store_no_secret(host, uid):
    prompts, id = [], uid()

    @activity.defn
    async def agent(prompt: str, ticket: dict):
        prompts.append(prompt)
        await (await wallbreak.current_assignment()).note(f"working on {ticket['key']}")
        if "Solution table" in prompt:
            host.runs["fixed"] = 1
            return f"```wallbreak\n{json.dumps(TABLE)}\n```"
        return f"I looked at it, using {SECRET}."

    @activity.defn
    async def tests_pass():
        if not host.runs["fixed"]:
            raise AssertionError(f"{RED}\ntoken: {SECRET}")

    async with host.worker(agent, tests_pass):
        terms = {"id": id, "done": ["tests_pass"], "args": [{"key": "BIL-7"}]}
        flow = await host.start(Driver, f"Fix the billing tests with {SECRET}", terms)
        ended = await flow.result()
        details = await host.operator.show(id)
    assert (ended["state"], ended["attempts"]) == ("done", len(prompts))
    assert "assert 10.0 == 10.01" in prompts[0]
    assert [wall.outcome for wall in details.walls] == ["resolved"]
    assert "working on BIL-7" in [entry.text for entry in details.journal]
    kept = [prompts, details, (await flow.fetch_history()).events[1:]]
    for part in ("", ":round1", ":round2"):
        kept.append((await host.client.get_workflow_handle(wire.workflow_id(id + part)).fetch_history()).events)
    assert SECRET not in str(kept)


async def test_a_pause_halts_the_attempt_and_cancelling_the_parent_ends_the_assignment(host, uid):
    id = uid()

    @activity.defn
    async def agent(prompt: str):
        host.ran()
        try:
            while True:
                activity.heartbeat()
                await asyncio.sleep(0.1)
        finally:
            host.runs["halted"] += 1

    async with host.worker(agent, max_heartbeat_throttle_interval=wire.TASK_TIMEOUT / 20):
        flow = await host.start(Driver, "Migrate the schema", {"id": id, "heartbeat": 30})
        await eventually(lambda: host.runs["agent"])
        await host.operator.pause(id)
        await eventually(lambda: host.runs["halted"])
        await host.operator.resume(id)
        await eventually(lambda: host.runs["agent"] == 2)
        await flow.cancel()
        await shown(host.operator, id, lambda it: it.state == "failed")
        await eventually(lambda: host.runs["halted"] == 2)


async def test_bad_terms_fail_the_workflow_with_their_cause(host):
    async def cause(goal, terms):
        with pytest.raises(WorkflowFailureError) as failed:
            await host.run(Driver, goal, terms)
        return f"{failed.value.cause} {failed.value.cause.__cause__}"

    async with host.worker():
        assert "The goal is empty" in await cause(" ", {})
        assert "letters, digits" in await cause("Fix it", {"id": "a:b"})
        assert "hold a secret" in await cause("Fix it", {"args": [SECRET]})
        assert "unknown name" in await cause("Fix it", {"policy": {"max_atempts": 3}})
        assert "done takes a list" in await cause("Fix it", {"done": "tests_pass"})
        assert "partners" in await cause("Fix it", {"partners": "docs"})
