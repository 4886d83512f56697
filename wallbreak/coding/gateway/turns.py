"""Works out which calls were sent together. Hooks do not say, and a batch must not look like a loop."""

import uuid
from dataclasses import dataclass, field

from wallbreak.coding.dialects.events import Event

TOGETHER = 1.0
"""Seconds. A model takes longer than this to read a result and send another call."""
_KEPT = 32


@dataclass
class Flight:
    """A call that was let through, and has not been heard of since."""

    event: Event
    turn: str
    at: float
    files: dict[str, str] = field(default_factory=dict)
    """What the files that it edits held before."""


class Turns:
    """For one agent. `what` is equal for equal calls."""

    def __init__(self) -> None:
        self.flights: dict[str, Flight] = {}
        self._turn = ""
        self._refused: set[str] = set()
        self._refused_at = 0.0

    def of(self, what: str, at: float) -> str:
        overlaps = any(at - flight.at < TOGETHER for flight in self.flights.values())
        # A client runs a batch one call after another, so the rest of a refused batch comes at once.
        follows_refusal = at - self._refused_at < TOGETHER and what not in self._refused
        if not (overlaps or follows_refusal):
            self._turn = uuid.uuid4().hex[:8]
            self._refused.clear()
        return self._turn

    def refuse(self, what: str, at: float) -> None:
        self._refused.add(what)
        self._refused_at = at

    def admit(self, key: str, flight: Flight) -> None:
        self.flights[key] = flight
        if len(self.flights) > _KEPT:
            del self.flights[next(iter(self.flights))]
