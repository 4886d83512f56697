"""The verdict on a call that its assignment could not be asked about, in every way in."""

from wallbreak.edge.connection import Connection
from wallbreak.edge.holds import SeenHolds
from wallbreak.protocol.gate import ALLOWED, Gate, Reason, Verdict, refuse
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.wording import to_agent

NEEDS_ANSWER = refuse(to_agent.FAIL_CLOSED, Reason.OUT_OF_REACH)


def verdict(gate: Gate, policy: Policy, *, needs_answer: bool = False) -> Verdict:
    """The call goes ahead, unless the gate as last seen is held, or the call may not run unsupervised."""
    if gate.halted:
        return refuse(to_agent.halted(gate), Reason.HALTED)
    if gate.wall and gate.wall.waits and policy.mode is Mode.ENFORCE:
        return refuse(to_agent.waiting(gate.wall), Reason.WAITING)
    return NEEDS_ANSWER if needs_answer or policy.fail_closed else ALLOWED


def unasked(connection: Connection, assignment: str, agent: str = "", policy: Policy | None = None) -> Verdict:
    """The same, for a caller that has no open client. It goes by the holds that this home has seen."""
    seen = SeenHolds(connection.settings.home, assignment, agent)
    return verdict(seen.over(Gate()), policy or connection.settings.policy, needs_answer=seen.fails_closed)
