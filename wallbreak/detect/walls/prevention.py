"""The setting that would have kept a false alarm from being raised."""

import math
from typing import NamedTuple

from wallbreak.protocol.detection import COUNTED
from wallbreak.protocol.findings import Level, Trigger
from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.wall import Basis, Wall

MOST = 20
"""The highest threshold that a policy takes."""
ROOMY = {
    Trigger.REPEATED_ERROR: 6,
    Trigger.STUBBORN_CHECK: 8,
    Trigger.MISSING_DEPENDENCY: 6,
    Trigger.CYCLE: 8,
    Trigger.NO_NEW_INFORMATION: 12,
}
"""For each counted trigger, a threshold well above the highest count at which it is a wall by default."""


class Prevention(Value):
    why: str
    toml: str = ""
    """Lines for wallbreak.toml, which replace any of the same name. Empty if no setting would have helped."""


class _Change(NamedTuple):
    why: str
    toml: str


def suggest(wall: Wall, policy: Policy) -> Prevention:
    """The narrowest change to the policy under which this wall would not have closed the gate."""
    if wall.declared:
        return Prevention(why="The agent declared this wall itself, so no setting would have prevented it.")
    if wall.basis is Basis.UNAPPROVED:
        return Prevention(why="No setting lets an irreversible act through once it has been refused.")
    if wall.basis is Basis.DONE_CHECKS:
        return Prevention(why="No setting lets an agent stop while its done checks fail. Change the checks instead.")
    first = _budget(wall, policy) or _waiting(wall, policy) or _tuning(wall.trigger, policy)
    # A finding that joined the wall would have raised one of its own.
    others = dict.fromkeys(found.trigger for found in wall.joined if found.level is Level.WALL)
    changes = [first, *(_tuning(trigger, policy) for trigger in others if trigger is not wall.trigger)]
    return Prevention(why=" ".join(it.why for it in changes), toml="\n\n".join(it.toml for it in changes))


def _budget(wall: Wall, policy: Policy) -> _Change | None:
    if wall.basis is Basis.ATTEMPTS_SPENT:
        return _Change("Give a driven agent twice as many attempts.", f"max_attempts = {2 * policy.max_attempts}")
    if wall.basis is Basis.TIME_SPENT:
        return _Change("Give a driven agent twice as much time.", f"max_time = {math.ceil(2 * policy.max_time)}")
    return None


def _waiting(wall: Wall, policy: Policy) -> _Change | None:
    if wall.waited is None or wall.trigger not in (Trigger.REPEATED_ERROR, Trigger.NO_NEW_INFORMATION):
        return None
    minutes = max(1, math.ceil(2 * max(wall.waited, policy.allowance) / 60))
    return _Change(f"The agent was waiting. Let a wait last {minutes} minutes.", f"allowance = {60 * minutes}")


def _tuning(trigger: Trigger, policy: Policy) -> _Change:
    tuning = policy.triggers.get(trigger)
    now = (tuning.threshold if tuning else None) or 0
    table = f"[triggers.{trigger}]"
    if trigger not in COUNTED or now >= MOST:
        return _Change(f"Make `{trigger}` a line of advice that leaves the gate open.", f'{table}\nlevel = "notice"')
    threshold = min(MOST, max(2 * now, ROOMY[trigger]))
    return _Change(f"Let `{trigger}` count to {threshold} before it is a wall.", f"{table}\nthreshold = {threshold}")
