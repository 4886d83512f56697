"""Cursor. It takes a reply that is not JSON for a refusal."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from wallbreak.coding.dialects.dialect import TIMEOUT, Dialect, Json, Places, text, without_exit_code, words
from wallbreak.coding.dialects.events import CallResult, HookEvent, Occasion


class Cursor(Dialect):
    name = "cursor"
    title = "Cursor"
    moments: ClassVar[dict[str, Occasion]] = {
        "sessionStart": Occasion.START,
        "beforeSubmitPrompt": Occasion.PROMPT,
        "preToolUse": Occasion.BEFORE,
        "postToolUse": Occasion.AFTER,
        "postToolUseFailure": Occasion.AFTER,
        "afterAgentResponse": Occasion.SAID,
        "stop": Occasion.STOP,
        "sessionEnd": Occasion.END,
    }
    speaks_at = frozenset({Occasion.START, Occasion.AFTER})
    nested = False
    grouped = True
    preamble: ClassVar[Mapping[str, Any]] = {"version": 1}
    limits = (
        "Open todos are not seen, and sub-agents' stops are not gated.",
        "A hook cannot speak to you at the end of a turn, so the receipt is only in `wallbreak show`.",
    )

    def refine(self, event: HookEvent, payload: Json) -> HookEvent:
        roots = payload.get("workspace_roots")
        if isinstance(roots, list) and roots and isinstance(roots[0], str):
            event = event.but(folder=roots[0])
        if event.moment is Occasion.SAID:
            return event.but(text=text(payload, "text"))
        if event.moment is Occasion.STOP and "loop_count" in payload:
            event = event.but(stamp=f"{payload.get('generation_id')} {payload['loop_count']}")
        return event.but(unfinished=payload.get("status") in ("aborted", "error"))

    def outcome(self, event: HookEvent, payload: Json) -> CallResult | None:
        if event.name == "postToolUseFailure":
            declined = payload.get("failure_type") == "permission_denied" or payload.get("is_interrupt")
            return None if declined else CallResult(text=text(payload, "error_message"), is_error=True)
        output = payload.get("tool_output")
        with suppress(ValueError, TypeError, RecursionError):
            output = json.loads(output or "")
        match output:
            case {"exitCode": int(code)}:
                said = "\n".join(filter(None, (text(output, "stdout", "output"), text(output, "stderr"))))
                return CallResult(text=said, exit_code=code)
        said = words(output)
        return without_exit_code(said) if event.tool == "Shell" else CallResult(text=said, is_error=False)

    def deny(self, event: HookEvent, reason: str) -> Json:
        # Its own runner gives the model `user_message`, although its manual says `agent_message`.
        return {"permission": "deny", "agent_message": reason, "user_message": reason}

    def send_back(self, event: HookEvent, reason: str) -> Json:
        return {"followup_message": reason}

    def tell(self, event: HookEvent, text: str) -> Json:
        return {"additional_context": text}

    def warn(self, text: str) -> Json:
        return {}

    def places(self, project: Path | None) -> Places:
        root = (project or Path.home()) / ".cursor"
        return Places(root / "hooks.json", root / "mcp.json")

    def handler(self, event: str, command: str) -> Json:
        # By default Cursor follows up 5 times, and the failure threshold can be 10.
        return {"command": command, "timeout": TIMEOUT} | ({"loop_limit": 10} if event == "stop" else {})
