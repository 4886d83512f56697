"""Whether a result is a failure, and which one."""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from wallbreak.detect.redact import redact
from wallbreak.detect.steps.calls import DONE_CHECK, Intent
from wallbreak.detect.text.hints import Hints
from wallbreak.detect.text.noise import EDGE, ends, hashed, identity, without_serials
from wallbreak.protocol.detection import Tool
from wallbreak.protocol.digest import CHECK, EDIT, OTHER, READ, WAIT, Fault
from wallbreak.protocol.steps import Step

_CLOSELY = 400
"""Characters of a line that are matched and hashed."""
_TRACEBACK = "Traceback (most recent"
_MOST_LINES = 60

CUES = Hints(
    *("error", "fail", "exception", "not ", "no such", "no module", "can't ", "denied", "fatal", "panic", "timed out"),
    *("segmentation", "killed", "expected", "received", "err!", "\ne  ", "\ne: ", "curl: ", ".go:", ".py:", "●", "✕"),
)
"""Only a line with one of these is matched against ERROR_LINES, which would be slow on every line."""

ERROR_LINES: Sequence[tuple[Fault | None, str]] = (
    (Fault.TEST, r"(?:--- )?FAIL(?:ED)?\b|not ok \d|(?:[●✕]|\(fail\)) \S|test \S++ \.\.\. FAILED|\S++ FAILED\b"),
    (Fault.TEST, r"(?:=++ |Tests?: ++|Test Files ++|test result: .{0,40}?)?[1-9]\d*+ (?:fail(?:ed|ing)?|errors? in)\b"),
    (Fault.TEST, r"(?:\[\w++\] )?Tests run: \d++, Failures: (?:[1-9]|0, Errors: [1-9])|There \w++ [1-9]\d*+ failing"),
    (Fault.TEST, r"E   |AssertionError\b|(?:Expected|Received)(?: \w++)?: |\S+?_test\.go:\d++: (?!\d)"),
    (Fault.STATIC, r"\S+?[:(]\d++[\d:,)]*+ (?:- )?(?:fatal )?error\b|error(?:\[E\d++\]| TS\d++)|\d++:\d++ ++error "),
    (Fault.STATIC, r"\[ERROR\] \S+?:\[\d|\S+?\.go:\d++:\d++: |\S+?:\d++:\d++: [A-Z]{1,4}\d{3,4} "),
    (Fault.STATIC, r"(?:Syntax|Indentation|Tab)Error\b|Found [1-9]\d*+ errors?\b"),
    (None, r"(?:[\w$]++\.)*+\w*?(?:Error|Exception|Exist|NotFound)(?: \[\w++\])?(?::|$)"),
    (None, r"Exception in thread |Caused by: |thread .{1,99} panicked|assertion .{0,40}failed"),
    (None, r"(?i:error|fatal(?: error)?|panic)(?::(?! pip's dependency resolver)| \d{3}\b)|\[(?:ERROR|FATAL)\] "),
    (None, r"npm (?:ERR!|error) (?!A complete log)|E: |[\w./-]++: (?:error|fatal): |curl: \(\d|.{0,30} ERROR \d{3}: "),
    (None, r"make(?:\[\d++\])?: \*\*\*|BUILD FAIL|Segmentation fault|Killed$|(?i:(?:\w++ ){1,2}timed out)"),
    (None, r"[^\s:]++(?: [^\s:]++)?: .{0,300}?(?:not found|No such file or directory|Permission denied)$"),
    (None, r"\S*?sh: .{0,40}?(?:syntax error|unexpected EOF)|[^\s:]++: (?:can't open file|No module named|cannot \w)"),
)
"""Lines that report a failure wherever they stand in a program's output."""

