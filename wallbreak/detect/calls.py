"""What a call sets out to do, read from its tool's name and its arguments."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from wallbreak.detect import programs, shell
from wallbreak.detect.noise import hashed
from wallbreak.protocol.detection import Tool
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.steps import Call

DONE_CHECK = "done_check"
ATTEMPT = "attempt"

_VERBS: Mapping[Kind, str] = {
    Kind.READ: """read view open cat get list ls find search grep glob query lookup fetch show describe inspect extract
        browse goto scroll retrieve look count""",
    Kind.EDIT: "edit write replace patch insert append rename undo",
    Kind.CHECK: "test tests pytest lint typecheck build compile validate verify",
    Kind.WAIT: "wait sleep poll watch await monitor",
    Kind.EFFECT: """send post put create update delete remove cancel book charge pay refund transfer deploy publish
        submit upload push merge modify exchange return reply notify set add restart install kill schedule place""",
}
VERBS: Mapping[str, Kind] = {word: kind for kind, words in _VERBS.items() for word in words.split()}
"""The first of these words in a tool's name gives its kind."""
POLLED = frozenset({"status", "output", "progress", "logs", "job", "health"})
"""A tool that reads one of these is waiting for it to change."""
GESTURES = frozenset({"keys", "keystroke", "keystrokes", "click", "press", "mouse", "input"})
"""A tool that works a screen or a terminal is meant to be repeated, whatever its verb."""
BOOKKEEPING = frozenset({"todo", "todos", "plan", "think", "thinking", "thought", "ask"})
"""Tools that neither learn nor change anything outside the conversation."""

TARGET_KEYS = (
    *("file_path", "path", "filepath", "filePath", "absolute_path", "target_file", "notebook_path", "filename"),
    *("file", "file_name", "url", "uri", "dir_path", "directory", "table", "job", "id", "to", "name"),
)
REMARKS = frozenset({"description", "explanation", "justification", "timeout", "timeout_ms", "security_risk"})
"""Arguments of a shell call that leave the command the same."""

REPLACEMENTS = (("old_string", "new_string"), ("old_str", "new_str"), ("oldString", "newString"))

_PRINT = re.compile(r"\b(?:e?print(?:ln|f)?!?|Print(?:ln|f)|console\.log|dbg!|log(?:ger|ging)?\.debug)\(")
_PRECEDENCE = (Kind.CHECK, Kind.EFFECT, Kind.OTHER, Kind.EDIT, Kind.WAIT, Kind.READ)
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(\S[^\t\n]{0,300})", re.MULTILINE)
_CELL = re.compile(r"(?:#[^\n]*+\n|\s){0,50}+(?:[!%][\w./%]|import \w|from [\w.]++ import |with open\(|print\()")
_SUBSTITUTION = re.compile(r"[$<>]\(([^()]*+)|`([^`]*+)`")
_MAGIC = re.compile(r"^[!%](?=[\w./])", re.MULTILINE)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([smhd]?)")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_VALUES = 20_000
_SHOWN = 6000
"""Longer than `clip` looks ahead, so that it knows the text was cut."""


class Intent(NamedTuple):
    """Raw: `summary` and `target` are not yet redacted."""

    kind: Kind
    call: str
    summary: str
    target: str = ""
    edits: bool = False
    sleep: float = 0
    shell: bool = False
    search: bool = False
    """No output means no match."""
    masked: bool = False
    """The exit code is that of a later command, as in `pytest | tail`."""
    traces: bool = False
    fetches: bool = False
    """The command exits with 0 whatever the server answers."""


def intent(call: Call, described: Tool | None = None) -> Intent:
    args: Mapping[Any, Any] = call.args if isinstance(call.args, Mapping) else {}
    if call.tool == DONE_CHECK:
        name = _text(args.get("command") or args.get("name"))
        return Intent(Kind.CHECK, hashed(DONE_CHECK, name), name, name, shell=True)
    if call.tool == ATTEMPT and "tree" in args:
        files = args.get("files")
        names = ", ".join(map(_text, files[:20])) if isinstance(files, list | tuple) else ""
        return Intent(Kind.EDIT, hashed(ATTEMPT, _text(args["tree"])), f"edit {names}", names, edits=True)
    line = args.get(described.command) if described and described.command else _command_line(call, args)
    ignored = frozenset(described.ignore if described else ())
    if isinstance(line, str):
        rest = [pair for pair in _items(args, ignored | REMARKS) if pair[1] is not line] if len(args) > 1 else []
        read = _shell_intent if len(line) <= shell.MAX_SYNTAX else _shell_intent.__wrapped__
        found = read(call.tool, line, hashed(*_flat(rest)) if rest else "")
    else:
        found = _tool_intent(call, args, hashed(call.tool, *_flat(_items(args, ignored) if args else call.args)))
    if described and described.kind:
        found = found._replace(kind=described.kind, edits=described.kind is Kind.EDIT)
    if described and described.target in args:
        found = found._replace(target=_text(args[described.target]))
    return found


