"""Codex CLI. It discards a reply that has a key which it does not know, and then runs the call."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wallbreak.coding.dialects.dialect import VARIABLES, Dialect, Hooked, Json, Places, folder, without_exit_code, words
from wallbreak.coding.dialects.events import CallResult, HookEvent, Occasion

_TAIL = 4_000_000
_SESSION_END_SECONDS = 3
"""Codex allows no more, and warns of a handler that asks for it."""


class Codex(Dialect):
    name = "codex"
    title = "Codex CLI"
    moments = Dialect.moments | {"SessionEnd": Occasion.END}
    servers_key = "mcp_servers"
    limits = ("Exit codes, and failed edits and MCP calls, are read from its transcript. --ephemeral keeps none.",)
    afterwards = "Codex skips hooks until you trust them: start it, and approve them with /hooks."

    def outcome(self, event: HookEvent, payload: Json) -> CallResult | None:
        response = payload.get("tool_response")
        if event.tool != "Bash":
            return CallResult(
                text=words(response), is_error=isinstance(response, dict) and bool(response.get("isError"))
            )
        for record in _records(event):
            match record:
                case {"item": {"type": "CommandExecution", "id": event.call, "exit_code": int(code)}}:
                    return CallResult(text=words(response), exit_code=code)
        return without_exit_code(words(response))

    def unreported(self, before: HookEvent) -> CallResult | None:
        if before.tool == "apply_patch" or before.tool.startswith("mcp__"):
            for record in _records(before):
                match record:
                    case {"item": {"type": "McpToolCall", "id": before.call, "status": "failed", "result": dict(said)}}:
                        return CallResult(text=words(said), is_error=True)
                    case {"call_id": before.call, "output": str(output)} if "verification failed" in output[:100]:
                        return CallResult(text=output, is_error=True)
        return None

    def places(self, project: Path | None) -> Places:
        root = project / ".codex" if project else _folder()
        return Places(root / "hooks.json", root / "config.toml")

    def handler(self, event: str, command: str) -> Json:
        return super().handler(event, command) | ({"timeout": _SESSION_END_SECONDS} if event == "SessionEnd" else {})

    def server(self, command: str, args: list[str]) -> Json:
        # Codex gives a server only the variables that it names, and the server may be what starts the gateway.
        return {"command": command, "args": args, "env_vars": list(VARIABLES), "startup_timeout_sec": 30}

    def obstacles(self, file: Path, settings: Json, ours: list[Hooked]) -> Iterator[str]:
        path, config = _folder() / "config.toml", {}
        with suppress(OSError, ValueError):
            config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if config.get("features", {}).get("hooks") is False:
            yield f"{path} turns every hook off. Remove hooks = false from [features]."
        states = config.get("hooks", {}).get("state", {})
        skipped = [hooked.event for hooked in ours if not _is_trusted(states, file, hooked)]
        if skipped:
            yield f"Codex skips these hooks as untrusted or disabled: {', '.join(skipped)}. Approve them with /hooks."

    def transcripts(self) -> Iterator[Path]:
        return _folder().glob("sessions/*/*/*/*.jsonl")


def _folder() -> Path:
    return folder("CODEX_HOME", ".codex")


def approval(file: Path, hooked: Hooked) -> tuple[str, str]:
    """What Codex records when a person trusts a handler: its place in its file, and a hash of it."""
    event = re.sub(r"(?<=.)([A-Z])", r"_\1", hooked.event).lower()
    identity = {"event_name": event, "hooks": [{"async": False, **hooked.handler}]}
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"{file}:{event}:{hooked.group}:{hooked.place}", f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


def _is_trusted(states: Json, file: Path, hooked: Hooked) -> bool:
    found = ((states.get(key, {}), hash_) for key, hash_ in (approval(it, hooked) for it in (file, file.resolve())))
    return any(state.get("trusted_hash") == hash_ and state.get("enabled", True) for state, hash_ in found)


def _records(event: HookEvent) -> Iterator[Json]:
    """The transcript's records of a call, newest first. The format is internal, so there may be none."""
    if not event.call or not Path(event.transcript).is_file():
        return
    call = json.dumps(event.call).encode()
    with suppress(OSError), Path(event.transcript).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
        tail = file.read()
        end = len(tail)
        while (at := tail.rfind(call, 0, end)) >= 0:
            end, stop = tail.rfind(b"\n", 0, at) + 1, tail.find(b"\n", at)
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                yield json.loads(tail[end : stop if stop >= 0 else None])["payload"]
