"""A healthy companion has no workflow, and loses nothing by that."""

import asyncio
import time
from unittest.mock import Mock

import pytest
from temporalio import activity

from tests.embedded.conftest import pending
from tests.embedded.flows import Call, Each, Remote
from tests.support.waiting import eventually, shown
from wallbreak import AsyncAssignment, Operator
from wallbreak.edge.dormant import DormantChannel, has_workflow
from wallbreak.errors import Unavailable, UnknownId
from wallbreak.protocol import messages as m
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.policy import GATE_TRUST
from wallbreak.store import Store
from wallbreak.store.hosts import Hosts
from wallbreak.workflow import PAUSED

DOWN = Mock(side_effect=Unavailable("The store is down."))


@activity.defn
async def double(number: int) -> int:
    return 2 * number


@activity.defn
async def charge() -> None:
    raise KeyError("currency")


async def workflows_of_ours(host):
    return [run.id async for run in host.client.list_workflows(f"TaskQueue = '{host.settings.task_queue}'")]


async def stored(host, flow, condition):
    return await eventually(lambda: (it := host.operator.store.assignment(flow.companion)) and condition(it))


async def at_work(host, steps=3):
    flow = await host.start(Remote)
    for number in range(steps):
        await flow.execute_update("call", Call("double", [number]))
    await stored(host, flow, lambda it: it.steps == steps)
    return flow


def step(id):
    return m.Report(digest=Digest(id=id, kind=Kind.OTHER, summary=id))


async def test_a_healthy_workflow_is_listed_counted_and_ended_with_no_workflow_of_wallbreaks(host):
    async with host.worker(double, charge):
        flow = await at_work(host)
        assert await flow.execute_update("call", Call("charge", tries=1)) == "KeyError"
        await flow.execute_update("note", args=["half way", "note"])
        await flow.execute_update("use", args=["loop", Call("double", [7])])
        details = await host.operator.show(flow.companion)
        assert (details.state, details.steps, details.journal[0].text) == ("running", 5, "half way")
        await flow.terminate()
        await shown(host.operator, flow.companion, lambda it: it.state == "failed")
    assert await workflows_of_ours(host) == []


async def test_an_operator_without_the_workers_store_sees_and_pauses_a_healthy_workflow(host, tmp_path):
    elsewhere = host.settings.but(home=tmp_path / "elsewhere", store="")
    async with host.worker(double), Operator(settings=elsewhere, client=host.client) as operator:
        flow = await at_work(host)
        assert (await operator.show(flow.companion)).steps == 3
        with pytest.raises(UnknownId):
            await operator.pause("mistyped@0123abcd")
        await operator.pause(flow.companion)
        paused = await host.operator.show(flow.companion)
        assert (paused.state, paused.steps) == ("paused", 3)
        await flow.terminate()


async def test_no_activity_starts_later_than_a_second_after_a_pause_of_a_busy_dormant_workflow(host):
    admitted = []

    @activity.defn(name="double")
    async def noting(number: int) -> None:
        admitted.append(activity.info().started_time.timestamp())  # The gate is read after this, however slowly.
        await asyncio.sleep(0 if host.runs["resumed"] else 0.2)

    async with host.worker(noting):
        flow = await host.start(Each, [Call("double", [number], tries=1) for number in range(40)])
        await stored(host, flow, lambda it: True)
        assert not await has_workflow(host.operator.connection, flow.companion)
        await host.operator.pause(flow.companion)
        paused_at = time.time()
        (held,) = await eventually(lambda: pending(flow, attempt=2))
        assert held.last_failure.application_failure_info.type == PAUSED
        assert max(admitted) <= paused_at + GATE_TRUST
        host.runs["resumed"] = 1
        await host.operator.resume(flow.companion)
        await flow.result()
        assert (await shown(host.operator, flow.companion, lambda it: it.state == "done")).steps == len(admitted) == 40
        await host.client.get_workflow_handle(f"wallbreak:{flow.companion}:host").result()


async def test_each_step_counts_once_when_edges_write_together_while_the_workflow_starts(host):
    async with host.worker(double):
        flow = await at_work(host, 1)

        async def edge(name):
            channel = DormantChannel(host.operator.connection, flow.companion, host.operator.store)
            for number in range(1, 21):
                batch = m.Batch.of(name, number, step(f"{name}{number}"))
                await channel.send(batch)
                await channel.send(batch)  # As after a reply that was lost.
                if (name, number) == ("a", 10):
                    await host.operator.pause(flow.companion)

        await asyncio.gather(*map(edge, "abc"))
        assert (await host.operator.show(flow.companion)).steps == 61


async def test_another_process_joins_a_dormant_companion_by_its_id(host):
    async with host.worker(double):
        flow = await at_work(host)
        async with AsyncAssignment(id=flow.companion, client=host.client, settings=host.settings) as job:
            assert len(job.recent) == 3


async def test_a_store_that_takes_no_writes_leaves_the_steps_and_the_ending_to_temporal(host, monkeypatch):
    async with host.worker(double):
        flow = await at_work(host)
        for name in ("add", "advance", "take_due"):
            monkeypatch.setattr(Hosts, name, DOWN)
        await flow.execute_update("call", Call("double", [3]))
        await flow.signal("end")
        details = await shown(host.operator, flow.companion, lambda it: it.state == "done")
    assert (details.steps, details.faults) == (4, ())


async def test_the_operator_is_told_of_steps_that_an_unreadable_store_has_kept_back(host, monkeypatch):
    async with host.worker(double):
        flow = await at_work(host)
    monkeypatch.setattr(Store, "saved", DOWN)
    async with host.worker(double):  # It has never seen those steps.
        assert await flow.execute_update("call", Call("double", [3])) == 6
        details = await shown(host.operator, flow.companion, lambda it: it.faults)
    assert "lacks any earlier steps" in details.faults[0].cause


@pytest.mark.parametrize("woken", [False, True])
async def test_the_next_worker_ends_the_companion_of_a_workflow_that_closed_while_none_ran(host, woken):
    async with host.worker(double):
        flow = await at_work(host)
        if woken:
            await host.operator.pause(flow.companion)
    await flow.terminate()
    async with host.worker(double):
        await stored(host, flow, lambda it: (it.state, it.steps) == ("failed", 3))
