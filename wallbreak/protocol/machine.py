"""The assignment as a state machine. It takes batches and the time, and leaves effects and records in the state."""

from itertools import islice
from typing import assert_never

from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState, remember
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.live_policy import Overrides
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import (
    approvals,
    budgets,
    calls,
    coordination,
    drive,
    ending,
    faults,
    live_policy,
    partners,
    people,
    receipts,
    reviews,
    rollback,
    stops,
    waiters,
    walls,
)

SENDERS = 1000
"""The last number is remembered of this many latest senders, and of as many earlier ones that have sent the most."""
SAVE_GAP = 1
OBSERVED_SAVE_GAP = 15
"""Seconds. In `observe` mode nobody has to act on a wall, so the record can lag further."""
SUMMARY_EVERY = 100
STEPS_LAG = (10, 60)
"""The store's count of healthy steps lags by at most so many steps, and by so many seconds: fewer while it is new."""


def create(
    brief: Brief,
    now: float,
    greeting: str = "",
    tag: str = "",
    predates: frozenset[str] = frozenset(),
    overrides: Overrides | None = None,
) -> AssignmentState:
    state = AssignmentState(brief=brief, started_at=now, now=now, active_at=now, tag=tag, predates=predates)
    live_policy.begin(state, overrides or Overrides())
    state.greeting = "" if state.policy.mode is Mode.OBSERVE else greeting
    state.unsaved.summary = True
    coordination.introduce(state)
    advance(state, now)
    return state


def receive(state: AssignmentState, batch: m.Batch, now: float) -> m.BatchReply:
    """Applies each message once, in order."""
    state.now = max(state.now, now)
    status, steps, unlaunched = state.status, state.steps, state.unlaunched
    verdicts = {}
    for envelope in batch.envelopes:
        key = f"{batch.sender}#{envelope.number}"
        if envelope.number > state.senders.get(batch.sender, 0):
            _remember_sender(state.senders, batch.sender, envelope.number)
            if not isinstance(envelope.message, m.Override):
                state.active_at, state.caller = state.now, envelope.traceparent or state.caller
            verdict = _apply_once(state, batch.agent, envelope)
            if verdict is not ALLOWED and verdict != ALLOWED:
                wall = state.gate(batch.agent).wall
                remember(state.verdicts, key, verdict.but(wall=wall.id if wall else ""), 32)
        if key in state.verdicts:
            verdicts[envelope.number] = state.verdicts[key]
    advance(state, now)
    state.unsaved.summary |= state.status != status or state.steps // SUMMARY_EVERY != steps // SUMMARY_EVERY
    state.unsaved.summary |= state.unlaunched != unlaunched and not state.old_rules
    if state.steps != steps and state.unsaved.steps_due_at is None and not state.old_rules:
        least, most = map(state.timer, STEPS_LAG)
        state.unsaved.steps_due_at = state.now + min(max(least, (state.now - state.started_at) / 4), most)
    return m.BatchReply(gate=state.gate(batch.agent), now=state.now, verdicts=verdicts)


def _apply_once(state: AssignmentState, agent: str, envelope: m.Envelope) -> Verdict:
    """Another sender may already have sent a message that has a key. It gets the same verdict."""
    if (verdict := state.keyed.get(envelope.key)) is None:
        late = envelope.expires is not None and state.now > envelope.expires
        verdict = _apply(state, agent, envelope.message, late=late)
        if envelope.key and not (late and isinstance(envelope.message, m.Ask | m.Collect)):
            remember(state.keyed, envelope.key, verdict, 64)
    return verdict


def _remember_sender(senders: dict[str, int], sender: str, number: int) -> None:
    """A stream of commands, each a sender of its own, must not push out an edge that still has a spool to deliver."""
    senders.pop(sender, None)
    senders[sender] = number
    if len(senders) > 2 * SENDERS:
        del senders[min(islice(senders, SENDERS + 1), key=senders.__getitem__)]


def apply(state: AssignmentState, message: m.Message, now: float) -> None:
    """Applies a message from the assignment's own workflow, which needs no id."""
    state.now = max(state.now, now)
    _apply(state, "", message, late=False)
    state.unsaved.summary = True
    advance(state, now)


def advance(state: AssignmentState, now: float) -> None:
    """Does whatever has become due."""
    state.now = max(state.now, now)
    before = state.status
    live_policy.advance(state)
    ending.fall_idle(state)
    rollback.advance(state)
    budgets.advance(state)
    drive.advance(state)
    partners.acknowledge(state)
    waiters.advance(state)
    state.unsaved.summary |= before != state.status
    if (due := state.unsaved.steps_due_at) is not None and state.now >= due:
        state.unsaved.summary, state.unsaved.steps_due_at = True, None