OPENINGS = (
    r"(?:error|failure|failed|fatal|exception|invalid|usage|unsupported|unauthori[sz]ed|forbidden)\b(?![=_(./-])",
    r"(?:could not|couldn't|cannot|can't|unable to|permission denied|access denied|not allowed|no such|unknown \w)",
    r"<tool_use_error>|\w{1,60}(?:error|exception):|exit (?:code|status):? [1-9]",
    r"http\S{0,4} [45]\d\d\b|[45]\d\d:? (?:bad|unauth|forb|not|conflict|too many|internal|service|gateway|unproc)",
    r"\{\s*+[\"']errors?[\"']: ?+(?!null|none|false|\"\"|''|\[\]|\{\}|0)",
    r"\{.{0,80}?[\"'](?:(?:ok|success)[\"']: ?false|status[\"']: ?[\"']error\b)",
)
"""How a tool's own answer starts when it has failed, whatever its flag says. In lower case, as are all below."""

REFUSALS = (
    r".{0,160}?(?:\bnot found|does not exist|timed out|(?:returned|failed with):? error|syntax error)\b",
    r".{0,80}?\b(?:(?:was|were|is) not (?:applied|performed|valid|allowed)|could not \w)",
    r".{0,160}?\b(?:please (?:retry|try again|narrow)|rate limit (?:exceeded|reached))",
    r"no (?:replacement|changes?|file) (?:was |were )?(?:performed|made|open)|found (?:multiple|\d++ \w++ of the)\b",
)
"""Weaker signs in an answer's first line, which count only where there is no flag."""
REFUSAL_CUES = Hints("no ", "not ", "found ", "timed out", "error", "please ", "rate limit")
"""Only a line with one of these is matched against REFUSALS."""

MISSING = (
    r"command not found|sh: (?:\d++: )?\S++ not found|is not recognized as an internal|executable file not found",
    r"no module named|cannot import name|module '[\w.]++' has no attribute|has no exported member",
    r"no matching (?:distribution|package)|could not find (?:a version|artifact)|could not resolve dependencies",
    r"(?:cannot|can't) find (?:module|package|crate)|no required module provides|package [\w.]++ does not exist",
    r"unable to locate package|has no installation candidate|\be404\b|is not in (?:this|the npm) registry",
    r"cannot open shared object|\.h: no such file|java_home is ",
    r"no such tool|unknown tool|tool \S++ (?:not found|does not exist)",
)
MISSING_CUES = Hints(
    *("not found", "not recognized", "no module", "cannot ", "module '", "has no ", "no matching", "could not "),
    *("can't find", "no required", "not exist", "unable to locate", "e404", "is not in", "no such", "java_home"),
    "unknown tool",
)
"""Only text with one of these is searched for MISSING."""

TRANSIENT = (
    r"(?:^|http\S{0,4} |(?:status|code|error)\W{1,3})(?:429|50[234]|529)\b|service unavailable|bad gateway",
    r"too many requests|rate.?limit|throttl|overloaded",
    r"temporar(?:il)?y (?:unavailable|failure)|try again (?:later|in)|is starting up|not (?:yet )?ready",
    r"connection ?(?:refused|reset|aborted|error)|econn(?:refused|reset)|eai_again|(?:failed to|couldn't) connect",
    r"(?:read|request|connect(?:ion)?|operation|handshake|gateway) ?time(?:d)?[ -]?out|etimedout|deadline.?exceeded",
    r"could not get lock|database is locked|deadlock detected",
    r"\bconnecterror|server disconnected|cannot connect to|remote end closed",
)
TRANSIENT_CUES = Hints(
    *("429", "502", "503", "504", "529", "unavailable", "gateway", "too many", "limit", "throttl", "overloaded"),
    *("temporar", "try again", "starting up", " ready", "conn", "eai_again", "time", "deadline", "lock", "end closed"),
)
"""Only text with one of these is searched for TRANSIENT."""

NEVER_RAN = Hints(
    *("Sibling tool call errored", "Cancelled: parallel tool call", "The user doesn't want to", "rejected by user"),
    *("[Request interrupted by user", "aborted by user", "[Operation Cancelled]"),
)
"""How clients answer a call that they cancelled, or that a person turned down."""

