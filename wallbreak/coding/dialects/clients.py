"""The clients, by the names that commands take, and which of them has sent an event."""

import hashlib
import json
import re
from collections.abc import Mapping

from wallbreak.coding.dialects.claude_code import ClaudeCode
from wallbreak.coding.dialects.claude_desktop import ClaudeDesktop
from wallbreak.coding.dialects.codex import Codex
from wallbreak.coding.dialects.cursor import Cursor
from wallbreak.coding.dialects.dialect import Dialect, Json
from wallbreak.coding.dialects.gemini import Gemini
from wallbreak.coding.dialects.vscode import VsCode
from wallbreak.errors import UsageError
from wallbreak.local.resident import ASSIGNMENT

CLIENTS: Mapping[str, Dialect] = {
    client.name: client for client in (ClaudeCode(), Codex(), Cursor(), VsCode(), Gemini(), ClaudeDesktop())
}
_PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,100}")


def named(name: str) -> Dialect:
    if name not in CLIENTS:
        raise UsageError(f"There is no client named {name[:40]!r}. Choose from: {', '.join(CLIENTS)}.")
    return CLIENTS[name]


def sender(name: str, payload: Json) -> Dialect:
    """Cursor and VS Code also run the hooks in Claude Code's settings, but speak their own dialects to them."""
    if name == ClaudeCode.name and ("cursor_version" in payload or "conversation_id" in payload):
        return CLIENTS[Cursor.name]
    if name == ClaudeCode.name and "timestamp" in payload and "permission_mode" not in payload:
        return CLIENTS[VsCode.name]
    return named(name)


def parsed(body: bytes) -> Json:
    """The payload of a hook's event, or `UsageError`."""
    try:
        text = body.decode("utf-8-sig", errors="replace")
        payload = json.loads(text)
        if "\\ud" in text or "\\uD" in text:  # A client that cuts its output can leave half of a character.
            payload = json.loads(json.dumps(payload, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise UsageError("The event is nested more deeply than Python's JSON parser can read.") from None
    except ValueError:
        raise UsageError("The event is not JSON.") from None
    if not isinstance(payload, dict):
        raise UsageError("The event is not a JSON object.")
    return payload


def assignment_id(client: str, session: str, env: Mapping[str, str] | None = None) -> str:
    """The assignment of a conversation: its own, or the one that `wallbreak run` has named in the environment."""
    plain = session if _PLAIN_ID.fullmatch(session) else hashlib.sha256(ascii(session).encode()).hexdigest()[:16]
    return (env or {}).get(ASSIGNMENT) or f"{client}-{plain}"
