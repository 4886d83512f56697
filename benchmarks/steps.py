"""What a supervised step costs, as a ratio to an empty call on the same embedded server in the same run."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from temporalio import workflow
from temporalio.worker import Worker

from wallbreak import AsyncAssignment, testing
from wallbreak.protocol.policy import GATE_TRUST
from wallbreak.workflows import wire

CALLS = 100
HEALTHY = 2000
EXPIRED = 20


@workflow.defn(sandboxed=False)
class Floor:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    def update(self) -> None: ...

    @workflow.query
    def query(self) -> None: ...


async def timed(work: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await work()
    return time.perf_counter() - start


class Agent:
    """Every step is new, so that no trigger fires."""

    def __init__(self, job: AsyncAssignment) -> None:
        self.job, self.steps = job, 0

    async def step(self, *, fails: bool = False) -> None:
        self.steps += 1
        name = "".join(chr(ord("g") + int(digit)) for digit in str(self.steps))
        call = ("bash", {"command": f"python scripts/{name}.py" if fails else f"cat src/{name}.py"})
        result = f"KeyError: '{name}'" if fails else f"def {name}():\n    return 1\n" * 20
        if not (await self.job.check(*call) and await self.job.report(*call, result, exit_code=int(fails))):
            raise RuntimeError("A step was refused, so the figures would not be those of a free agent.")


async def events(live: testing.Harness, id: str) -> int:
    runs = live.client.list_workflows(f"WorkflowId = '{wire.workflow_id(id)}'")
    handles = [live.client.get_workflow_handle(run.id, run_id=run.run_id) async for run in runs]
    return sum([(await handle.describe()).history_length for handle in handles])


async def measure(live: testing.Harness) -> None:
    floor = await live.client.start_workflow(Floor.run, id="floor", task_queue="floor")
    async with live.assignment("Read the project") as job:
        agent = Agent(job)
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

        before, start = await events(live, job.id), time.perf_counter()
        for _ in range(HEALTHY):
            await agent.step()
        await job.state()
        healthy = (time.perf_counter() - start) / HEALTHY
        per_step = (await events(live, job.id) - before) / HEALTHY

    update, query = statistics.median(updates), statistics.median(queries)
    print(f"An empty Update takes {update * 1000:.1f} ms, and an empty Query after a pause {query * 1000:.1f} ms.")
    rows = {
        "A healthy step, back to back, with its delivery (mean)": (healthy, update, "Update"),
        "A healthy step after the cached gate has expired": (statistics.median(expired), query, "Query"),
        "A failed step": (statistics.median(failed), update, "Update"),
    }
    for name, (seconds, base, unit) in rows.items():
        print(f"{name:56} {seconds * 1000:6.2f} ms  {seconds / base:5.2f} times the {unit}")
    print(f"{'History events for each healthy step':56} {per_step:6.2f}")


async def serve(address: str, home: Path) -> None:
    async with (
        testing.harness(address, home, embedding_model="none") as live,
        Worker(live.client, task_queue="floor", workflows=[Floor]),
    ):
        await measure(live)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, testing.server(Path(folder, "temporal")) as address:
        asyncio.run(serve(address, Path(folder, "home")))


if __name__ == "__main__":
    main()
