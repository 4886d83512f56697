"""`wallbreak mcp`."""

import asyncio
import os
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from wallbreak import hook
from wallbreak.coding.dialects import clients
from wallbreak.coding.mcp import serve


def mcp(
    client: Annotated[str, typer.Option(help="The client that starts it. `wallbreak install` sets this.")] = "",
    home: Annotated[str, typer.Option(help="The home to use if WALLBREAK_HOME is not set.")] = "",
) -> None:
    """Serve `stuck`, `recall`, `note`, `handoff` and `status` over MCP, on standard input and output."""
    # Release 1 of the SDK closes the standard output that it finds.
    with os.fdopen(os.dup(1), "w") as output, redirect_stdout(output):
        asyncio.run(serve(Path(hook.home(home)), client and clients.named(client).name))
