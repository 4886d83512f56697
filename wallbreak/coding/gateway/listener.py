"""The gateway's process. It reads requests in the form that `wallbreak.hook` describes, and answers them."""

import asyncio
import json
import logging
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from wallbreak import hook, telemetry
from wallbreak.coding.dialects.dialect import Json
from wallbreak.coding.gateway import tools
from wallbreak.coding.gateway.conversations import Caller, Conversations
from wallbreak.coding.gateway.hook_router import Switchboard, described
from wallbreak.coding.verbs import Answer, Use
from wallbreak.detect.watch import Watch
from wallbreak.logs import log
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.steps import Step

_PULSE = 0.2
_TICK = 0.5
_READ_SECONDS = 10
_DRAIN_SECONDS = 5
_MAX_REQUEST = hook.MAX_EVENT + 1_000_000


def listen(listener: socket.socket, home: Path) -> None:
    telemetry.configure_logs()
    logs = LoggingConfig(TelemetryFilter("WARN", "ERROR"), LogForwardingConfig(logging.getLogger("temporalio")))
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=logs)))
    # The first step loads a grammar and compiles patterns, which must not be done while a hook waits.
    watch = Watch("Warm up.", Policy())
    watch.add(watch.digest(Step(tool="bash", args={"command": "cd . && pytest"}, result="1 failed", exit_code=1)))
    watch.at_stop("Done.")
    (home / "run" / hook.STARTING).unlink(missing_ok=True)
    with asyncio.Runner() as runner:
        runner.run(_Listener(home).serve(listener))
        os._exit(0)  # Everything is delivered or spooled. A thread may still be waiting for Temporal to start.


class _Listener:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._conversations = Conversations(home)
        self._switchboard = Switchboard(home, self._conversations)

    async def serve(self, listener: socket.socket) -> None:
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        server = await asyncio.start_unix_server(self._converse, sock=listener, backlog=socket.SOMAXCONN)
        log().info("serving", home=str(self._home))
        footing = self._footing()
        while not stopping.is_set() and footing == self._footing():
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _TICK)
            await self._tidy()
        server.close()
        await self._switchboard.drain(_DRAIN_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._conversations.close(), _DRAIN_SECONDS)

    def _footing(self) -> list[int | None]:
        """Changes when Wallbreak is upgraded or the socket is removed. The next hook then starts a new gateway."""
        paths = (Path(hook.__file__), self._home / "run" / hook.SOCKET)
        return [path.stat().st_mtime_ns if path.exists() else None for path in paths]

    async def _tidy(self) -> None:
        try:
            await self._switchboard.tidy()
            await self._conversations.drop_idle()
        except Exception as error:  # Such as a full disk, which is no reason to stop supervising.
            log().error("cannot tidy up", cause=described(error))

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            work = asyncio.create_task(self._answer(await asyncio.wait_for(_read(reader), _READ_SECONDS)))
            while not (await asyncio.wait([work], timeout=_PULSE))[0]:
                if not writer.is_closing():
                    writer.write(b" ")
            writer.write(json.dumps(work.result()).encode() + b"\n")
        except (OSError, ValueError, KeyError) as error:
            log().warning("a request cannot be read", cause=described(error))
        finally:
            writer.close()

    async def _answer(self, request: bytes) -> Json:
        head, _, body = request.partition(b"\0\0")
        fields = dict(field.partition("=")[::2] for field in os.fsdecode(head).split("\0"))
        env = {name: value for name, value in fields.items() if name.startswith("WALLBREAK_")}
        caller = Caller(fields["client"], int(fields["parent"]), env)
        if fields["ask"] == "event":
            return await self._switchboard.answer(caller, body, float(fields["sent"]), float(fields["leaves"]))
        if fields["ask"] == "tool":
            return (await self._use(caller, body)).model_dump()
        return {"pid": os.getpid()}

    async def _use(self, caller: Caller, body: bytes) -> Answer:
        try:
            return await tools.use(self._conversations, caller, Use.model_validate_json(body))
        except Exception as error:
            return Answer(text=f"Wallbreak: {described(error)}", failed=True)


async def _read(reader: asyncio.StreamReader) -> bytes:
    try:
        await reader.readexactly(_MAX_REQUEST)
    except asyncio.IncompleteReadError as ended:
        return ended.partial
    raise ValueError("too large")