_LABEL = re.compile(r"\[[a-z][\w:./-]{0,60}+\] ++|[\w@/-]{1,60}+:[a-z][\w:-]{0,40}: ++")
_GO_LOG = re.compile(r"\S+?_test\.go:\d++: ")
_ALL_PASSED = re.compile(r"\b[1-9]\d*+ pass(?:ed|ing)?\b|^ok\s|^(?:PASS|OK)$", re.MULTILINE)
_SOME_FAILED = re.compile(r"(?<!\b0 )(?<!NO )\bFAIL(?:ED|URES?)\b(?!\W{0,3}0\b)")
_ENVELOPES = Hints("rror", "_code", "Code", "returncode", "false")
_ERROR_LINE = re.compile("|".join(f"({pattern})" for _, pattern in ERROR_LINES))
_OPENING = re.compile("|".join(OPENINGS))
_REFUSAL = re.compile(rf"(?![{{\[\d]|\S+?:\d)(?:{'|'.join(REFUSALS)})")
_ABSENT = re.compile(r"does not exist|no such file|not found")
_FINAL = Hints(
    *("denied", "forbidden", "unauthori", "invalid", "usage:", "unknown", "unrecogni"),
    *(f"{kind}{gap}error" for kind in ("syntax", "type", "key", "name", "value") for gap in ("", " ")),
)
_MISSING = re.compile("|".join(MISSING))
_MISSING_PROGRAM = re.compile(r"(?<![\w.+-])([\w.+-]{1,64}+): (?:command )?not found")
_TRANSIENT = re.compile("|".join(TRANSIENT))
_NOTHING = re.compile(r"(?:no (?:\w++ ){0,3}?(?:match(?:es)?|results?|found)\b|found 0 |\[\]$|\{\}$)")
_CLASS = re.compile(
    r"\b(?=[A-Z45])(?:"
    r"(?:[A-Z]\w{0,60}?(?:Error|Exception)|TS\d{4,5}|(?:[A-Z]|CS|RUF|SIM)\d{3,4}|E(?:NOENT|ACCES|PERM|CONN[A-Z]{4,8}))"
    r"|(?:^|(?<=HTTP )|(?<=[Ee]rror )|(?<=ERROR )|(?<=status )|(?<=code )|(?<=[Ee]rror: ))[45]\d\d)\b"
)
_FRAME = re.compile(r'  File "([^"\n]{1,400}+)", line \d++, in (\S{1,100}+)')
_EXIT_LINE = re.compile(r"(?i)\[?(?:exit (?:code|status)|(?:command|process) (?:finished|exited) with (?:exit )?code)")


class ErrorReading(NamedTuple):
    line: str
    """The line that says most, raw."""
    fingerprint: str
    error_class: str = ""
    fault: Fault | None = None
    transient: bool = False
    final: bool = False
    """No amount of waiting changes it."""


class _Line(NamedTuple):
    text: str
    fault: Fault | None = None


def found_nothing(step: Step, intent: Intent) -> bool:
    """A search without a match has answered its question, whatever its exit code."""
    if not intent.search or len(step.result) > _CLOSELY or step.exit_code not in (None, 0, 1, 123):
        return False
    text = step.result.strip().lower()
    return (not text and (intent.shell or not step.is_error)) or text == "exit code 1" or bool(_NOTHING.match(text))


def failure(step: Step, intent: Intent, described: Tool | None = None) -> ErrorReading | None:
    """Flags are believed first. The text decides where there is no flag, or where it is another command's."""
    text = ends(step.result)
    if not (text or step.is_error or step.exit_code):
        return None
    if "PRIVATE KEY" in text:
        text = redact(text)  # One line out of a key cannot be recognised later.
    if described and (line := _line_with(text, (*described.transient, *described.failure))):
        passes = bool(_line_with(text, described.transient))
        return _failure(step, intent, [_Line(line)])._replace(transient=passes, final=not passes)
    if step.is_error or step.exit_code:
        found = _failure(step, intent, _error_lines(text) or _last_words(text, intent))
        return found._replace(transient=True, final=False, fault=None) if step.transient else found
    if step.tool == DONE_CHECK:
        return None
    cleared = step.exit_code == 0 or step.is_error is False
    lines = [] if cleared and intent.shell and not intent.fetches else _in_envelope(text, intent)
    lines = lines or (_despite_flags(text, intent) if cleared else _without_flags(text, intent))
    return _failure(step, intent, lines) if lines else None


