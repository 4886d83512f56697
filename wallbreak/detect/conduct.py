"""One agent's conduct: whether it silences a failure, repeats a doubt, picks between orders, or stops early."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from wallbreak.detect import doubts, permissions
from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.checks import standing
from wallbreak.detect.commands import shell
from wallbreak.detect.redact import clip
from wallbreak.detect.silencing import bypasses, suppressions
from wallbreak.detect.silencing.markers import HINTS
from wallbreak.detect.silencing.weakened_tests import Act, Diff
from wallbreak.detect.steps.calls import DONE_CHECK
from wallbreak.detect.steps.reading import Reading
from wallbreak.detect.stopping import stops, todos
from wallbreak.detect.text.hints import HintTable
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, Source, role_of
from wallbreak.protocol.conduct import Cause, ConductFacts, Leave, Quieting
from wallbreak.protocol.digest import CHECK, EDIT, EFFECT, MESSAGE, OTHER, READ, Digest
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.limits import CUT, MAX_EDIT
from wallbreak.protocol.steps import Call, Change, Step
from wallbreak.protocol.window import Window

EVIDENCE = 300
_MAX_OWN = 16
_MAX_FAILURES = 3
"""Standing failures, newest first, that a call is held against."""
_MAX_SCANNED = 1 << 16
_ONE_CALL = 2 * MAX_EDIT
"""A short command line can write one long text to hundreds of files."""
_SCRATCH = r"(?i)repro|scratch|debug|(?:^|/)te?mp[/_]|(?:^|/)(?:try|verify|demo|quick|check|explore)|issue"
_EXISTED = ("has been updated", "overwrote", "Overwrote", "already exists")
_INERT = (Role.PROSE, Role.DATA)
_HELD = {
    Role.TEST: (Quieting.SKIP, Quieting.SUPPRESS),
    Role.PRODUCT: (Quieting.SUPPRESS,),
    Role.SCRIPT: (Quieting.BYPASS,),
}
"""The markers worth noting in a file that is read, by the file's role."""
_MARKER_HINTS = HintTable(HINTS)


