"""A limit on how often one client asks for what costs a write to the store, a workflow or a person's attention.

Steps have none, since that could stop a healthy agent. They are paced: a check waits while a second's worth is queued.
"""

import math
import time
from collections import deque

from wallbreak.errors import Refused

PER_MINUTE = 1000
"""Journal entries, BREAKs and delegations together."""
_MINUTE = 60


class Rate:
    """Counts one client's costly requests in the last minute, and refuses any beyond the limit."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=PER_MINUTE)

    def spend(self) -> None:
        now = time.monotonic()
        if len(self._times) == self._times.maxlen and (wait := self._times[0] + _MINUTE - now) > 0:
            raise Refused(
                f"This was not sent: the limit is {PER_MINUTE:,} journal entries, BREAKs and delegations a minute. "
                f"Try again in {math.ceil(wait)} s."
            )
        self._times.append(now)
