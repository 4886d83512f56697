"""Decides which requests reach the console. It stands before the router, so that a new route starts out closed."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wallbreak.console import login
from wallbreak.console.access import Access
from wallbreak.console.rendering import Renderer, problem

LOOPBACK = ("localhost", "127.0.0.1", "::1")
MAX_BODY = 64 * 1024

_READS = ("GET", "HEAD")
_CHECK_FOR_THEMSELVES = ("/health", login.PATH)


class Gatekeeper:
    def __init__(self, app: ASGIApp, access: Access, renderer: Renderer, hosts: Iterable[str]) -> None:
        self._app = app
        self._access = access
        self._renderer = renderer
        self._hosts = {*LOOPBACK, *filter(None, map(host_name, hosts))}
        policy = (
            "default-src 'none'",
            "script-src 'self'",
            f"style-src 'self' '{renderer.style_hash}'",
            "img-src data:",
            "connect-src 'self'",
            "form-action 'self'",
            "base-uri 'none'",
            "frame-ancestors 'none'",
        )
        self._headers = {
            "Content-Security-Policy": "; ".join(policy),
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
            # With no-referrer, browsers would send "Origin: null" from the console's own forms.
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in self._headers.items():
                    headers.setdefault(name, value)
            await send(message)

        return await (self._refusal(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        if host_name(headers.get("host", "")) not in self._hosts:
            return problem(400, "foreign_host", "The console does not answer to this name. Add it with --allow-host.")
        if _is_cross_site(request.method, headers):
            return problem(403, "cross_site", "The console takes no requests from other sites.")
        if "transfer-encoding" in headers:
            return problem(411, "usage", "Send the request with a Content-Length.")
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return problem(413, "usage", f"The request is longer than {MAX_BODY // 1024} KiB.")

        person = self._access.person(request.cookies.get(self._access.cookie, ""))
        scheme, _, token = headers.get("authorization", "").partition(" ")
        bearer = scheme.lower() == "bearer" and self._access.admits(token.strip())
        request.state.person = person
        if bearer or path in _CHECK_FOR_THEMSELVES:
            return None
        if person and request.method not in _READS and not ("origin" in headers or "sec-fetch-site" in headers):
            return problem(403, "cross_site", "A request with only a cookie must say where it comes from.")
        if person:
            return None
        if request.method in _READS and not path.startswith("/api/"):
            return login.ask(self._renderer, login.here(request))
        return problem(401, "unauthorized", "Log in again, or send the header `Authorization: Bearer TOKEN`.")


def host_name(host: str) -> str | None:
    """The name in a Host header or an option, without its port. None if it is no such thing."""
    try:
        parts = urlsplit(f"//[{host}]" if host.count(":") > 1 and "[" not in host else f"//{host}")
    except ValueError:
        return None
    return parts.hostname if not {*"@/?#"} & {*host} else None


def _is_cross_site(method: str, headers: Headers) -> bool:
    """Another port of this host is another site too. It may link to a page, as a notification does, and no more."""
    if (origin := headers.get("origin")) and origin.partition("://")[2].lower() != headers["host"].lower():
        return True
    followed_link = method in _READS and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not followed_link
