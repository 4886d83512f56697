"""What a step costs in one more assignment while 1,000 others are open and idle, beside the same with none."""

import asyncio
import statistics

from benchmarks._stage import Agent, Stage, stage, timed
from wallbreak.protocol.policy import GATE_TRUST

IDLE = 1_000
AT_ONCE = 10
TURNS = 9


async def latencies(it: Stage) -> dict[str, float]:
    await it.quiet()
    async with it.assignment() as job:
        agent, healthy, expired, failed = Agent(job), [], [], []
        for _ in range(TURNS):
            healthy.append(await agent.burst(200))
            failed += [await timed(lambda: agent.step(fails=True)) for _ in range(5)]
            await asyncio.sleep(GATE_TRUST + 0.05)
            expired.append(await timed(agent.step))
    rows = {"Healthy, back to back": healthy, "Healthy, gate expired": expired, "Failed": failed}
    return {name: 1000 * statistics.median(times) for name, times in rows.items()}


async def open_some(it: Stage, count: int) -> None:
    for _ in range(count):
        async with it.assignment() as job:
            await Agent(job).step()


async def main() -> None:
    async with stage() as it:
        alone, before = await latencies(it), it.workers[0].memory_info().rss
        await asyncio.gather(*(open_some(it, IDLE // AT_ONCE) for _ in range(AT_ONCE)))
        crowded, after = await latencies(it), it.workers[0].memory_info().rss
        running = (await it.client.count_workflows("ExecutionStatus = 'Running'")).count

    print(f"{'A step, in ms':22} {'alone':>7} {f'with {IDLE}':>10}")
    for name, base in alone.items():
        print(f"{name:22} {base:7.2f} {crowded[name]:10.2f}  {crowded[name] / base:.2f} times")
    print(f"{running} workflows were open. Each idle one takes {(after - before) / IDLE / 1e3:.0f} kB in the worker.")


if __name__ == "__main__":
    asyncio.run(main())
