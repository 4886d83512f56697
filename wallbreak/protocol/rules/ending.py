"""How an assignment ends, and comes back."""

from wallbreak.protocol.assignment import AssignmentState, EndedBy
from wallbreak.protocol.gate import Cause
from wallbreak.protocol.messages import Custody, Delegated
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import walls
from wallbreak.protocol.wall import Outcome
from wallbreak.protocol.wording import for_record, to_agent

OFFER = "delegator"
"""The owner of the hold on delegated work that is not this assignment's."""


def end(
    state: AssignmentState, status: Status, reason: str, *, partial: bool = False, by: EndedBy = EndedBy.DECISION
) -> None:
    outcome = {Status.DONE: Outcome.UNRESOLVED, Status.HANDED_OFF: Outcome.HANDED_OFF}.get(status, Outcome.ABORTED)
    close_walls(state, outcome, reason)
    state.ended_as, state.ended_by, state.reason, state.partial_stop = status, by, reason, partial
    give_back(state, Custody.DONE if status is Status.DONE else Custody.RETURNED, reason)


def close_walls(state: AssignmentState, outcome: Outcome, reason: str) -> None:
    for wall in state.walls:
        walls.close(state, wall, outcome, reason)


def accept_offer(state: AssignmentState) -> None:
    del state.holds[OFFER]
    state.tell(state.brief.delegator, Delegated(part=state.id, custody=Custody.ACCEPTED))


def give_back(state: AssignmentState, custody: Custody, partial_state: str) -> None:
    """Ends this assignment's ownership of delegated work. The hold keeps it from ever taking the work up again."""
    if state.brief.delegator and not state.gave_back:
        state.gave_back = True
        state.holds.pop(OFFER, None)
        state.hold(OFFER, Cause.OFFER, to_agent.given_back(state.brief.delegator))
        news = Delegated(part=state.id, custody=custody, partial_state=to_agent.join(partial_state, state.progress))
        state.tell(state.brief.delegator, news)


def revive(state: AssignmentState, *, also_done: bool = False) -> None:
    if not state.gave_back and (state.ended_as is Status.HANDED_OFF or (also_done and state.ended_as is Status.DONE)):
        state.ended_as, state.reason, state.partial_stop, state.awaits_parts = None, "", False, False
        state.ended_by, state.active_at = None, state.now


def idle_at(state: AssignmentState) -> float | None:
    """When it ends for lack of life. Never while it waits for others or has an agent to run."""
    held = any(hold.cause is not Cause.OFFER for hold in state.holds.values())
    runs = state.drive.launcher or (state.brief.agent and not state.holds)
    if state.ended_as or held or state.questions or runs:
        return None
    return state.active_at + state.timer(state.policy.idle_timeout)


def fall_idle(state: AssignmentState) -> None:
    if (deadline := idle_at(state)) is not None and state.now >= deadline:
        partial = any(agent.stop_refusals for agent in state.agents.values())
        close_walls(state, Outcome.UNRESOLVED, for_record.IDLE)
        end(state, Status.HANDED_OFF, for_record.IDLE, partial=partial, by=EndedBy.IDLENESS)
