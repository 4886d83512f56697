"""What the plugin adds to healthy workflows, against the same workflows on a worker without it.

The activities do nothing, which is the worst case. Runs alternate, and each supervised one includes the start of its
companion. The next run waits until that companion has ended, so that none of its work is charged to the floor.
"""

import asyncio
import statistics
import sys
import tempfile
import time
import uuid
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import Worker

from wallbreak import Settings, WallbreakPlugin, testing
from wallbreak.store import Store
from wallbreak.workflows import companion

LIMIT = 1.15


class Case(NamedTuple):
    name: str
    steps: int
    local: bool
    pairs: int
    limit: float | None = None


CASES = (
    Case("100 activities in a row", 100, local=False, pairs=5, limit=LIMIT),
    Case("200 local activities in a row", 200, local=True, pairs=3),
    Case("a workflow of 1 activity", 1, local=False, pairs=3),
)


class Cost(NamedTuple):
    seconds: float
    cpu: float
    """Of this process, which runs the client and every worker, until the companion has ended."""


@activity.defn
async def resize(image: int) -> str:
    return f"thumbnails/{image}.png"


@workflow.defn(sandboxed=False)
class Batch:
    @workflow.run
    async def run(self, steps: int, local: bool) -> None:
        execute = workflow.execute_local_activity if local else workflow.execute_activity
        for image in range(steps):
            await execute(resize, image, start_to_close_timeout=timedelta(minutes=1))


async def measure(client: Client, store: Store, queue: str, case: Case) -> Cost:
    started, cpu = time.perf_counter(), time.process_time()
    handle = await client.start_workflow(
        Batch.run, args=[case.steps, case.local], id=uuid.uuid4().hex, task_queue=queue
    )
    await handle.result()
    seconds = time.perf_counter() - started
    if queue == "supervised":
        id = companion.assignment_id(handle.id, handle.first_execution_run_id or "")
        while not ((ended := await asyncio.to_thread(store.assignment, id)) and ended.state.ended):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        if (ended.state, ended.steps) != ("done", case.steps):
            sys.exit(f"The companion ended {ended.state} with {ended.steps} of {case.steps} steps.")
    return Cost(seconds, time.process_time() - cpu)


async def compare(address: str, home: Path) -> bool:
    client = await Client.connect(address)
    settings = Settings(home=home, embedding_model="none")
    plugin, store = WallbreakPlugin([resize], settings=settings), Store(settings)
    within = True
    async with (
        Worker(client, task_queue="plain", workflows=[Batch], activities=[resize]),
        Worker(client, task_queue="supervised", workflows=[Batch], activities=[resize], plugins=[plugin]),
    ):
        for queue in ("plain", "supervised"):
            await measure(client, store, queue, Case("warm-up", 20, local=False, pairs=1))
        print(f"{'':30} {'plain':>9} {'supervised':>11} {'ratio':>6} {'range':>11} {'added CPU':>10}")
        for case in CASES:
            pairs = [
                (await measure(client, store, "plain", case), await measure(client, store, "supervised", case))
                for _ in range(case.pairs)
            ]
            plain, supervised = (statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1))
            ratios = [ours.seconds / floor.seconds for floor, ours in pairs]
            ratio, cpu = statistics.median(ratios), statistics.median(ours.cpu - floor.cpu for floor, ours in pairs)
            over = case.limit is not None and ratio > case.limit
            within &= not over
            print(
                f"{case.name:30} {plain / case.steps * 1000:6.2f} ms {supervised / case.steps * 1000:8.2f} ms "
                f"{ratio:6.2f} {min(ratios):6.2f}-{max(ratios):.2f} {cpu * 1000:7.0f} ms"
                + (f"  {'OVER' if over else 'within'} the limit of {case.limit}" if case.limit else ""),
                flush=True,
            )
    print("Times are for each activity, and CPU is for each workflow. Each is the median of its pairs of runs.")
    return within


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, testing.server(Path(folder, "temporal")) as address:
        return 0 if asyncio.run(compare(address, Path(folder, "home"))) else 1


if __name__ == "__main__":
    sys.exit(main())
