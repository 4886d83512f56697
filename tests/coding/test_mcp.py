"""`wallbreak mcp`, as a real process, spoken to in plain JSON-RPC so that any release of the SDK can serve it."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from types import SimpleNamespace

from tests.coding.chat import Chat
from tests.support.agents import TABLE
from tests.support.waiting import shown


@asynccontextmanager
async def connected(served, folder, client):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    command = ["wallbreak", "mcp", "--client", client]
    process = await asyncio.create_subprocess_exec(*command, env=served.env, cwd=folder, **pipes)

    def send(**message):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def ask(method, **params):
        send(id=1, method=method, params=params)
        return json.loads(await asyncio.wait_for(process.stdout.readline(), 120))["result"]

    try:
        us = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        hello = await ask("initialize", **us)
        send(method="notifications/initialized")
        yield SimpleNamespace(ask=ask, instructions=hello["instructions"])
    finally:
        process.stdin.close()
        await process.wait()


async def said(server, verb, args, *, fails=False):
    result = await server.ask("tools/call", name=verb, arguments=args)
    assert result["isError"] == fails, result
    return result["content"][0]["text"]


async def test_a_call_goes_to_the_conversation_and_agent_that_made_it(served, tmp_path, operator):
    first, second = Chat(served, tmp_path), Chat(served, tmp_path)
    first.hit_wall(agent_id="helper")
    second.hit_wall()
    async with connected(served, tmp_path, "claude-code") as server:
        first.before(first.call(tool_name="mcp__wallbreak__stuck", tool_input=TABLE, agent_id="helper"))
        second.before(second.call(tool_name="mcp__wallbreak__status", tool_input={}))

        assert "The gate is open" in await said(server, "stuck", TABLE)
        assert f"{second.id} is at_wall" in await said(server, "status", {})
        assert not first.refused("./fix.sh", agent_id="helper")
        assert second.refused("./fix.sh")

        assert "rejected" in await said(server, "stuck", {"why_failed": "no idea"}, fails=True)
        assert "answer: unknown name" in await said(server, "stuck", {"answer": "yes"}, fails=True)
        assert "no such tool" in await said(server, "answer", {}, fails=True)
        assert "concrete next action" in await said(server, "note", {"text": "Half", "kind": "checkpoint"}, fails=True)
        await said(server, "note", {"text": "Prices are in cents."})
    await shown(operator, second.id, lambda it: any("in cents" in entry.text for entry in it.journal))


async def test_claude_desktop_is_advised_and_each_chat_has_its_handle(served, tmp_path, operator):
    async with connected(served, tmp_path, "claude-desktop") as server:
        assert "`stuck` tool" in server.instructions
        assert await said(server, "recall", {"text": "KeyError: total"}) == "No lesson bears on that."
        assert "No assignment is open" in await said(server, "status", {})

        answer = await said(server, "stuck", TABLE | {"problem": "The total is off by a cent."})
        handle = re.search(r'assignment="(.+?)"', answer)[1]
        assert TABLE["next_attempt"] in await said(server, "status", {"assignment": handle})
        assert handle not in await said(server, "note", {"text": "Another chat."})
        assert "There is no assignment" in await said(server, "status", {"assignment": "made-up"}, fails=True)
    brief = (await operator.show(handle)).brief
    assert (brief.goal, brief.surface, brief.policy.mode) == ("The total is off by a cent.", "claude-desktop", "advise")


async def test_the_tools_have_plain_schemas_and_none_is_the_operators(served, tmp_path):
    async with connected(served, tmp_path, "codex") as server:
        tools = (await server.ask("tools/list"))["tools"]
    assert [tool["name"] for tool in tools] == ["stuck", "recall", "note", "handoff", "status"]
    assert [tool["name"] for tool in tools if tool["annotations"]["readOnlyHint"]] == ["recall", "status"]
    assert not re.search(r"\$ref|anyOf", json.dumps(tools))
    assert all("type" in field for tool in tools for field in tool["inputSchema"]["properties"].values())
