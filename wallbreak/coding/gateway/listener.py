"""The gateway's process. It takes each request, in the form that `wallbreak.hook` describes, to its conversation."""

import asyncio
import json
import logging
import math
import os
import signal
import socket
import time
import traceback
from contextlib import suppress
from pathlib import Path

from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from wallbreak import hook, settings, telemetry
from wallbreak.coding import wording
from wallbreak.coding.dialects import clients
from wallbreak.coding.dialects.dialect import Dialect, Json
from wallbreak.coding.dialects.events import SILENT, HookReply, Occasion, ToolCall
from wallbreak.coding.gateway.agent import Visit
from wallbreak.coding.gateway.conversations import Caller, Conversations
from wallbreak.coding.gateway.tool_calls import ToolCalls
from wallbreak.coding.setup import last_events
from wallbreak.coding.setup.last_events import LastEvents, Sighting
from wallbreak.detect.redact import clip
from wallbreak.detect.watch import Watch
from wallbreak.edge.model_tools import ToolAnswer
from wallbreak.errors import WallbreakError
from wallbreak.logs import log
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.steps import Step

_PULSE = 0.2
_TICK = 0.5
_READ_SECONDS = 10
_DRAIN_SECONDS = 10
_WARN_AGAIN_SECONDS = 600
_MAX_REQUEST = hook.MAX_EVENT + 1_000_000


def listen(listener: socket.socket, home: Path) -> None:
    """Serves until it is told to stop, Wallbreak is upgraded or nothing asks for long, and then ends the process."""
    telemetry.configure_logs()
    logs = LoggingConfig(TelemetryFilter("WARN", "ERROR"), LogForwardingConfig(logging.getLogger("temporalio")))
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=logs)))
    # The first step loads a grammar and compiles patterns, which must not be done while a hook waits.
    with suppress(Exception):  # It comes again in a conversation, where the operator is told.
        watch = Watch("Warm up.", Policy())
        watch.add(watch.digest(Step(tool="bash", args={"command": "cd . && pytest"}, result="1 failed", exit_code=1)))
        watch.at_stop("Done.")
    (home / "run" / hook.STARTING).unlink(missing_ok=True)
    with asyncio.Runner() as runner:
        runner.run(Listener(home).serve(listener))
        os._exit(0)  # Everything is delivered or spooled. A thread may still be waiting for Temporal to start.


