"""A worker on a thread of its own, so that a test can block, or run an event loop of its own."""

import asyncio
import functools
import os
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal
from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from wallbreak.activities.inverses import Inverses
from wallbreak.edge.operator import Operator
from wallbreak.settings import Settings
from wallbreak.testing.serving import Harness, own_settings, serve, short_timers

P = ParamSpec("P")
R = TypeVar("R")
_DAY = 24 * 3600


def _blocking(method: Callable[Concatenate[Operator, P], Awaitable[R]]) -> Callable[Concatenate["Rig", P], R]:
    def call(self: "Rig", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._portal.call(functools.partial(method, self._harness.operator, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


class Rig:
    """A Wallbreak that shares nothing with any other. Its methods are those of `Operator`, and they block."""

    def __init__(self, portal: BlockingPortal, served: Harness) -> None:
        self._portal, self._harness = portal, served
        self.client = served.client
        self.settings = served.settings

    @property
    def environment(self) -> dict[str, str]:
        """The variables that lead a client, an adapter, the plugin or the `wallbreak` command here."""
        return _environment(self.client.service_client.config.target_host, self.client.namespace, self.settings)

    assignments = _blocking(Operator.assignments)
    inbox = _blocking(Operator.inbox)
    show = _blocking(Operator.show)
    answer = _blocking(Operator.answer)
    false_alarm = _blocking(Operator.false_alarm)
    pause = _blocking(Operator.pause)
    resume = _blocking(Operator.resume)
    eject = _blocking(Operator.eject)
    abort = _blocking(Operator.abort)
    rollback = _blocking(Operator.rollback)
    plan = _blocking(Operator.plan)
    find_break = _blocking(Operator.find_break)
    announce = _blocking(Operator.announce)
    ack = _blocking(Operator.ack)


@contextmanager
def rig(
    address: str,
    home: Path,
    *,
    inverses: Inverses | None = None,
    setenv: Callable[[str, str], None] = lambda name, value: None,
    **settings: Any,
) -> Iterator[Rig]:
    """Runs a worker with short timers, in a namespace of its own on that server, so that tests can reuse ids.

    `setenv` is given each variable of `environment` before the worker starts. A worker's native threads read the
    environment as they start, and adding a variable at that moment can crash the process.
    """
    ours: dict[str, Any] = {"time_scale": short_timers().time_scale, "embedding_model": "none"}
    chosen = own_settings(home, **ours | settings)
    with start_blocking_portal() as portal:
        namespace = portal.call(_new_namespace, address)
        for name, value in _environment(address, namespace, chosen).items():
            setenv(name, value)
        with portal.wrap_async_context_manager(serve(address, namespace, chosen, inverses or {})) as served:
            yield Rig(portal, served)


def _environment(address: str, namespace: str, settings: Settings) -> dict[str, str]:
    return {
        "TEMPORAL_ADDRESS": address,
        "TEMPORAL_NAMESPACE": namespace,
        "TEMPORAL_CONFIG_FILE": os.devnull,
        "WALLBREAK_HOME": str(settings.home),
        "WALLBREAK_STORE": settings.store_url,
        "WALLBREAK_PROJECT": settings.project,
        "WALLBREAK_TASK_QUEUE": settings.task_queue,
        "WALLBREAK_TIMEOUT": str(settings.timeout),
        "WALLBREAK_TIME_SCALE": str(settings.time_scale),
        "WALLBREAK_EMBEDDING_MODEL": settings.embedding_model,
    }


async def _new_namespace(address: str) -> str:
    name = f"test-{uuid.uuid4().hex[:8]}"
    client = await Client.connect(address, namespace=name)
    request = RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=Duration(seconds=_DAY))
    await client.workflow_service.register_namespace(request)
    async with asyncio.timeout(60):
        while True:  # The server's parts learn of it a little later.
            try:
                await client.count_workflows()
                return name
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise
            await asyncio.sleep(0.05)
