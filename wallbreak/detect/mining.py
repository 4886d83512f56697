"""Lessons from past runs: what each did between a wall and the evidence that it was past it.

Nobody filled in a table, so the bar is higher than at a live wall: mere progress resolves nothing.
Notices count too: they are the walls that an agent got past early.
"""

from collections import deque

from wallbreak.detect.changes.edits import changes
from wallbreak.detect.redact import clip, redact
from wallbreak.detect.replay import JudgedStep, Replayed
from wallbreak.detect.steps.calls import is_bookkeeping
from wallbreak.detect.stopping.handoff import vague
from wallbreak.detect.walls.evidence import weigh
from wallbreak.detect.walls.table import meaning
from wallbreak.protocol.detection import COUNTED
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.findings import Finding
from wallbreak.protocol.lessons import MAX_PART, Lesson, draft, one_line
from wallbreak.protocol.messages import Evidence
from wallbreak.protocol.steps import Step
from wallbreak.protocol.wall import Outcome, Retry, Row, Wall

_WINDOW = 60
_PATIENCE = 20
"""Steps without evidence, after which whatever comes next is not put down to them."""
_MOST_OPEN = 8
_EDIT_READ = 20_000


class Miner:
    """Takes replayed runs, or their parts in order, and gives their lessons."""

    def __init__(self, project: str, at: float) -> None:
        self._project = project
        self._at = at
        self._unfinished: dict[str, _Run] = {}

    def mine(self, part: Replayed) -> list[Lesson]:
        run = part.run
        state = self._unfinished.pop(run.id) if run.first else _Run()
        for step, moment in zip(run.steps, part.moments, strict=False):
            if moment.step not in run.unanswered:
                state.add(step, moment)
        if run.more:
            self._unfinished[run.id] = state
            return []
        context = {"project": self._project, "goal": clip(run.task, MAX_PART), "closed_at": self._at}
        drafts = (draft(wall.but(**context)) for wall in state.broken.values())
        return [lesson.but(origin=f"transcript {clip(run.id, 140)}") for lesson in drafts if lesson]


class _Run:
    def __init__(self) -> None:
        self.broken: dict[str, Wall] = {}
        self._open: dict[str, Wall] = {}
        self._window: deque[Digest] = deque(maxlen=_WINDOW)

    def add(self, step: Step, moment: JudgedStep) -> None:
        digest = moment.digest
        assert digest
        if digest.conduct and digest.conduct.remarks:
            # The step may have silenced a check, so a later pass proves nothing.
            self._open.clear()
        # An error that comes back was not got past after all.
        if wall := self.broken.pop(digest.fingerprint, None):
            self._open[digest.fingerprint] = wall.but(outcome=None)
        for fingerprint, wall in list(self._open.items()):
            wall = self._open[fingerprint] = _advance(wall, step, moment, list(self._window))
            if wall.outcome:
                del self._open[fingerprint]
            if wall.outcome is Outcome.RESOLVED:
                self.broken[fingerprint] = wall
        self._window.append(digest)
        for finding in moment.findings:
            if finding.trigger in COUNTED and len(self._open) < _MOST_OPEN:
                self._raise(finding)

    def _raise(self, finding: Finding) -> None:
        failures = [digest for digest in self._window if digest.failed and digest.id in finding.steps]
        # Without an error there is nothing to recall it by, and nothing whose passing would be evidence.
        if failures and failures[-1].fingerprint not in self.broken:
            wall = Wall(
                id="",
                assignment="",
                trigger=finding.trigger,
                evidence=finding.evidence,
                failure=failures[-1],
                table=tuple(Row(tried=digest.summary, result=digest.outcome) for digest in failures),
                retries=(Retry(next_attempt=""),),
                opened_at=0,
            )
            self._open.setdefault(failures[-1].fingerprint, wall)


def _advance(wall: Wall, step: Step, moment: JudgedStep, earlier: list[Digest]) -> Wall:
    digest, failure, retry = moment.digest, wall.failure, wall.retries[-1]
    assert digest
    assert failure
    evidence = weigh(wall, digest, earlier)
    if evidence is Evidence.SAME_FAILURE:
        tried = (Row(tried=call, result=digest.outcome) for call in (*retry.calls, digest.summary))
        return wall.but(table=(*wall.table, *tried)[-_PATIENCE:], retries=(Retry(next_attempt=""),), steps=0)
    past = evidence in (Evidence.PASSED, Evidence.NEW_FAILURE) or _is_variant(digest, failure)
    acted = not digest.failed and digest.kind not in (Kind.READ, Kind.WAIT) and not is_bookkeeping(digest.tool)
    if moment.message and not vague(moment.message.summary):
        retry = retry.but(next_attempt=f"A person said: {moment.message.summary}")
    if (acted or past) and digest.call != failure.call:
        reason = retry.next_attempt or one_line(clip(step.text or "", MAX_PART))
        retry = retry.but(next_attempt=reason, calls=(*retry.calls, _told(step, digest)))
    wall = wall.but(retries=(retry,), steps=wall.steps + 1)
    if past:
        # An error that went away by itself teaches nothing.
        return wall.but(outcome=Outcome.RESOLVED if retry.calls or retry.next_attempt else Outcome.UNRESOLVED)
    return wall.but(outcome=Outcome.UNRESOLVED) if wall.steps >= _PATIENCE else wall


def _is_variant(digest: Digest, failure: Digest) -> bool:
    """Whether the failed call has gone through in another form. That one edit applies says nothing of another."""
    if digest.failed or (digest.tool, digest.kind) != (failure.tool, failure.kind) or digest.kind is Kind.EDIT:
        return False
    before = meaning(failure.summary)
    return bool(before) and 3 * len(before & meaning(digest.summary)) >= 2 * len(before)


def _told(step: Step, digest: Digest) -> str:
    """The call in a line. For an edit, with the lines that changed."""
    change = next(iter(changes(step)), None) if digest.kind is Kind.EDIT else None
    if change is None:
        return digest.summary
    # Redacted whole, since a secret can span lines.
    before, after = (redact((text or "")[:_EDIT_READ]).splitlines() for text in (change.before, change.after))
    removed, added = _only_in(before, after), _only_in(after, before)
    what = f"`{removed}` became `{added}`" if removed and added else f"removed `{removed}`" if removed else f"`{added}`"
    return f"edit {clip(change.path, 60) or 'the open file'}: {what}" if removed or added else digest.summary


def _only_in(lines: list[str], others: list[str]) -> str:
    known = set(others)
    return one_line(clip(" ".join(line.strip() for line in lines if line not in known), 200), 70)
