"""What a supervised step costs, as a ratio to an empty call on the same local server in the same run."""

import asyncio
import statistics

from benchmarks._stage import Agent, Floor, stage, timed
from wallbreak.protocol.policy import GATE_TRUST

CALLS = 100
HEALTHY = 2000
EXPIRED = 20


async def main() -> None:
    async with stage() as it, it.assignment() as job:
        floor, agent = await it.floor(), Agent(job)
        updates, failed, queries, expired = [], [], [], []
        for _ in range(CALLS):
            updates.append(await timed(lambda: floor.execute_update(Floor.update)))
            failed.append(await timed(lambda: agent.step(fails=True)))
        for _ in range(EXPIRED):
            await job.state()
            await asyncio.sleep(GATE_TRUST / 2)
            queries.append(await timed(lambda: floor.query(Floor.query)))
            await asyncio.sleep(GATE_TRUST / 2 + 0.05)
            expired.append(await timed(agent.step))
        before = await it.events(job.id)
        healthy = await agent.burst(HEALTHY)
        await it.quiet()
        per_step = (await it.events(job.id) - before) / HEALTHY

    update, query = statistics.median(updates), statistics.median(queries)
    print(f"An empty Update takes {update * 1000:.1f} ms, and an empty Query after a pause {query * 1000:.1f} ms.")
    rows = {
        "A healthy step, back to back, with its delivery (mean)": (healthy, update, "Update"),
        "A healthy step after the cached gate has expired": (statistics.median(expired), query, "Query"),
        "A failed step": (statistics.median(failed), update, "Update"),
    }
    for name, (seconds, base, unit) in rows.items():
        print(f"{name:56} {seconds * 1000:6.2f} ms  {seconds / base:5.2f} times the {unit}")
    print(f"{'History events for each healthy step':56} {per_step:6.2f}     {per_step / 5:5.2f} times an Update's")


if __name__ == "__main__":
    asyncio.run(main())
