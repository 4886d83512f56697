"""The MCP server. It holds nothing: the gateway knows whose call each one is, and carries it out."""

import asyncio
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from wallbreak import hook
from wallbreak.coding import wording
from wallbreak.coding.dialects.dialect import SERVER, text
from wallbreak.coding.dialects.events import HANDLE, ToolCall
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.edge.model_tools import TOOLS, Answer
from wallbreak.errors import WallbreakError

_PATIENCE = 50
"""Seconds. Clients give up on a tool at 60."""


def tools() -> list[types.Tool]:
    listed = []
    for tool in TOOLS.values():
        shape = tool.parameters()
        shape["properties"][HANDLE] = {"type": "string", "description": wording.ABOUT_HANDLE}
        # Without these hints, Codex cancels the call in its sandbox.
        hints = types.ToolAnnotations(read_only_hint=tool.read_only, destructive_hint=False, open_world_hint=False)
        listed.append(types.Tool(name=tool.name, description=tool.description, input_schema=shape, annotations=hints))
    return listed


def server(home: Path, client: str) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools())

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        meta = dict(params.meta or {})
        ids = {"call": text(meta, "callId", "claudecode/toolUseId"), "session": text(meta, "sessionId")}
        use = ToolCall(verb=params.name, args=params.arguments or {}, folder=str(Path.cwd()), **ids)
        answer = await asyncio.to_thread(_ask, home, client, use)
        return types.CallToolResult(content=[types.TextContent(type="text", text=answer.text)], is_error=answer.failed)

    return Server(
        SERVER, version=version("wallbreak"), instructions=wording.INSTRUCTIONS,
        on_list_tools=list_tools, on_call_tool=call_tool,
    )  # fmt: skip


async def serve(home: Path, client: str) -> None:
    made = server(home, client)
    async with stdio_server() as (incoming, outgoing):
        await made.run(incoming, outgoing, made.create_initialization_options())


def _ask(home: Path, client: str, use: ToolCall) -> Answer:
    if hook.is_off(str(home)):
        return Answer(text=wording.OFF)
    if len(body := use.model_dump_json().encode()) > hook.MAX_EVENT:
        return Answer(text=wording.TOO_LONG, failed=True)
    gateway = Gateway(home)
    try:
        gateway.start(_PATIENCE / 2)
        return Answer.model_validate_json(gateway.ask("tool", client, body, _PATIENCE))
    except (OSError, WallbreakError):
        return Answer(text=wording.NO_GATEWAY, failed=True)
