"""The base of each coding client's dialect. Its defaults are the shapes that most clients share."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import platformdirs

from wallbreak.coding.dialects.events import CallResult, HookEvent, HookReply, Occasion
from wallbreak.detect.text.bounds import bounded
from wallbreak.edge.model_tools import TOOLS
from wallbreak.errors import UsageError
from wallbreak.protocol.limits import MAX_NAME

Json = dict[str, Any]

SERVER = "wallbreak"
"""The name of the MCP server in a client's settings."""
TIMEOUT = 30
VARIABLES = (
    *(f"WALLBREAK_{name}" for name in ("ASSIGNMENT", "HOME", "OFF", "MODE", "PROFILE", "FAIL_CLOSED", "TIMEOUT")),
    *(f"WALLBREAK_{name}" for name in ("PROJECT", "LANE", "STORE", "TASK_QUEUE", "DATA_CONVERTER")),
    *(f"TEMPORAL_{name}" for name in ("ADDRESS", "NAMESPACE", "API_KEY", "PROFILE", "CONFIG_FILE", "TLS")),
    *(f"TEMPORAL_TLS_{it}_{of}" for it in ("CLIENT_CERT", "CLIENT_KEY", "SERVER_CA_CERT") for of in ("PATH", "DATA")),
    "TEMPORAL_TLS_SERVER_NAME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
)  # fmt: skip
"""What a hook or the MCP server must be given by a client that passes on only the variables which it is told to."""

_OUR_TOOL = re.compile(rf"(?:.*wallbreak.*?[_:./-]|MCP:)({'|'.join(TOOLS)})")
"""A client's name for one of Wallbreak's tools. Cursor leaves out the server's name."""
_GREEN = re.compile(
    r"\b[1-9]\d*+ (?:passed|passing)\b|^OK\b|^ok\s++\S|test result: ok|All checks passed|Success: no issues"
    r"|BUILD SUCCESS",
    re.MULTILINE,
)


class Places(NamedTuple):
    """The files in which a client keeps its hooks and its MCP servers."""

    hooks: Path | None
    tools: Path


class Hooked(NamedTuple):
    """One of Wallbreak's handlers, as a settings file has it."""

    event: str
    group: int
    place: int
    handler: Json


