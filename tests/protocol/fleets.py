"""Simulated fleets for the roll-out report. As in real ones, a few runs cost far more than all the rest."""

import math
import random

from wallbreak.protocol.live_policy import Draw, Group
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.records import Status
from wallbreak.protocol.rollout import Result, Sample, compare
from wallbreak.protocol.spend import Spend


def fleet(seed, size, share=0.5, *, done=0.6, more_done=0, cost=1, skew=1.2):
    """Enforcing adds `more_done` to the chance of ending done, and multiplies all that is spent by `cost`."""
    chance, policy = random.Random(seed), Policy(enforce_share=share)
    for number in range(size):
        id = f"{seed}-{number}"
        draw = Draw.of(id, policy)
        enforced = draw.group is Group.ENFORCED
        steps = math.ceil(chance.lognormvariate(3, skew) * (cost if enforced else 1))
        tokens, seconds = int(steps * chance.lognormvariate(9, 0.5)), steps * chance.uniform(2, 20)
        state = Status.DONE if chance.random() < done + more_done * enforced else Status.HANDED_OFF
        spent = Spend(steps=steps, tokens=tokens, priced=tokens / 10**5, seconds=seconds)
        yield Sample(first=id, draw=draw, state=state, spent=spent, asked=int(chance.random() < 0.05))


def differences(samples):
    """The measures that the report says enforcing has changed, and which way."""
    return {it.metric: it.result for it in compare(samples).contrasts if it.result in (Result.HIGHER, Result.LOWER)}
