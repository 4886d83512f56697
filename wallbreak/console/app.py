"""Puts the console together."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing
from importlib.metadata import version
from typing import Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from wallbreak.console import api, login, pages
from wallbreak.console.access import Access
from wallbreak.console.backend import Backend
from wallbreak.console.gatekeeper import Gatekeeper
from wallbreak.console.rendering import Renderer, problem
from wallbreak.edge.connection import Connection
from wallbreak.errors import Refused, Unavailable, UnknownId, UsageError, WallbreakError
from wallbreak.protocol.model import Value

_STATUSES = {UnknownId: 404, UsageError: 422, Refused: 409, Unavailable: 503}


class Alive(Value):
    status: Literal["ok"] = "ok"


def create_app(connection: Connection, access: Access, *, hosts: Iterable[str] = (), temporal_ui: str = "") -> FastAPI:
    """`hosts` are the names that it answers to besides the loopback ones."""
    backend, renderer = Backend(connection, temporal_ui), Renderer()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(backend):
            watching = asyncio.create_task(backend.watch())
            try:
                yield
            finally:
                watching.cancel()

    app = FastAPI(
        title="Wallbreak console",
        version=version("wallbreak"),
        lifespan=lifespan,
        docs_url=None,  # Both viewers load their scripts from a CDN.
        redoc_url=None,
        # A request's span would carry a login link's token, and an open page would add one every second or two.
        telemetry={"tracing": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend, app.state.renderer, app.state.access = backend, renderer, access
    app.add_middleware(Gatekeeper, access=access, renderer=renderer, hosts=tuple(hosts))
    app.add_api_route("/health", health)
    for router in (login.router, api.router, pages.router):
        app.include_router(router)
    for kind in (WallbreakError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    return app


async def health() -> Alive:
    """Needs no token, and says only that the console is up."""
    return Alive()


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, WallbreakError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        code, message = error.code, str(error)
    elif isinstance(error, RequestValidationError):
        # Without the values, which may be secret.
        problems = (f"{it['loc'][-1]}: {it['msg']}" for it in error.errors()[:5])
        status, code, message = 422, UsageError.code, "; ".join(problems)
    else:
        assert isinstance(error, HTTPException)
        status, code, message = error.status_code, UsageError.code, f"{error.detail}."
    # The frame shows counts from the store, which the routes that need no token must not give away.
    if request.scope["path"].startswith(("/api/", "/health", login.PATH)):
        return problem(status, code, message)
    return pages.render(request, "error", status, status=status, message=message)
