"""What is said about a change of policy."""

from wallbreak.protocol.live_policy import Applied, PolicyChange
from wallbreak.protocol.policy import Mode

NOBODY = "Wallbreak"
GO_ON = "Wallbreak no longer enforces on this work, so its question is withdrawn. Go on as you think best."


def record(change: PolicyChange) -> str:
    if not change.stands:
        return f"Took back {change.id}: {change.text}, for {change.scope}."
    return f"Set {change.text} for {change.scope}, as change {change.id}. {change.reason}".rstrip()


def applied(done: Applied) -> str:
    reached = f"{done.reached:,} open assignment{'' if done.reached == 1 else 's'}"
    later = "" if done.change.assignment else ", and holds for those that start or come back later"
    return f"{record(done.change.but(reason=''))} It has reached {reached}{later}."


def mode_changed(mode: Mode) -> str:
    return f"The mode was changed to {mode}."


def deferred(mode: Mode) -> str:
    return f"The mode becomes {mode} once a person has answered. Until then it stays enforce."
