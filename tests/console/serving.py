"""A console on a free port, in the test's own event loop, and a browser to look at it."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import httpx
import uvicorn

from tests.support.waiting import eventually
from wallbreak.console import Access, create_app

TOKEN = "a-token-for-the-tests"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Console:
    def __init__(self, app, port, api):
        self.app = app
        self.url = f"http://127.0.0.1:{port}"
        self.api = api
        """A client that has the token."""
        self.store = app.state.backend.store

    def stranger(self, **options):
        return httpx.AsyncClient(base_url=self.url, trust_env=False, timeout=60, **options)


@asynccontextmanager
async def serving(connection, port=0, **options):
    app = create_app(connection, Access(TOKEN), **options)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", port)) as listener:
        port = listener.getsockname()[1]
        running = asyncio.create_task(server.serve([listener]))
        await eventually(lambda: server.started)
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        try:
            async with httpx.AsyncClient(
                base_url=f"http://127.0.0.1:{port}", headers=bearer, trust_env=False, timeout=60
            ) as api:
                yield Console(app, port, api)
        finally:
            server.should_exit = True
            await running
