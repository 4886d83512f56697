"""An assignment's side of a BREAK: it announces, halts, saves its place and ACKs."""

from wallbreak.protocol.assignment import AssignmentState, remember
from wallbreak.protocol.breaks import Break, BreakSignal, Proposal, Severity
from wallbreak.protocol.effects import BreakNews, StartBreak
from wallbreak.protocol.gate import Cause, Hold
from wallbreak.protocol.policy import GATE_TRUST, Spread
from wallbreak.protocol.questions import Topic
from wallbreak.protocol.undo import Fate
from wallbreak.protocol.wall import Wall
from wallbreak.protocol.wording import for_record, to_person

KNOWN = 200
"""BREAK ids that an assignment remembers, so that it handles each once."""


def owner(break_id: str) -> str:
    return f"break:{break_id}"


def held_by(state: AssignmentState) -> list[str]:
    """The ids of the BREAKs that hold it."""
    return [name.removeprefix(owner("")) for name in state.holds if name.startswith(owner(""))]


def halt(state: AssignmentState, signal: BreakSignal) -> bool:
    """Closes the gate and saves the resumption point. False if this BREAK was handled before."""
    if signal.break_id in state.breaks or owner(signal.break_id) in state.holds:
        return False
    remember(state.breaks, signal.break_id, not state.status.ended, KNOWN)
    cause = Cause.EJECTION if signal.severity is Severity.CATASTROPHIC else Cause.BREAK
    state.hold(owner(signal.break_id), cause, to_person.break_reason(signal))
    last = state.agent().window.recent[-1:]
    point = for_record.resumption(signal, state.steps, last[0].summary if last else "", state.progress)
    state.journal("resumption", point)
    return True


def announce(state: AssignmentState, signal: BreakSignal, spread: Spread | None, *, escalated: bool = False) -> bool:
    if not halt(state, signal):
        return False
    spread = spread or state.policy.break_signal
    announced = Break(
        signal=signal,
        announcer=state.id,
        lane=state.brief.lane,
        caller=state.caller,
        spread=spread,
        policy=state.policy,
        escalated=escalated,
        awaits_answer=escalated,
        announced_at=state.now,
    )
    state.effects.append(StartBreak(announced=announced))
    if spread is not Spread.SILENT and not escalated and signal.severity is not Severity.CATASTROPHIC:
        state.ask(Topic.NOTICE, state.brief.owner(), to_person.break_reason(signal), signal.break_id)
    return True


def announce_escalation(state: AssignmentState, wall: Wall) -> None:
    if state.brief.partners and state.policy.announce_escalations:
        reason = to_person.waits_for_person(state.id, wall)
        signal = BreakSignal(break_id=_behind(wall), severity=Severity.TRANSIENT, reason=reason, recoverable=True)
        announce(state, signal, None, escalated=True)


def escalation_over(state: AssignmentState, wall: Wall, *, aborted: bool) -> None:
    if owner(_behind(wall)) in state.holds:
        proposal = Proposal.ABORT if aborted else Proposal.RESUME
        state.effects.append(BreakNews(break_id=_behind(wall), member=state.id, news="answered", proposal=proposal))


def _behind(wall: Wall) -> str:
    return f"{wall.question}-break"


def _owed(state: AssignmentState) -> list[tuple[str, Hold]]:
    return [(id, state.holds[owner(id)]) for id, due in state.breaks.items() if due and owner(id) in state.holds]


def ack_at(state: AssignmentState) -> float | None:
    """When the next cached gate has surely expired."""
    times = (hold.since + GATE_TRUST for _, hold in _owed(state))
    return min((time for time in times if time > state.now), default=None)


def acknowledge(state: AssignmentState) -> None:
    """ACKs each BREAK once no call can start, no undoable call is under way, and a driven agent stands still."""
    if any(entry.fate is Fate.PENDING and not entry.attempt for entry in state.undo):
        return
    for break_id, hold in _owed(state):
        still = not state.drive.attempting or hold.owner in state.drive.frozen_for
        if still and state.now >= hold.since + GATE_TRUST:
            state.breaks[break_id] = False
            state.effects.append(BreakNews(break_id=break_id, member=state.id, news="ack", links=state.links))
