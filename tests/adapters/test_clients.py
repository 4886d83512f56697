"""What an adapter holds on to, and what it needs."""

import asyncio
import gc
import subprocess
import sys

from tests.support.moves import GOAL
from tests.support.waiting import until
from wallbreak.integrations.frameworks.supervisor import Supervisor
from wallbreak.protocol.steps import Call


def test_an_adapter_that_is_dropped_still_delivers_its_steps(terms, rig):
    supervisor = Supervisor("test", None, None, terms)
    run = supervisor.run(None, GOAL)
    supervisor.report(run, Call(tool="deploy"), "ok").wait()
    del supervisor
    gc.collect()
    until(lambda: rig.show(run.id).steps == 1)


async def test_more_runs_than_open_clients_each_keep_their_counts(terms, monkeypatch):
    monkeypatch.setattr("wallbreak.integrations.frameworks.supervisor.KEPT_OPEN", 1)
    supervisor = Supervisor("test", None, None, terms)
    runs = [supervisor.run(None, GOAL) for _ in range(3)]
    for step in range(3):
        call = Call(tool="deploy", id=str(step))
        told = await asyncio.gather(*(supervisor.report(run, call, OSError("the disk is full")) for run in runs))
        assert ["Wallbreak wall" in it for it in told] == [step == 2] * 3
    supervisor.close()


def test_a_missing_framework_names_its_extra():
    script = """
import importlib, sys
sys.modules.update(dict.fromkeys(["pydantic_ai", "langchain", "agents"]))
for name in ("pydantic_ai", "langchain", "openai_agents"):
    try:
        importlib.import_module(f"wallbreak.integrations.{name}")
    except ImportError as error:
        print(str(error).split()[-1])
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["'wallbreak[pydantic-ai]'", "'wallbreak[langchain]'", "'wallbreak[openai-agents]'"]
