"""Messages between assignments: BREAKs coming and going, and delegated work."""

from wallbreak.protocol.assignment import AssignmentState, Part, remember
from wallbreak.protocol.breaks import BreakSignal, Severity
from wallbreak.protocol.brief import MAX_PARTNERS
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.gate import ALLOWED, Cause, Reason, Verdict, refuse
from wallbreak.protocol.messages import (
    Announce,
    Custody,
    Delegate,
    Delegated,
    Depended,
    Halt,
    Open,
    Release,
    RollBack,
    Take,
)
from wallbreak.protocol.questions import Topic
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import ending, partners, people, rollback
from wallbreak.protocol.wording import for_record, to_agent, to_person

MAX_PARTS = 64
MAX_DEPTH = 8


def introduce(state: AssignmentState) -> None:
    """At the start: whatever it depends on must know, so that a rollback can begin with it."""
    for other in state.brief.depends_on:
        state.tell(other, Depended(by=state.id))
    if state.brief.delegator:
        state.hold(ending.OFFER, Cause.OFFER, to_agent.offered(state.brief.delegator))


def depended(state: AssignmentState, message: Depended) -> Verdict:
    if message.by not in state.dependents:
        state.dependents = [*state.dependents, message.by][-4 * MAX_PARTNERS :]
        for break_id in partners.held_by(state):  # The news was on its way when the BREAK came.
            state.effects.append(BreakNews(break_id=break_id, member=state.id, news="join", links=state.links))
    return ALLOWED


def announce(state: AssignmentState, message: Announce) -> Verdict:
    if partners.announce(state, message.signal, message.spread):
        _eject_if_catastrophic(state, message.signal)
    return ALLOWED


def halt(state: AssignmentState, message: Halt) -> Verdict:
    if partners.halt(state, message.signal):
        _eject_if_catastrophic(state, message.signal)
    # "Not allowed" tells the BREAK that no ACK will follow, because the assignment had ended.
    owes = state.breaks.get(message.signal.break_id, False)
    return Verdict(allowed=owes or not state.status.ended, links=state.links)


def _eject_if_catastrophic(state: AssignmentState, signal: BreakSignal) -> None:
    if signal.severity is Severity.CATASTROPHIC:
        people.eject(state, to_person.break_reason(signal))


def release(state: AssignmentState, message: Release) -> Verdict:
    signal = message.signal
    # Remembered even if the BREAK never arrived, so that a delivery that was overtaken halts nothing.
    remember(state.breaks, signal.break_id, False, partners.KNOWN)
    hold = state.holds.pop(partners.owner(signal.break_id), None)
    if hold is None:
        return ALLOWED
    if not message.rolled_back:
        state.reason = state.reason if state.status.ended else ""
        if not state.status.ended:
            state.mail(to_agent.resumed(signal))
    elif state.ended_as is not Status.DONE:
        ending.end(state, Status.EJECTED if hold.cause is Cause.EJECTION else Status.FAILED, hold.reason)
    return ALLOWED


def roll_back(state: AssignmentState, message: RollBack) -> Verdict:
    if message.signal:
        partners.halt(state, message.signal)
    elif message.pause and not state.status.ended:
        # The agent must not build on what is being taken away, so it goes on only when the operator says so.
        state.hold(people.PAUSE, Cause.PAUSE, for_record.paused_for_rollback(message.by))
    break_id = message.signal.break_id if message.signal else ""
    rollback.start(state, message.by, message.reason, break_id, message.traceparent)
    return Verdict(links=state.links)


def delegate(state: AssignmentState, message: Delegate) -> Verdict:
    if (gate := state.gate()).halted:
        return refuse(to_agent.halted(gate), Reason.HALTED)
    state.parts = {id: part for id, part in state.parts.items() if part.custody is not Custody.DONE}
    if sum(part.custody is not Custody.RETURNED for part in state.parts.values()) >= MAX_PARTS:
        return refuse(to_agent.too_many_parts(MAX_PARTS), Reason.LIMIT)
    if state.brief.depth >= MAX_DEPTH:
        return refuse(to_agent.too_deep(MAX_DEPTH), Reason.LIMIT)
    brief = (
        message.brief.but(depth=state.brief.depth + 1) if state.old_rules else state.brief.handed_down(message.brief)
    )
    remember(state.parts, brief.id, Part(goal=brief.goal[:300]), 2 * MAX_PARTS)
    state.journal("delegation", f"Offered to {brief.id}: {brief.goal[:300]}")
    state.tell(brief.id, Open(), brief)
    return depended(state, Depended(by=brief.id))


def take(state: AssignmentState, message: Take) -> Verdict:
    if ending.OFFER not in state.holds or state.gave_back:
        return refuse(to_agent.NO_OFFER, Reason.NOT_OPEN)
    if message.accept:
        ending.accept_offer(state)
    else:
        ending.end(state, Status.HANDED_OFF, for_record.declined(message.reason))
    return ALLOWED


def delegated(state: AssignmentState, message: Delegated) -> Verdict:
    part = state.parts.get(message.part)
    if part is None or part.custody in (Custody.DONE, Custody.RETURNED):
        return ALLOWED
    part = state.parts[message.part] = part.but(custody=message.custody, partial_state=message.partial_state)
    news = to_agent.part_news(message.part, part.goal, message)
    state.journal("delegation", news)
    if message.custody is Custody.RETURNED:
        state.mail(news)
        if state.ended_as:
            state.ask(Topic.NOTICE, state.brief.owner(), news)
        if state.awaits_parts:
            ending.revive(state)
    elif state.awaits_parts and all(p.custody in (Custody.DONE, Custody.RETURNED) for p in state.parts.values()):
        state.awaits_parts = False
        if state.ended_as is Status.HANDED_OFF:
            ending.end(state, Status.DONE, for_record.PARTS_DONE)
    return ALLOWED
