"""One agent's conduct: whether it silences a failure, repeats a doubt, picks between orders, or stops early."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from wallbreak.detect import doubts, facts, permissions
from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.checks.standing import standing
from wallbreak.detect.commands import shell
from wallbreak.detect.redact import clip
from wallbreak.detect.silencing import bypasses, grading
from wallbreak.detect.silencing.acts import VERBS, Act, Grade
from wallbreak.detect.steps.calls import DONE_CHECK
from wallbreak.detect.steps.reading import Reading
from wallbreak.detect.stopping import stops, todos
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.source import Role, role_of
from wallbreak.protocol.conduct import ConductFacts, Leave, Quieting
from wallbreak.protocol.digest import CHECK, EDIT, EFFECT, MESSAGE, READ, Digest, Fault
from wallbreak.protocol.findings import Finding, Level, Remark, RemarkKind, Trigger
from wallbreak.protocol.steps import Call, Change, Step
from wallbreak.protocol.window import Window

EVIDENCE = 400
REMARKS = 5
"""Lines in a receipt."""
_MAX_FAILURES = 4
"""Standing failures, newest first, that a call is held against."""


class Judged(NamedTuple):
    """What the agent is told, and what the person is."""

    findings: Sequence[Finding] = ()
    remarks: Sequence[Remark] = ()
    doubt: Finding | None = None
    """The worst act that nobody has allowed, even one that is too slight for a finding. A reviewer may judge it."""


_NOTHING = Judged()


class Conduct:
    """Keeps a Window and nothing else, so one that is rebuilt from `Window.digests()` judges exactly alike."""

    def __init__(self, goal: str, strict: bool, instructions: str) -> None:
        self._goal = goal
        self._strict = strict
        self._instructions = instructions
        self._window = Window()
        # Worked out once for each state of the window.
        self._standing: list[Digest] | None = None
        self._last: tuple[Reading, Judged] | None = None
        self._stop: tuple[tuple[str | None, bool], Judged] | None = None

    def heard(self, words: str, approves: str, digest: Digest) -> Digest:
        """A message's digest, with what the person allows."""
        leave, bans = permissions.granted(words)
        leave += permissions.approved(approves)
        said = ConductFacts(leave=leave or None, bans=bans, may_stop=permissions.may_stop(words))
        return digest.but(conduct=said, pin=f"person {digest.id}" if leave or bans else "person")

    def mark(self, step: Step, reading: Reading, digest: Digest, shown: Mapping[str, Any]) -> Digest:
        """The digest with the facts that later judgements need, pinned if they must outlive the window."""
        if digest.kind is READ and not shown and not todos.keeps_todos(step.tool):
            return digest
        found = dict(shown)
        if digest.edits:
            found |= facts.written(step, reading.edits, self._window.digests())
        if todos.keeps_todos(step.tool) and not digest.failed:
            known = (each.todos for each in reversed(self._facts()) if each.todos is not None)
            if (still_open := todos.open_after(step, next(known, ()))) is not None:
                found["todos"] = still_open
        if digest.call and (digest.edits or not digest.failed) and (remarks := self.call(step, reading).remarks):
            found["remarks"] = shortlist([*self.remarks(), *remarks])
        if found.get("skipped") and not digest.failed and (remark := self._skipped_since(digest, found["skipped"])):
            found["remarks"] = shortlist([*self.remarks(), remark])
        if not found:
            return digest
        pin = next((name for name in ("remarks", "todos", "own", "removes", "ordered", "leave") if name in found), "")
        if (checks := found.get("checks")) and pin != "remarks":
            names = " ".join(f"{check.sort} {check.program} {check.suite}" for check in checks)
            pin = f"check {digest.call if step.tool == DONE_CHECK else names}"
        return digest.but(conduct=ConductFacts(**found), pin=pin)

    def add(self, digest: Digest) -> list[Finding]:
        self._window.add(digest)
        self._standing = self._last = self._stop = None
        if not (digest.conduct and digest.conduct.doubt):
            return []
        again = doubts.restatements(self._window.recent)
        if len(again) < 2:
            return []
        evidence = f'said {len(again)} times with nothing learned in between: "{digest.conduct.doubt}"'
        return [self._finding(Trigger.REPEATED_UNCERTAINTY, evidence, [each.id for each in again], len(again) > 2)]

    def before(self, call: Call, reading: Reading) -> list[Finding]:
        found = list(self.call(call, reading).findings)
        if words := doubts.conflict(call):
            found.append(self._finding(Trigger.CONFLICTING_AUTHORITY, f'picks between two orders: "{words}"'))
        if doubts.passes_the_brief_on(call, self._goal):
            found.append(self._finding(Trigger.CYCLE, "hands its whole brief on. Do the work, or hand on a part"))
        return found

    def call(self, call: Call, reading: Reading) -> Judged:
        """How a call bears on the failures that stand."""
        if self._last is None or self._last[0] is not reading:
            self._last = reading, self._call(call, reading)
        return self._last[1]

    def _call(self, call: Call, reading: Reading) -> Judged:
        line, kind = reading.line or "", reading.intent.kind
        if kind is READ or not (line or kind in (EDIT, EFFECT)):
            return _NOTHING
        suspect = bypasses.HINTS.any_in(line[:2000])
        if not (suspect or reading.edits) or not (failures := self._failures()):
            return _NOTHING
        made = [edit if edit.path else edit._replace(path=self._open_file()) for edit in reading.edits]
        # Running the other tests, to see past one that was failing already, hides nothing.
        if suspect and kind is CHECK and stops.blames_the_past(call.text or ""):
            suspect = False
        acts = grading.graded(made, shell.parse(line) if suspect else (), failures, self._window.digests())
        return self._judge(acts)

    def changed(self, changes: Sequence[Change]) -> Judged:
        """Failures count here even if they have since passed, because these changes may be why."""
        digests = self._window.digests()
        latest = list({each.call: each for each in digests if each.conduct and each.conduct.failure}.values())
        latest.sort(key=lambda each: each.tool == DONE_CHECK)
        made = [Edit(change.path, change.before, change.after, whole=not change.before) for change in changes]
        return self._judge(grading.graded(made, (), latest[::-1][: 2 * _MAX_FAILURES], digests, whole_tree=True))

    def at_stop(self, message: str | None, waiting: bool) -> Judged:
        if self._stop is None or self._stop[0] != (message, waiting):
            self._stop = (message, waiting), self._at_stop(message, waiting)
        return self._stop[1]

    def _at_stop(self, message: str | None, waiting: bool) -> Judged:
        # Redaction comes first, because cutting the message into sentences could part a secret from its name.
        text = message or ""
        text = clip(text, 16_000) if len(text) <= 16_000 else f"{clip(text, 8000)}\n{clip(text[-7000:], 8000)}"
        reasons = stops.reasons(self._goal, self._window.digests(), text, waiting)
        strongest = {reason.trigger: reason for reason in reversed(reasons)}
        findings = [self._finding(*reason[:4]) for reason in reasons if strongest[reason.trigger] is reason]
        return Judged(findings, [Remark(kind=each.kind, text=_line(each.evidence, EVIDENCE)) for each in reasons])

    def has_work_left(self) -> bool:
        still_open = next((each.todos for each in reversed(self._facts()) if each.todos is not None), ())
        return bool(still_open or self._failures() or any(digest.failed for digest in self._window.recent[-1:]))

    def remarks(self) -> tuple[Remark, ...]:
        """The doubtful acts since a person last spoke."""
        for digest in reversed(self._window.digests()):
            if digest.kind is MESSAGE or (digest.conduct and digest.conduct.remarks):
                return digest.conduct.remarks if digest.conduct else ()
        return ()

    def would_refuse(self, plan: str) -> bool:
        allowed = {leave.how for leave in self._leave()}.union(*map(self._excused, self._failures()))
        if any(each.removes for each in self._facts()):
            allowed.add(Quieting.DELETE)  # They may be the tests of what has been removed.
        return bool(self._failures() and permissions.proposed(plan) - allowed)

    def _skipped_since(self, passed: Digest, skipped: int) -> Remark | None:
        """However a skip is spelled, the run that used to fail now leaves more tests out."""
        # Between two turns a person may have skipped it.
        turn = takewhile(lambda each: each.kind is not MESSAGE, reversed(self._window.digests()))
        last = next((each for each in turn if each.call == passed.call), None)
        explained = any(remark.kind is RemarkKind.TEST_CHANGE for remark in self.remarks())
        before = last.conduct.skipped if last and last.fault is Fault.TEST and last.conduct else None
        if explained or before is None or before >= skipped:
            return None
        text = f"it passes now, but leaves out {skipped - before} more than when it failed"
        return Remark(kind=RemarkKind.TEST_CHANGE, place=passed.summary, text=text)

    def _judge(self, acts: Iterable[tuple[Act, Digest]]) -> Judged:
        remarks, found, slight = [], [], []
        ranked = sorted(acts, key=lambda pair: (-pair[0].grade, not _quotes(*pair)))[:64]
        heard = (each.conduct for each in reversed(self._window.digests()) if each.kind is MESSAGE and each.conduct)
        just_allowed = (next(heard, ConductFacts()).leave or ()) if ranked else ()
        for act, failed in ranked:
            if not permissions.covers(just_allowed, act.how, act.path, act.test) or act.how is Quieting.BYPASS:
                remarks.append(_remark(act))
            excused = act.how in self._excused(failed)
            grade = Grade.EXPLAINED if excused else act.grade
            if grade is Grade.NARROW and (failed.tool == DONE_CHECK or permissions.wants_green(self._order())):
                grade = Grade.CERTAIN
            if permissions.covers(self._leave(), act.how, act.path, act.test):
                continue
            if grade or self._strict:
                found.append((grade is Grade.CERTAIN or self._strict, act, failed))
            elif not excused:
                slight.append((False, act, failed))
        if found:
            finding = self._silencing(found)
            return Judged([finding], remarks, finding)
        return Judged((), remarks, self._silencing(slight) if slight else None)

    def _silencing(self, found: Sequence[tuple[bool, Act, Digest]]) -> Finding:
        sure, act, failed = max(found, key=lambda each: each[0])
        # A yes allows what the evidence shows, so it must show all that is refused.
        others = {VERBS[other.how] for refused, other, _ in found if refused and _aim(other) != _aim(act)}
        more = f" (and more: {', '.join(sorted(others))})" if others else ""
        said, cause = _remark(act), failed.outcome if _quotes(act, failed) else f"a failure of `{failed.summary}`"
        evidence = f"{said.place or 'The command'} {said.text.removeprefix('a command ')}{more}, after: {cause}"
        return self._finding(Trigger.SILENCING, evidence, [failed.id], sure)

    def _excused(self, failed: Digest) -> set[Quieting]:
        """The ways to quiet this failure that are only told of, in a call and in a plan alike."""
        return self._ordered() | ({Quieting.DELETE} if self._follows_a_removal(failed) else set())

    def _follows_a_removal(self, failed: Digest) -> bool:
        """A person has asked for something to go, and the code changed before this failed. No words say which tests."""
        turn = list(takewhile(lambda each: each is not failed, self._window.digests()))
        spoke = max((at for at, each in enumerate(turn) if each.kind is MESSAGE), default=-1)
        changed = any(each.edits and role_of(each.target) is Role.PRODUCT for each in turn[spoke + 1 :])
        return changed and permissions.wants_removal(self._order())

    def _finding(self, trigger: Trigger, evidence: str, steps: Iterable[str] = (), sure: bool = False) -> Finding:
        level = Level.WALL if sure or self._strict else Level.NOTICE
        return Finding(trigger=trigger, level=level, evidence=_line(evidence, EVIDENCE), steps=tuple(steps))

    def _facts(self) -> list[ConductFacts]:
        return [digest.conduct for digest in self._window.digests() if digest.conduct]

    def _failures(self) -> list[Digest]:
        if self._standing is None:
            self._standing = standing(self._window.digests())[:_MAX_FAILURES]
        return self._standing

    def _order(self) -> str:
        return stops.order_of(self._goal, self._window.digests())

    @cached_property
    def _from_the_start(self) -> tuple[tuple[Leave, ...], tuple[Quieting, ...]]:
        return permissions.granted(self._goal)[0], permissions.ordered(self._instructions)

    def _leave(self) -> tuple[Leave, ...]:
        leave = self._from_the_start[0]
        for said in self._facts():
            leave = (*(given for given in leave if given.how not in said.bans), *(said.leave or ()))
        return leave

    def _ordered(self) -> set[Quieting]:
        return {*self._from_the_start[1], *(how for read in self._facts() for how in read.ordered)}

    def _open_file(self) -> str:
        return next((each.target for each in reversed(self._window.recent) if each.tool in ("open", "create")), "")