def wake_at(state: AssignmentState) -> float | None:
    """When `advance` next has something to do, if no message comes first."""
    times = (ending.idle_at(state), rollback.wake_at(state), drive.wake_at(state), partners.ack_at(state))
    more = (state.unsaved.steps_due_at, budgets.wake_at(state))
    return min((time for time in (*times, *more) if time is not None), default=None)


def save_gap(state: AssignmentState) -> float:
    """The least time between writes to the store, each of which costs as much as several steps."""
    return state.timer(OBSERVED_SAVE_GAP if state.policy.mode is Mode.OBSERVE else SAVE_GAP)


def pressing(state: AssignmentState) -> bool:
    """Whether a write must not wait for that: a person is needed or is looking, or much has piled up."""
    unsaved = state.unsaved
    working = state.status in (Status.RUNNING, Status.AT_WALL)
    return bool(not working or unsaved.questions or unsaved.incidents or unsaved.piled_up)


def at_rest(state: AssignmentState) -> bool:
    """Whether it has ended and owes nothing, so that its workflow can close."""
    busy = state.rollback or state.drive.active or state.effects or state.unsaved.any or any(state.breaks.values())
    return state.status.ended and not busy


def _apply(state: AssignmentState, agent: str, message: m.Message, *, late: bool) -> Verdict:
    budgets.attend(state, agent, message)
    match message:
        case m.Report():
            receipts.weigh(state, agent, message.digest.conduct.remarks if message.digest.conduct else ())
            return calls.report(state, agent, message, late=late)
        case m.Ask():
            return calls.ask(state, agent, message, late=late)
        case m.Spent():
            return budgets.spent(state, message)
        case m.Proceed():
            return budgets.proceed(state, agent, message, late=late)
        case m.Open():
            return Verdict(message=state.greeting)
        case m.Found():
            return calls.found(state, agent, message, late=late)
        case m.Collect():
            return calls.collect(state, agent, late=late)
        case m.OwnFault():
            return faults.record(state, message, agent)
        case m.Opined():
            return reviews.record(state, agent, message.opinion)
        case m.Approved():
            return approvals.ran(state, agent, message)
        case m.AskBack():
            return people.ask_back(state, message)
        case m.HostClosed():
            return people.host_closed(state, message)
        case m.Await():
            return waiters.wait(state, agent, message, late=late)
        case m.Heard():
            return calls.heard(state, agent, message)
        case m.Plan():
            return calls.plan(state, agent, message)
        case m.Finish():
            receipts.weigh(state, agent, message.remarks)
            verdict = stops.finish(state, agent, message, late=late, ends=not agent and not state.brief.attempts)
            return receipts.at_stop(state, agent, message.remarks, verdict)
        case m.Write():
            return stops.write(state, agent, message)
        case m.Lessons():
            return walls.recalled(state, message)
        case m.Settle():
            return rollback.settle(state, message)
        case m.Keep():
            return rollback.keep(state)
        case m.Inverted():
            return rollback.inverted(state, message)
        case m.Respond():
            return people.respond(state, message)
        case m.Dismiss():
            return people.dismiss(state, message)
        case m.Command():
            return people.command(state, message)
        case m.Overdue():
            return people.overdue(state, message)
        case m.Announce():
            return coordination.announce(state, message)
        case m.Halt():
            return coordination.halt(state, message)
        case m.Release():
            return coordination.release(state, message)
        case m.RollBack():
            return coordination.roll_back(state, message)
        case m.Override():
            with live_policy.withdrawing(state, message.overrides):
                live_policy.change(state, message.overrides)
                advance(state, state.now)
            return ALLOWED
        case m.Depended():
            return coordination.depended(state, message)
        case m.Delegate():
            return coordination.delegate(state, message)
        case m.Take():
            return coordination.take(state, message)
        case m.Delegated():
            return coordination.delegated(state, message)
        case m.Launch():
            return drive.launch(state, message)
        case m.Begin():
            return drive.begin(state, message)
        case m.Frozen():
            state.drive.frozen_for = message.holds
            return ALLOWED
        case m.Reviewed():
            return drive.reviewed(state, message)
        case m.RoundLost():
            return drive.round_lost(state, message)
        case _:
            assert_never(message)
