"""What an edge reads from the store by itself. Each call blocks, and a store that is down has nothing."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING

from wallbreak.errors import Unavailable
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.records import RecallQuery
from wallbreak.protocol.wall import Recalled
from wallbreak.settings import Settings

if TYPE_CHECKING:
    from wallbreak.store import Store


def lessons(settings: Settings, query: RecallQuery) -> list[Recalled]:
    from wallbreak.store import Store  # Slow to import, and most agents never ask.

    with closing(Store(settings)) as store, suppress(Unavailable):
        store.warm_briefly()
        return store.recall(query)
    return []


def brief(store: "Store", id: str) -> Brief | None:
    """Enough to bring back an assignment that Temporal has forgotten."""
    with suppress(Unavailable):
        if summary := store.assignment(id):
            return summary.brief
    return None
