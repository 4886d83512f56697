"""The clients, by the names that commands take."""

from collections.abc import Mapping

from wallbreak.coding.dialects.claude_code import ClaudeCode
from wallbreak.coding.dialects.claude_desktop import ClaudeDesktop
from wallbreak.coding.dialects.codex import Codex
from wallbreak.coding.dialects.cursor import Cursor
from wallbreak.coding.dialects.dialect import Dialect, Json
from wallbreak.coding.dialects.gemini import Gemini
from wallbreak.coding.dialects.vscode import VsCode
from wallbreak.errors import UsageError

CLIENTS: Mapping[str, Dialect] = {
    client.name: client for client in (ClaudeCode(), Codex(), Cursor(), VsCode(), Gemini(), ClaudeDesktop())
}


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
