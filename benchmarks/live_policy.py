"""How long a fleet takes to change mode, with and without kill -9 of the worker in the middle of the change."""

import asyncio
import time
from contextlib import AsyncExitStack

from benchmarks._stage import Stage, stage
from wallbreak import AsyncAssignment, Operator

FLEET = 200
_AT_ONCE = 20
_GIVE_UP = 90


async def open_fleet(it: Stage, stack: AsyncExitStack, size: int) -> list[AsyncAssignment]:
    jobs = [it.assignment(policy={"mode": "observe"}) for _ in range(size)]
    for start in range(0, size, _AT_ONCE):
        await asyncio.gather(*map(stack.enter_async_context, jobs[start : start + _AT_ONCE]))
    return jobs


async def kill_midway(it: Stage, operator: Operator, mode: str) -> asyncio.Task[object]:
    """Starts a change, and kills the first worker once that has recorded it. Returns the change, which is under way."""
    before = len(await operator.policy_changes())
    change = asyncio.create_task(operator.change_policy({"mode": mode}))
    while len(await operator.policy_changes()) == before:  # noqa: ASYNC110 (It is another process.)
        await asyncio.sleep(0.005)
    it.workers[0].kill()
    it.workers.pop(0).wait()
    return change


async def missed(jobs: list[AsyncAssignment], mode: str) -> list[str]:
    """Those whose edge, after one look at its gate, does not judge by the new mode."""
    await asyncio.gather(*(job.refresh() for job in jobs))
    return [job.id for job in jobs if job.brief.policy.mode != mode]


async def main() -> None:
    async with stage() as it, AsyncExitStack() as stack, Operator(client=it.connection) as operator:
        jobs = await open_fleet(it, stack, FLEET)
        for mode, kill in (("enforce", False), ("observe", True), ("enforce", True), ("observe", True)):
            if kill:
                await it.add_worker()
            await it.quiet()
            began = time.perf_counter()
            await (await kill_midway(it, operator, mode) if kill else operator.change_policy({"mode": mode}))
            returned = time.perf_counter() - began
            # An edge whose look timed out takes that for an outage, and looks again by itself.
            while (left := await missed(jobs, mode)) and time.perf_counter() < began + _GIVE_UP:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
            print(
                f"{FLEET} to {mode}{', worker killed' if kill else ''}: the command returns in {returned:.1f} s, "
                f"every edge follows in {time.perf_counter() - began:.1f} s, {len(left)} missed"
            )
            if left:
                raise RuntimeError(f"These kept their mode: {', '.join(left)}")


if __name__ == "__main__":
    asyncio.run(main())
