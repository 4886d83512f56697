"""What the commands that talk to Temporal share."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing
from typing import Annotated, Any, TypeVar

import typer
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from wallbreak import settings, telemetry
from wallbreak.cli.output import print_warning
from wallbreak.edge.operator import Operator

R = TypeVar("R")

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The assignment.", show_default=False)]
ReasonOption = Annotated[str, typer.Option(help="Why. It goes on the record.")]


def run(work: Coroutine[Any, Any, R], *, verbose: bool = False) -> R:
    """Runs a command's work. Unless it is verbose, the SDK stays quiet, since the command says what went wrong."""
    telemetry.configure_logs(logging.INFO if verbose else logging.ERROR)
    sdk = logging.getLogger("temporalio")
    sdk.setLevel(logging.WARNING if verbose else logging.CRITICAL)
    logs = LoggingConfig(TelemetryFilter(core_level="WARN", other_level="ERROR"), LogForwardingConfig(sdk))
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=logs)), error_if_already_set=False)
    return asyncio.run(work)


def usable_settings() -> settings.Settings:
    """For commands that see, halt or undo work, which a bad setting must never block. It warns of one."""
    loaded, problem = settings.salvage()
    if problem:
        print_warning(f"{problem.rstrip('.')}. The other settings hold.")
    return loaded


def operate(work: Callable[[Operator], Awaitable[R]], by: str | None = None) -> R:
    operator = Operator(by=by, settings=usable_settings())

    async def session() -> R:
        with closing(operator):
            return await work(operator)

    return run(session())
