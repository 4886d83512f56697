"""Between them, the scenarios take each workflow and each rule through its branches. Importing this lists them."""

from tests.upgrades.scenarios import breaks, clients, delegation, driven, fleet, plumbing, rollbacks, stops, walls

__all__ = ["breaks", "clients", "delegation", "driven", "fleet", "plumbing", "rollbacks", "stops", "walls"]
