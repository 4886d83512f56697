"""The undo log, and rollback newest first."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.gate import ALLOWED, Cause, Verdict, refuse
from wallbreak.protocol.messages import Inverted, Settle
from wallbreak.protocol.questions import Answer, Decision, Question, Topic
from wallbreak.protocol.records import Status
from wallbreak.protocol.undo import MAX_ENTRIES, MAX_FOOTPRINTS, MAX_STAYS, Fate, Footprint, Rollback, Undo, UndoEntry
from wallbreak.protocol.wording import for_record, rollbacks, to_agent

HOLD = "rollback"


def admit(state: AssignmentState, call: str, summary: str, undo: Undo, *, attempt: bool = False) -> str:
    """Logs a call's inverse. Returns why the call may not run, or nothing."""
    if _find(state, f"{state.id}:{call}"):
        return ""
    if len(state.undo) >= MAX_ENTRIES:
        state.undo = [entry for entry in state.undo if entry.owed]
    if len(state.undo) >= MAX_ENTRIES:
        return to_agent.undo_log_full(MAX_ENTRIES)
    state.undo.append(UndoEntry(id=f"{state.id}:{call}", summary=summary, undo=undo, at=state.now, attempt=attempt))
    return ""


def settle(state: AssignmentState, message: Settle) -> Verdict:
    entry = _find(state, f"{state.id}:{message.call}")
    if entry is None:
        return ALLOWED
    if message.brought_back_by:
        _replace(state, entry.but(fate=Fate.HAPPENED, forced=False))
        state.journal("rollback", f"Brought back: {entry.summary}.", by=message.brought_back_by)
        state.last_rollback = None
        return ALLOWED
    # A call can outlive the check that found no trace of it.
    overlooked = entry.fate is Fate.VOID and message.fate is Fate.HAPPENED
    if entry.fate in (Fate.PENDING, Fate.UNKNOWN) or overlooked:
        undo = entry.undo.but(args=entry.undo.args | message.args)
        _replace(state, entry.but(fate=message.fate, undo=undo, footprint=message.footprint or entry.footprint))
        job = state.rollback
        if job and job.question and state.questions[job.question].about == entry.id:
            state.settle_question(job.question)
            job.question = ""
        if overlooked and not job and (last := state.last_rollback):
            start(state, last.by, last.reason)
    return ALLOWED


def keep(state: AssignmentState) -> Verdict:
    if (gate := state.gate()).halted:
        return refuse(to_agent.halted(gate))
    state.undo = [entry for entry in state.undo if entry.fate is Fate.PENDING]
    return ALLOWED


def start(state: AssignmentState, by: str, reason: str, break_id: str = "", traceparent: str = "") -> None:
    """Starts a rollback, or joins the one under way. A person who asks again for one that has stalled retries it."""
    if state.rollback is None:
        state.rollback = Rollback(
            id=state.next_id("r"), by=by, reason=reason, started_at=state.now, traceparent=traceparent
        )
        state.hold(HOLD, Cause.ROLLBACK, for_record.rolling_back(by, reason))
    elif not break_id and state.rollback.question:
        decide(state, state.questions[state.rollback.question], Answer(decision=Decision.RETRY, by=by, at=state.now))
    if break_id and break_id not in state.rollback.breaks:
        state.rollback.breaks.append(break_id)


def due(state: AssignmentState) -> UndoEntry | None:
    """The entry whose inverse can run now. Nothing is undone while any call is under way."""
    job = state.rollback
    if not job or job.question or job.running or state.drive.active or _pending(state):
        return None
    return next(iter(state.owed), None)


def claim(state: AssignmentState) -> UndoEntry | None:
    """Marks the entry that is due as running, and returns it."""
    if (entry := due(state)) and state.rollback:
        state.rollback.running = entry.id
        _replace(state, entry := entry.but(rollback=state.rollback.id))
    return entry


