"""The conversations that the gateway has open."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from wallbreak import settings as configuration
from wallbreak.coding import wording
from wallbreak.coding.dialects import clients
from wallbreak.coding.dialects.events import Event
from wallbreak.coding.gateway.conversation import Conversation
from wallbreak.coding.gateway.tree_watch import Scratch
from wallbreak.edge.connection import Connection
from wallbreak.edge.pool import Pool
from wallbreak.local.resident import ASSIGNMENT

_IDLE_SECONDS = 3600


class Caller(NamedTuple):
    """A hook, or an MCP server."""

    client: str
    parent: int
    env: Mapping[str, str]
    """Those of its variables that it passes on."""


class Conversations:
    """One that has been idle for an hour is closed. Its next event brings it back from Temporal."""

    def __init__(self, home: Path) -> None:
        self.open: Pool[Conversation] = Pool(idle=_IDLE_SECONDS)
        self._home = home
        self._scratch = Scratch(home)
        self._ending: set[asyncio.Task[None]] = set()

    def of_event(self, caller: Caller, event: Event) -> Conversation:
        id = clients.assignment_id(caller.client, event.session, caller.env)
        return self.get(id, caller, event.folder, joined=bool(caller.env.get(ASSIGNMENT)))

    def get(self, id: str, caller: Caller, folder: str, *, joined: bool = False, advised: bool = False) -> Conversation:
        return self.open.get(id, lambda: self.new(id, caller, folder, joined=joined, advised=advised))

    def new(self, id: str, caller: Caller, folder: str, *, joined: bool, advised: bool = False) -> Conversation:
        where = Path(folder or Path.home()).absolute()
        settings, problem = configuration.salvage(where, caller.env)
        # A project has its own policy and can have its own store, so only conversations that agree share a connection.
        own = Connection(settings.but(home=self._home))
        connection = next((it.connection for it in self.open.values() if it.settings == own.settings), own)
        root = Path(settings.project) if where.is_relative_to(settings.project) else where
        made = Conversation(id, caller.client, root, connection, self._scratch, joined=joined, advised=advised)
        made.ancestors, made.warning = ancestors(caller.parent), problem and wording.bad_settings(problem)
        return made

    def end(self, caller: Caller, event: Event) -> None:
        """Closes it in the background, because clients give their last hook only a moment."""
        if ended := self.open.pop(clients.assignment_id(caller.client, event.session, caller.env)):
            self._ending.add(closing := asyncio.create_task(ended.close(for_good=True)))
            closing.add_done_callback(self._ending.discard)

    async def close(self) -> None:
        await asyncio.gather(self.open.close(), *self._ending, return_exceptions=True)
        self._scratch.remove()


def ancestors(pid: int) -> frozenset[int]:
    """A process and those above it."""
    with suppress(psutil.Error):
        return frozenset((pid, *(process.pid for process in psutil.Process(pid).parents())))
    return frozenset((pid,))
