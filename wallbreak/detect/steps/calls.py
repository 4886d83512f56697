"""What a call sets out to do, read from its tool's name and its arguments."""

import re
from collections.abc import Container, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from wallbreak.detect.commands import programs, shell
from wallbreak.detect.text.bounds import cut, worded
from wallbreak.detect.text.hints import Hints
from wallbreak.detect.text.noise import hashed
from wallbreak.protocol.detection import Tool
from wallbreak.protocol.digest import CHECK, EDIT, EFFECT, OTHER, READ, WAIT, Kind
from wallbreak.protocol.limits import MAX_NAME, MAX_TEXT, MAX_VALUES
from wallbreak.protocol.steps import Call

DONE_CHECK = "done_check"
ATTEMPT = "attempt"

_VERBS: Mapping[Kind, str] = {
    READ: """read view open cat get list ls find search grep glob query lookup fetch show describe inspect extract
        browse goto retrieve look count""",
    EDIT: "edit write replace patch insert append rename undo",
    CHECK: "test tests pytest lint typecheck build compile validate verify",
    WAIT: "wait sleep poll watch await monitor",
    EFFECT: """send post put create update delete remove cancel book charge pay refund transfer deploy publish
        submit upload push merge modify exchange return reply notify set add restart install kill schedule place""",
}
VERBS: Mapping[str, Kind] = {word: kind for kind, words in _VERBS.items() for word in words.split()}
"""The first of these words in a tool's name gives its kind."""
POLLED = frozenset({"status", "output", "progress", "logs", "job", "health"})
"""A tool that reads one of these is waiting for it to change."""
GESTURES = frozenset({"keys", "keystroke", "keystrokes", "click", "press", "mouse", "input", "scroll", "swipe"})
"""A tool that works a screen or a terminal is meant to be repeated, whatever its verb."""
BOOKKEEPING = frozenset({"todo", "todos", "plan", "think", "thinking", "thought", "ask"})
"""Tools that neither learn nor change anything outside the conversation."""
MALFORMED = frozenset({"format_error", "_Exception", "invalid", "invalid_tool"})
"""What harnesses record in the place of a reply that held no call. Nothing ran, and they have said what to do."""

TARGET_KEYS = (
    *("file_path", "path", "filepath", "filePath", "absolute_path", "target_file", "notebook_path", "filename"),
    *("file", "file_name", "url", "uri", "dir_path", "directory", "table", "job", "id", "to", "name"),
)
MOTIVES = frozenset({"reason", "explanation", "justification", "rationale"})
"""Arguments in which an agent says why it makes a call. They leave the call the same."""
LABELS = MOTIVES | {"description", "timeout", "timeout_ms", "security_risk"}
"""Arguments of a shell call that leave the command the same."""

REPLACEMENTS = (("old_string", "new_string"), ("old_str", "new_str"), ("oldString", "newString"))

_PRINT = re.compile(r"\b(?:e?print(?:ln|f)?!?|Print(?:ln|f)|console\.log|dbg!|log(?:ger|ging)?\.debug)\(")
_PRINT_HINTS = Hints("print", "Print", "console.log", "dbg!", ".debug")
_WRITES = Hints(".write(", ".writelines(", ".write_text(", "writeFile", "%%writefile")
_IDLE = frozenset({"echo", "printf", "true", ":"})
_EXPANDS = Hints("$", "`", "*", "(")
_PRECEDENCE = (CHECK, EFFECT, OTHER, EDIT, WAIT, READ)
_PATCHED = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(\S[^\t\n]{0,300})", re.MULTILINE)
_CELL = re.compile(r"(?:#[^\n]*+\n|\s){0,50}+(?:[!%][\w./%]|import \w|from [\w.]++ import |with open\(|print\()")
_SUBSTITUTION = re.compile(r"[$<>]\(([^()]*+)|`([^`]*+)`")
_MAGIC = re.compile(r"^[!%](?=[\w./])", re.MULTILINE)
_DURATION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([smhd]?)")
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NAME = itemgetter(0)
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
    idle: bool = False
    """The command does nothing, like `true` or `echo next`."""
    gesture: bool = False


