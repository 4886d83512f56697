"""A local server, and a worker in a process of its own that serves both Wallbreak and an empty workflow."""

import asyncio
import gc
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import psutil
from temporalio import workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import Worker

from wallbreak import AsyncAssignment, Settings
from wallbreak.edge.connection import Connection
from wallbreak.local.dev_server import LocalServer, Running
from wallbreak.worker import workers
from wallbreak.workflows import wire


@workflow.defn(sandboxed=False)
class Floor:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)

    @workflow.update
    def update(self) -> None: ...

    @workflow.query
    def query(self) -> None: ...


class Stage:
    def __init__(self, home: Path, server: Running, client: Client) -> None:
        self.client, self._home, self._server = client, home, server
        self.connection = Connection(_settings(home), client)
        self.workers: list[psutil.Popen] = []

    async def add_worker(self) -> psutil.Popen:
        """Returns once it polls."""
        command = [sys.executable, "-m", __name__, self._server.address, str(self._home)]
        self.workers.append(worker := psutil.Popen(command, stdout=subprocess.PIPE))
        if not await asyncio.to_thread(worker.stdout.readline):
            raise RuntimeError("The worker did not start.")
        return worker

    def assignment(self, goal: str = "Read the project", **terms: Any) -> AsyncAssignment:
        return AsyncAssignment(goal, client=self.connection, **terms)

    async def floor(self, id: str = "floor") -> WorkflowHandle[Floor, None]:
        handle = await self.client.start_workflow(Floor.run, id=id, task_queue="floor")
        await handle.execute_update(Floor.update)
        return handle

    async def events(self, id: str) -> int:
        """In all the runs of an assignment's workflow."""
        runs = self.client.list_workflows(f"WorkflowId = '{wire.workflow_id(id)}'")
        handles = [self.client.get_workflow_handle(run.id, run_id=run.run_id) async for run in runs]
        return sum([(await handle.describe()).history_length for handle in handles])

    def cpu(self) -> list[float]:
        """Seconds that the server, the workers and this process have used."""
        server = sum(psutil.Process(self._server.pid).cpu_times()[:2])
        return [server, sum(sum(worker.cpu_times()[:2]) for worker in self.workers), time.process_time()]

    async def quiet(self) -> float:
        """Waits for work that is still under way, so that it slows no floor. Returns when that ended."""
        while True:
            began, before = time.perf_counter(), sum(self.cpu())
            await asyncio.sleep(0.5)
            if sum(self.cpu()) - before < 0.1:
                return began


class Meter:
    """Adds up the time and the CPU that some blocks take, with the work that they leave under way."""

    def __init__(self, it: Stage) -> None:
        self.seconds, self._cpu, self._stage = 0.0, [0.0, 0.0, 0.0], it

    async def __aenter__(self) -> None:
        await self._stage.quiet()
        self._began, self._before = time.perf_counter(), self._stage.cpu()

    async def __aexit__(self, *exc: object) -> None:
        self.seconds += await self._stage.quiet() - self._began
        self._cpu = [
            sum_ + new - old for sum_, new, old in zip(self._cpu, self._stage.cpu(), self._before, strict=True)
        ]

    def cpu_for_each(self, count: int) -> str:
        server, worker, client = (1000 * used / count for used in self._cpu)
        return f"CPU for each: server {server:.1f} ms, worker {worker:.1f} ms, client {client:.1f} ms"


@asynccontextmanager
async def stage() -> AsyncIterator[Stage]:
    with tempfile.TemporaryDirectory() as folder:
        server = LocalServer(Path(folder))
        running = server.start()
        made = Stage(Path(folder), running, await Client.connect(running.address))
        try:
            await made.add_worker()
            yield made
        finally:
            for worker in made.workers:
                worker.kill()
                worker.wait()
            server.stop()


class Agent:
    """Every step is new, so that no trigger fires."""

    def __init__(self, job: AsyncAssignment) -> None:
        self.job, self.steps = job, 0

    async def step(self, *, fails: bool = False) -> None:
        self.steps += 1
        name = "".join(chr(ord("g") + int(digit)) for digit in f"{self.steps:06}")
        tool = "shell" if fails and self.steps % 2 else "bash"  # Four failures of one tool in a row get a notice.
        call = (tool, {"command": f"python scripts/{name}.py" if fails else f"cat src/{name}.py"})
        result = f"KeyError: '{name}'" if fails else f"def {name}():\n    return 1\n" * 20
        for verdict in (await self.job.check(*call), await self.job.report(*call, result, exit_code=int(fails))):
            if not verdict or verdict.message:
                raise RuntimeError(f"This is not the step of a free agent: {verdict.message}")

    async def burst(self, steps: int) -> float:
        """The mean time of healthy steps, back to back, with their delivery."""
        start = time.perf_counter()
        for _ in range(steps):
            await self.step()
        await self.job.state()
        return (time.perf_counter() - start) / steps


async def timed(work: Callable[[], Awaitable[object]]) -> float:
    start = time.perf_counter()
    await work()
    return time.perf_counter() - start


def _settings(home: Path) -> Settings:
    """With so much patience that no step is spooled: a spooled one would cost next to nothing."""
    return Settings(home=home, project="benchmark", timeout=120, embedding_model="none")


async def _serve(address: str, home: Path) -> None:
    client = await Client.connect(address)
    floor = Worker(client, task_queue="floor", workflows=[Floor])
    gc.freeze()  # As `wallbreak worker` does.
    async with workers.serving(Connection(_settings(home), client), {}), floor:
        print("ready", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], Path(sys.argv[2])))