def inverted(state: AssignmentState, message: Inverted) -> Verdict:
    job, entry = state.rollback, _find(state, message.entry)
    if not job or not entry or job.running != entry.id:
        return ALLOWED
    job.running = ""
    if message.footprint:
        _replace(state, entry := entry.but(footprint=message.footprint))
    if message.fate in (Fate.UNDONE, Fate.SKIPPED):
        _replace(state, entry.but(fate=message.fate))
        (job.undone if message.fate is Fate.UNDONE else job.skipped).append(entry.summary)
        if message.footprint:
            job.stays = list(dict.fromkeys((*job.stays, *message.footprint.stays)))[: 2 * MAX_STAYS]
            job.left_out = message.footprint.left_out.then(job.left_out).cut()
            job.set_aside = job.set_aside or message.footprint.set_aside
    elif entry.fate is Fate.UNKNOWN and message.fate is Fate.VOID:
        _replace(state, entry.but(fate=Fate.VOID))
    elif message.fate is Fate.HAPPENED or (entry.fate is Fate.UNKNOWN and message.fate is Fate.UNKNOWN):
        _stall(state, job, entry, message.error)
    # Otherwise the call reported back while it was being checked, and the next turn goes by that report.
    return ALLOWED


def decide(state: AssignmentState, question: Question, answer: Answer) -> None:
    job, entry = state.rollback, _find(state, question.about)
    state.settle_question(question.id, answer)
    if not job or not entry:
        return
    job.question = ""
    if answer.decision is Decision.SKIP:
        _replace(state, entry.but(fate=Fate.SKIPPED))
        job.skipped.append(entry.summary)
    elif answer.decision is Decision.UNDO:
        _replace(state, entry.but(fate=Fate.HAPPENED, forced=True))
    elif entry.fate is Fate.PENDING:
        _replace(state, entry.but(fate=Fate.UNKNOWN))


def wake_at(state: AssignmentState) -> float | None:
    times = [_lost_at(state, entry) for entry in _pending(state) if not entry.attempt]
    if state.rollback and not state.rollback.question and _pending(state):
        times.append(_patience_ends(state, state.rollback))
    return min(times, default=None)


def advance(state: AssignmentState) -> None:
    for entry in _pending(state):
        if not entry.attempt and state.now >= _lost_at(state, entry):
            _replace(state, entry.but(fate=Fate.UNKNOWN))
    job = state.rollback
    if not job or job.question or job.running:
        return
    if pending := _pending(state):
        if state.now >= _patience_ends(state, job):
            _stall(state, job, pending[-1], rollbacks.UNSETTLED)
    elif not state.owed and not state.drive.active:
        _finish(state, job)


def _finish(state: AssignmentState, job: Rollback) -> None:
    state.rollback, state.last_rollback = None, job
    del state.holds[HOLD]
    report = rollbacks.report(job)
    state.journal("rollback", report, by=job.by)
    if job.undone:
        what = for_record.rolling_back(job.by, job.reason)
        state.incident(what, action=for_record.REVERSAL_ACTION, owner=state.brief.owner(), reversal=True, impact=report)
        state.mail(to_agent.rolled_back(job))
        if state.ended_as is Status.DONE:
            state.ended_as, state.reason = Status.FAILED, what
    for break_id in job.breaks:
        state.effects.append(BreakNews(break_id=break_id, member=state.id, news="rolled_back"))


def _stall(state: AssignmentState, job: Rollback, entry: UndoEntry, why: str) -> None:
    text = rollbacks.stalled(job, entry, why, [other.summary for other in state.owed])
    job.question = state.ask(Topic.ROLLBACK, state.policy.operator, text, entry.id)


def _pending(state: AssignmentState) -> list[UndoEntry]:
    return [entry for entry in state.undo if entry.fate is Fate.PENDING]


def _lost_at(state: AssignmentState, entry: UndoEntry) -> float:
    return entry.at + state.timer(state.policy.settle_timeout)


def _patience_ends(state: AssignmentState, job: Rollback) -> float:
    return job.started_at + state.timer(state.policy.recovery_timeout)


def _find(state: AssignmentState, id: str) -> UndoEntry | None:
    return next((entry for entry in reversed(state.undo) if entry.id == id), None)


def _replace(state: AssignmentState, changed: UndoEntry) -> None:
    state.undo = [changed if entry.id == changed.id else entry for entry in state.undo]
    if changed.footprint:
        _trim_footprints(state)


def _trim_footprints(state: AssignmentState) -> None:
    room = MAX_FOOTPRINTS
    for index, entry in reversed(list(enumerate(state.undo))):
        room -= entry.footprint.size if entry.footprint else 0
        if room < 0 and entry.footprint:
            state.undo[index] = entry.but(footprint=Footprint(unlisted=entry.footprint.cut(0).unlisted))