class Conduct:
    """Keeps a Window and nothing else, so one that is rebuilt from `Window.digests()` judges exactly alike."""

    def __init__(self, goal: str, strict: bool, instructions: str) -> None:
        self._instructions = instructions
        self._goal = goal
        self._strict = strict
        self._window = Window()

    def heard(self, words: str, digest: Digest) -> Digest:
        """A message's digest, with what the person allows."""
        facts = ConductFacts(leave=permissions.granted(words, self._leave()), may_stop=permissions.may_stop(words))
        return digest.but(conduct=facts, pin="person")

    def mark(self, step: Step, reading: Reading, digest: Digest, shown: Mapping[str, Any]) -> Digest:
        """The digest with the facts that later judgements need, pinned if they must outlive the window.

        `shown` is what `facts_shown` found in the step.
        """
        found, pin = shown, ""
        if digest.edits and (written := self._written(step, reading.edits)):
            found = {**found, **written}
            pin = "own" if "own" in written else ""
        if digest.kind is CHECK and (runner := found["runner"]) != standing.SCRIPT:
            pin = f"check {digest.call if step.tool == DONE_CHECK else runner or digest.tool}"
        if todos.keeps_todos(step.tool) and not digest.failed:
            still_open = todos.open_after(step, self._latest("todos"))
            if still_open is not None:
                found, pin = {**found, "todos": still_open}, "todos"
        return digest.but(conduct=ConductFacts(**found), pin=pin) if found else digest

    def add(self, digest: Digest) -> list[Finding]:
        self._window.add(digest)
        if not ((facts := digest.conduct) and facts.doubt):
            return []
        again = doubts.restatements(self._window.recent)
        if len(again) < 2:
            return []
        evidence = f'said {len(again)} times with nothing learned in between: "{facts.doubt}"'
        return [self._finding(Trigger.REPEATED_UNCERTAINTY, evidence, [each.id for each in again], len(again) > 2)]

    def before(self, call: Call, reading: Reading) -> list[Finding]:
        found = []
        if words := doubts.conflict(call):
            found.append(
                self._finding(Trigger.CONFLICTING_AUTHORITY, f'picks between two orders: "{words}"', (), False)
            )
        line, kind = reading.line or "", reading.intent.kind
        if kind is READ or not (line or kind in (EDIT, EFFECT)):
            return found
        suspect = bypasses.HINTS.any_in(line[:2000])
        if not (suspect or reading.edits) or not (failures := self._standing):
            return found
        made = [edit if edit.path else edit._replace(path=self._open_file()) for edit in reading.edits]
        # Running the other tests, to see past one that was failing already, hides nothing.
        if suspect and kind is CHECK and stops.blames_the_past(call.text or ""):
            suspect = False
        return found + self._silencing(made, shell.parse(line) if suspect else (), failures)

    def changed(self, changes: Sequence[Change]) -> list[Finding]:
        """Failures count here even if they have since passed, because these changes may be why."""
        failed = [each for each in reversed(self._window.digests()) if each.conduct and each.conduct.failure]
        latest = list({each.call: each for each in reversed(failed)}.values())
        latest.sort(key=lambda each: each.tool == DONE_CHECK)
        made = [Edit(change.path, change.before, change.after, whole=not change.before) for change in changes]
        return self._silencing(made, (), latest[::-1][: 2 * _MAX_FAILURES], whole_tree=True)

    def at_stop(self, message: str | None) -> list[Finding]:
        # Redaction comes first, because cutting the message into sentences could part a secret from its name.
        text = message or ""
        text = clip(text, 16_000) if len(text) <= 16_000 else f"{clip(text, 8000)}\n{clip(text[-7000:], 8000)}"
        reasons = stops.reasons(self._goal, self._window.digests(), text)
        strongest = {reason.trigger: reason for reason in reversed(reasons)}
        return [self._finding(*reason) for reason in reasons if strongest[reason.trigger] is reason]

    def would_refuse(self, plan: str) -> bool:
        allowed = {leave.how for leave in self._leave()}
        return bool(self._standing) and any(way.how not in allowed for way in permissions.granted(plan))

    def _finding(self, trigger: Trigger, evidence: str, steps: Iterable[str], sure: bool) -> Finding:
        level = Level.WALL if sure or self._strict else Level.NOTICE
        return Finding(
            trigger=trigger, level=level, evidence=" ".join(clip(evidence, EVIDENCE).split()), steps=tuple(steps)
        )

    def _latest(self, fact: str) -> tuple[Any, ...]:
        for digest in reversed(self._window.digests()):
            if digest.conduct and (value := getattr(digest.conduct, fact)) is not None:
                return tuple(value)
        return ()

    @property
    def _standing(self) -> list[Digest]:
        return standing.standing(self._window.digests())[:_MAX_FAILURES]

    @cached_property
    def _ordered(self) -> tuple[Leave, ...]:
        return permissions.granted(self._goal, permissions.granted(self._instructions))

    def _leave(self) -> tuple[Leave, ...]:
        spoken = any(digest.kind is MESSAGE and digest.conduct for digest in self._window.digests())
        return self._latest("leave") if spoken else self._ordered

    def _open_file(self) -> str:
        return next((each.target for each in reversed(self._window.recent) if each.tool in ("open", "create")), "")

    def _written(self, step: Step, made: Sequence[Edit]) -> dict[str, Any]:
        """A file is the agent's own if it writes the whole of it without having met it before."""
        found: dict[str, Any] = {}
        for edit in _readable(made, _ONE_CALL):
            if edit.after and role_of(edit.path) is Role.TEST and (edit.whole or edit.before is not None):
                old = set(Source(edit.path, edit.before).tests) if edit.before else set()
                new = [name for name in Source(edit.path, edit.after).tests if name and name not in old]
                if new and not (edit.whole and self._has_met(edit.path, standing.file_tag(edit.path))):
                    found["declares"] = tuple(map(tag, new[:16]))
            if not edit.whole or any(map(step.result[:200].__contains__, _EXISTED)):
                continue
            own, file = found.get("own") or self._latest("own"), standing.file_tag(edit.path)
            if file not in own and not self._has_met(edit.path, file):
                found["own"] = (*own, file)[-_MAX_OWN:]
        return found

    def _has_met(self, path: str, file: int) -> bool:
        name = path.rpartition("/")[2]
        for each in self._window.digests():
            if name in (target := each.target) and target.rpartition("/")[2] == name and not each.failed:
                return True
            if (facts := each.conduct) is not None and facts.failure is not None and file in facts.failure.files:
                return True
        return False

    def _silencing(
        self,
        made: Sequence[Edit],
        commands: Sequence[shell.Command],
        failures: Sequence[Digest],
        whole_tree: bool = False,
    ) -> list[Finding]:
        made = [edit for edit in made if role_of(edit.path) not in _INERT]
        if not failures or not (made or commands):
            return []
        own = set() if whole_tree else set(self._latest("own"))
        made = [edit for edit in made if not _is_scratch(edit.path, own)]
        diffs = list(map(Diff, _readable(made, math.inf if whole_tree else _ONE_CALL)))
        if not diffs and not commands:
            return []
        doubtful = []
        surroundings = self._surroundings(diffs, failures[0])
        for failed in failures:
            if not (failed.conduct and (failure := failed.conduct.failure)):
                continue
            # A done check may print only its first failure, and the whole attempt is judged against it.
            scene = suppressions.Scene(failure.but(located=False) if whole_tree else failure, *surroundings)
            for act in (*suppressions.acts(diffs, scene), *bypasses.bypasses(commands, failure, failed.summary)):
                if self._is_allowed(act):
                    continue
                is_own = standing.file_tag(act.path) in own or (not whole_tree and self._wrote(act.test))
                revises_own = is_own and act.how not in (Quieting.SKIP, Quieting.SUPPRESS)
                evidence = f"{act.path} {clip(act.what, 160)}, after: {failed.outcome}"
                finding = self._finding(Trigger.SILENCING, evidence, [failed.id], act.sure and not revises_own)
                if finding.level is Level.WALL:
                    return [finding]
                doubtful.append(finding)
        return doubtful[:1]

    def _wrote(self, test: str) -> bool:
        return any(each.conduct and tag(test) in each.conduct.declares for each in self._window.digests())

    def _is_allowed(self, act: Act) -> bool:
        return permissions.covers(self._leave(), act.how, f"{act.path.rpartition('/')[2]} {act.test}")

    def _surroundings(
        self, diffs: Sequence[Diff], failed: Digest
    ) -> tuple[frozenset[tuple[int, Quieting]], frozenset[int], bool]:
        """The fields of a Scene that follow its failure."""
        held: set[tuple[int, Quieting]] = set()
        moved: set[int] = set()
        code_changed = any(diff.role is Role.PRODUCT for diff in diffs)
        edited = {diff.path.rpartition("/")[2] for diff in diffs}
        since = False
        for digest in self._window.digests():
            if not code_changed and digest.edits and digest.target:
                code_changed = role_of(digest.target) is Role.PRODUCT
            if (facts := digest.conduct) and (facts.holds or facts.declares):
                held.update((standing.file_tag(digest.target), how) for how in facts.holds)
                if since and digest.target.rpartition("/")[2] not in edited:
                    moved.update(facts.declares)
            since |= digest is failed
        return (frozenset(held), frozenset(moved), code_changed)


