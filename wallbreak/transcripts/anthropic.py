"""Messages of Anthropic's Messages API, which Claude Code's transcripts also hold."""

import re
from typing import Any

from wallbreak.transcripts.content import Json, dig, text_of
from wallbreak.transcripts.recorder import RunRecorder

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
# Any other reason is a call, a limit or a pause. Claude Code often records none.
_STOPS = (None, "end_turn", "stop_sequence")
_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (-?\d{1,10})\b\n?")


def blocks(message: Json) -> list[Json]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def uses_tools(message: Json) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(dig(b, "type") in _CALLS or dig(b, "tool_use_id") for b in content)


def take_reply(run: RunRecorder, message: Json, time: Any = None) -> None:
    """An assistant's message, or one more piece of it."""
    run.begin_turn(message.get("id"))
    for block in blocks(message):
        if block.get("type") == "text":
            run.say(block, may_be_final=message.get("stop_reason") in _STOPS)
        elif block.get("type") in _CALLS:
            run.call(block.get("id"), block["name"], block.get("input"), time)
        elif "tool_use_id" in block:
            # A server's tool ran inside the reply, and what follows was written with its result in view.
            _take_result(run, block, time)
            run.begin_turn()


def take_results(run: RunRecorder, message: Json, time: Any = None) -> None:
    for block in blocks(message):
        if "tool_use_id" in block:
            _take_result(run, block, time)


def _take_result(run: RunRecorder, block: Json, time: Any) -> None:
    content, failed = block.get("content"), block.get("is_error")
    text, exit_code = text_of(content), dig(content, "return_code")
    if exit_code is not None:
        text = text_of(dig(content, "stdout")) + text_of(dig(content, "stderr"))
    elif dig(content, "error_code"):
        failed = True
    elif failed and (match := _EXIT_CODE.match(text)):
        text, exit_code = text[match.end() :], int(match[1])
    run.answer(block["tool_use_id"], text, is_error=failed, exit_code=exit_code, time=time)
