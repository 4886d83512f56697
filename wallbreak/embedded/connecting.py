"""A Temporal client for programs that have none of their own."""

from temporalio.client import Client

from wallbreak import settings
from wallbreak.edge.connection import Connection


async def connect() -> Client:
    """Connects as `wallbreak` does: to the Temporal that the environment names, or else to the local one."""
    return await Connection(settings.load()).client()
