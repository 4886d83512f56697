"""Users' workflows that are suspended until a person answers or a hold ends. Each gets one signal, so none polls."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.effects import Wake
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.messages import Await


def wait(state: AssignmentState, name: str, message: Await, *, late: bool) -> Verdict:
    """Allowed if there is nothing to wait for. A sender that has stopped listening gets its signal even then."""
    if not (late or _waits(state, name, message)):
        return ALLOWED
    if (name, message) not in state.waiters:
        state.waiters.append((name, message))
    return refuse("", Reason.WAITING)


def advance(state: AssignmentState) -> None:
    free = [waiter for waiter in state.waiters if not _waits(state, *waiter)]
    state.waiters = [waiter for waiter in state.waiters if waiter not in free]
    state.effects += [Wake(workflow_id=id) for id in dict.fromkeys(message.workflow_id for _, message in free)]


def _waits(state: AssignmentState, name: str, message: Await) -> bool:
    return state.rollback is not None if message.rollback else state.gate(name).suspends