@lru_cache(maxsize=1024)
def is_bookkeeping(tool: str) -> bool:
    return "wallbreak" in tool or not BOOKKEEPING.isdisjoint(shell.name_words(tool))


@lru_cache(maxsize=16)
def _shell_intent(tool: str, line: str, rest: str) -> Intent:
    call = hashed(tool, line.strip(), rest)
    summary = line[:_SHOWN].strip()
    if not summary or summary in ("C-c", "C-d"):
        return Intent(Kind.OTHER if summary else Kind.WAIT, call, summary or "wait for output", shell=True)
    if _CELL.match(summary):
        code = [row for row in line[: shell.MAX_SYNTAX].replace("\\\n", " ").splitlines() if row.strip()[:1] not in "#"]
        summary = "\n".join(code)[:_SHOWN]
        if not all(_MAGIC.match(row) for row in code):
            return Intent(Kind.OTHER, call, summary, "python", edits=_writes(summary), shell=True)
        line = _MAGIC.sub("", "\n".join(code))
    commands = shell.parse(line)
    written = [write.target for command in commands for write in command.writes]
    work = [(programs.kind_of(command), command) for command in commands if command.program not in programs.SCENERY]
    kinds = {kind for kind, _ in work}
    edits = Kind.EDIT in kinds or any(c.writes and c.program in ("cat", "echo", "printf", "") for c in commands)
    edits = edits or any(c.program in ("python", "node") and _writes(c.stdin or c.argv[-1]) for _, c in work)
    if written:
        kinds.add(Kind.EDIT)
    if kinds <= {Kind.READ, Kind.WAIT} and not _only_reads(line):
        kinds.add(Kind.OTHER)
    kind = next((kind for kind in _PRECEDENCE if kind in kinds), Kind.READ if commands else Kind.OTHER)
    main = next((command for its, command in work if its is kind), None)
    if kind is Kind.EDIT and written:
        target = written[0]
    elif main is None:
        target = ""
    elif kind in (Kind.READ, Kind.EDIT):
        target = main.operands[-1] if main.operands else ""
    else:
        target = " ".join((main.program, *main.operands[:4]))
    return Intent(
        kind,
        call,
        summary,
        target[:_SHOWN],
        edits=edits or kind is Kind.EDIT,
        sleep=sum(_seconds(word) for _, command in work if command.program == "sleep" for word in command.operands),
        shell=True,
        search=any(command.program in programs.SEARCHES for _, command in work) and kind in (Kind.READ, Kind.WAIT),
        traces=any(command.program == "sed" and _prints(" ".join(command.argv)) for _, command in work) and edits,
        fetches=main is not None and main.program == "curl",
        masked=main is not None and main is not commands[-1] and commands[-1].joint != "&&",
    )


def _command_line(call: Call, args: Mapping[Any, Any]) -> str | None:
    """Some agents name each call after the first word of its command line."""
    command = args.get("command")
    if isinstance(command, str) and command.startswith(f"{call.tool} ") and _kind_by_name(call.tool) is Kind.OTHER:
        return command
    return shell.command_line(call)


def _only_reads(line: str) -> bool:
    """A closed gate lets a read through, so a command hidden in a substitution or past a limit must not pass as one."""
    if shell.within_limits(line) != line:
        return False
    if "(" not in line and "`" not in line:
        return True
    inner = _SUBSTITUTION.findall(line)
    commands = (command for texts in inner[:16] for command in shell.parse("".join(texts)))
    harmless = all(c.program in programs.SCENERY or programs.kind_of(c) is Kind.READ for c in commands)
    return harmless and len(inner) <= 16