class Listener:
    """Answers the hooks and the MCP servers of one home."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._conversations = Conversations(home)
        self._tool_calls = ToolCalls(self._conversations)
        self._activity = {name: last_events.read(home, name) for name in clients.CLIENTS}
        self._unsaved: set[str] = set()
        self._asked_at = time.monotonic()

    async def serve(self, listener: socket.socket) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        server = await asyncio.start_unix_server(self._converse, sock=listener, backlog=socket.SOMAXCONN)
        log().info("serving", home=str(self._home))
        footing, rest_after = self._footing(), settings.salvage(self._home).settings.rest_after or math.inf
        while not stopping.is_set() and footing == self._footing() and time.monotonic() - self._asked_at < rest_after:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _TICK)
            await self._save_activity()
        server.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._conversations.close(), _DRAIN_SECONDS)

    def _footing(self) -> list[int | None]:
        """Changes when Wallbreak is upgraded or the socket is removed. The next hook then starts a new gateway."""
        paths = (Path(hook.__file__), self._home / "run" / hook.SOCKET)
        return [path.stat().st_mtime_ns if path.exists() else None for path in paths]

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            work = asyncio.create_task(self._answer(await asyncio.wait_for(_read(reader), _READ_SECONDS)))
            while not (await asyncio.wait([work], timeout=_PULSE))[0]:
                if not writer.is_closing():
                    writer.write(b" ")
            writer.write(json.dumps(work.result()).encode() + b"\n")
        except (OSError, ValueError, KeyError) as error:
            log().warning("a request cannot be read", cause=_described(error))
        finally:
            writer.close()

    async def _answer(self, request: bytes) -> Json:
        self._asked_at = time.monotonic()
        head, _, body = request.partition(b"\0\0")
        fields = dict(field.partition("=")[::2] for field in os.fsdecode(head).split("\0"))
        caller = Caller(fields["client"], int(fields["parent"]), {it: fields[it] for it in fields if not it.islower()})
        if fields["ask"] == "event":
            return await self.event(caller, body, float(fields["sent"]), float(fields["leaves"]))
        if fields["ask"] == "tool":
            return (await self._tool_call(caller, body)).model_dump()
        return {"pid": os.getpid()}

    async def event(self, caller: Caller, body: bytes, sent: float, leaves: float) -> Json:
        """The reply to a hook. What cannot be understood is let through, and `doctor` shows why."""
        dialect = clients.CLIENTS.get(caller.client, Dialect())
        try:
            payload = clients.parsed(body)
            dialect = clients.sender(caller.client, payload)
            caller = caller._replace(client=dialect.name)
            if (event := dialect.read(payload)) is None:
                return {}
            visit = Visit(dialect, event, sent, leaves, can_ask=dialect.can_ask(payload, caller.env))
            return dialect.write(event, await self._reply(caller, visit))
        except Exception as error:
            cause = _described(error)
            return dialect.warn(wording.trouble(cause)) if self._is_news(caller.client, cause) else {}

    async def _reply(self, caller: Caller, visit: Visit) -> HookReply:
        event = visit.event
        if event.moment is Occasion.END:
            self._conversations.end(caller, event)
            return SILENT
        conversation = self._conversations.of_event(caller, event)
        self._note(caller.client, last=Sighting(event=event.name, at=visit.at, assignment=conversation.id))
        if not visit.late:
            self._mark_the_gap()
        if event.verb and event.moment is Occasion.BEFORE:
            self._tool_calls.expect(caller, event)
        return SILENT if event.verb else await conversation.reply(visit)

    async def _tool_call(self, caller: Caller, body: bytes) -> ToolAnswer:
        try:
            return await self._tool_calls.answer(caller, ToolCall.model_validate_json(body))
        except Exception as error:
            return ToolAnswer(text=f"Wallbreak: {_described(error)}", failed=True)

    def _mark_the_gap(self) -> None:
        gap = self._home / "run" / hook.GAP
        with suppress(FileNotFoundError):
            for conversation in self._conversations.open.values():
                conversation.notes.append(wording.gap(time.time() - gap.stat().st_mtime))
            gap.unlink()

    def _is_news(self, client: str, cause: str) -> bool:
        last = self._activity.get(client, LastEvents()).problem
        if last and last.event == cause and time.time() - last.at < _WARN_AGAIN_SECONDS:
            return False
        log().warning("an event cannot be handled", client=client[:40], cause=cause)
        self._note(client, problem=Sighting(event=cause, at=time.time()))
        return True

    def _note(self, client: str, **sighting: Sighting) -> None:
        if client in self._activity:
            self._activity[client] = self._activity[client].but(**sighting)
            self._unsaved.add(client)

    async def _save_activity(self) -> None:
        while self._unsaved:
            client = self._unsaved.pop()
            try:
                await asyncio.to_thread(last_events.write, self._home, client, self._activity[client])
            except (OSError, WallbreakError) as error:  # A full disk is no reason to stop supervising.
                log().error("the last event cannot be recorded", cause=_described(error))


async def _read(reader: asyncio.StreamReader) -> bytes:
    try:
        await reader.readexactly(_MAX_REQUEST)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise ValueError("too large")


def _described(error: BaseException) -> str:
    """Another library's error may quote the event, so only its type and place are kept."""
    if isinstance(error, WallbreakError):
        return clip(str(error), 500)
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return f"{type(error).__name__} at {' > '.join(f'{Path(it.filename).name}:{it.lineno}' for it in frames)}."