def site(result: str) -> str:
    """The same error from another function is the next of several, so the fix before it worked."""
    frame = _FRAME.match(result, max(0, result.rfind('  File "')))
    return hashed(frame[1].rpartition("/")[2], frame[2])[:6] if frame else ""


def _runs_code(intent: Intent) -> bool:
    return intent.kind is CHECK or (intent.shell and intent.kind not in (READ, WAIT))


def _in_envelope(text: str, intent: Intent) -> list[_Line]:
    """A tool that answers in JSON may keep its flag or its exit code there."""
    if text[0] != "{" or intent.target.endswith(".json") or not _ENVELOPES.any_in(text):
        return []
    try:
        fields = {key.lower().replace("_", ""): value for key, value in json.loads(text).items()}
    except (ValueError, RecursionError):
        return []
    code = fields.get("exitcode", fields.get("returncode"))
    denied = fields.get("ok") is False or fields.get("success") is False or fields.get("status") == "error"
    if not (denied or fields.get("error") or fields.get("iserror") is True or (type(code) is int and code)):
        return []
    said = next(filter(None, map(fields.get, ("error", "message", "stderr", "output", "stdout", "content"))), text)
    return (_error_lines(said) or _last_words(said, intent)) if isinstance(said, str) else [_Line(str(said))]


def _despite_flags(text: str, intent: Intent) -> list[_Line]:
    if _runs_code(intent) and (intent.masked or not intent.shell):
        lines = _error_lines(text)
        crashed = _TRACEBACK in text and not _ALL_PASSED.search(text[-300:])
        return lines if crashed or any(line.fault for line in lines) else []
    if _runs_code(intent) and "FAIL" in text[-200:] and _SOME_FAILED.search(last := text.rstrip().rpartition("\n")[2]):
        return [_Line(last, Fault.TEST)]  # A home-made runner may exit with 0 whatever its verdict.
    if intent.shell and not intent.fetches:
        return []
    return _refusal(text, _opens_badly) if len(text) <= _CLOSELY else []


def _without_flags(text: str, intent: Intent) -> list[_Line]:
    brief = len(text) < 2000 and text.count("\n") < 5
    if _runs_code(intent) or (intent.shell and brief) or (intent.kind is OTHER and _TRACEBACK in text):
        lines = _error_lines(text)
    elif intent.kind is EDIT and "fail" in text[:300]:
        lines = [line for line in _error_lines(text) if line.fault is Fault.TEST]
    else:
        lines = []
    # What is long and was read or printed may only quote a refusal.
    quotes = not brief and (intent.shell or intent.kind in (READ, WAIT))
    return lines or ([] if quotes else _refusal(text, _refuses))


def _line_with(text: str, phrases: Sequence[str]) -> str:
    for phrase in phrases:
        if (at := text.find(phrase)) >= 0:
            return text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0]
    return ""


def _refusal(text: str, refuses: Callable[[str], bool]) -> list[_Line]:
    """A refusal is known by its first line, and told from another by the few that follow."""
    lines = text.lstrip().split("\n", 8)[:8]
    opening = lines[0].strip()
    if not opening.endswith((":", "{")) and not refuses(opening):
        return []
    rows = [row for row in map(str.strip, lines) if row]
    if not refuses(opening):
        rows[:2] = [" ".join(rows[:2])]
        if not refuses(rows[0]):
            return []
    return list(map(_Line, rows[:4]))


def _opens_badly(line: str) -> bool:
    return bool(_OPENING.match(line[:_CLOSELY].lower()))


def _refuses(line: str) -> bool:
    line = line[:_CLOSELY].lower()
    return bool(_OPENING.match(line) or (REFUSAL_CUES.any_in(line) and _REFUSAL.match(line)))


