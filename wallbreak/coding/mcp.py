"""The MCP server. It holds nothing: the gateway knows whose call each one is, and carries it out."""

import asyncio
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from wallbreak import hook
from wallbreak.coding import wording
from wallbreak.coding.dialects.dialect import SERVER, text
from wallbreak.coding.dialects.events import HANDLE, ToolCall
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.edge.model_tools import TOOLS, ToolAnswer
from wallbreak.errors import WallbreakError

_PATIENCE = 50
"""Seconds. Clients give up on a tool at 60."""


def tools() -> list[types.Tool]:
    """The SDK's types are built from their wire form, which its releases 1 and 2 both read."""
    listed = []
    for tool in TOOLS.values():
        shape = tool.parameters()
        shape["properties"][HANDLE] = {"type": "string", "description": wording.ABOUT_HANDLE}
        # Without these hints, Codex cancels the call in its sandbox.
        hints = {"readOnlyHint": tool.read_only, "destructiveHint": False, "openWorldHint": False}
        fields = {"name": tool.name, "description": tool.description, "inputSchema": shape, "annotations": hints}
        listed.append(types.Tool.model_validate(fields))
    return listed


def server(home: Path, client: str) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools())

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        meta = params.model_dump(by_alias=True).get("_meta")
        ids = {"call": text(meta, "callId", "claudecode/toolUseId"), "session": text(meta, "sessionId")}
        call = ToolCall(verb=params.name, args=params.arguments or {}, folder=str(Path.cwd()), **ids)
        answer = await asyncio.to_thread(_ask, home, client, call)
        content = [{"type": "text", "text": answer.text}]
        return types.CallToolResult.model_validate({"content": content, "isError": answer.failed})

    about: dict[str, Any] = {"version": version("wallbreak"), "instructions": wording.INSTRUCTIONS}
    if not version("mcp").startswith("1."):
        return Server(SERVER, on_list_tools=list_tools, on_call_tool=call_tool, **about)
    first: Any = Server(SERVER, **about)  # Release 1 finds a handler by the type of its request.
    first.request_handlers[types.ListToolsRequest] = lambda request: list_tools(None, None)
    first.request_handlers[types.CallToolRequest] = lambda request: call_tool(None, request.params)
    return cast("Server[Any]", first)


async def serve(home: Path, client: str) -> None:
    made = server(home, client)
    async with stdio_server() as (incoming, outgoing):
        await made.run(incoming, outgoing, made.create_initialization_options())


def _ask(home: Path, client: str, call: ToolCall) -> ToolAnswer:
    if hook.is_off(str(home)):
        return ToolAnswer(text=wording.OFF)
    if len(body := call.model_dump_json().encode()) > hook.MAX_EVENT:
        return ToolAnswer(text=wording.TOO_LONG, failed=True)
    gateway = Gateway(home)
    try:
        gateway.start(_PATIENCE / 2)
        return ToolAnswer.model_validate_json(gateway.ask("tool", client, body, _PATIENCE))
    except (OSError, WallbreakError):
        return ToolAnswer(text=wording.NO_GATEWAY, failed=True)
