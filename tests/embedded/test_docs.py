"""Runs the Python snippets of docs/embedded.md. Its recipes are applied by `recipes`."""

import asyncio
import importlib
import re
from pathlib import Path

import pytest
from temporalio import activity
from temporalio.worker import Worker

from tests.conformance.driver import Project
from tests.embedded import recipes, world
from tests.embedded.flows import Call, Each
from tests.support.moves import DONE, FIX, GOAL, STUCK, TEST
from tests.support.waiting import eventually, shown
from wallbreak import WallbreakPlugin

PAGE = Path(__file__).parents[2] / "docs" / "embedded.md"
WORKER, OBSERVING, TRIP, CHILD = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
PREAMBLE = """
from datetime import timedelta
from temporalio import workflow
from wallbreak import Undo, WallbreakPlugin
from wallbreak import workflow as wb

MINUTE, cancelled = timedelta(minutes=1), []
cancel = lambda **args: cancelled.append(args)
"""


@activity.defn
async def charge(gateway: str):
    if gateway != "initech":
        raise KeyError("currency")
    return f"paid by {gateway}"


@activity.defn
async def book(item: str):
    return f"{item}-7"


@pytest.fixture
def page(host, tmp_path, monkeypatch, uid):
    """The workflows as a module of the user's, which the sandbox can import."""
    host.export_settings(monkeypatch)
    name = uid("page").replace("-", "_")
    (tmp_path / f"{name}.py").write_text("\n".join((PREAMBLE, TRIP, CHILD)))
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module(name)


@pytest.mark.smoke
async def test_the_first_worker_brings_a_wall_to_the_model(host, page, uid):
    program = recipes.load("hand_written")
    names = {"client": host.client, "workflows": [program.Flow], "activities": program.setup()[1]}
    exec(WORKER.replace('"agents"', repr(host.queue)), names)
    script = [TEST, TEST, TEST, STUCK, FIX, TEST, DONE]
    talk = world.TALKS[uid()] = world.Talk(lambda told, turn: script[turn], Project())
    async with names["worker"]:
        assert await host.run(program.Flow, GOAL, id=uid()) == DONE.text
    assert "Wallbreak wall (repeated_error)" in talk.inputs[3][-1][1]


async def test_the_observing_plugin_records_a_wall_and_stops_nothing(host, page):
    names = {"WallbreakPlugin": WallbreakPlugin, "charge": charge}
    exec(OBSERVING, names)
    async with host.worker(charge, plugins=[names["plugin"]]):
        flow = await host.start(Each, [Call("charge", ["acme"], tries=5)])
        assert await flow.result() == ["KeyError"]
        await shown(host.operator, flow.companion, lambda it: it.walls and it.steps == 5)


async def test_a_trip_is_rolled_back_and_a_fix_is_driven(host, page):
    @activity.defn
    async def coding_agent(prompt: str, repo: str):
        host.runs[repo] += 1
        return "Fixed the rounding."

    @activity.defn
    async def tests_pass(repo: str):
        return host.runs[repo] > 0

    ours = {"workflows": [page.Trip, page.Fix], "activities": [book, coding_agent, tests_pass]}
    async with Worker(host.client, task_queue=host.queue, plugins=[page.plugin], **ours):
        trip = await host.start(page.Trip)
        assert await asyncio.gather(trip.result(), host.run(page.Fix, "billing")) == [None, "done"]
        await host.operator.rollback(trip.companion)
        await eventually(lambda: len(page.cancelled) == 2)
    assert page.cancelled == [{"item": "hotel", "booking": "hotel-7"}, {"item": "flight", "booking": "flight-7"}]
