"""`wallbreak console`."""

import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlencode

import typer
import uvicorn

from wallbreak.cli import output, session
from wallbreak.console import Access, create_app
from wallbreak.console.gatekeeper import LOOPBACK, host_name
from wallbreak.edge.connection import Connection
from wallbreak.edge.operator import Operator
from wallbreak.errors import Refused, UsageError, WallbreakError
from wallbreak.local.resident import ASSIGNMENT
from wallbreak.protocol.wording import to_agent

_EVERYWHERE = ("0.0.0.0", "::")


def console(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8484,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name that people reach it by. Repeat for more.")
    ] = None,
    temporal_ui: Annotated[
        str, typer.Option(metavar="URL", help="Temporal's own UI, to link to. By default the local server's.")
    ] = "",
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Serve the operator's web page until interrupted, and print a link that logs in.

    The token comes from WALLBREAK_CONSOLE_TOKEN, or else from a file in Wallbreak's home.
    """
    if os.environ.get(ASSIGNMENT):
        raise Refused(to_agent.OPERATOR_ONLY)
    names = [*(allow_host or ()), *([] if host in _EVERYWHERE else [host])]
    for name in names:
        if not host_name(name) or "*" in name:
            raise UsageError(f"{name!r} is not a host's name. Give one such as console.example.org, with no scheme.")
    if temporal_ui and not temporal_ui.startswith(("http://", "https://")):
        raise UsageError("--temporal-ui takes a URL that starts with http:// or https://.")
    connection = Connection(session.usable_settings())
    access = Access.of_home(connection.settings.home)
    app = create_app(connection, access, hosts=names, temporal_ui=temporal_ui)
    server = uvicorn.Server(
        # An access log would hold the token of each link that is followed.
        uvicorn.Config(app, log_config=None, log_level="warning", access_log=False, server_header=False, ws="none")
    )

    async def serve(listener: socket.socket) -> None:
        await connection.start()
        shown = host if host not in _EVERYWHERE else host_name(names[0]) if names else "127.0.0.1"
        address = f"http://{f'[{shown}]' if ':' in str(shown) else shown}:{listener.getsockname()[1]}"
        # A console that others can reach asks each of them for their name.
        name = {"name": Operator(client=connection).by} if host in LOOPBACK and not allow_host else {}
        print(f"The console is at {address}. This link logs in, so keep it to yourself:")
        print(f"{address}/login?{urlencode({'token': access.token} | name)}", flush=True)
        if host not in LOOPBACK:
            output.print_warning(f"It listens on {host} without TLS. Off this machine, reach it through a TLS proxy.")
        if not no_browser:
            _open(f"{address}/login?{urlencode({'token': access.ticket()} | name)}")
        await server.serve([listener])

    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        session.run(serve(listener), verbose=True)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise WallbreakError(f"Cannot listen on {host}:{port}: {why}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open(link: str) -> None:
    """Only where there is a screen: a text browser would take over the terminal."""
    if sys.platform in ("darwin", "win32") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
