"""Gemini CLI. Its calls have no ids, and its timeouts are in milliseconds.

Its permission prompt is not used: a hook cannot tell whether anyone is there, and a headless run would wait for ever.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from wallbreak.coding.dialects.dialect import TIMEOUT, VARIABLES, Dialect, Hooked, Json, Places, folder, text, words
from wallbreak.coding.dialects.events import CallResult, HookEvent, Occasion

_ADDED_BY_HOOKS = re.compile(r"\A(?:\s*+<hook_context>.*?</hook_context>)++\s*+", re.DOTALL)
# The last of these differs on every call, which would hide a repeat.
_TRAILER = re.compile(r"(?:Exit Code|Signal|Background PIDs|Process Group PGID): ")
_PASSED = {name: f"${{{name}:-}}" for name in VARIABLES}
"""In GitHub Actions it takes nearly every variable from hooks and servers, apart from those that their entries name."""


class Gemini(Dialect):
    name = "gemini"
    title = "Gemini CLI"
    moments: ClassVar[dict[str, Occasion]] = {
        "SessionStart": Occasion.START,
        "BeforeAgent": Occasion.PROMPT,
        "BeforeTool": Occasion.BEFORE,
        "AfterTool": Occasion.AFTER,
        "AfterAgent": Occasion.STOP,
        "SessionEnd": Occasion.END,
    }
    speaks_at = frozenset({Occasion.START, Occasion.PROMPT, Occasion.AFTER})
    limits = ("Sub-agents are not told apart from the main agent.",)
    afterwards = "It takes effect in the next session, in folders that Gemini CLI trusts."

    def refine(self, event: HookEvent, payload: Json) -> HookEvent:
        if event.moment is Occasion.STOP:
            return event.but(text=text(payload, "prompt_response"))
        return event.but(text=event.text and _ADDED_BY_HOOKS.sub("", event.text))

    def outcome(self, event: HookEvent, payload: Json) -> CallResult | None:
        response = payload.get("tool_response")
        if not isinstance(response, dict):
            return CallResult(text=words(response), unknown=True)
        said = words(response.get("llmContent")).removeprefix("<untrusted_context>")
        said = said.removesuffix("</untrusted_context>").strip()
        if event.tool == "run_shell_command" and said.startswith("Output: "):
            return _of_command(said.removeprefix("Output: "))
        if error := response.get("error"):
            return CallResult(text=text(error, "message") or said, is_error=True)
        if event.tool == "run_shell_command":  # It was cancelled, timed out, or is still running.
            return None if "cancelled by user" in said[:100] else CallResult(text=said, unknown=True)
        return CallResult(text=said, is_error=False)

    def deny(self, event: HookEvent, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def places(self, project: Path | None) -> Places:
        file = (project / ".gemini" if project else _folder()) / "settings.json"
        return Places(file, file)

    def handler(self, event: str, command: str) -> Json:
        return {"type": "command", "command": command, "timeout": TIMEOUT * 1000, "env": dict(_PASSED)}

    def server(self, command: str, args: list[str]) -> Json:
        return super().server(command, args) | {"env": dict(_PASSED)}

    def obstacles(self, file: Path, settings: Json, ours: list[Hooked]) -> Iterator[str]:
        match settings.get("hooksConfig"):
            case {"enabled": False}:
                yield f'{file} turns every hook off. Remove "enabled" from "hooksConfig".'
            case {"disabled": list(names)} if any(hooked.handler["command"] in names for hooked in ours):
                yield f'{file} turns these hooks off. Remove them from "disabled" in "hooksConfig".'

    def distrust(self, project: Path) -> str:
        if _trusts(project.resolve()):
            return ""
        return f"Gemini CLI runs no hooks in {project}, not even yours, until you trust the folder with /permissions."

    def transcripts(self) -> Iterator[Path]:
        return _folder().glob("tmp/*/chats/session-*")


def _folder() -> Path:
    return folder("GEMINI_CLI_HOME", "") / ".gemini"


def _trusts(project: Path) -> bool:
    if (told := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return told == "true"
    match _json(_folder() / "settings.json"):
        case {"security": {"folderTrust": {"enabled": False}}}:
            return True
    rules = _json(Path(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or _folder() / "trustedFolders.json"))
    for path in sorted(rules, key=len, reverse=True):  # The longest rule that covers the folder decides.
        if project.is_relative_to((Path(path).parent if rules[path] == "TRUST_PARENT" else Path(path)).resolve()):
            return bool(rules[path] != "DO_NOT_TRUST")
    return False


def _json(path: Path) -> Json:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _of_command(said: str) -> CallResult:
    """An exit code of 0 is left out."""
    lines, fields = said.split("\n"), dict[str, str]()
    while len(lines) > 1 and _TRAILER.match(lines[-1]):
        name, _, value = lines.pop().partition(": ")
        fields.setdefault(name, value)
    output, code = "\n".join(lines), fields.get("Exit Code", "0")
    if fields.get("Signal", "0") not in ("0", "(none)") or not code.isdecimal() or len(code) > 10:
        return CallResult(text=output, is_error=True)
    return CallResult(text="" if output == "(empty)" else output, exit_code=int(code))
