"""The Temporal actions that Wallbreak costs, by the server's own `action` metric, beside the same work without it.

Every case has a namespace of its own on one server, so they all run at once. The floor of a wait is a workflow that
waits for a signal, and the floor of a step is an activity.
"""

import asyncio
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from temporalio import activity, workflow
from temporalio.client import Client, WorkflowHandle
from temporalio.worker import Worker

from wallbreak import AsyncAssignment, Operator, Settings, Stuck, WallbreakPlugin, testing
from wallbreak import workflow as wb
from wallbreak.local.temporal_program import find_program
from wallbreak.workflows.companion import assignment_id

WAIT = 90
"""Seconds for which a wait is counted."""
COPIES = 8
"""Of each wait but the run, so that one action stands for five an hour."""
STEPS = 20
APART = 4
SETTLE = 15
"""Seconds for the writes that a start leaves behind."""
PAUSES = 5
MINUTE = timedelta(minutes=1)
HELP = Stuck(problem="The order names two accounts.", need_person=True, question="Which should be charged?")


@activity.defn
async def look_up(name: str) -> str:
    return f"{name} is in stock"


@workflow.defn(sandboxed=False)
class Shop:
    @workflow.run
    async def run(self, steps: int, by_model: bool, then: str) -> None:
        loop = wb.AgentLoop("Look the items up.") if by_model else None
        for step in range(steps):
            await (loop or workflow).execute_activity(look_up, item(step), start_to_close_timeout=MINUTE)
            await workflow.sleep(APART)
        if loop and (objection := await loop.objection("All of the items are in stock.")):
            raise RuntimeError(objection)
        if then == "ask":
            await wb.stuck(HELP)
            await wb.wait()
        elif then == "idle":
            await workflow.wait_condition(lambda: False)


def item(number: int) -> str:
    return "".join(chr(ord("g") + int(digit)) for digit in f"{number:04}")


class Place:
    """One namespace, with a home and a store."""

    def __init__(self, client: Client, metrics: int, folder: Path, stack: AsyncExitStack) -> None:
        self.client, self.folder, self.stack, self._metrics = client, folder, stack, metrics
        self.settings = Settings(home=folder / "home", embedding_model="none", timeout=60)
        self.operator = Operator(client=client, settings=self.settings)
        stack.callback(self.operator.close)
        self.actions: Counter[str] = Counter()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "TEMPORAL_ADDRESS": client.service_client.config.target_host,
            "TEMPORAL_NAMESPACE": client.namespace,
            **{f"WALLBREAK_{name.upper()}": str(getattr(self.settings, name)) for name in ("home", "timeout")},
        }

    @asynccontextmanager
    async def counting(self) -> AsyncIterator[None]:
        before = await asyncio.to_thread(self._read)
        yield
        await asyncio.sleep(2)  # The server publishes its counts once a second.
        self.actions = await asyncio.to_thread(self._read) - before

    def _read(self) -> Counter[str]:
        with urllib.request.urlopen(f"http://127.0.0.1:{self._metrics}/metrics") as page:
            rows = re.findall(r'^action(?:_total)?\{action_type="([^"]+)"(.*)\} (\d+)', page.read().decode(), re.M)
        ours = f'namespace="{self.client.namespace}"'
        return sum((Counter({kind: int(count)}) for kind, labels, count in rows if ours in labels), Counter())

    async def serve(self, *, plugin: bool = True, **policy: Any) -> None:
        plugins = [WallbreakPlugin([look_up], settings=self.settings, policy=policy)] if plugin else []
        worker = Worker(self.client, task_queue="shop", workflows=[Shop], activities=[look_up], plugins=plugins)
        await self.stack.enter_async_context(worker)

    async def shop(self, steps: int, *, by_model: bool = False, then: str = "") -> WorkflowHandle[Shop, None]:
        id = f"shop-{time.monotonic_ns()}"
        return await self.client.start_workflow(Shop.run, args=[steps, by_model, then], id=id, task_queue="shop")

    async def job(self, **terms: Any) -> AsyncAssignment:
        return await self.stack.enter_async_context(AsyncAssignment(client=self.operator.connection, **terms))

    async def listed(self, count: int, state: str = "running", steps: int = 0) -> list[str]:
        """Waits until the store, which is not billed, has that many such assignments."""
        async with asyncio.timeout(120):
            while True:
                found = [it.id for it in await self.operator.assignments() if it.state == state and it.steps >= steps]
                if len(found) == count:
                    return found
                await asyncio.sleep(0.5)

    async def launch(self) -> psutil.Process:
        """Starts a `wallbreak run`, and returns its agent, which sleeps."""
        (work := self.folder / "work").mkdir()
        agent = ("sh", "-c", "echo $$ > pid.new; mv pid.new pid; exec sleep 3600")
        command = (sys.executable, "-m", "wallbreak", "run", "Look the items up", "--id", "run", "--", *agent)
        start(self.stack, *command, cwd=work, env=self.env)
        await until((work / "pid").exists)
        return psutil.Process(int((work / "pid").read_text()))

    async def wait(self) -> None:
        await asyncio.sleep(SETTLE)
        async with self.counting():
            await asyncio.sleep(WAIT - 2)

    async def steps(self, step: Callable[[str], Awaitable[object]]) -> None:
        await asyncio.sleep(SETTLE)
        async with self.counting():
            for number in range(STEPS):
                await asyncio.gather(step(item(number)), asyncio.sleep(APART))


