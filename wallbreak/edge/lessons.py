"""Recall that an agent asks for itself."""

from contextlib import closing, suppress

from wallbreak.errors import Unavailable
from wallbreak.protocol.records import RecallQuery
from wallbreak.protocol.wall import Recalled
from wallbreak.settings import Settings


def recall(settings: Settings, query: RecallQuery) -> list[Recalled]:
    """Blocks. A store that is down has no lessons."""
    from wallbreak.store import Store  # Slow to import, and most agents never ask.

    with closing(Store(settings)) as store, suppress(Unavailable):
        store.warm_briefly()
        return store.recall(query)
    return []