def _last_words(text: str, intent: Intent) -> list[_Line]:
    """Of a failure in no known form: a program explains itself last, and a tool first."""
    rows = text.rstrip().rsplit("\n", 12)[:-13:-1] if intent.shell else text.lstrip().split("\n", 12)[:12]
    return [_Line(row) for row in map(str.strip, rows) if row and not _EXIT_LINE.match(row)][:6]


def _error_lines(text: str) -> list[_Line]:
    # Lowering bytes keeps every offset, which lowering a string does not.
    raw = b"\n" + text.encode("utf-8", "replace")
    if not (cues := CUES.occurrences(raw.lower())):
        return []
    starts: set[int] = set()
    taken: dict[int, tuple[int, int]] = {}  # For each cue, how many lines it has given and where the last starts.
    for cue, at, _ in reversed(cues):
        count, start = taken.get(cue, (0, len(raw)))
        if count < _MOST_LINES and at < start:
            start = raw.rfind(b"\n", 0, at + 1)
            starts.add(start + 1)
            taken[cue] = count + 1, start
    lines = []
    for start in sorted(starts):
        end = raw.find(b"\n", start)
        line = raw[start : end if end >= 0 else None].decode().strip()
        if label := _LABEL.match(line):  # A task runner says whose line it is.
            line = line[label.end() :]
        # Go prints a test's log as it prints its errors.
        if (match := _ERROR_LINE.match(line[:_CLOSELY])) and not (_GO_LOG.match(line) and b"FAIL" not in raw):
            lines.append(_Line(line, ERROR_LINES[(match.lastindex or 1) - 1][0]))
            if line.endswith("Error"):  # One bare AssertionError is told from another by the statement above it.
                above = raw[:start].rstrip(b"\n ^~")
                lines.append(_Line(above[above.rfind(b"\n") + 1 :].decode().strip()))
    return lines


def _failure(step: Step, intent: Intent, lines: list[_Line]) -> ErrorReading:
    if not lines:
        silence = f"exit code {step.exit_code}" if step.exit_code else "failed without output"
        return ErrorReading(silence, hashed(intent.call, silence))
    whole = {line.text[:_CLOSELY]: line.text for line in lines}
    said = list(whole)
    if len(said) > _MOST_LINES:
        said = said[:10] + said[10 - _MOST_LINES :]
    # A traceback ends with its cause. Other tools start with theirs.
    crashed = _TRACEBACK in step.result[-EDGE:]
    named = ((line, found[0]) for line in (reversed(said) if crashed else said) if (found := _CLASS.search(line)))
    headline, error_class = next(named, (next((line for line in said if not _GO_LOG.match(line)), said[0]), ""))
    words = (headline if crashed and error_class else "\n".join(dict.fromkeys((headline, *said[-4:])))).lower()
    faults = {line.fault for line in lines}
    fault = Fault.TEST if Fault.TEST in faults else Fault.STATIC if Fault.STATIC in faults else None
    if MISSING_CUES.any_in(words) and _MISSING.search(words):
        fault = Fault.MISSING
    if intent.kind is EDIT and not intent.shell and fault is not Fault.TEST:
        said = [headline]  # The rest of a refused edit only quotes the edit.
    elif fault is Fault.MISSING and (program := _MISSING_PROGRAM.search(words)):
        said = [f"{program[1]}: command not found"]
    elif intent.kind is READ and _ABSENT.search(words):
        said.append(intent.target)  # Each path that is not there rules out something new.
    may_pass = fault is None and step.tool != DONE_CHECK and TRANSIENT_CUES.any_in(words)
    transient = may_pass and bool(_TRANSIENT.search(words))
    final = not transient and (fault is not None or _FINAL.any_in(words))
    if fault is None:
        said = [without_serials(line, intent.summary) for line in said]
    return ErrorReading(
        whole[headline], hashed(*sorted(set(map(identity, said)))), error_class, fault, transient, final
    )
