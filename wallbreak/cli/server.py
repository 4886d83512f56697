"""`wallbreak server`."""

import asyncio

import typer

from wallbreak import settings, telemetry
from wallbreak.cli import session
from wallbreak.cli.output import JsonOption, console, print_json, print_result, print_warning
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.edge.connection import Connection
from wallbreak.local.resident import Resident

server = typer.Typer()


@server.command()
def start(as_json: JsonOption = False) -> None:
    """Start the local server, its worker and the gateway, and return once they answer.

    Other commands do this by themselves. If Temporal's configuration names a server, only the gateway is started.
    """
    loaded = settings.load()
    connection = Connection(loaded)

    async def both() -> None:
        await asyncio.gather(connection.start(), asyncio.to_thread(Gateway(loaded.home).start))

    for problem in telemetry.export_problems():
        print_warning(problem)
    session.run(both())
    if not connection.local:
        print_warning("Temporal's configuration names a server, so no local one runs. Run `wallbreak worker` for it.")
    status(as_json)


@server.command()
def stop(as_json: JsonOption = False) -> None:
    """Flush steps, records and spans, then stop all three. All state is kept."""
    home = session.usable_settings().home
    stopped = any([Gateway(home).stop(), Resident(home).stop()])  # The gateway has steps to deliver.
    print_result(as_json, {"stopped": stopped}, "Stopped. Its state is kept." if stopped else "It was not running.")


@server.command()
def status(as_json: JsonOption = False) -> None:
    """Say whether the local server, its worker and the gateway are running, and where."""
    resident = Resident(session.usable_settings().home)
    worker_pids = [pid for worker in resident.workers() if (pid := worker.pid())]
    running = resident.server.running()
    pids = {"worker_pid": next(iter(worker_pids), None), "gateway_pid": Gateway(resident.home).daemon.pid()}
    worker, gateway = (f"pid {pid}" if pid else "not running" for pid in pids.values())
    worker += "".join(f", {pid}" for pid in worker_pids[1:])
    if as_json:
        print_json({"running": bool(running), **(running._asdict() if running else {}), **pids, "home": resident.home})
        return
    lines = ["Temporal  the local server is not running"]
    if running:
        lines = [f"Temporal  {running.address}, pid {running.pid}", f"Its UI    {running.ui_url}"]
    lines += [f"Worker    {worker}", f"Gateway   {gateway}", f"Home      {resident.home}"]
    console().print(*lines, sep="\n", soft_wrap=True)
