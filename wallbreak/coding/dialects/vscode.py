"""VS Code's own agent, the Local harness. Its other harnesses run their vendors' hooks."""

import re
from collections.abc import Mapping
from pathlib import Path

from wallbreak.coding.dialects.dialect import (
    Dialect,
    Json,
    Places,
    application_folder,
    specific,
    text,
    without_exit_code,
    words,
)
from wallbreak.coding.dialects.events import CallResult, HookEvent, Occasion

_EXIT = re.compile(r"\s*+^Command exited with code (\d{1,3})\W*+\Z", re.MULTILINE)
_SKIPPED = "The user chose to skip the tool call"
"""A no at the permission prompt comes back as the result of a tool that has worked."""


class VsCode(Dialect):
    name = "vscode"
    title = "VS Code"
    speaks_at = frozenset({Occasion.START, Occasion.BEFORE, Occasion.AFTER})
    nested = False
    servers_key = "servers"
    limits = (
        "A tool that fails fires no hook, and a command's failure is known only from its output.",
        "The last message is not sent, so a stop is judged by failing checks and open todos alone.",
    )

    def refine(self, event: HookEvent, payload: Json) -> HookEvent:
        if (
            event.moment is Occasion.BEFORE and event.tool == "runSubagent"
        ):  # Its brief will come as a UserPromptSubmit.
            event = event.but(own_prompts=(text(event.args, "prompt"),))
        return event.but(session=event.session or event.transcript or event.folder)  # Each of them is optional.

    def can_ask(self, payload: Json, env: Mapping[str, str]) -> bool:
        return True

    def outcome(self, event: HookEvent, payload: Json) -> CallResult | None:
        said = words(payload.get("tool_response"))
        if _SKIPPED in said[:100]:
            return None
        if event.tool != "run_in_terminal":
            return CallResult(text=said)
        code = _EXIT.search(said, max(0, len(said) - 200))
        return CallResult(text=said[: code.start()], exit_code=int(code[1])) if code else without_exit_code(said)

    def send_back(self, event: HookEvent, reason: str) -> Json:
        if event.name == "Stop":
            return specific(event, decision="block", reason=reason)
        return super().send_back(event, reason)

    def places(self, project: Path | None) -> Places:
        if project:
            return Places(project / ".github/hooks/wallbreak.json", project / ".vscode/mcp.json")
        user = application_folder("Code") / "User"
        return Places(Path.home() / ".copilot/hooks/wallbreak.json", user / "mcp.json")

    def server(self, command: str, args: list[str]) -> Json:
        return {"type": "stdio", "command": command, "args": args}
