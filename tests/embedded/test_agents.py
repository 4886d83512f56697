"""A model's loop in a workflow, on each framework, as docs/embedded.md sets it up."""

import asyncio
import json
import os
import signal
import sys
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from temporalio.client import WorkflowFailureError

from tests.conformance.driver import Project
from tests.embedded import recipes, world
from tests.support.moves import ASK, DEPLOY, DONE, FIX, GOAL, TEST
from tests.support.waiting import eventually
from wallbreak import workflow as wb
from wallbreak.worker import workers
from wallbreak.workflows.companion import assignment_id


@pytest.fixture(params=recipes.NEEDS)
def name(request):
    recipes.require(request.param)
    return request.param


@asynccontextmanager
async def talking(host, name, id, script, *, supervised=True):
    program = recipes.Program(name, host.client, supervised=supervised)
    talk = world.TALKS[id] = world.Talk(lambda told, turn: script[turn], Project())
    async with program.worker(id, *([host.plugin(())] if supervised else [])):
        yield program, talk, await host.start(program.flow, GOAL, id=id, task_queue=id, client=program.client)


@pytest.mark.parametrize("name", recipes.NEEDS)
def test_a_recipe_changes_few_lines(name):
    changed = [line for hunk in recipes.hunks(name) for line in hunk if line[0] == "+" and " import " not in line]
    assert 1 + len(changed) <= (5 if name == "hand_written" else 3)  # One is the plugin's.


async def test_a_healthy_agent_does_and_sees_the_same_with_and_without_wallbreak(host, name, uid):
    seen = []
    for supervised in (False, True):
        script = [TEST, [FIX, DEPLOY], TEST, DONE]
        async with talking(host, name, uid(f"{supervised}"), script, supervised=supervised) as (_, talk, flow):
            seen.append((await flow.result(), talk.inputs, sorted(talk.project.ran), talk.offered, await memo(flow)))
    (*plain, offered, _), (*ours, more, receipt) = seen
    assert (ours, more - offered, receipt) == (plain, {"stuck", "recall"}, "")
    assert (plain[0], len(plain[1]), len(plain[2])) == (DONE.text, 4, 4)


async def memo(flow):
    return await (await flow.describe()).memo_value(wb.RECEIPT, "")


async def test_an_abort_while_a_person_is_asked_fails_the_workflow(host, name, uid):
    async with talking(host, name, uid(), [TEST, ASK]) as (program, talk, flow):
        await eventually(host.operator.store.inbox)
        await host.operator.abort(flow.companion)
        with pytest.raises(WorkflowFailureError) as failed:
            await flow.result()
    assert (failed.value.cause.type, len(talk.inputs)) == (wb.REFUSED, 2)
    await program.replay(flow, host.plugin(()))


async def test_a_worker_killed_at_a_wall_and_again_while_a_person_is_asked_loses_and_doubles_nothing(
    host, name, address, uid, tmp_path, monkeypatch
):
    id, started = uid(), []
    host.export_settings(monkeypatch)
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)

    async def start_worker():
        command = (sys.executable, "-m", "tests.embedded.doomed_worker", name, id, tmp_path)
        started.append(await asyncio.create_subprocess_exec(*command, cwd=recipes.HERE.parents[1]))
        return started[-1]

    async def is_suspended():
        run = (await flow.describe()).raw_description
        return host.operator.store.inbox() and not (run.pending_activities or run.HasField("pending_workflow_task"))

    program = recipes.Program(name, host.client)
    async with workers.serving(host.operator.connection, {}):
        try:
            first = await start_worker()
            options = {"id": id, "task_queue": id, "task_timeout": timedelta(seconds=6)}
            flow = await program.client.start_workflow(program.flow.run, GOAL, **options)
            assert await first.wait() == -signal.SIGKILL
            second = await start_worker()
            await eventually(is_suspended, 120)
            second.kill()
            companion = assignment_id(id, flow.first_execution_run_id)
            await host.operator.answer(companion, "Deploy to staging.")
            await start_worker()
            assert await flow.result() == "It is deployed to staging."
            details = await host.operator.show(companion)
        finally:
            for process in started:
                if process.returncode is None:
                    os.kill(process.pid, signal.SIGKILL)
                await process.wait()
    log = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    told = [line[2] for line in log if line[0] == "model"]
    assert [line[1] for line in log] == [0, "moon", "moon", "moon", 1, 2, "staging", 3]
    assert "Wallbreak wall (repeated_error)" in told[1]
    assert "Deploy to staging." in told[2]
    assert (details.steps, len(details.questions), [wall.outcome for wall in details.walls]) == (4, 1, ["resolved"])
    await program.replay(flow)
