"""The conversations that the gateway has open."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from wallbreak import hook
from wallbreak import settings as configuration
from wallbreak.coding import wording
from wallbreak.coding.dialects import clients
from wallbreak.coding.dialects.events import HookEvent
from wallbreak.coding.gateway.conversation import Conversation, ConversationRole
from wallbreak.coding.gateway.tree_watch import remove_scratch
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
    """The gateway's open conversations. One that is idle for an hour is closed, until its next event."""

    def __init__(self, home: Path) -> None:
        self.open: Pool[Conversation] = Pool(idle=_IDLE_SECONDS)
        self._home = home
        self._ending: set[asyncio.Task[None]] = set()

    def of_event(self, caller: Caller, event: HookEvent) -> Conversation:
        id = clients.assignment_id(caller.client, event.session, caller.env)
        return self.get(
            id, caller, event.folder, ConversationRole.JOINED if caller.env.get(ASSIGNMENT) else ConversationRole.HOOKED
        )

    def get(
        self, id: str, caller: Caller, folder: str, role: ConversationRole = ConversationRole.HOOKED
    ) -> Conversation:
        return self.open.get(id, lambda: self.new(id, caller, folder, role))

    def new(self, id: str, caller: Caller, folder: str, role: ConversationRole) -> Conversation:
        where = Path(folder or Path.home()).absolute()
        settings, problem = configuration.salvage(where, caller.env)
        # A project has its own policy and can have its own store, so only conversations that agree share a connection.
        in_a_hook = min(settings.reviewer_timeout, hook.LONGEST - hook.DELIBERATE)
        own = Connection(settings.but(home=self._home, reviewer_timeout=in_a_hook))
        connection = next((it.connection for it in self.open.values() if it.settings == own.settings), own)
        root = Path(settings.project) if where.is_relative_to(settings.project) else where
        made = Conversation(id, caller.client, root, connection, role)
        made.ancestors, made.warning = ancestors(caller.parent), problem and wording.bad_settings(problem)
        return made

    def end(self, caller: Caller, event: HookEvent) -> None:
        """Closes it in the background, because clients give their last hook only a moment."""
        if ended := self.open.pop(clients.assignment_id(caller.client, event.session, caller.env)):
            self._ending.add(closing := asyncio.create_task(ended.close(for_good=True)))
            closing.add_done_callback(self._ending.discard)

    async def close(self) -> None:
        await asyncio.gather(self.open.close(), *self._ending, return_exceptions=True)
        remove_scratch(self._home)


def ancestors(pid: int) -> frozenset[int]:
    """A process and those above it."""
    with suppress(psutil.Error):
        return frozenset((pid, *(process.pid for process in psutil.Process(pid).parents())))
    return frozenset((pid,))
