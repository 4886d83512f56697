"""Whether a result is a failure, and which one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wallbreak.detect.calls import DONE_CHECK, Intent
from wallbreak.detect.noise import ends, hashed, identity
from wallbreak.protocol.detection import Tool
from wallbreak.protocol.digest import Fault, Kind
from wallbreak.protocol.steps import Step

_LINE = 400
_MOST_LINES = 60

CUES = (
    *(b"error", b"fail", b"exception", b"not ", b"no such", b"no module", b"can't ", b"denied", b"fatal", b"panic"),
    *(b"timed out", b"segmentation", b"killed", b"expected", b"received", b"err!", b"\ne  ", b"\ne: ", b"curl: "),
    *(b".go:", b".py:", "●".encode(), "✕".encode()),
)
"""Only a line with one of these is matched against ERROR_LINES, which would be slow on every line."""

ERROR_LINES: Sequence[tuple[Fault | None, str]] = (
    (Fault.TEST, r"(?:--- )?FAIL(?:ED)?\b|not ok \d|[●✕] \S|test \S++ \.\.\. FAILED|\S++ FAILED\b"),
    (Fault.TEST, r"(?:=++ |Tests?: ++|Test Files ++|test result: .{0,40}?)?[1-9]\d*+ (?:failed|failing|errors? in)\b"),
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

REFUSALS = (
    r"(?:error|failure|failed|fatal|exception|invalid|usage|unsupported|unauthori[sz]ed|forbidden)\b(?![=_(./-])",
    r"(?:could not|couldn't|cannot|can't|unable to|permission denied|access denied|not allowed|no such|unknown \w)",
    r"<tool_use_error>|\w{1,60}(?:error|exception):|exit (?:code|status):? [1-9]",
    r"http\S{0,4} [45]\d\d\b|[45]\d\d:? (?:bad|unauth|forb|not|conflict|too many|internal|service|gateway|unproc)",
    r"\{\s*+\"errors?\": ?+(?!null|false|\"\"|\[\]|\{\}|0)",
    r"\{.{0,80}?\"(?:(?:ok|success)\": ?false|status\": ?\"error\")",
    r"[^{\[\d].{0,160}?(?:\bnot found|does not exist|timed out|(?:returned|failed with):? error|syntax error)\b",
    r"[^{\[\d].{0,80}?\b(?:(?:was|were|is) not (?:applied|performed|valid|allowed)|could not \w)",
    r"[^{\[\d].{0,160}?\bplease (?:retry|try again|narrow)",
    r"no (?:replacement|changes?|file) (?:was |were )?(?:performed|made|open)|found (?:multiple|\d++ \w++ of the)\b",
)
"""How a tool's own answer starts when it has not done what was asked. Matched in lower case."""

MISSING = (
    r"command not found|sh: (?:\d++: )?\S++ not found|is not recognized as an internal|executable file not found",
    r"no module named|cannot import name|module '[\w.]++' has no attribute|has no exported member",
    r"no matching (?:distribution|package)|could not find (?:a version|artifact)|could not resolve dependencies",
    r"(?:cannot|can't) find (?:module|package|crate)|no required module provides|package [\w.]++ does not exist",
    r"unable to locate package|has no installation candidate|\be404\b|is not in (?:this|the npm) registry",
    r"cannot open shared object|\.h: no such file|java_home is ",
    r"no such tool|unknown tool|tool \S++ (?:not found|does not exist)",
)

TRANSIENT = (
    r"(?:^|http\S{0,4} |(?:status|code|error)\W{1,3})(?:429|50[234]|529)\b|service unavailable|bad gateway",
    r"too many requests|rate.?limit|throttl|overloaded",
    r"temporar(?:il)?y (?:unavailable|failure)|try again (?:later|in)|is starting up|not (?:yet )?ready",
    r"connection (?:refused|reset|aborted)|econn(?:refused|reset)|eai_again|(?:failed to|couldn't) connect",
    r"(?:read|request|connect(?:ion)?|operation|handshake|gateway) ?time(?:d)?[ -]?out|etimedout|deadline.?exceeded",
    r"could not get lock|database is locked|deadlock detected",
)

_ERROR_LINE = re.compile("|".join(f"({pattern})" for _, pattern in ERROR_LINES))
_REFUSAL = re.compile("|".join(REFUSALS))
_MISSING = re.compile("|".join(MISSING))
_MISSING_PROGRAM = re.compile(r"(?<![\w.+-])([\w.+-]{1,64}+): (?:command )?not found")
_TRANSIENT = re.compile("|".join(TRANSIENT))
_NOTHING = re.compile(r"(?:no (?:\w++ ){0,3}?(?:match(?:es)?|results?|found)\b|found 0 |\[\]$|\{\}$)")
_CLASS = re.compile(
    r"\b(?:[A-Z]\w{0,60}?(?:Error|Exception)|TS\d{4,5}|[A-Z]{1,3}\d{3,4}|E(?:NOENT|ACCES|PERM|CONN[A-Z]{4,8}))\b"
    r"|(?:^|(?<=HTTP )|(?<=[Ee]rror )|(?<=ERROR )|(?<=status )|(?<=code )|(?<=[Ee]rror: ))[45]\d\d\b"
)
_FRAME = re.compile(r'  File "([^"\n]{1,400}+)", line \d++, in (\S{1,100}+)')
_EXIT_LINE = re.compile(r"(?i)\[?(?:exit (?:code|status)|(?:command|process) (?:finished|exited) with (?:exit )?code)")


class Failure(NamedTuple):
    line: str
    """The line that says most, raw."""
    fingerprint: str
    error_class: str
    fault: Fault | None
    transient: bool