def start(stack: AsyncExitStack, *command: str | Path, **options: Any) -> None:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    stack.push_async_callback(asyncio.to_thread, process.wait)
    stack.callback(process.terminate)


async def until(probe: Callable[[], object]) -> None:
    async with asyncio.timeout(120):
        while not probe():  # noqa: ASYNC110 (It is another process.)
            await asyncio.sleep(0.01)


async def idle_run(it: Place) -> str:
    await it.serve()
    agent = await it.launch()
    await it.wait()
    delays = []
    for _ in range(PAUSES):
        asked = time.monotonic()
        await it.operator.pause("run")
        await until(lambda: agent.status() == psutil.STATUS_STOPPED)
        delays.append(time.monotonic() - asked)
        await it.operator.resume("run")
        await asyncio.sleep(2)
    return f"A pause froze the run's agent within {max(delays):.2f} s, in {PAUSES} tries."


async def waiting_jobs(it: Place, copies: int = COPIES, **policy: Any) -> None:
    await it.serve()
    for _ in range(copies):
        await (job := await it.job(goal="Charge the customer", policy=policy)).stuck(HELP)
        it.stack.callback(asyncio.create_task(job.wait()).cancel)
    await it.listed(copies, "waiting")
    await it.wait()


async def open_workflows(it: Place, *, plugin: bool = True, then: str = "idle", woken: bool = False) -> None:
    await it.serve(plugin=plugin)
    for _ in range(COPIES):
        await it.shop(3 if woken else 1, then=then)
    if plugin:
        for id in await it.listed(COPIES, "waiting" if then == "ask" else "running"):
            if woken:
                await wake(it, id)
    await asyncio.sleep(3 * APART)
    await it.wait()


async def wake(it: Place, id: str) -> None:
    await it.operator.pause(id)
    await it.operator.resume(id)


async def whole_workflow(it: Place, *, plugin: bool = True, by_model: bool = False) -> None:
    await it.serve(plugin=plugin)
    async with it.counting():
        await (await it.shop(6, by_model=by_model)).result()
        if plugin:
            await it.listed(1, "done", steps=6)
        await asyncio.sleep(SETTLE)


async def activities(it: Place, *, plugin: bool = True, by_model: bool = False, woken: bool = False) -> None:
    """Counts from the workflow's fifth activity."""
    await it.serve(plugin=plugin)
    flow = await it.shop(STEPS + 100, by_model=by_model)
    if woken:
        await it.listed(1)
        await wake(it, assignment_id(flow.id, flow.first_execution_run_id or ""))
    events = flow.fetch_history_events(wait_new_event=True)
    timers = (event async for event in events if event.HasField("timer_started_event_attributes"))
    for _ in range(4):
        await anext(timers)
    await asyncio.sleep(2)
    async with it.counting():
        for _ in range(STEPS):
            await anext(timers)


async def client_steps(it: Place, *, driven: bool = False) -> None:
    await it.serve()
    if driven:
        await it.launch()
    job = await (it.job(id="run") if driven else it.job(goal="Look the items up"))

    async def step(name: str) -> None:
        call = ("bash", {"command": f"python scripts/{name}.py"})
        if not (await job.check(*call) and await job.report(*call, f"{name} is in stock", exit_code=0)):
            raise RuntimeError("A healthy step was refused.")

    await it.steps(step)


async def adapter_steps(it: Place) -> None:
    await it.serve()
    agent = testing.ScriptedAgent(await it.job(goal="Look the items up"), [look_up])
    await it.steps(lambda name: agent.play_async(testing.Use("look_up", name=name)))


