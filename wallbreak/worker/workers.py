"""The workers that serve Wallbreak's task queues."""

import asyncio
import itertools
import threading
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio.client import Client, WorkflowHandle
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from wallbreak import sdk
from wallbreak.activities import inverses
from wallbreak.activities.assignments import AssignmentActivities
from wallbreak.activities.companions import CompanionActivities
from wallbreak.activities.definitions import Activity
from wallbreak.activities.notify import Notifier
from wallbreak.activities.spans import tracing_on
from wallbreak.edge import spool
from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.edge.effects import files_queue
from wallbreak.errors import Unavailable, WallbreakError
from wallbreak.logs import log
from wallbreak.settings import Settings
from wallbreak.snapshots import pruning
from wallbreak.store import Store
from wallbreak.worker import slots
from wallbreak.worker.warm_up import warm_up
from wallbreak.workflows import wire
from wallbreak.workflows.assignment import AssignmentWorkflow
from wallbreak.workflows.background_retry import BackgroundRetryWorkflow
from wallbreak.workflows.break_signal import BreakWorkflow
from wallbreak.workflows.companion import HostWatchWorkflow, LookUpWorkflow
from wallbreak.workflows.notify import NotifyWorkflow
from wallbreak.workflows.policy_change import PolicyChangeWorkflow
from wallbreak.workflows.round import RoundWorkflow
from wallbreak.workflows.wall_break import WallBreakWorkflow

WORKFLOWS = (
    AssignmentWorkflow,
    WallBreakWorkflow,
    BreakWorkflow,
    RoundWorkflow,
    BackgroundRetryWorkflow,
    HostWatchWorkflow,
    LookUpWorkflow,
    NotifyWorkflow,
    PolicyChangeWorkflow,
)
_DRAIN_EVERY = 2.0
_FLUSH_SECONDS = 5
_THREADS = 16
_PAGE = 1000
_UNDER_LOAD: dict[str, Any] = {
    # By default one poller takes all the tasks that have waited too long for their own worker, and falls behind.
    "workflow_task_poller_behavior": PollerBehaviorSimpleMaximum(10),
    "nonsticky_to_sticky_poll_ratio": 0.5,
}


def worker(
    client: Client, task_queue: str, activities: Sequence[Activity], grace: float = 10, **options: Any
) -> Worker:
    return sdk.build_worker(
        client,
        task_queue=task_queue,
        activities=activities,
        # Calls hang this long after their worker has died. With less, a worker that is only busy loses its tasks.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        graceful_shutdown_timeout=timedelta(seconds=grace),
        **{"max_heartbeat_throttle_interval": timedelta(seconds=1)} | options,
    )


@asynccontextmanager
async def undoing(
    connection: Connection, registered: inverses.Inverses, former_queues: Iterable[str] = ()
) -> AsyncIterator[None]:
    """Serves the inverses for this home's files, those that are given, and those that the settings name."""
    await warm_up()  # For the workflows of a plugin's host, which polls next.
    settings, client = connection.settings, await connection.client()
    queues = dict.fromkeys([files_queue(settings), *former_queues], inverses.for_files(settings.home))
    if known := {**inverses.named(settings.inverses), **registered}:
        queues[wire.undo_queue(settings.task_queue)] = inverses.for_registered(known)
    async with AsyncExitStack() as stack:
        for queue, activity in queues.items():
            await stack.enter_async_context(worker(client, queue, [activity]))
        yield


@asynccontextmanager
async def serving(connection: Connection, registered: inverses.Inverses) -> AsyncIterator[None]:
    """Serves the workflows, their activities and the inverses. Also delivers the spool and prunes old files."""
    with closing(Store(connection.settings)) as store, _threads("notify") as senders, _threads("export") as exporters:
        await asyncio.to_thread(_open, store)
        await warm_up()
        threading.Thread(target=_warm, args=[store], name="wallbreak-warm", daemon=True).start()
        client, queue = await connection.client(), connection.settings.task_queue
        shared = AssignmentActivities(connection, store, Notifier(connection, store, senders))
        companions = CompanionActivities(connection, store)
        activities = [*shared.all(), *companions.all()]
        main = worker(client, queue, activities, workflows=WORKFLOWS, tuner=slots.tuner(), **_UNDER_LOAD)
        spans = worker(
            client, wire.telemetry_queue(queue), [tracing_on(exporters)], grace=2, max_concurrent_activities=_THREADS
        )
        async with spans, main, undoing(connection, registered):
            chores = [asyncio.create_task(it) for it in (_keep_house(connection), companions.hosts.follow())]
            try:
                yield
            finally:
                for chore in chores:
                    chore.cancel()


@contextmanager
def _threads(name: str) -> Iterator[Executor]:
    """For calls to others' servers. Leaving waits for none: the event loop would stand still meanwhile."""
    threads = ThreadPoolExecutor(_THREADS, f"wallbreak-{name}")
    try:
        yield threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


async def flush(connection: Connection) -> None:
    """Before a worker stops: gives records and spans that are on their way a few seconds to arrive."""
    client = await connection.client()
    running = f"TaskQueue = '{connection.settings.task_queue}' AND ExecutionStatus = 'Running'"
    with suppress(WallbreakError):
        async with reaching("work in hand", _FLUSH_SECONDS):
            await spool.drain(connection)
            runs = [run async for run in client.list_workflows(running, limit=200)]
            flushes = [
                client.get_workflow_handle(run.id).signal(wire.FLUSH)
                for run in runs
                if run.workflow_type == wire.ASSIGNMENT
            ]
            await asyncio.gather(*flushes, return_exceptions=True)  # One may have closed since.
            for run in runs:
                while await _writing(client.get_workflow_handle(run.id)):  # noqa: ASYNC110 (It is another process.)
                    await asyncio.sleep(0.05)


async def _writing(handle: WorkflowHandle[Any, Any]) -> bool:
    described = (await handle.describe()).raw_description
    writes = (wire.SAVE.name, wire.CONCLUDE.name, wire.TRACE.name, wire.DELIVER.name)
    due = any(job.activity_type.name in writes and job.attempt <= 1 for job in described.pending_activities)
    return due or described.HasField("pending_workflow_task")


def _open(store: Store) -> None:
    """Migrates now, so that no assignment waits for it. A store that is too new stops the worker here."""
    try:
        store.assignments(limit=1)
    except Unavailable as error:
        log().warning("the store is out of reach; records will wait in Temporal", cause=str(error))


def _warm(store: Store) -> None:
    with suppress(WallbreakError):
        store.warm()


def prune_files(settings: Settings, *own_starts: float) -> None:
    """Spares what active assignments may need. `own_starts` are of those that the store may not yet know as active."""

    def starts(since: float) -> Iterator[float]:
        yield from own_starts
        with closing(Store(settings)) as store:
            for offset in itertools.count(0, _PAGE):
                active = [it for it in store.assignments(limit=_PAGE, offset=offset) if it.updated_at >= since]
                yield from (it.started_at for it in active)
                if len(active) < _PAGE:
                    return

    pruning.daily(settings.home, settings.keep_files_days, starts)


async def _keep_house(connection: Connection) -> None:
    spool.retry_refused(connection)
    while True:
        await asyncio.to_thread(prune_files, connection.settings)
        with suppress(Unavailable, OSError):
            await spool.drain(connection)
        await asyncio.sleep(_DRAIN_EVERY)