class Dialect:
    """How one client speaks to a hook, and where it is set up."""

    name: ClassVar[str]
    title: ClassVar[str]
    moments: ClassVar[dict[str, Occasion]] = {
        "SessionStart": Occasion.START,
        "UserPromptSubmit": Occasion.PROMPT,
        "PreToolUse": Occasion.BEFORE,
        "PostToolUse": Occasion.AFTER,
        "Stop": Occasion.STOP,
        "SubagentStop": Occasion.STOP,
    }
    """The events that are installed."""
    speaks_at: ClassVar[frozenset[Occasion]] = frozenset(
        {Occasion.START, Occasion.PROMPT, Occasion.BEFORE, Occasion.AFTER}
    )
    """Where the model gets a text that refuses nothing."""
    nested: ClassVar[bool] = True
    """Handlers stand in groups, each with a "hooks" list."""
    grouped: ClassVar[bool] = False
    """Its command stands in braces. Cursor appends the event as a here-document, which goes to the last command."""
    preamble: ClassVar[Mapping[str, Any]] = {}
    """What its hooks file needs besides the hooks."""
    servers_key: ClassVar[str] = "mcpServers"
    limits: ClassVar[tuple[str, ...]] = ()
    """What Wallbreak cannot see or enforce in this client."""
    afterwards: ClassVar[str] = "It takes effect in the next session."

    def read(self, payload: Json) -> HookEvent | None:
        """None for an event that says nothing to Wallbreak."""
        name = text(payload, "hook_event_name", "hookEventName")
        if (moment := self.moments.get(name)) is None:
            return None
        tool = text(payload, "tool_name")[:MAX_NAME]
        event = HookEvent(
            moment=moment,
            name=name,
            session=text(payload, "conversation_id", "session_id", "sessionId"),
            agent=text(payload, "agent_id"),
            folder=text(payload, "cwd"),
            transcript=text(payload, "transcript_path"),
            stamp=text(payload, "timestamp"),
            call=text(payload, "tool_use_id"),
            tool=tool,
            verb=ours[1] if (ours := _OUR_TOOL.fullmatch(tool)) else "",
            args=bounded(payload.get("tool_input")),
            text=text(payload, "prompt" if moment is Occasion.PROMPT else "last_assistant_message") or None,
        )
        if moment in (Occasion.BEFORE, Occasion.AFTER) and not event.tool:
            raise UsageError(f"A {name} event has no tool_name.")
        if (refined := self.refine(event, payload)) is None:
            return None
        if not refined.session:
            raise UsageError(f"A {name} event has no session id.")
        return refined.but(outcome=self.outcome(refined, payload)) if refined.moment is Occasion.AFTER else refined

    def refine(self, event: HookEvent, payload: Json) -> HookEvent | None:
        """Adds what this client says in a way of its own. None for an event that Wallbreak leaves alone."""
        return event

    def outcome(self, event: HookEvent, payload: Json) -> CallResult | None:
        return CallResult(text=words(payload.get("tool_response")), is_error=False)

    def unreported(self, before: HookEvent) -> CallResult | None:
        """How a call ended for which no event came afterwards, if that can be found out."""
        return None

    def write(self, event: HookEvent, reply: HookReply) -> Json:
        """No objection is an empty reply, never an "allow": that would skip the person's own permission prompt."""
        if reply.question:
            said = specific(event, permissionDecision="ask", permissionDecisionReason=reply.question)
        elif reply.refused:
            said = (
                self.deny(event, reply.text) if event.moment is Occasion.BEFORE else self.send_back(event, reply.text)
            )
        else:
            said = self.tell(event, reply.text) if reply.text else {}
        return said | (self.warn(reply.notice) if reply.notice else {})

    def can_ask(self, payload: Json, env: Mapping[str, str]) -> bool:
        """Whether a call can be put to a person at the client's permission prompt, and runs only on their yes."""
        return False

    def deny(self, event: HookEvent, reason: str) -> Json:
        return specific(event, permissionDecision="deny", permissionDecisionReason=reason)

    def send_back(self, event: HookEvent, reason: str) -> Json:
        return {"decision": "block", "reason": reason}

    def tell(self, event: HookEvent, text: str) -> Json:
        return specific(event, additionalContext=text)

    def warn(self, text: str) -> Json:
        """For the person, not the model."""
        return {"systemMessage": text}

    def places(self, project: Path | None) -> Places:
        """The settings files of a project, or else of the user."""
        raise NotImplementedError

    def command(self, line: str) -> str:
        """The hook's shell command. If the program is ever missing, the shell's exit code would refuse every call."""
        command = f"{line} || echo '{{}}'"
        return f"{{ {command}; }}" if self.grouped else command

    def handler(self, event: str, command: str) -> Json:
        return {"type": "command", "command": command, "timeout": TIMEOUT}

    def server(self, command: str, args: list[str]) -> Json:
        return {"command": command, "args": args}

    def obstacles(self, file: Path, settings: Json, ours: list[Hooked]) -> Iterator[str]:
        """Why the client will not run the hooks that are in this file, each with its fix."""
        return iter(())

    def distrust(self, project: Path) -> str:
        """Why the client runs no hooks in this folder, with the fix. Empty if it does."""
        return ""

    def transcripts(self) -> Iterator[Path]:
        """Files that change when the client is used. Only their times are read."""
        return iter(())


def specific(event: HookEvent, **fields: str) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event.name, **fields}}


def text(fields: Any, *names: str) -> str:
    """The first of these fields that holds text."""
    values = (fields.get(name) for name in names) if isinstance(fields, dict) else ()
    return next((value for value in values if value and isinstance(value, str)), "")


def objects(fields: Json, name: str) -> list[Json]:
    """The objects in a field that should hold a list of them."""
    return [it for it in found if isinstance(it, dict)] if isinstance(found := fields.get(name), list) else []


def words(response: Any) -> str:
    """A tool's response as the model reads it."""
    match response:
        case str():
            return response
        case {"stdout": str(out), **rest}:
            return "\n".join(filter(None, (out, text(rest, "stderr"))))
        case {"text": str(inner)} | {"content": list(inner)} | {"file": {"content": str(inner)}}:
            return words(inner)
        case [*parts] if all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts):
            return "\n".join(map(words, parts))
    return "" if response is None else json.dumps(bounded(response), ensure_ascii=False)


def without_exit_code(output: str) -> CallResult:
    """Output that reports no error proves nothing, unless it is a runner's own summary of what passed."""
    return CallResult(text=output, unknown=not _GREEN.search(output[-2000:]))


def folder(variable: str, usual: str) -> Path:
    """A client's own folder, which a variable can move."""
    return Path(os.environ.get(variable) or Path.home() / usual).absolute()


def application_folder(name: str) -> Path:
    """Where a desktop application keeps its settings. On macOS it ignores XDG_CONFIG_HOME, unlike platformdirs."""
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support" / name
    return platformdirs.user_config_path(name)
