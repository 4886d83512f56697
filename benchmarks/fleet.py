"""Fifty assignments replay the runs in $WALLBREAK_DATA/runs at once, beside fifty workflows that take empty Updates."""

import asyncio
import itertools
import os
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from temporalio.client import WorkflowHandle

from benchmarks._stage import Floor, Meter, Stage, stage
from benchmarks.detection.runs import Recorded, load
from wallbreak import AsyncAssignment
from wallbreak.edge.channel import Channel
from wallbreak.protocol.steps import Step

SIZE = 50
ROUNDS = 2
FLOOR_SECONDS = 8
REPLAY_SECONDS = 45
"""Several times the gap between writes to the store, since the wait for the last of those counts too."""


async def update(floor: WorkflowHandle[Floor, None], until: float) -> int:
    count = 0
    while time.perf_counter() < until:
        await floor.execute_update(Floor.update)
        count += 1
    return count


async def replay(job: AsyncAssignment, steps: Iterator[Step], until: float) -> None:
    while time.perf_counter() < until:
        step = next(steps)
        said = {"turn": step.turn, "text": step.text}
        await job.check(step.tool, step.args, **said)
        await job.report(step.tool, step.args, step.result, is_error=step.is_error, exit_code=step.exit_code, **said)
        if job._link.down:
            raise RuntimeError("Temporal did not answer in time, and a spooled step would flatter the figure.")
    await job.state()


def script(runs: Sequence[Recorded], seed: int) -> Iterator[Step]:
    """The steps of all the runs, with the runs in an order of their own."""
    return itertools.cycle(step for run in random.Random(seed).sample(runs, len(runs)) for step in run.steps)


async def tally(it: Stage, jobs: Sequence[AsyncAssignment]) -> tuple[int, int]:
    """Steps and walls, as the workflows have counted them."""
    states = [await Channel(it.connection, job.id).state() for job in jobs]
    return sum(state.steps for state in states), sum(state.counters.get("w", 0) for state in states)


async def main(runs: Sequence[Recorded]) -> None:
    async with stage() as it, AsyncExitStack() as stack:
        floors = [await it.floor(f"floor-{number}") for number in range(SIZE)]
        jobs = [await stack.enter_async_context(it.assignment(policy={"mode": "observe"})) for _ in range(SIZE)]
        scripts = [script(runs, seed) for seed in range(SIZE)]
        updates, empty, real = 0, Meter(it), Meter(it)
        for _ in range(ROUNDS):
            async with empty:
                updates += sum(await asyncio.gather(*map(update, floors, [time.perf_counter() + FLOOR_SECONDS] * SIZE)))
            async with real:
                await asyncio.gather(*map(replay, jobs, scripts, [time.perf_counter() + REPLAY_SECONDS] * SIZE))
        steps, walls = await tally(it, jobs)

    floor, rate = updates / empty.seconds, steps / real.seconds
    print(f"{SIZE} workflows take {floor:.0f} empty Updates a second. {empty.cpu_for_each(updates)}.")
    print(f"{SIZE} assignments take {rate:.0f} steps a second. {real.cpu_for_each(steps)}.")
    print(f"That is {rate / floor:.2f} times the floor, over {steps} steps with {walls} walls.")


if __name__ == "__main__":
    if folder := os.environ.get("WALLBREAK_DATA"):
        asyncio.run(main(load(Path(folder, "runs"))))
    else:
        print("Skipped: WALLBREAK_DATA does not name the folder of reference runs.")
