"""Runs each block of docs/frameworks.md, with a scripted `model` that loops, gets past the wall and finishes."""

import importlib

import pytest
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from pydantic_ai.models.function import FunctionModel
from temporalio.client import Client

from tests.adapters import durable_world
from tests.adapters.drivers import LangChain, OpenAIAgents, PydanticAI, on_a_thread
from tests.support.moves import DONE, FIX, GOAL, STUCK, TEST
from tests.test_docs import ROOT, blocks
from wallbreak import Status

BLOCKS = blocks((ROOT / "docs/frameworks.md").read_text())
(DURABLE,) = (block for block in BLOCKS if "TemporalDurability" in block.code)
SCRIPT = [TEST, TEST, TEST, TEST, STUCK, FIX, TEST, DONE]
RAN = ["bash", "bash", "bash", "edit billing.py", "bash"]


@pytest.fixture(autouse=True)
def environment(rig, uid, monkeypatch):
    for name, value in (rig.environment | {"WALLBREAK_PROJECT": uid("project")}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("block", [it for it in BLOCKS if it != DURABLE], ids=lambda block: f"line {block.line}")
def test_an_example_supervises_its_agent(block, rig):
    if "integrations.pydantic_ai" in block.code:
        talk = PydanticAI()
        model, tools = FunctionModel(talk.respond), [talk.project.bash, talk.project.edit_file]
    elif "integrations.langchain" in block.code:
        model, tools = (talk := LangChain()).parts()
    else:
        model, tools = (talk := OpenAIAgents()).model(), talk.tools
    talk.script.extend(SCRIPT)
    names = {"model": model, "tools": tools}
    on_a_thread(lambda: exec(block.code, names))
    assert talk.project.ran == RAN
    assert rig.show(names.get("assignment_id") or names["job"].id).state is Status.DONE


async def test_the_durable_example_supervises_its_agent(rig, uid, tmp_path, monkeypatch):
    given = """\
from temporalio import workflow
with workflow.unsafe.imports_passed_through():
    from pydantic_ai.models.function import FunctionModel
    from tests.adapters import durable_world as world
model, tools = FunctionModel(world.respond), [world.bash, world.edit_file]
"""
    (tmp_path / "billing_example.py").write_text(given + DURABLE.code)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("WALLBREAK_TASK_QUEUE", uid("queue"))  # Only the example's plugin serves it.
    example = importlib.import_module("billing_example")
    durable_world.talk.set(talk := PydanticAI())
    talk.script.extend(SCRIPT)
    address = rig.environment["TEMPORAL_ADDRESS"]
    client = await Client.connect(address, namespace=rig.client.namespace, plugins=[PydanticAIPlugin()])
    async with example.worker(client):
        assert await client.execute_workflow(example.Billing.run, GOAL, id=uid(), task_queue="billing") == DONE.text
    assert talk.project.ran == RAN
