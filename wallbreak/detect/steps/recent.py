"""The steps that the loop rules can see: the last few, back to a person's last message."""

from collections.abc import Iterable

from wallbreak.protocol.digest import MESSAGE, Digest
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.window import RECENT


class Recent:
    """Newest first. Some fields have a list of their own, since every step searches them."""

    def __init__(self, digests: Iterable[Digest] = ()) -> None:
        self.digests: list[Digest] = []
        self.calls: list[str] = []
        self.results: list[str] = []
        self.stale: list[bool] = []
        self.walled: set[Trigger] = set()
        """The triggers that have ever raised a wall, in either profile."""
        self._count = 0
        self._raised: dict[tuple[Trigger, bool], int] = {}
        for digest in digests:
            self.add(digest)

    def add(self, digest: Digest) -> None:
        if digest.kind is MESSAGE:
            self.digests, self.calls, self.results, self.stale = [], [], [], []
            return
        self.digests.insert(0, digest)
        self.calls.insert(0, digest.call)
        self.results.insert(0, digest.result)
        self.stale.insert(0, digest.stale)
        if len(self.digests) > RECENT:
            del self.digests[-1], self.calls[-1], self.results[-1], self.stale[-1]
        self._count += 1
        if digest.raised or digest.raised_strictly:
            self.walled.update(digest.raised, digest.raised_strictly)
            self._raised |= {(trigger, False): self._count for trigger in digest.raised}
            self._raised |= {(trigger, True): self._count for trigger in digest.raised_strictly}

    def since_wall(self, trigger: Trigger, strict: bool) -> list[Digest]:
        """The steps since the trigger's last wall in that profile, at which its count started again."""
        count = self._count - self._raised.get((trigger, strict), 0)
        return self.digests if count >= len(self.digests) else self.digests[:count]
