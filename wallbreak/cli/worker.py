"""`wallbreak worker`."""

import asyncio
import signal
from typing import Annotated

import typer

from wallbreak import settings, telemetry
from wallbreak.cli import session
from wallbreak.edge.connection import Connection
from wallbreak.local import systems
from wallbreak.local.caretaker import Caretaker
from wallbreak.local.resident import Resident
from wallbreak.logs import log
from wallbreak.worker import workers


def worker(resident: Annotated[bool, typer.Option("--resident", hidden=True)] = False) -> None:
    """Serve Wallbreak's workflows, their activities and the inverses that the settings name, until interrupted."""
    telemetry.configure_export()
    session.run(_serve(resident=resident), verbose=True)


async def _serve(*, resident: bool) -> None:
    loaded, stopping = session.usable_settings() if resident else settings.load(), asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        if systems.POSIX:
            loop.add_signal_handler(number, stopping.set)
        else:
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    connection = Connection(loaded)
    async with workers.serving(connection, {}):
        client = await connection.client()
        address = client.service_client.config.target_host
        log().info("serving", address=address, task_queue=connection.settings.task_queue)
        if resident:
            await Caretaker(Resident(loaded.home, connection.queue), client, loaded.rest_after).serve(stopping)
        await stopping.wait()
        await workers.flush(connection)
