"""How long assignments with nearly full histories wait for a restarted worker, with a whole core and with a twelfth.

A twelfth of a core is what a process gets at a load of 24 on two cores. Only the worker is held back, by SIGSTOP and
SIGCONT. Each assignment is sent a message at the same moment, so the worker must replay all of them.
"""

import argparse
import asyncio
import math
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress

import psutil
from temporalio.api.enums.v1 import EventType

from benchmarks._stage import Agent, Stage, stage
from wallbreak.edge.channel import Channel
from wallbreak.errors import Unavailable
from wallbreak.protocol.messages import Open
from wallbreak.workflows import wire

SHARE = 1 / 12
SLICE = 0.02
GIVE_UP = 60
FULL = 0.9 * wire.SHORT_HISTORY
MISHAPS = {
    EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED: "failed",
    EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT: "timed out",
}


async def starve(worker: psutil.Process) -> None:
    """Goes by the CPU time that the worker has had, so that other load on the machine does not starve it further."""
    try:
        while True:
            began, used = time.monotonic(), sum(worker.cpu_times()[:2])
            await asyncio.sleep(SLICE)
            worker.suspend()
            await asyncio.sleep((sum(worker.cpu_times()[:2]) - used) / SHARE - (time.monotonic() - began))
            worker.resume()
    finally:
        worker.resume()


async def fill(it: Stage, agent: Agent) -> None:
    while (await it.client.get_workflow_handle(wire.workflow_id(agent.job.id)).describe()).history_length < FULL:
        for _ in range(2):
            await agent.step(fails=True)


async def mishaps(it: Stage, agents: list[Agent]) -> Counter[str]:
    """Tasks that a worker took and lost. Temporal records only the first in a row."""
    return Counter(
        [
            MISHAPS[event.event_type]
            for agent in agents
            async for event in it.client.get_workflow_handle(wire.workflow_id(agent.job.id)).fetch_history_events()
            if event.workflow_task_failed_event_attributes.started_event_id
            or event.workflow_task_timed_out_event_attributes.started_event_id
        ]
    )


async def wait_for_answer(it: Stage, agent: Agent) -> float:
    began = time.monotonic()
    while time.monotonic() - began < GIVE_UP:
        with suppress(Unavailable):
            await Channel(it.connection, agent.job.id).say(Open())
            return time.monotonic() - began
    return math.inf


async def restart(it: Stage, agents: list[Agent], *, starved: bool) -> None:
    await it.quiet()
    it.workers.pop().kill()
    worker, before = await it.add_worker(), await mishaps(it, agents)
    used = sum(worker.cpu_times()[:2])
    starving = asyncio.create_task(starve(worker) if starved else asyncio.sleep(0))
    waits = await asyncio.gather(*(wait_for_answer(it, agent) for agent in agents))
    starving.cancel()
    await asyncio.wait([starving])
    used, lost = sum(worker.cpu_times()[:2]) - used, await mishaps(it, agents) - before
    print(
        f"{len(agents):11} {'a twelfth' if starved else 'whole':>10} {min(waits):7.1f} s {max(waits):7.1f} s "
        f"{used:10.2f} s {lost['timed out']:10} {lost['failed']:7}",
        flush=True,
    )


async def main(most: int) -> None:
    async with stage() as it, AsyncExitStack() as stack:
        agents: list[Agent] = []
        print("assignments    of a core     first      last   worker CPU  timed out  failed")
        for count in (1, most):
            agents += [Agent(await stack.enter_async_context(it.assignment())) for _ in range(count - len(agents))]
            await asyncio.gather(*(fill(it, agent) for agent in agents))
            for starved in (False, True):
                await restart(it, agents, starved=starved)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.starved", description=__doc__)
    parser.add_argument("--assignments", type=int, default=6)
    asyncio.run(main(parser.parse_args().assignments))
