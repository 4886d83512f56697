"""A real Temporal server and worker, with short timers."""

import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from temporalio.client import Client

from wallbreak.activities.inverses import Inverses
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.connection import Connection
from wallbreak.edge.operator import Operator
from wallbreak.local.dev_server import LocalServer
from wallbreak.protocol.policy import Policy
from wallbreak.settings import Settings
from wallbreak.worker import workers


def short_timers(seconds: float = 3, **policy: Any) -> Policy:
    """A policy whose ACK deadline and cool-off take `seconds`, with its other timers shortened in proportion.

    An ACK always takes a second, in which cached gates expire, so a shorter deadline is always missed.
    """
    given = Policy(**policy)
    return Policy(**dict(given) | {"time_scale": seconds / given.recovery_timeout})


@contextmanager
def server(folder: Path) -> Iterator[str]:
    """Runs a Temporal server that keeps its state in the folder, and gives its address."""
    local = LocalServer(folder)
    try:
        yield local.start().address
    finally:
        local.stop()


@dataclass(frozen=True)
class Harness:
    client: Client
    settings: Settings
    operator: Operator

    def assignment(self, goal: str | None = None, **terms: Any) -> AsyncAssignment:
        """Use it with `async with`. The arguments are those of `AsyncAssignment`."""
        return AsyncAssignment(goal, client=self.operator.connection, **terms)


@asynccontextmanager
async def harness(
    address: str, home: Path, *, inverses: Inverses | None = None, namespace: str = "default", **settings: Any
) -> AsyncIterator[Harness]:
    """Runs a worker with a task queue and a store of its own, so that tests can share a server if their ids differ.

    Calls wait 30 s for it, so that a slow machine is not taken for an outage.
    """
    async with serve(address, namespace, own_settings(home, **settings), inverses or {}) as served:
        yield served


def own_settings(home: Path, **given: Any) -> Settings:
    ours: dict[str, Any] = {"project": "test", "task_queue": f"wallbreak-{uuid.uuid4().hex[:8]}", "timeout": 30}
    return Settings(home=home, **ours | given)


@asynccontextmanager
async def serve(address: str, namespace: str, settings: Settings, inverses: Inverses) -> AsyncIterator[Harness]:
    connection = Connection(settings, await Client.connect(address, namespace=namespace))
    operator = Operator(by="tester", client=connection)
    with closing(operator):
        async with workers.serving(connection, inverses):
            yield Harness(await connection.client(), settings, operator)
