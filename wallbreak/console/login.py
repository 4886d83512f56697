"""Trading the token and a name for a session."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from wallbreak.console.access import SESSION_SECONDS, Access, tidy_name
from wallbreak.console.rendering import Renderer
from wallbreak.logs import log

PATH = "/login"

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form()]


@router.get(PATH)
async def by_link(request: Request, token: str = "", name: str = "", next: str = "/") -> Response:
    # A link never renames someone who is logged in: it could come from any site.
    return _log_in(request, token, name if token else "", next)


@router.post(PATH)
async def by_form(request: Request, token: Field = "", name: Field = "", next: Field = "/") -> Response:
    return _log_in(request, token.strip(), name, next)


@router.post("/logout")
async def log_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(request.app.state.access.cookie)
    return response


def ask(renderer: Renderer, next: str, *, name: str = "", error: str = "") -> Response:
    """The form, in the place of the page that was asked for."""
    response = renderer.page("login", 401, next=next, name=name, error=error, known=False)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def here(request: Request) -> str:
    query = request.scope["query_string"].decode("latin-1")
    return quote(request.scope["path"], safe="/:@") + (f"?{query}" if query else "")


def _log_in(request: Request, token: str, name: str, next: str) -> Response:
    access: Access = request.app.state.access
    renderer: Renderer = request.app.state.renderer
    name, next = tidy_name(name), _own_page(next)
    if not (access.admits(token) or access.redeems(token) or (request.state.person and not token)):
        return ask(renderer, next, name=name, error="That is not this console's token." if token else "")
    if not name:
        return renderer.page(
            "login", next=next, name=request.state.person or "", known=True, token=token and access.token
        )
    log().info("logged in to the console", by=name)
    response = RedirectResponse(next, 303)
    secure = request.url.scheme == "https" or request.headers.get("x-forwarded-proto") == "https"
    # Lax, so that a link in a notification arrives logged in.
    response.set_cookie(
        access.cookie, access.session(name), SESSION_SECONDS, httponly=True, samesite="lax", secure=secure
    )
    return response


def _own_page(target: str) -> str:
    """Browsers read "//host" and "/\\host" as another site, and skip control codes as they do so."""
    ours = target.startswith("/") and target[1:2] not in ("/", "\\") and target.isprintable()
    return target if ours else "/"
