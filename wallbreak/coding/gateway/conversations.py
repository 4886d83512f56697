"""The conversations that the gateway holds, and which of them an event or a tool's call belongs to."""

import asyncio
import hashlib
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from wallbreak import settings as configuration
from wallbreak.coding.dialects.claude_desktop import ClaudeDesktop
from wallbreak.coding.dialects.events import Event
from wallbreak.coding.gateway.conversation import Conversation
from wallbreak.coding.gateway.tree_watch import Scratch
from wallbreak.coding.verbs import HANDLE, Use
from wallbreak.edge import briefs
from wallbreak.edge.connection import Connection
from wallbreak.local.resident import ASSIGNMENT

_IDLE_SECONDS = 3600
"""A conversation is then dropped from memory. Its next event brings it back from Temporal."""
_CLAIM_SECONDS = 3600
"""A call can wait this long for a person's permission."""
_MAX_CLAIMS = 256
_PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,100}")


class Caller(NamedTuple):
    """A hook, or an MCP server."""

    client: str
    parent: int
    env: Mapping[str, str]
    """Its WALLBREAK_* variables."""


class _Claim(NamedTuple):
    """A hook has seen this agent about to call one of Wallbreak's tools."""

    verb: str
    event: Event
    conversation: Conversation
    at: float


class Conversations:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._scratch = Scratch(home)
        self._open: dict[str, Conversation] = {}
        self._claims: list[_Claim] = []

    def of_event(self, caller: Caller, event: Event) -> Conversation:
        driven = caller.env.get(ASSIGNMENT)
        return self._get(driven or _id(caller.client, event.session), caller, event.folder, joined=bool(driven))

    def claim(self, verb: str, event: Event, conversation: Conversation, caller: Caller) -> None:
        conversation.ancestors = _ancestors(caller.parent)
        self._claims = [*self._claims[-_MAX_CLAIMS:], _Claim(verb, event, conversation, time.time())]

    def of_use(self, caller: Caller, use: Use) -> tuple[Conversation, str] | None:
        """The conversation and the agent. Most clients tell a server neither, but their hook has just seen the call."""
        if claim := self._claimed(caller, use):
            held = claim.conversation
            return self._open.setdefault(held.id, held), claim.event.agent
        if driven := caller.env.get(ASSIGNMENT):
            return self._get(driven, caller, use.folder, joined=True), ""
        if use.session and caller.client:
            return self._get(_id(caller.client, use.session), caller, use.folder), ""
        if handle := use.args.get(HANDLE):
            if str(handle) in self._open:
                return self._open[str(handle)], ""
            # Not kept, or the hooks of that assignment would find a conversation that leaves their stops to others.
            return self._new(str(handle), caller, use.folder, joined=True), ""
        if caller.client == ClaudeDesktop.name:  # One server has all of its chats.
            return None
        near = [it for it in self._open.values() if caller.parent in it.ancestors and caller.client in ("", it.client)]
        near = near or [it for it in self._open.values() if it.client == caller.client and _within(use.folder, it)]
        return (max(near, key=lambda it: it.active_at), "") if near else None

    def without_hooks(self, caller: Caller, use: Use) -> Conversation:
        named = caller._replace(client=caller.client or "mcp")
        return self._get(f"{named.client}-{briefs.new_id()}", named, use.folder, advised=True)

    def holds(self, conversation: Conversation) -> bool:
        return self._open.get(conversation.id) is conversation

    def remark(self, text: str) -> None:
        for conversation in self._open.values():
            conversation.remarks.append(text)

    async def end(self, caller: Caller, event: Event) -> None:
        if ended := self._open.pop(caller.env.get(ASSIGNMENT) or _id(caller.client, event.session), None):
            await ended.close(for_good=True)

    async def drop_idle(self) -> None:
        now = time.time()
        self._claims = [claim for claim in self._claims if now - claim.at < _CLAIM_SECONDS]
        idle = [self._open.pop(it.id) for it in list(self._open.values()) if now - it.active_at > _IDLE_SECONDS]
        await asyncio.gather(*(conversation.close() for conversation in idle))

    async def close(self) -> None:
        await asyncio.gather(*(conversation.close() for conversation in self._open.values()))
        self._scratch.remove()

    def _claimed(self, caller: Caller, use: Use) -> _Claim | None:
        def fits(claim: _Claim) -> bool:
            event, args = claim.event, claim.event.args if isinstance(claim.event.args, dict) else {}
            if use.call and use.call == event.call and use.session in ("", event.session):
                return True
            same = claim.verb == use.verb and all(args.get(name) == value for name, value in use.args.items())
            return same and use.session in ("", event.session) and caller.client != ClaudeDesktop.name

        def likelihood(claim: _Claim) -> tuple[bool, bool, float]:
            return (
                bool(use.call) and use.call == claim.event.call,
                caller.parent in claim.conversation.ancestors,
                claim.at,
            )

        if best := max(filter(fits, self._claims), key=likelihood, default=None):
            self._claims = [claim for claim in self._claims if claim is not best]
        return best

    def _get(
        self, id: str, caller: Caller, folder: str, *, joined: bool = False, advised: bool = False
    ) -> Conversation:
        if id not in self._open:
            self._open[id] = self._new(id, caller, folder, joined=joined, advised=advised)
        return self._open[id]

    def _new(self, id: str, caller: Caller, folder: str, *, joined: bool, advised: bool = False) -> Conversation:
        where = Path(folder or Path.home()).absolute()
        settings = configuration.load(where, caller.env).but(home=self._home)
        # A project has its own policy and can have its own store, so only conversations that agree share a connection.
        shared = (it.connection for it in self._open.values() if it.settings == settings)
        root = Path(settings.project) if where.is_relative_to(settings.project) else where
        connection = next(shared, None) or Connection(settings)
        made = Conversation(id, caller.client, root, connection, self._scratch, joined=joined, advised=advised)
        made.ancestors = _ancestors(caller.parent)
        return made


def _id(client: str, session: str) -> str:
    plain = _PLAIN_ID.fullmatch(session)
    return f"{client}-{session if plain else hashlib.sha256(ascii(session).encode()).hexdigest()[:16]}"


def _ancestors(pid: int) -> frozenset[int]:
    with suppress(psutil.Error):
        return frozenset((pid, *(process.pid for process in psutil.Process(pid).parents())))
    return frozenset((pid,))


def _within(folder: str, conversation: Conversation) -> bool:
    return Path(folder).is_relative_to(conversation.folder)