async def hook_steps(it: Place) -> None:
    await it.serve()
    programs = Path(sys.executable).parent
    run = partial(asyncio.to_thread, subprocess.run, env=it.env, cwd=it.folder, capture_output=True, check=True)
    it.stack.push_async_callback(run, [programs / "wallbreak", "server", "stop"])

    async def hook(name: str, **fields: object) -> None:
        event = {"session_id": "bench", "cwd": str(it.folder), "hook_event_name": name, **fields}
        await run([programs / "wallbreak-hook", "claude-code"], input=json.dumps(event).encode())

    async def step(name: str) -> None:
        call = {"tool_name": "Bash", "tool_input": {"command": f"python scripts/{name}.py"}, "tool_use_id": name}
        await hook("PreToolUse", **call)
        await hook("PostToolUse", **call, tool_response={"stdout": f"{name} is in stock"})

    await hook("UserPromptSubmit", prompt="Look the items up.")
    await it.listed(1)
    await it.steps(step)


class Row(NamedTuple):
    name: str
    case: Callable[[Place], Awaitable[str | None]]
    scale: float = 1
    most: float | None = None
    """That it may add to the floor."""
    added: bool = False
    """Its count includes the floor's work."""


HOURLY = 3600 / WAIT / COPIES
TABLES = {
    "An hour of waiting": (
        Row("floor: a workflow that waits", partial(open_workflows, plugin=False), HOURLY),
        Row("a supervised workflow", open_workflows, HOURLY, most=5),
        Row("the same once its companion is awake", partial(open_workflows, woken=True), HOURLY, most=5),
        Row("wb.wait, for a person", partial(open_workflows, then="ask"), HOURLY, most=10),
        Row("job.wait, for a person", waiting_jobs, HOURLY, most=10),
        Row("an idle wallbreak run", idle_run, 3600 / WAIT, most=400),
        Row("not hourly: one reminder", partial(waiting_jobs, copies=1, escalation_timeout=WAIT * 2 / 3)),
    ),
    "Six healthy activities, with a timer after each, from start to end": (
        Row("floor: without the plugin", partial(whole_workflow, plugin=False)),
        Row("supervised", whole_workflow, most=3, added=True),
        Row("called by a model's loop", partial(whole_workflow, by_model=True), added=True),
    ),
    f"A healthy step, {APART} s after the last": (
        Row("floor: an activity and a timer", partial(activities, plugin=False), 1 / STEPS),
        Row("a supervised activity", activities, 1 / STEPS, most=0.5, added=True),
        Row("the same once its companion is awake", partial(activities, woken=True), 1 / STEPS, added=True),
        Row("a model's call in a workflow", partial(activities, by_model=True), 1 / STEPS, added=True),
        Row("the Python client", client_steps, 1 / STEPS),
        Row("a framework's adapter", adapter_steps, 1 / STEPS),
        Row("a coding agent's hooks", hook_steps, 1 / STEPS),
        Row("an agent under wallbreak run", partial(client_steps, driven=True), 1 / STEPS),
    ),
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def measure(row: Row, namespace: str, port: int, metrics: int, scratch: Path) -> tuple[Counter[str], str | None]:
    (folder := scratch / namespace).mkdir()
    async with AsyncExitStack() as stack:
        place = Place(await Client.connect(f"127.0.0.1:{port}", namespace=namespace), metrics, folder, stack)
        remark = await row.case(place)
    return place.actions, remark


async def main(scratch: Path) -> bool:
    rows, port, metrics = [row for table in TABLES.values() for row in table], free_port(), free_port()
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(4 * len(rows)))  # No case waits for another's.
    names = [f"case{number}" for number in range(len(rows))]
    async with AsyncExitStack() as stack:
        options = (f"--port={port}", f"--metrics-port={metrics}", *(f"--namespace={name}" for name in names))
        start(stack, find_program(scratch), "server", "start-dev", "--headless", *options)
        async with asyncio.timeout(120):
            while True:
                with suppress(Exception):
                    await (await Client.connect(f"127.0.0.1:{port}", namespace=names[-1])).count_workflows()
                    break
                await asyncio.sleep(0.5)
        cases = (measure(row, name, port, metrics, scratch) for row, name in zip(rows, names, strict=True))
        results = dict(zip(rows, await asyncio.gather(*cases), strict=True))
    within = True
    for title, table in TABLES.items():
        print(f"\n{title}")
        floor = results[table[0]][0]
        for row in table:
            counted = results[row][0]
            actions = (counted.total() - row.added * floor.total()) * row.scale
            over = row.most is not None and actions > row.most
            within &= not over
            limit = "" if row.most is None else f"{'OVER' if over else 'at most'} {row.most}"
            kinds = dict(counted - floor if row.added else counted)
            print(f"  {row.name:38} {actions:{'+' if row.added else ''}7.2f}  {limit:12} {kinds or ''}")
    print("", *(remark for _, remark in results.values() if remark), sep="\n")
    return within


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        sys.exit(0 if asyncio.run(main(Path(scratch_folder))) else 1)
