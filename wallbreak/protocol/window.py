"""One agent's bounded memory of its steps."""

from pydantic import Field

from wallbreak.protocol.digest import Digest
from wallbreak.protocol.model import Ordered, State

RECENT = 48
PINNED = 32
DIFFS = 6
"""The newest digests that keep their diffs: as many as a new wall has rows."""


class Window(State):
    count: int = 0
    """Digests ever added. An edge whose own count differs knows that another edge has written."""
    recent: list[Digest] = Field(default_factory=list)
    pinned: Ordered[Digest] = Field(default_factory=dict)

    def add(self, digest: Digest) -> None:
        self.count += 1
        self.pinned.pop(digest.pin, None)
        self.recent.append(digest)
        if digest.diff:
            for index in [index for index, each in enumerate(self.recent) if each.diff][:-DIFFS]:
                self.recent[index] = self.recent[index].but(diff="")
        if len(self.recent) <= RECENT:
            return
        oldest = self.recent.pop(0)
        if oldest.pin and all(other.pin != oldest.pin for other in self.recent):
            self.pinned[oldest.pin] = oldest.but(diff="") if oldest.diff else oldest
            if len(self.pinned) > PINNED:
                del self.pinned[next(iter(self.pinned))]

    def digests(self) -> list[Digest]:
        """Oldest first."""
        return [*self.pinned.values(), *self.recent]
