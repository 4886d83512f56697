"""Claude Code, and the Code tab of Claude Desktop."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from wallbreak.coding.dialects.dialect import Dialect, Hooked, Json, Places, folder, grouped, text, words
from wallbreak.coding.dialects.events import Event, Moment, Outcome

_EXIT = re.compile(r"Exit code (\d{1,3})\n?")
_FROM_THE_CLIENT = ("<task-notification>", "<teammate-message", "<channel ")
"""Prompts that no person typed."""


class ClaudeCode(Dialect):
    name = "claude-code"
    title = "Claude Code"
    moments: ClassVar[Mapping[str, Moment]] = {
        "SessionStart": Moment.START,
        "UserPromptSubmit": Moment.PROMPT,
        "PreToolUse": Moment.BEFORE,
        "PostToolUse": Moment.AFTER,
        "PostToolUseFailure": Moment.AFTER,
        "Stop": Moment.STOP,
        "SubagentStop": Moment.STOP,
        "SessionEnd": Moment.END,
    }
    limits = ("A call whose arguments the client rejects, such as an edit that matches nothing, fires no hook.",)

    def refine(self, event: Event, payload: Json) -> Event:
        if event.moment is Moment.PROMPT and (event.text or "").lstrip().startswith(_FROM_THE_CLIENT):
            return event.but(text=None)
        return event.but(unfinished=event.name == "Stop" and bool(payload.get("background_tasks")))

    def outcome(self, event: Event, payload: Json) -> Outcome | None:
        response = payload.get("tool_response")
        if payload.get("is_interrupt") or (isinstance(response, dict) and response.get("interrupted")):
            return None
        if event.name == "PostToolUseFailure":
            error = text(payload, "error")
            code = _EXIT.match(error)
            return Outcome(
                text=error[code.end() if code else 0 :], exit_code=int(code[1]) if code else None, is_error=True
            )
        if text(response, "backgroundTaskId"):
            return Outcome(text=words(response), unknown=True)
        return Outcome(text=words(response), is_error=False)

    def places(self, project: Path | None) -> Places:
        if project:
            return Places(project / ".claude/settings.json", project / ".mcp.json")
        return Places(_folder() / "settings.json", folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")

    def command(self, line: str) -> str:
        return grouped(super().command(line))  # Cursor runs these hooks too.

    def obstacles(self, file: Path, settings: Json, ours: list[Hooked]) -> Iterator[str]:
        if settings.get("disableAllHooks"):
            yield f'{file} turns every hook off. Remove "disableAllHooks".'

    def transcripts(self) -> Iterator[Path]:
        return _folder().glob("projects/*/*.jsonl")


def _folder() -> Path:
    return folder("CLAUDE_CONFIG_DIR", ".claude")
