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
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.coding.verbs import HANDLE, TOOLS, Answer, Use
from wallbreak.errors import WallbreakError

_PATIENCE = 50
"""Seconds. Clients give up on a tool at 60."""
_READ_ONLY = ("recall", "status")


def tools() -> list[types.Tool]:
    listed = []
    for name, (arguments, description) in TOOLS.items():
        schema = arguments.model_json_schema()
        known = schema.get("$defs", {})
        fields = {field: _plain(shape, known) for field, shape in schema.get("properties", {}).items()}
        fields[HANDLE] = {"type": "string", "description": "Leave it out, unless Wallbreak has given you one."}
        # Without these hints, Codex cancels the call in its sandbox.
        hints = types.ToolAnnotations(read_only_hint=name in _READ_ONLY, destructive_hint=False, open_world_hint=False)
        shape = {"type": "object", "properties": fields, "required": schema.get("required", [])}
        listed.append(types.Tool(name=name, description=description, input_schema=shape, annotations=hints))
    return listed


def server(home: Path, client: str) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools())

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        meta = dict(params.meta or {})
        ids = {"call": text(meta, "callId", "claudecode/toolUseId"), "session": text(meta, "sessionId")}
        use = Use(verb=params.name, args=params.arguments or {}, folder=str(Path.cwd()), **ids)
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


def _ask(home: Path, client: str, use: Use) -> Answer:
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


def _plain(shape: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    """Without references or unions, which some models' APIs refuse."""
    inner = known[shape["$ref"].rpartition("/")[2]] if "$ref" in shape else {}
    inner = _plain(shape["anyOf"][0], known) if "anyOf" in shape else inner
    kept = {key: value for key, value in (inner | shape).items() if key in ("type", "enum", "description", "maxItems")}
    return kept | ({"items": _plain(shape["items"], known)} if "items" in shape else {})
