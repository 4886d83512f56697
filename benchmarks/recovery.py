"""How long a busy agent waits for its next answer after kill -9 of the worker."""

import asyncio
import os
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks._stage import Agent, stage
from wallbreak import AsyncAssignment, Settings
from wallbreak.local.resident import Resident

KILLS = 5


async def outage(agent: Agent, kill: Callable[[], None], chance: random.Random) -> float:
    """The longest wait for a failed step's verdict. The steps are back to back, so one is always under way."""
    asyncio.get_running_loop().call_later(delay := 0.5 + chance.random(), kill)
    killed_at, waits, after = time.perf_counter() + delay, [], 0
    while after < 5:
        began = time.perf_counter()
        await agent.step(fails=True)
        waits.append(time.perf_counter() - began)
        after += began > killed_at
    return max(waits)


async def with_a_spare(chance: random.Random) -> list[float]:
    waits = []
    async with stage() as it:
        for _ in range(KILLS):
            async with it.assignment() as job:  # It starts while there is one worker, and so sticks to that.
                await it.quiet()
                await it.add_worker()
                waits.append(await outage(Agent(job), it.workers[0].kill, chance))
                it.workers.pop(0).wait()
    return waits


async def embedded(chance: random.Random) -> list[float]:
    """The client has to notice, and start a new worker."""
    os.environ |= {"TEMPORAL_CONFIG_FILE": os.devnull, "WALLBREAK_EMBEDDING_MODEL": "none"}
    os.environ.pop("TEMPORAL_ADDRESS", None)
    with tempfile.TemporaryDirectory() as home:
        resident = Resident(Path(home))
        try:
            async with AsyncAssignment("Read the project", settings=Settings(home=Path(home), timeout=120)) as job:
                agent = Agent(job)
                return [
                    await outage(agent, lambda: os.kill(resident.worker.pid(), signal.SIGKILL), chance)
                    for _ in range(KILLS)
                ]
        finally:
            resident.stop()


if __name__ == "__main__":
    for name, measure in {"The local worker, started again": embedded, "With a second worker": with_a_spare}.items():
        waits = asyncio.run(measure(random.Random(0)))
        print(f"{name:36} median {statistics.median(waits):.1f} s, longest of {KILLS} {max(waits):.1f} s")