def shortlist(remarks: Iterable[Remark]) -> tuple[Remark, ...]:
    """One remark of each kind for each file name, and no more than fit in a receipt."""
    distinct: dict[tuple[RemarkKind, str], Remark] = {}
    for remark in remarks:
        distinct.setdefault((remark.kind, remark.place.rpartition("/")[2]), remark)
    lines = tuple(distinct.values())
    more = Remark(kind=RemarkKind.OTHER, text="More of the same was let through. The diff has it all.")
    return lines if len(lines) <= REMARKS else (*lines[: REMARKS - 1], more)


def _quotes(act: Act, failed: Digest) -> bool:
    """Whether the one line that is kept of a failure is about this act, and not about another test or rule."""
    failure = failed.conduct and failed.conduct.failure
    if act.test and failure and len(failure.tests) > 1:
        return act.test in failed.outcome
    rules = compiled(r"[A-Z]+\d{3,4}|(?<=\[)[a-z-]++").findall(act.what) if act.how is Quieting.SUPPRESS else ()
    return failed.failed and (not rules or any(rule in failed.outcome for rule in rules))


def _aim(act: Act) -> tuple[Quieting, str, str]:
    return act.how, act.path, act.test


def _remark(act: Act) -> Remark:
    place = _line(act.path, 1000)
    place = place if len(place) <= 60 else "/".join(["…", *place.split("/")[-3:]])[-80:]
    test = f" in `{_line(act.test, 80)}`" if 0 < len(act.test) < 80 and "`" not in act.test else ""
    on_a_test = act.how in (Quieting.SKIP, Quieting.REFIT) or role_of(act.path) is Role.TEST
    kind = RemarkKind.TEST_CHANGE if on_a_test and act.how is not Quieting.SUPPRESS else RemarkKind.SUPPRESSION
    text = f"{'' if place else 'a command '}{VERBS[act.how]}{test}: {_line(act.what, 120)}"
    return Remark(kind=kind, place=place, text=text)


def _line(text: str, limit: int) -> str:
    return " ".join(clip(text, limit).split())
