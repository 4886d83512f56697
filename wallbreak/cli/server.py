"""`wallbreak server` and `wallbreak worker`."""

import asyncio
import signal
from typing import Annotated

import typer

from wallbreak import settings, telemetry
from wallbreak.activities import workers
from wallbreak.cli import session
from wallbreak.cli.output import JsonOption, console, print_json
from wallbreak.edge.connection import Connection
from wallbreak.errors import UsageError
from wallbreak.host.resident import Resident
from wallbreak.logs import log

server = typer.Typer()


@server.command()
def start(as_json: JsonOption = False) -> None:
    """Start the embedded server and its worker, and return once they answer. Other commands do this by themselves."""
    connection = Connection(settings.load())
    if not connection.embedded:
        raise UsageError("Temporal's configuration names a server, so none is embedded. Run `wallbreak worker` for it.")
    session.run(connection.start())
    status(as_json)


@server.command()
def stop(as_json: JsonOption = False) -> None:
    """Flush records and spans, then stop both. All state is kept."""
    stopped = Resident(settings.load().home).stop()
    if as_json:
        print_json({"stopped": stopped})
    else:
        console().print("Stopped. Its state is kept." if stopped else "It was not running.")


@server.command()
def status(as_json: JsonOption = False) -> None:
    """Say whether the embedded server and its worker are running, and where."""
    resident = Resident(settings.load().home)
    running, worker_pid = resident.server.running(), resident.worker.pid()
    if as_json:
        facts = running._asdict() if running else {}
        print_json({"running": bool(running), **facts, "worker_pid": worker_pid, "home": resident.home})
    elif running:
        worker = f"pid {worker_pid}" if worker_pid else "not running"
        lines = (
            f"Temporal  {running.address}, pid {running.pid}",
            f"Its UI    {running.ui_url}",
            f"Worker    {worker}",
        )
        console().print(*lines, f"Home      {resident.home}", sep="\n", soft_wrap=True)
    else:
        console().print("The embedded server is not running.")


def worker(resident: Annotated[bool, typer.Option("--resident", hidden=True)] = False) -> None:
    """Serve Wallbreak's workflows, their activities and the inverses that the settings name, until interrupted."""
    telemetry.configure_spans()
    session.run(_serve(resident=resident), verbose=True)


async def _serve(*, resident: bool) -> None:
    loaded, stopping = settings.load(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    connection = Connection(loaded)
    async with workers.serving(connection, {}):
        address = (await connection.client()).service_client.config.target_host
        if resident:
            Resident(loaded.home).mark_ready(address)
        log().info("serving", address=address, task_queue=loaded.task_queue)
        await stopping.wait()
        await workers.flush(connection)
