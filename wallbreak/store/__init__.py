"""The record that outlives Temporal's histories, and the memory that is drawn from it."""

from wallbreak.store.health import Health
from wallbreak.store.store import Store

__all__ = ["Health", "Store"]
