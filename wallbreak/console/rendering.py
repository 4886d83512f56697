"""Turning records into responses. Whatever an agent or a person wrote stays text."""

import hashlib
import json
import re
import time
from base64 import b64encode
from datetime import UTC, datetime
from importlib.resources import files
from itertools import groupby
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, JSONResponse

from wallbreak.console import choices, timeline
from wallbreak.detect.walls import prevention
from wallbreak.edge.judge import ENTRY
from wallbreak.protocol.model import Value
from wallbreak.protocol.wall import Row
from wallbreak.protocol.wording import live_policy, rollbacks, spending, to_person
from wallbreak.store.scope import SUNK
from wallbreak.workflows import wire

ASSETS = {"console.css": "text/css", "console.js": "text/javascript"}

# Controls but tab and newline; the marks that reorder text; lone surrogates, which cannot be encoded.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODE = re.compile(r"`([^`\n]+)`")


class Problem(Value):
    code: str
    message: str


class AsciiJson(JSONResponse):
    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()  # ASCII, so that half a surrogate pair can be sent.


def problem(status: int, code: str, message: str) -> AsciiJson:
    challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return AsciiJson(Problem(code=code, message=message).model_dump(), status, challenge)


class Renderer:
    def __init__(self) -> None:
        self.assets = {name: (files(__package__) / "assets" / name).read_text(encoding="utf-8") for name in ASSETS}
        style = self.assets["console.css"]
        self.style_hash = f"sha256-{b64encode(hashlib.sha256(style.encode()).digest()).decode()}"
        """The login page carries its style inline, since the assets need the token too."""
        self._jinja = Environment(
            loader=PackageLoader(__package__),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._jinja.filters |= {
            "prose": prose,
            "words": words,
            "segment": segment,
            "duration": duration,
            "utc": utc,
            "day": day,
            "runs": runs,
        }
        self._jinja.globals |= {
            "style": Markup(style),
            "version": hashlib.sha256("".join(self.assets.values()).encode()).hexdigest()[:10],
            "link": link,
            "choices": choices,
            "timeline": timeline,
            "wire": wire,
            "rollbacks": rollbacks,
            "live_policy": live_policy,
            "spending": spending,
            "to_person": to_person,
            "suggest": prevention.suggest,
            "clock": time.time,
            "MAX_ANSWER": ENTRY,
            "SUNK": SUNK,
        }

    def page(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        html = self._jinja.get_template(f"{template}.html").render(context)
        return HTMLResponse(_UNPRINTABLE.sub("", html), status)


def prose(text: str) -> Markup:
    """Escaped, with what stands between backticks set as code."""
    parts = _CODE.split(text)
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def segment(id: str) -> str:
    return quote(id, safe=":@", errors="replace")


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= pair[1]), ("s", 1))
    amount = max(seconds, 0) / size
    return f"{round(amount, 1 if amount < 10 else 0):g}\N{NO-BREAK SPACE}{unit}"


def utc(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds")


def day(at: float) -> str:
    """For a place that the script cannot put into the reader's own time."""
    return datetime.fromtimestamp(at, UTC).strftime("%d %b, %H:%M UTC")


def runs(rows: tuple[Row, ...]) -> list[tuple[Row, int]]:
    """Tries in a row that were equal and ended alike, as the last of them and their number."""
    groups = (list(group) for _, group in groupby(rows, lambda row: (row.tried, row.result, row.diff)))
    return [(group[-1], len(group)) for group in groups]
