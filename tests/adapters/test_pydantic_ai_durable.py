"""pydantic-ai under its own Temporal integration: the adapter's hooks run in a workflow's sandbox."""

import pytest
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin
from temporalio.client import Client, WorkflowFailureError
from temporalio.worker import Replayer, Worker

from tests.adapters import durable_world
from tests.adapters.drivers import PydanticAI
from tests.adapters.durable_agent import Billing, Hurried, Publishing, agent, hurried, publisher
from tests.support.moves import DEPLOY, DONE, EARLY, FIX, GOAL, STUCK, TEST
from wallbreak import Status
from wallbreak.protocol.wall import Outcome
from wallbreak.testing import Use


@pytest.fixture
async def client(rig, uid, monkeypatch):
    for name, value in rig.environment.items():
        if name.startswith("WALLBREAK_"):  # The client has to be the worker's own.
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("WALLBREAK_PROJECT", uid("project"))
    address = rig.environment["TEMPORAL_ADDRESS"]
    return await Client.connect(address, namespace=rig.client.namespace, plugins=[PydanticAIPlugin()])


async def test_a_done_check_that_outlasts_its_activity_neither_wedges_the_run_nor_passes(client, rig, uid):
    durable_world.talk.set(talk := PydanticAI())
    talk.script.append(DONE)
    async with Worker(client, task_queue=uid(), workflows=[Hurried], plugins=[AgentPlugin(hurried)]):
        output, id = await client.execute_workflow(Hurried.run, GOAL, id=uid(), task_queue=uid())
    assert (output, rig.show(id).state) == (DONE.text, Status.RUNNING)


async def test_a_durable_run_is_supervised_and_replays(client, rig, uid):
    durable_world.talk.set(talk := PydanticAI())
    async with Worker(client, task_queue=uid(), workflows=[Billing], plugins=[AgentPlugin(agent)]):
        talk.script.extend([TEST, TEST, TEST, [TEST, DEPLOY], STUCK, FIX, TEST, EARLY, DEPLOY, DONE])
        handle = await client.start_workflow(Billing.run, GOAL, id=uid("first"), task_queue=uid())
        output, id = await handle.result()

        talk.project.errors = ["the manifest has no version"]
        talk.script.append(DEPLOY)
        with pytest.raises(WorkflowFailureError):
            await client.execute_workflow(Billing.run, "Deploy.", id=uid("second"), task_queue=uid())

    assert output == DONE.text
    assert talk.told(4).count("This call did not run.") == 2
    assert "you cannot stop yet" in talk.told(8)
    shown = rig.show(id)
    assert (shown.state, shown.steps, shown.walls[0].outcome) == (Status.DONE, 6, Outcome.RESOLVED)

    await Replayer(workflows=[Billing], plugins=[PydanticAIPlugin()]).replay_workflow(await handle.fetch_history())
    assert rig.show(id).steps == 6

    failed = await client.get_workflow_handle(uid("second")).fetch_history()
    scheduled = [event.activity_task_scheduled_event_attributes for event in failed.events]
    (report,) = [it for it in scheduled if it.activity_type.name.endswith("report")]
    assert b'"Broken: the manifest has no version"' in report.input.payloads[0].data


@pytest.mark.parametrize("gated", [True, False], ids=["today", "without the activities that 0.1.0 did not make"])
async def test_a_run_with_an_output_function_replays(gated, client, uid, monkeypatch):
    durable_world.talk.set(talk := PydanticAI())
    talk.script.extend([TEST, Use("final_result", text=EARLY.text), FIX, TEST, Use("final_result", text=DONE.text)])
    with monkeypatch.context() as patch:
        if not gated:
            patch.setattr("wallbreak.integrations.pydantic_ai._since_0_2", lambda: False)
        async with Worker(client, task_queue=uid(), workflows=[Publishing], plugins=[AgentPlugin(publisher)]):
            handle = await client.start_workflow(Publishing.run, GOAL, id=uid(), task_queue=uid())
            assert await handle.result() == "published"
    history = await handle.fetch_history()
    assert ("may_finish" in history.to_json(), len(talk.script)) == (gated, 0)
    await Replayer(workflows=[Publishing], plugins=[PydanticAIPlugin()]).replay_workflow(history)
