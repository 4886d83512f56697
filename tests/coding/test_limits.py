"""The hook and the MCP server, past their limits."""

import json
import subprocess

from tests.coding.chat import RED, advice, hook, refusal
from tests.coding.test_mcp import connected, said
from tests.limits import inputs
from tests.support.waiting import shown


def piped(chat, pieces):
    """Through a hook that has less memory than the event takes. It must read the event to its end."""
    command = inputs.capped(100, "wallbreak-hook", chat.client)
    with subprocess.Popen(command, env=chat.machine.env | chat.env, stdin=-1, stdout=-1, stderr=-1) as process:
        process.stdin.writelines(pieces)
        reply, complaint = process.communicate()
    assert (process.returncode, complaint) == (0, b"")
    return json.loads(reply)


def test_a_huge_result_is_cut_and_still_counts(chat):
    chat.run()
    chat.run()
    call = chat.call()
    assert not refusal(chat.before(call))
    failed = chat.event("PostToolUseFailure", error=f"Exit code 1\nFILLER\n{RED}", **call)
    assert "Wallbreak wall" in advice(piped(chat, inputs.around(failed, b'x \\"a\\"\\n' + b"." * 70, 128 * inputs.MB)))
    assert refusal(piped(chat, inputs.around(chat.event("PreToolUse", **chat.call("FILLER")), b"x", 9 * inputs.MB)))


def test_an_event_that_cannot_be_read_is_let_through_and_the_person_is_told_why(chat):
    event = chat.event("PreToolUse", **chat.call(tool_input=["FILLER"]))
    assert "over 8 MB" in piped(chat, inputs.around(event, b"1,", 128 * inputs.MB))["systemMessage"]
    deep = json.dumps(event).replace('"FILLER"', "[" * 100_000 + "]" * 100_000).encode()
    assert "nested more deeply" in hook(chat.machine, chat.client, deep, chat.env)["systemMessage"]


async def test_broken_text_and_many_keys_are_recorded(chat, operator):
    chat.run("echo \ud83d \0", "\udc80 \0", 0)
    chat.run(output="ok", code=0, tool_name="put", tool_input=dict.fromkeys(map(str, range(100_000))))
    await shown(operator, chat.id, lambda it: it.steps == 2)


async def test_the_mcp_server_cuts_a_long_note_refuses_a_huge_one_and_goes_on(served, chat, operator):
    async with connected(served, chat.folder, "claude-code") as server:
        assert "over 8 MB. A few sentences" in await said(server, "note", {"text": "x" * 8_000_000}, fails=True)
        unknown = dict.fromkeys(map(str, range(20_000)), 1)
        assert len(await said(server, "note", {"text": "a"} | unknown, fails=True)) < 600
        await said(server, "note", {"text": "\0" + "long " * 100_000})
    await shown(operator, chat.id, lambda it: any(entry.text.endswith("long…") for entry in it.journal))
