"""What the commands that talk to Temporal share."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing
from typing import Annotated, Any, TypeVar

import typer
from rich.text import Text
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from wallbreak import telemetry
from wallbreak.cli.output import console, line, print_json
from wallbreak.edge.operator import Operator
from wallbreak.protocol.records import Status

R = TypeVar("R")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The assignment.", show_default=False)]
ReasonOption = Annotated[str, typer.Option(help="Why. It goes on the record.")]

_COLOURS = {
    Status.RUNNING: "cyan",
    Status.AT_WALL: "yellow",
    Status.WAITING: "bold magenta",
    Status.PAUSED: "blue",
    Status.DONE: "green",
    Status.HANDED_OFF: "blue",
    Status.FAILED: "red",
    Status.EJECTED: "red",
}


def run(work: Coroutine[Any, Any, R], *, verbose: bool = False) -> R:
    """Runs a command's work. Unless it is verbose, the SDK stays quiet, since the command says what went wrong."""
    telemetry.configure_logs(logging.INFO if verbose else logging.ERROR)
    sdk = logging.getLogger("temporalio")
    sdk.setLevel(logging.WARNING if verbose else logging.CRITICAL)
    logs = LoggingConfig(TelemetryFilter(core_level="WARN", other_level="ERROR"), LogForwardingConfig(sdk))
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=logs)), error_if_already_set=False)
    return asyncio.run(work)


def operate(work: Callable[[Operator], Awaitable[R]], by: str | None = None) -> R:
    operator = Operator(by=by)

    async def session() -> R:
        with closing(operator):
            return await work(operator)

    return run(session())


def state(status: Status) -> Text:
    return Text(status, _COLOURS[status])


def print_state(id: str, status: Status, reason: str, as_json: bool) -> None:
    if as_json:
        print_json({"id": id, "state": status, "reason": reason})
    else:
        console().print(Text.assemble(line(id, "bold"), " is ", state(status), ". ", line(reason)), soft_wrap=True)


def age(since: float) -> str:
    seconds = max(0, time.time() - since)
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= pair[1]), ("s", 1))
    return f"{seconds // size:.0f} {unit}"
