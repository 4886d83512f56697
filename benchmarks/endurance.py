"""One assignment at step 100,000, beside the same at step 1,000: latency, the worker's memory and the state."""

import asyncio
import json
import statistics

from benchmarks._stage import Agent, Stage, stage, timed
from wallbreak import Operator
from wallbreak.workflows import wire

YOUNG = 1_000
OLD = 100_000
PAIRS = 5
BURST = 500
FAILURES = 20


async def latency(agent: Agent) -> tuple[float, float]:
    """Of a healthy step and of a failed one."""
    healthy = await agent.burst(BURST)
    return healthy, statistics.median([await timed(lambda: agent.step(fails=True)) for _ in range(FAILURES)])


async def carried(it: Stage, id: str) -> int:
    """Ends the assignment. Its result is the state that it would have handed to its next run."""
    async with Operator(client=it.connection) as operator:
        await operator.abort(id)
    return len(json.dumps(await it.client.get_workflow_handle(wire.workflow_id(id)).result()))


async def main() -> None:
    async with stage() as it, it.assignment() as job:
        veteran, memory = Agent(job), []
        for steps in (YOUNG, OLD):
            await veteran.burst(steps - veteran.steps)
            await it.quiet()
            memory.append(it.workers[0].memory_info().rss / 1e6)
        young, old, sizes = [], [], []
        for _ in range(PAIRS):  # In turn, so that both meet the same machine.
            async with it.assignment() as fresh:
                await (novice := Agent(fresh)).burst(YOUNG)
                await it.quiet()
                young.append(await latency(novice))
                sizes.append(await carried(it, fresh.id))
            await it.quiet()
            old.append(await latency(veteran))
        state = (statistics.median(sizes) / 1e3, await carried(it, job.id) / 1e3)

    healthy, failed = ([1000 * statistics.median(pair[i] for pair in pairs) for pairs in (young, old)] for i in (0, 1))
    rows = {"Healthy step, ms": healthy, "Failed step, ms": failed, "Worker's memory, MB": memory, "State, kB": state}
    print(f"{'At step':20} {YOUNG:8} {OLD:8}")
    for name, (first, last) in rows.items():
        print(f"{name:20} {first:8.2f} {last:8.2f}  {last / first:.2f} times")


if __name__ == "__main__":
    asyncio.run(main())