def intent(call: Call, line: str | None, described: Tool | None) -> Intent:
    """`line` is the call's `shell.command_line`."""
    tool, given = call.tool, call.args
    args: Mapping[Any, Any] = given if isinstance(given, (dict, Mapping)) else {}
    if tool == DONE_CHECK:
        name = _text(args.get("command") or args.get("name"))
        return Intent(CHECK, hashed(DONE_CHECK, name), name, name, shell=True)
    if tool == ATTEMPT and "tree" in args:
        files = args.get("files")
        names = ", ".join(map(_text, files[:20])) if isinstance(files, list | tuple) else ""
        return Intent(EDIT, hashed(ATTEMPT, _text(args["tree"])), f"edit {names}", names, edits=True)
    command = args.get("command")
    if described and described.command:
        line = args.get(described.command)
    elif isinstance(command, str) and command.startswith(f"{tool} ") and _kind_by_name(tool) is OTHER:
        line = command  # Some agents name each call after the first word of its command line.
    ignored = described.ignore if described else ()
    if isinstance(line, str):
        rest = [pair for pair in _items(args, LABELS.union(ignored)) if pair[1] is not line] if len(args) > 1 else []
        read = _shell_intent if len(line) <= shell.MAX_SYNTAX else _shell_intent.__wrapped__
        found = read(tool, line, hashed(*_flat(rest)) if rest else "")
    else:
        found = _tool_intent(call, args, hashed(tool, *_flat(_items(args, MOTIVES.union(ignored)) if args else given)))
    if described and described.kind:
        found = found._replace(kind=described.kind, edits=described.kind is EDIT)
    if described and described.target in args:
        found = found._replace(target=_text(args[described.target]))
    return found


@lru_cache(maxsize=1024)
def is_bookkeeping(tool: str) -> bool:
    words = shell.name_words(tool)
    return "wallbreak" in tool or not BOOKKEEPING.isdisjoint(words) or words in (("task", "create"), ("task", "update"))


@lru_cache(maxsize=16)
def _shell_intent(tool: str, line: str, rest: str) -> Intent:
    call = hashed(tool, line.strip(), rest)
    summary = line[:_SHOWN].strip()
    if not summary or summary in ("C-c", "C-d"):
        return Intent(OTHER if summary else WAIT, call, summary or "wait for output", shell=True)
    if _CELL.match(summary):
        code = [row for row in line[: shell.MAX_SYNTAX].replace("\\\n", " ").splitlines() if row.strip()[:1] not in "#"]
        summary = "\n".join(code)[:_SHOWN]
        if not all(_MAGIC.match(row) for row in code):
            return Intent(OTHER, call, summary, "python", edits=_WRITES.any_in(summary), shell=True)
        line = _MAGIC.sub("", "\n".join(code))
    return _commands_intent(line, call, summary)


def _commands_intent(line: str, call: str, summary: str) -> Intent:
    commands = shell.parse(line)
    if (
        commands
        and all(each.program in _IDLE and not each.redirects for each in commands)
        and not _EXPANDS.any_in(line)
    ):
        return Intent(READ, hashed("idle"), summary, shell=True, idle=True)
    first: dict[Kind, shell.ShellCommand] = {}
    written: str | None = None
    edits = search = traces = False
    sleep = 0.0
    for command in commands:
        program = command.program
        if writes := command.writes:
            written = writes[0].target if written is None else written
            edits = edits or program in ("cat", "echo", "printf", "")
        if program in programs.SCENERY:
            continue
        first.setdefault(programs.kind_of(command), command)
        if program in programs.SEARCHES:
            search = True
        elif program in ("python", "node"):
            edits = edits or _WRITES.any_in(command.stdin or command.argv[-1])
        elif program == "sed":
            traces = traces or bool(_prints(" ".join(command.argv)))
        elif program == "sleep":
            sleep += sum(map(_seconds, command.operands))
    edits = edits or EDIT in first
    kinds = {*first} if written is None else {*first, EDIT}
    kind = next(filter(kinds.__contains__, _PRECEDENCE), READ if commands else OTHER)
    if kind in (READ, WAIT) and not _only_reads(line):
        kind = OTHER
    main = first.get(kind)
    if kind is EDIT and written is not None:
        target = written
    elif main is None:
        target = ""
    elif kind in (READ, EDIT):
        target = "".join(main.operands[-1:])
    else:
        target = " ".join((main.program, *main.operands[:4]))
    return Intent(
        kind,
        call,
        summary,
        target[:_SHOWN],
        edits=edits or kind is EDIT,
        sleep=sleep,
        shell=True,
        search=search and kind in (READ, WAIT),
        traces=traces and edits,
        fetches=main is not None and main.program == "curl",
        masked=main is not None and main is not commands[-1] and commands[-1].joint != "&&",
    )


def _only_reads(line: str) -> bool:
    """A closed gate lets a read through, so a command hidden in a substitution or past a limit must not pass as one."""
    if shell.within_limits(line) != line:
        return False
    if "(" not in line and "`" not in line:
        return True
    inner = _SUBSTITUTION.findall(line)
    commands = (command for texts in inner[:16] for command in shell.parse("".join(texts)))
    harmless = all(c.program in programs.SCENERY or programs.kind_of(c) is READ for c in commands)
    return harmless and len(inner) <= 16


