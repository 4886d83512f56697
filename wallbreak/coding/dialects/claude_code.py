"""Claude Code, and the Code tab of Claude Desktop."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from wallbreak import hook
from wallbreak.coding.dialects.dialect import Dialect, Hooked, Json, Places, folder, objects, text, words
from wallbreak.coding.dialects.events import CallResult, HookEvent, Occasion

_EXIT = re.compile(r"Exit code (\d{1,3})\n?")
_FROM_THE_CLIENT = re.compile(r"\s*+(?:<(?:[a-z-]{1,30}-(?:message|notification)|channel)[\s>]|# Autonomous loop )")
"""How the prompts begin that no person typed. The client does not always send a prompt's `source`."""
_FROM_A_PERSON = ("", "user", "sdk")
_ASKS = "AskUserQuestion"
_WAYS_OUT = (_ASKS, "ExitPlanMode", "SubagentHandback", "StructuredOutput", "TaskStop")
"""With these an agent asks, reports or ends work, which is what a closed gate tells it to do."""
_SCHEDULES = ("CronCreate", "ScheduleWakeup")
_PROMPTING_MODES = ("default", "acceptEdits", "plan")
"""In the other modes, the person has asked for work that does not wait for them."""
_NEVER_ENDS = re.compile(
    r"(?<![\w./-])(?:(?:dev|serve|watch|start|preview)(?::[\w-]++)?+|runserver|server\.\w++|http\.server|--watch\w*+"
    r"|vite(?! build)|storybook|nodemon|uvicorn|gunicorn|bootRun|flask run|rails s(?:erver)?|tail -[fF]|compose up)"
    r"(?![\w./-])"
)
"""A server or a watcher, which wakes nobody."""
_WATCHES_ONE_RUN = re.compile(r"\bgh (?:run watch|pr checks)\b")


class ClaudeCode(Dialect):
    name = "claude-code"
    title = "Claude Code"
    moments = Dialect.moments | {"PostToolUseFailure": Occasion.AFTER, "SessionEnd": Occasion.END}
    grouped = True  # Cursor runs these hooks too.
    limits = ("A call whose arguments the client rejects, such as an edit that matches nothing, fires no hook.",)

    def refine(self, event: HookEvent, payload: Json) -> HookEvent | None:
        if event.moment is Occasion.PROMPT:
            typed = text(payload, "source") in _FROM_A_PERSON and not _FROM_THE_CLIENT.match(event.text or "")
            return event if typed else event.but(text=None)
        if event.name == "Stop":
            timers, tasks = objects(payload, "session_crons"), objects(payload, "background_tasks")
            waiting = bool(timers) or any(_ends(text(task, "command")) for task in tasks)
            return event.but(waiting=waiting, own_prompts=tuple(text(timer, "prompt") for timer in timers))
        if (event.name, event.tool) == ("PostToolUse", _ASKS):
            return event.but(moment=Occasion.ANSWER, text=_answers(payload.get("tool_response")))
        if event.tool in _SCHEDULES:
            return event.but(own_prompts=(text(event.args, "prompt"),))
        return None if event.tool in _WAYS_OUT else event

    def can_ask(self, payload: Json, env: Mapping[str, str]) -> bool:
        return env.get(hook.ATTENDED) == "1" and payload.get("permission_mode") in _PROMPTING_MODES

    def outcome(self, event: HookEvent, payload: Json) -> CallResult | None:
        response = payload.get("tool_response")
        if payload.get("is_interrupt") or (isinstance(response, dict) and response.get("interrupted")):
            return None
        if event.name == "PostToolUseFailure":
            error = text(payload, "error")
            code = _EXIT.match(error)
            return CallResult(
                text=error[code.end() if code else 0 :], exit_code=int(code[1]) if code else None, is_error=True
            )
        if text(response, "backgroundTaskId"):
            return CallResult(text=words(response), unknown=True)
        return CallResult(text=words(response), is_error=False)

    def places(self, project: Path | None) -> Places:
        if project:
            return Places(project / ".claude/settings.json", project / ".mcp.json")
        return Places(_folder() / "settings.json", folder("CLAUDE_CONFIG_DIR", "") / ".claude.json")

    def obstacles(self, file: Path, settings: Json, ours: list[Hooked]) -> Iterator[str]:
        if settings.get("disableAllHooks"):
            yield f'{file} turns every hook off. Remove "disableAllHooks".'

    def transcripts(self) -> Iterator[Path]:
        return _folder().glob("projects/*/*.jsonl")


def _ends(command: str) -> bool:
    return bool(_WATCHES_ONE_RUN.search(command)) or not _NEVER_ENDS.search(command[:1000])


def _answers(response: object) -> str | None:
    """None if the question timed out, because the client then answers for the person."""
    match response:
        case {"answers": dict(chosen), **rest} if not rest.get("afkTimeoutMs"):
            return "\n".join([*(text(chosen, question) for question in chosen), text(rest, "response")]).strip()
    return None


def _folder() -> Path:
    return folder("CLAUDE_CONFIG_DIR", ".claude")
