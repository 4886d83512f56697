"""Takes a hook's event to its conversation, once, and puts the reply into the client's dialect."""

import asyncio
import json
import time
import traceback
from collections.abc import Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from wallbreak import hook
from wallbreak.coding import verbs, wording
from wallbreak.coding.dialects import clients
from wallbreak.coding.dialects.dialect import Dialect, Json
from wallbreak.coding.dialects.events import SILENT, Moment, Reply
from wallbreak.coding.gateway.agent import Visit
from wallbreak.coding.gateway.conversation import Conversation
from wallbreak.coding.gateway.conversations import Caller, Conversations
from wallbreak.coding.setup import last_events
from wallbreak.coding.setup.last_events import Activity, Sighting
from wallbreak.detect.redact import clip
from wallbreak.detect.steps import own_calls
from wallbreak.errors import UsageError, WallbreakError
from wallbreak.logs import log
from wallbreak.protocol.steps import Call

R = TypeVar("R")
_TWIN_SECONDS = 5
"""Two hooks that are installed for one event run within this time of each other."""
_WARN_AGAIN_SECONDS = 600


class _Seen(NamedTuple):
    identity: tuple[object, ...]
    reply: asyncio.Task[Reply]
    at: float


class Switchboard:
    def __init__(self, home: Path, conversations: Conversations) -> None:
        self._home = home
        self._conversations = conversations
        self._seen: dict[tuple[object, ...], _Seen] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._activity = {name: last_events.read(home, name) for name in clients.CLIENTS}
        self._saved = dict(self._activity)

    async def answer(self, caller: Caller, body: bytes, sent: float, leaves: float) -> Json:
        """Never raises: what cannot be understood is let through, and `doctor` shows why."""
        dialect = clients.CLIENTS.get(caller.client, Dialect())
        try:
            payload = _parsed(body)
            dialect = clients.sender(caller.client, payload)
            caller = caller._replace(client=dialect.name)
            if (event := dialect.read(payload)) is None:
                return {}
            return dialect.write(event, await self._reply(caller, Visit(dialect, event, sent, leaves)))
        except Exception as error:
            cause = described(error)
            return dialect.warn(wording.trouble(cause)) if self._is_news(caller.client, cause) else {}

    async def tidy(self) -> None:
        now = time.time()
        self._seen = {slot: it for slot, it in self._seen.items() if now - it.at < _TWIN_SECONDS or not it.reply.done()}
        for name, latest in list(self._activity.items()):
            if latest is not self._saved[name]:
                self._saved[name] = latest
                await asyncio.to_thread(last_events.write, self._home, name, latest)

    async def drain(self, patience: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=patience)

    async def _reply(self, caller: Caller, visit: Visit) -> Reply:
        event = visit.event
        if event.moment is Moment.END:
            self._spawn(self._conversations.end(caller, event))
            return SILENT
        conversation = self._conversations.of_event(caller, event)
        self._note(caller.client, last=Sighting(event=event.name, at=visit.at, assignment=conversation.id))
        if not visit.late:
            self._mark_the_gap()
            visit = visit._replace(leaves=time.time() + conversation.patience(event.moment))
        if verb := verbs.verb_of(event.tool):
            if event.moment is Moment.BEFORE:
                self._conversations.claim(verb, event, conversation, caller)
            return SILENT
        if event.tool and own_calls.is_protocol(Call(tool=event.tool, args=event.args)):
            return SILENT
        reply = self._once(conversation, visit)
        await asyncio.wait([reply], timeout=max(0, visit.leaves - time.time()))
        return reply.result() if reply.done() else conversation.unanswered(visit)

    def _once(self, conversation: Conversation, visit: Visit) -> asyncio.Task[Reply]:
        """An event that arrives twice gets the first one's reply.

        Without an id or a stamp, a second stop or prompt looks just like a twin, and is one only if they overlap.
        """
        event = visit.event
        slot = (conversation.id, event.agent, event.call, event.tool, hash(repr(event.args)))
        identity = (event.name, event.stamp, hash(event.text))
        seen = self._seen.get(slot)
        if seen and seen.identity == identity and (event.call or event.stamp or not seen.reply.done()):
            return seen.reply
        reply = self._spawn(conversation.handle(visit))
        self._seen[slot] = _Seen(identity, reply, time.time())
        return reply

    def _spawn(self, work: Coroutine[Any, Any, R]) -> asyncio.Task[R]:
        """The work goes on when the hook has left."""

        def finished(task: asyncio.Task[R]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log().error("an event was let through", cause=described(error))

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(finished)
        return task

    def _mark_the_gap(self) -> None:
        gap = self._home / "run" / hook.GAP
        with suppress(FileNotFoundError):
            self._conversations.remark(wording.gap(time.time() - gap.stat().st_mtime))
            gap.unlink()

    def _is_news(self, client: str, cause: str) -> bool:
        last = self._activity.get(client, Activity()).problem
        if last and last.event == cause and time.time() - last.at < _WARN_AGAIN_SECONDS:
            return False
        log().warning("an event cannot be handled", client=client[:40], cause=cause)
        self._note(client, problem=Sighting(event=cause, at=time.time()))
        return True

    def _note(self, client: str, **sighting: Sighting) -> None:
        if client in self._activity:
            self._activity[client] = self._activity[client].but(**sighting)


def described(error: BaseException) -> str:
    """Another library's error may quote the event, so only its type and place are kept."""
    if isinstance(error, WallbreakError):
        return clip(str(error), 500)
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return f"{type(error).__name__} at {' > '.join(f'{Path(it.filename).name}:{it.lineno}' for it in frames)}."


def _parsed(body: bytes) -> Json:
    try:
        text = body.decode("utf-8-sig", errors="replace")
        payload = json.loads(text)
        if "\\ud" in text or "\\uD" in text:  # A client that cuts its output can leave half of a character.
            payload = json.loads(json.dumps(payload, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise UsageError("The event is nested more deeply than Python's JSON parser can read.") from None
    except ValueError:
        raise UsageError("The event is not JSON.") from None
    if not isinstance(payload, dict):
        raise UsageError("The event is not a JSON object.")
    return payload
