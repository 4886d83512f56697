"""A health check: `python -m wallbreak.activities.health` fails unless a worker on this machine is polling."""

import asyncio
import socket
import sys
import time

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from wallbreak import settings
from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, WallbreakError

_STALE = 120
"""Seconds. A poll lasts up to a minute, and Temporal lists a poller for five after its last."""


async def pollers(connection: Connection) -> set[str]:
    """The identities of the workers that have lately polled Wallbreak's task queue."""
    client, queue = await connection.client(), connection.settings.task_queue
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    async with reaching(f"task queue {queue}"):
        listed = (await client.workflow_service.describe_task_queue(request)).pollers
    return {poller.identity for poller in listed if time.time() - poller.last_access_time.seconds < _STALE}


async def check(connection: Connection) -> None:
    if connection.local:
        raise Unavailable("TEMPORAL_ADDRESS is not set. For the local server, use `wallbreak server status`.")
    queue, host = connection.settings.task_queue, socket.gethostname()
    if not any(identity.endswith(f"@{host}") for identity in await pollers(connection)):
        raise Unavailable(f"No worker on {host} polls the task queue {queue}.")


if __name__ == "__main__":
    try:
        asyncio.run(check(Connection(settings.load())))
    except WallbreakError as error:
        sys.exit(str(error))