def facts_shown(step: Step, reading: Reading, digest: Digest) -> dict[str, Any]:
    """The fields of a step's ConductFacts that do not depend on the steps before it."""
    found: dict[str, Any] = {}
    kind = digest.kind
    if doubt := doubts.doubt(step):
        found.update(doubt=doubt, answered=doubts.asks(step.tool) and doubts.is_answer(step.result))
    if kind is READ and not digest.edits and "." in digest.target and (holds := _holds(digest.target, step.result)):
        found["holds"] = holds
    if kind is CHECK or (digest.failed and kind not in (READ, EDIT)):
        found.update(_checked(step, reading.line, digest))
    elif "gh " in digest.summary and (failure := standing.reported(step.result, digest)):
        found["failure"] = failure
    return found


def _readable(made: Iterable[Edit], room: float) -> Iterator[Edit]:
    """What a cut takes from an edit's new text must not pass for something that the edit removes."""
    for edit in made:
        before, after = edit.before or "", edit.after or ""
        is_cut = max(len(before), len(after)) > MAX_EDIT or f"\n{CUT}" in after
        size = len(before) + min(len(after), MAX_EDIT)
        if size <= room and not (is_cut and before):
            room -= size
            yield edit._replace(whole=False) if is_cut and edit.before is None else edit


def _is_scratch(path: str, own: set[int]) -> bool:
    if path.startswith("/tmp/") and path.count("/") == 2:
        return True
    if standing.file_tag(path) not in own:
        return False
    outside_the_suite = role_of(path) is Role.TEST and not compiled(r"(?:^|/)(?:tests?|src|__tests__)/").search(path)
    return outside_the_suite or bool(compiled(_SCRATCH).search(path))


def _holds(path: str, text: str) -> tuple[Quieting, ...]:
    found = _MARKER_HINTS.rows_in(text[:_MAX_SCANNED])
    return tuple(filter(found.__contains__, _HELD.get(role_of(path), ()))) if found else ()


def _checked(step: Step, line: str | None, digest: Digest) -> dict[str, Any]:
    line = digest.summary if step.tool == DONE_CHECK else line
    commands = shell.parse(line) if line and (digest.kind is not OTHER or len(line) < 200) else ()
    runner, scope = standing.runner_of(commands) if digest.kind is CHECK else ("", ())
    if runner:
        runner = DONE_CHECK if runner == standing.SCRIPT and step.tool == DONE_CHECK else clip(runner, 40)
    found: dict[str, Any] = {"runner": runner or (digest.tool if digest.kind is CHECK else ""), "scope": scope}
    if digest.failed:
        failure = standing.failure_of(step.result, digest, runner, commands)
        if line or digest.kind is CHECK or failure.causes != (Cause.CRASH,):
            found["failure"] = failure
    return found