def found_nothing(step: Step, intent: Intent) -> bool:
    """A search without a match has answered its question, whatever its exit code."""
    if not intent.search or len(step.result) > 400 or step.exit_code not in (None, 0, 1, 123):
        return False
    text = step.result.strip().lower()
    return (not text and (intent.shell or not step.is_error)) or text == "exit code 1" or bool(_NOTHING.match(text))


def failure(step: Step, intent: Intent, described: Tool | None = None) -> Failure | None:
    text = ends(step.result)
    if described and (line := _line_with(text, (*described.transient, *described.failure))):
        passing = step.tool != DONE_CHECK and bool(_line_with(text, described.transient))
        return _failure(step, intent, [(None, line)])._replace(transient=passing)
    flagged = bool(step.is_error or step.exit_code)
    cleared = not flagged and (step.exit_code == 0 or step.is_error is False)
    if not flagged and (step.tool == DONE_CHECK or (cleared and intent.shell and not intent.masked)):
        return None
    runs_code = intent.kind is Kind.CHECK or (intent.shell and intent.kind not in (Kind.READ, Kind.WAIT))
    if flagged or runs_code:
        lines = _error_lines(text)
        if cleared:
            lines = lines if any(fault for fault, _ in lines) or "Traceback (most" in text else []
    elif intent.shell:
        lines = _error_lines(text) if text.count("\n") < 4 and not cleared else []
    elif intent.kind is Kind.EDIT and not cleared and "fail" in text[:300]:
        lines = [found for found in _error_lines(text) if found[0] is Fault.TEST]
    else:
        lines = []
    if not lines and not flagged and not (cleared and (intent.shell or (intent.kind is Kind.READ and len(text) > 400))):
        lines = _refusal(text, intent)
    if not lines and flagged:
        rows = [row[:_LINE] for row in map(str.strip, text[-2000:].splitlines()) if row and not _EXIT_LINE.match(row)]
        lines = [(None, row) for row in (rows[:-7:-1] if intent.shell else rows[:6])]
    return _failure(step, intent, lines) if lines or flagged else None


def site(result: str) -> str:
    """The same error from another function is the next of several, so the fix before it worked."""
    frame = _FRAME.match(result, max(0, result.rfind('  File "')))
    return hashed(frame[1].rpartition("/")[2], frame[2])[:6] if frame else ""


def _line_with(text: str, phrases: Sequence[str]) -> str:
    for phrase in phrases:
        if (at := text.find(phrase)) >= 0:
            return text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0]
    return ""


def _refusal(text: str, intent: Intent) -> list[tuple[Fault | None, str]]:
    """A refusal is known by its first line, and told from another by the few that follow."""
    rows = [row.strip() for row in text[:1000].lstrip().split("\n", 8)[:8] if row.strip()]
    if len(rows) > 1 and ((rows[0].endswith(":") and not _REFUSAL.match(rows[0].lower())) or rows[0] == "{"):
        rows[:2] = [f"{rows[0]} {rows[1]}"]
    if not rows or (intent.shell and len(rows) > 4) or not _REFUSAL.match(rows[0][:_LINE].lower()):
        return []
    return [(None, row[:_LINE]) for row in rows[:4]]


def _error_lines(text: str) -> list[tuple[Fault | None, str]]:
    # Lowering bytes keeps every offset, which lowering a string does not.
    raw = text.encode(errors="replace")
    lower = raw.lower()
    starts: set[int] = set()
    for cue in CUES:
        at = lower.rfind(cue)
        for _ in range(_MOST_LINES):
            if at < 0:
                break
            start = lower.rfind(b"\n", 0, at + 1) + 1
            starts.add(start)
            at = lower.rfind(cue, 0, min(start, at))
    lines: list[tuple[Fault | None, str]] = []
    for start in sorted(starts):
        line = raw[start : start + _LINE].partition(b"\n")[0].decode(errors="replace").strip()
        if match := _ERROR_LINE.match(line):
            lines.append((ERROR_LINES[(match.lastindex or 1) - 1][0], line))
            if ":" not in line:  # A bare AssertionError is told from another by the statement above it.
                above = raw[max(0, start - _LINE) : start].decode(errors="replace").rstrip("\n ^~")
                lines.append((None, above.rpartition("\n")[2]))
    return lines


def _failure(step: Step, intent: Intent, lines: list[tuple[Fault | None, str]]) -> Failure:
    if not lines:
        line = f"exit code {step.exit_code}" if step.exit_code else "failed without output"
        return Failure(line, hashed(intent.call, line), "", None, False)
    said = list(dict.fromkeys(line for _, line in lines))
    said = said if len(said) <= _MOST_LINES else said[:10] + said[10 - _MOST_LINES :]
    named = [(line, found[0]) for line in said if (found := _CLASS.search(line))]
    line, error_class = named[-1 if "Traceback" in step.result[-4000:] else 0] if named else (said[0], "")
    words = "\n".join(said[-6:] if line in said[-6:] else (line, *said[-5:])).lower()
    faults = {fault for fault, _ in lines}
    if _MISSING.search(words):
        fault: Fault | None = Fault.MISSING
    else:
        fault = next((fault for fault in (Fault.TEST, Fault.STATIC) if fault in faults), None)
    transient = fault is None and step.tool != DONE_CHECK and bool(_TRANSIENT.search(words))
    if intent.kind is Kind.EDIT and not intent.shell and fault is not Fault.TEST:
        said = said[:1]  # The rest of a refused edit only quotes the edit.
    elif fault is Fault.MISSING and (programs := _MISSING_PROGRAM.findall(words)):
        said = [f"{programs[0]}: command not found"]
    return Failure(line, hashed(*sorted(set(map(identity, said)))), error_class, fault, transient)
