"""What keeps a worker that is short of CPU time from losing its tasks. `benchmarks/starved.py` has the times."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import pytest

from wallbreak.worker import slots

FIRST_WALL = """
import asyncio, sys, threading
from datetime import timedelta
from pydantic import BaseModel
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker
from wallbreak import AsyncAssignment, Settings, WallbreakPlugin
from wallbreak.edge.connection import Connection
from wallbreak.worker import workers

def note(what):
    if threading.current_thread().name.startswith("temporal_workflow"):
        print("in a workflow task:", what)

rebuild = BaseModel.model_rebuild.__func__
BaseModel.model_rebuild = classmethod(lambda model, **options: note(model) or rebuild(model, **options))
sys.addaudithook(lambda event, args: event == "import" and note(args[0]))

@workflow.defn(sandboxed=False)
class Host:
    @workflow.run
    async def run(self) -> None:
        note("seen")

async def main(address, way):
    client, settings = await Client.connect(address), Settings(task_queue=f"busy-{way}", timeout=60)
    plugin = WallbreakPlugin(settings=settings, serve=way == "plugin")
    host = Worker(client, task_queue=f"host-{way}", workflows=[Host], plugins=[] if way == "worker" else [plugin])
    if way == "worker":
        async with workers.serving(Connection(settings, client), {}):
            await use(client, settings, way)
    async with host:
        await client.execute_workflow(Host.run, id=f"host-{way}", task_queue=f"host-{way}")
        if way == "plugin":
            await use(client, settings, way)
    from wallbreak.protocol.assignment import AssignmentState
    assert AssignmentState.__pydantic_complete__

async def use(client, settings, way):
    async with AsyncAssignment("Fix it", id=f"busy-{way}", client=client, settings=settings) as job:
        for _ in range(3):
            await job.report("bash", {"command": "python x.py"}, "KeyError: 'a'", exit_code=1)
        while not await job.state() or job.gate.wall.lessons is None:
            await asyncio.sleep(0.1)

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("way", ["worker", "plugin", "plugin-that-does-not-serve"])
def test_a_new_workers_tasks_build_no_schema_and_import_nothing(address, way):
    done = subprocess.run([sys.executable, "-c", FIRST_WALL, address, way], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "in a workflow task: seen\n"), done.stderr


class Polling:
    """Asks for slots as the SDK's pollers do, with more of them than there are slots."""

    def __init__(self, *, cached=False):
        self.slots, self.held = slots.Slots(), []
        self._pollers = [asyncio.create_task(self._poll(cached)) for _ in range(20)]

    async def _poll(self, cached):
        self.held.append(await self.slots.reserve_slot(SimpleNamespace(is_sticky=cached)))

    async def at_once(self):
        for _ in range(10):
            await asyncio.sleep(0)
        return len(self.held)

    def begin(self):
        self.slots.mark_slot_used(task := SimpleNamespace(permit=self.held.pop(0)))
        return task

    async def serve_one(self):
        self.slots.release_slot(self.begin())
        return await self.at_once()


async def test_uncached_runs_are_taken_one_at_a_time_unless_they_turn_out_quick(monkeypatch):
    assert await Polling(cached=True).at_once() > 10
    polling = Polling()
    assert await polling.at_once() == 1
    monkeypatch.setattr(slots, "_QUICK_SECONDS", 1000)
    assert [await polling.serve_one() for _ in range(6)] == [2, 3, 4, 5, 6, 6]
    monkeypatch.setattr(slots, "_QUICK_SECONDS", -1)
    assert [await polling.serve_one() for _ in range(7)] == [5, 4, 3, 2, 1, 1, 1]


async def test_a_task_that_hangs_does_not_keep_the_only_slot(monkeypatch):
    monkeypatch.setattr(slots, "_HUNG_SECONDS", 0)
    monkeypatch.setattr(slots, "_QUICK_SECONDS", -1)
    polling = Polling()
    await polling.at_once()
    hung = polling.begin()
    assert await polling.at_once() == 1
    polling.slots.release_slot(hung)
    assert await polling.at_once() == 1
