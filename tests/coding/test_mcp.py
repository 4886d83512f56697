"""`wallbreak mcp`, as a real process, with the SDK's own client."""

import json
import re

from mcp import Client, StdioServerParameters

from tests.coding.chat import Chat
from tests.support.agents import TABLE
from tests.support.waiting import shown
from wallbreak.coding.mcp import tools


def connected(served, folder, client):
    args = ["mcp", "--client", client]
    return Client(StdioServerParameters(command="wallbreak", args=args, env=served.env, cwd=folder))


async def said(server, verb, args, *, fails=False):
    result = await server.call_tool(verb, args)
    assert result.is_error == fails, result
    return result.content[0].text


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


def test_the_tools_have_plain_schemas_and_none_is_the_operators():
    assert [tool.name for tool in tools()] == ["stuck", "recall", "note", "handoff", "status"]
    assert not re.search(r"\$ref|anyOf", json.dumps([tool.input_schema for tool in tools()]))
    assert all("type" in field for tool in tools() for field in tool.input_schema["properties"].values())
