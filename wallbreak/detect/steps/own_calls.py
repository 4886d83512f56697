"""Recognises an agent's calls to Wallbreak itself. This guards against drift; it is no security boundary."""

import re
from pathlib import Path, PurePath

from wallbreak.detect.changes import edits
from wallbreak.detect.commands import shell
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.steps import Call

AGENTS = frozenset({"stuck", "note", "recall", "status", "show", "delegate", "break"})
OPERATORS = frozenset(
    {"answer", "pause", "resume", "eject", "rollback", "ack", "policy"}
    | {"server", "console", "install", "uninstall", "off", "on"}
)
HOOK_FILES = frozenset({"settings.json", "settings.local.json", "hooks.json", "wallbreak.json"})
"""Where coding agents keep their hooks, among much else that an agent may change."""
_FINDS_TOOLS = frozenset({"ToolSearch", "tool_search"})
"""A client that loads tools on demand has no `stuck` until the agent has called one of these."""
_ALL_HOOKS_OFF = re.compile(
    r'"disableAllHooks"\s*+:\s*+true|"hooksConfig"\s*+:\s*+\{[^{}]{0,500}?"enabled"\s*+:\s*+false'
)
_HARMLESS = frozenset({"cd", "echo", "cat", "printf", "head", "tail", "true"})


def _verbs(call: Call) -> list[str | None]:
    """For each command of a shell call: Wallbreak's verb, or None for another program that does something."""
    line = shell.command_line(call)
    if line is None or "wallbreak" not in line:
        return []
    return [
        next(iter(command.operands), "") if command.program == "wallbreak" else None
        for command in shell.parse(line)
        if command.program not in _HARMLESS or command.writes
    ]


def is_protocol(call: Call) -> bool:
    """Whether it is one of the protocol's own calls, which no gate stops and no detector counts."""
    if call.tool in ("stuck", "recall", *_FINDS_TOOLS) or "wallbreak" in call.tool.casefold():
        return True
    verbs = _verbs(call)
    return bool(verbs) and all(verb in AGENTS for verb in verbs)


def usurps(call: Call, preview: Digest, home: Path) -> bool:
    """Whether it uses the operator's commands, or edits Wallbreak's settings or state."""
    if not OPERATORS.isdisjoint(filter(None, _verbs(call))):
        return True
    return (preview.edits or preview.kind is Kind.EDIT) and any(
        is_settings(change.path, change.before, change.after) or PurePath(change.path).is_relative_to(home)
        for change in edits.changes(call)
    )


def is_settings(path: str, before: str | None, after: str | None) -> bool:
    name = PurePath(path).name
    if name in HOOK_FILES:
        return _unhooks(before or "", after or "")
    if name == "pyproject.toml":
        return _our_tables(before) != _our_tables(after)
    return name == "wallbreak.toml"


def _unhooks(before: str, after: str) -> bool:
    fewer = after.count("wallbreak-hook") < before.count("wallbreak-hook")
    return fewer or bool(_ALL_HOOKS_OFF.search(after) and not _ALL_HOOKS_OFF.search(before))


def _our_tables(text: str | None) -> list[str]:
    tables = f"\n{text or ''}".split("\n[")
    return [table.strip() for table in tables if table.startswith("tool.wallbreak")]