def _tool_intent(call: Call, args: Mapping[Any, Any], hash_: str) -> Intent:
    kind = _kind_by_name(call.tool)
    target = next((_text(args[key]) for key in TARGET_KEYS if args.get(key) is not None), "")
    target = target or next((_text(v) for k, v in islice(args.items(), 20) if _text(k).endswith("_id")), "")
    command = args.get("command")
    verb = command[:_SHOWN].strip().partition("\n")[0] if isinstance(command, str) else ""
    words = shell.name_words(call.tool)
    if "stdin" in words:
        kind = Kind.OTHER if args.get("chars") else Kind.WAIT
    elif "editor" in words or kind is Kind.EDIT:
        kind = Kind.READ if verb == "view" else Kind.EDIT
    elif kind is Kind.EFFECT and (words == ("create",) or "file" in words):
        kind = Kind.EDIT
    if kind is Kind.EDIT and not target:
        texts = [call.args, *islice(args.values(), 20)]
        patched = (_PATCHED.findall(text, 0, 1 << 16) for text in texts if isinstance(text, str))
        target = ", ".join([path for paths in patched for path in paths if path != "/dev/null"][:20])
    if verb.startswith(call.tool) and len(args) == 1:
        summary = verb
        target = target or (verb.split()[1] if words in (("open",), ("create",)) and " " in verb else "")
    elif kind is Kind.EDIT:
        summary = f"edit {target or verb or _shown(args)}"
    else:
        summary = f"{call.tool} {_shown(args) if args is call.args else _text(call.args)}"
    sleep = _seconds(_text(args.get("seconds") or args.get("duration"))) if kind is Kind.WAIT else 0
    search = not {"search", "grep", "glob", "find"}.isdisjoint(words)
    edits = kind is Kind.EDIT
    traces = edits and any(old in args and _prints(args.get(new)) > _prints(args[old]) for old, new in REPLACEMENTS)
    return Intent(kind, hash_, summary, target, edits=edits, sleep=sleep, search=search, traces=traces)


def _writes(script: str) -> bool:
    return any(map(script.__contains__, (".write(", ".writelines(", ".write_text(", "writeFile", "%%writefile")))


def _prints(code: object) -> int:
    return len(_PRINT.findall(_text(code)))


@lru_cache(maxsize=1024)
def _kind_by_name(tool: str) -> Kind:
    words = shell.name_words(tool)
    if is_bookkeeping(tool) or not GESTURES.isdisjoint(words):
        return Kind.OTHER
    kind = next((VERBS[word] for word in words if word in VERBS), Kind.OTHER)
    return Kind.WAIT if kind in (Kind.READ, Kind.OTHER) and not POLLED.isdisjoint(words) else kind


def _seconds(word: str) -> float:
    duration = _DURATION.fullmatch(word)
    return float(duration[1]) * _UNITS[duration[2]] if duration else 0


def _items(args: Mapping[Any, Any], ignored: frozenset[str] = frozenset()) -> Sequence[tuple[str, Any]]:
    pairs = ((_text(key), value) for key, value in islice(args.items(), _MAX_VALUES))
    return sorted((pair for pair in pairs if pair[0] not in ignored), key=lambda pair: pair[0])


def _flat(value: object) -> list[str]:
    """Any value as strings, in the same order for equal values. Bounded, so a value may even contain itself."""
    parts: list[str] = []
    queue = [value]
    for item in queue:
        if isinstance(item, str):
            parts.append(item)
        elif isinstance(item, list | tuple):
            parts.append(f"[{len(item)}")
            queue += item[: max(0, _MAX_VALUES - len(queue))]
        elif isinstance(item, bytes | bytearray):
            parts.append(item.decode("latin-1"))
        elif isinstance(item, set | frozenset):
            parts += sorted(map(_text, islice(item, _MAX_VALUES)))
        elif isinstance(fields := item if isinstance(item, Mapping) else getattr(item, "__dict__", None), Mapping):
            parts.append(f"{{{type(item).__name__}")
            queue += _items(fields) if len(queue) < _MAX_VALUES else ()
        else:
            parts.append(_text(item))
    return parts


def _text(value: object) -> str:
    """A short value in words. It never fails, and never walks into a container."""
    if isinstance(value, str):
        return value[:_SHOWN]
    if value is None:
        return ""
    if isinstance(value, list | tuple | Mapping | set | frozenset | bytes | bytearray):
        return "…"
    try:
        return str(value)[:_SHOWN]
    except Exception:  # An argument's own __str__ must not break the agent's call.
        return type(value).__name__


def _shown(args: Mapping[Any, Any]) -> str:
    """Each value keeps its name, because redaction knows a password by its name."""
    return " ".join(f"{_text(key)}={_quoted(_text(value))}" for key, value in islice(args.items(), 6))


def _quoted(text: str) -> str:
    return f'"{text}"' if " " in text else text
