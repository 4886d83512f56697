"""Recognises an agent's calls to Wallbreak itself. This guards against drift; it is no security boundary."""

from pathlib import Path, PurePath

from wallbreak.detect import edits, shell
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.steps import Call

AGENTS = frozenset({"stuck", "note", "recall", "status", "show", "delegate", "break"})
OPERATORS = frozenset(
    {"answer", "pause", "resume", "eject", "rollback", "ack", "server", "console", "install", "uninstall", "off"}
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
    if call.tool in ("stuck", "recall") or "wallbreak" in call.tool.casefold():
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
    return name == "wallbreak.toml" or (name == "pyproject.toml" and _our_tables(before) != _our_tables(after))


def _our_tables(text: str | None) -> list[str]:
    tables = f"\n{text or ''}".split("\n[")
    return [table.strip() for table in tables if table.startswith("tool.wallbreak")]
