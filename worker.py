"""Serves the release pipeline, with Wallbreak embedded."""

import asyncio
import signal

from temporalio import activity
from temporalio.worker import Worker

import wallbreak


@activity.defn
async def ping() -> str:
    return "pong"


async def main() -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    client = await wallbreak.connect()
    async with Worker(client, task_queue="releases", activities=[ping], plugins=[wallbreak.WallbreakPlugin()]):
        await stopping.wait()


if __name__ == "__main__":
    asyncio.run(main())