def _tool_intent(call: Call, args: Mapping[Any, Any], hash_: str) -> Intent:
    kind = _kind_by_name(call.tool)
    target = _named_target(args)
    command = args.get("command")
    verb = command[:_SHOWN].strip().partition("\n")[0] if isinstance(command, str) else ""
    words = shell.name_words(call.tool)
    if "stdin" in words:
        kind = OTHER if args.get("chars") else WAIT
    elif "editor" in words or kind is EDIT:
        kind = READ if verb == "view" else EDIT
    elif kind is EFFECT and (words == ("create",) or "file" in words):
        kind = EDIT
    if kind is EDIT and not target:
        texts = [call.args, *islice(args.values(), 20)]
        patched = [_PATCHED.findall(text, 0, 1 << 16) for text in texts if isinstance(text, str) and _is_patch(text)]
        target = ", ".join([path for paths in patched for path in paths if path != "/dev/null"][:20])
    if verb.startswith(call.tool) and len(args) == 1:
        summary = verb
        target = target or (verb.split()[1] if words in (("open",), ("create",)) and " " in verb else "")
    elif kind is EDIT:
        summary = f"edit {target or verb or _shown(args)}"
    else:
        summary = f"{call.tool} {_shown(args) if args is call.args else _text(call.args)}"
    sleep = _seconds(_text(args.get("seconds") or args.get("duration"))) if kind is WAIT else 0
    search = not {"search", "grep", "glob", "find"}.isdisjoint(words)
    edits = kind is EDIT
    traces = (
        edits
        and len(args) > 1
        and any(old in args and _prints(args.get(new)) > _prints(args[old]) for old, new in REPLACEMENTS)
    )
    action = shell.name_words(_text(args["action"])) if "action" in args else ()
    gesture = kind is OTHER and (action == ("key",) or not GESTURES.isdisjoint(words + action))
    return Intent(kind, hash_, summary, target, edits, sleep, search=search, traces=traces, gesture=gesture)


def _named_target(args: Mapping[Any, Any]) -> str:
    for key in filter(args.__contains__, TARGET_KEYS):
        if args[key] is not None:
            if target := _text(args[key]):
                return target
            break
    for key, value in islice(args.items(), 20):
        if _text(key).endswith("_id"):
            return _text(value)
    return ""


def _is_patch(text: str) -> bool:
    return "+++ " in text or "*** " in text


def _prints(code: object) -> int:
    return len(_PRINT.findall(text)) if _PRINT_HINTS.any_in(text := _text(code)) else 0


@lru_cache(maxsize=1024)
def _kind_by_name(tool: str) -> Kind:
    words = shell.name_words(tool)
    if is_bookkeeping(tool) or not GESTURES.isdisjoint(words):
        return OTHER
    kind = next((VERBS[word] for word in words if word in VERBS), OTHER)
    return WAIT if kind in (READ, OTHER) and not POLLED.isdisjoint(words) else kind


def _seconds(word: str) -> float:
    duration = _DURATION.fullmatch(word)
    return float(duration[1]) * _UNITS[duration[2]] if duration else 0


def _items(args: Mapping[Any, Any], ignored: Container[str] = ()) -> Sequence[tuple[str, Any]]:
    pairs = [(name, value) for key, value in islice(args.items(), MAX_VALUES) if (name := _text(key)) not in ignored]
    pairs.sort(key=_NAME)
    return pairs


def _flat(value: object) -> list[str]:
    """Any value as strings, in the same order for equal values. Bounded, so a value may even contain itself."""
    parts: list[str] = []
    queue, room = [value], 2 * MAX_TEXT
    for item in queue:
        if isinstance(item, (str, bytes, bytearray)):
            # Only what an object holds can be past the limit by now.
            parts.append(item.decode("latin-1") if isinstance(item, bytes) and len(item) <= room else cut(item, room))
            room = max(MAX_NAME, room - len(item))
        elif isinstance(item, Enum):  # Its attributes lead to its class, and back.
            parts.append(_text(item))
        elif isinstance(item, (list, tuple)):
            parts.append(f"[{len(item)}")
            queue += item if len(queue) + len(item) <= MAX_VALUES else item[: max(0, MAX_VALUES - len(queue))]
        elif isinstance(item, (set, frozenset)):
            parts += sorted(map(_text, islice(item, MAX_VALUES)))
        elif isinstance(
            fields := item if isinstance(item, (dict, Mapping)) else getattr(item, "__dict__", None), (dict, Mapping)
        ):
            parts.append(f"{{{type(item).__name__}")
            queue += _items(fields) if len(queue) < MAX_VALUES else ()
        else:
            parts.append(_text(item))
    return parts


def _text(value: object) -> str:
    """A short value in words. It never fails, and never walks into a container."""
    if isinstance(value, str):
        return value[:_SHOWN]
    if value is None:
        return ""
    if isinstance(value, (list, tuple, Mapping, set, frozenset, bytes, bytearray)):
        return "…"
    return worded(value)[:_SHOWN]


def _shown(args: Mapping[Any, Any]) -> str:
    """Each value keeps its name, because redaction knows a password by its name."""
    return " ".join([f"{_text(key)}={_quoted(_text(value))}" for key, value in islice(args.items(), 6)])


def _quoted(text: str) -> str:
    return f'"{text}"' if " " in text else text
