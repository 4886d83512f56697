"""OpenAI's Chat Completions messages, and the items of its Responses API, which Codex also writes."""

import re
from typing import Any

from wallbreak.transcripts.content import Json, Malformed, decoded, dig, text_of
from wallbreak.transcripts.recorder import RunRecorder

# Where an item of each kind keeps its arguments.
_ARGUMENTS = ("arguments", "input", "action", "operation", "queries", "code", "revised_prompt")
# Codex puts these lines before a command's output. They differ on every call, which would hide a repeat.
_HEADER = re.compile(
    r"(?:(?:Chunk ID: |Wall time:? |Original token count: |Total output lines: )[^\n]*\n"
    r"|(?:Exit code: |Process exited with code )(?P<code>-?\d{1,10})\n"
    r"|(?P<running>Process running with session ID \d+\n)){1,8}Output:\n?"
)


def take_message(run: RunRecorder, message: Json, time: Any = None) -> None:
    role, content = message["role"], message.get("content")
    if role == "user":
        run.hear(content, time)
    elif role == "assistant":
        run.begin_turn()
        run.say(content or message.get("refusal"))
        take_calls(run, message, time)
    elif role in ("tool", "function"):
        key = message.get("tool_call_id") or run.next_awaited(message.get("name"))
        # LangChain adds a status.
        run.answer(key, text_of(content), is_error=message.get("status") == "error" or message.get("is_error"))
    elif role not in ("system", "developer"):
        raise Malformed("a role is none of system, developer, user, assistant, tool and function")


def take_calls(run: RunRecorder, message: Json, time: Any = None) -> None:
    legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
    for call in message.get("tool_calls") or legacy:
        body = call.get("custom") or call["function"]
        run.call(call.get("id") or run.steps, body["name"], _arguments(body), time)


def is_item(record: Json) -> bool:
    """Whether it is a call or a result in the Responses API's form."""
    return str(record.get("type")).endswith(("_call", "_call_output", "tool_search_output"))


def take_item(run: RunRecorder, item: Json, time: Any = None) -> None:
    kind, key = str(item.get("type", "message")), item.get("call_id") or item.get("id")
    if kind == "message" and item["role"] == "user":
        run.hear(item["content"], time)
    elif kind == "message" and item["role"] == "assistant":
        run.begin_turn_after_results()
        run.say(item["content"], may_be_final=item.get("phase") != "commentary")
    elif kind.endswith("_call"):
        run.begin_turn_after_results()
        run.call(key, item.get("name") or kind.removesuffix("_call"), _arguments(item), time)
        if not item.get("call_id"):
            # The provider ran it, and no item of output follows.
            result = item.get("error") or item.get("output") or item.get("outputs") or item.get("results") or ""
            run.answer(key, result, is_error=bool(item.get("error")) or item.get("status") == "failed")
    elif kind.endswith("_output"):
        text, exit_code = _output(item.get("output", item.get("tools")))
        run.answer(key, text, exit_code=exit_code, is_error=item.get("status") == "failed" or None)


def _arguments(call: Json) -> Any:
    name = next((name for name in _ARGUMENTS if call.get(name) is not None), None)
    if name is None:
        return {}
    value = decoded(call[name])
    return value if isinstance(value, dict) else {name: value} if value else {}


def _output(output: Any) -> tuple[str, Any]:
    match decoded(output):
        case {"output": str(text), "metadata": {"exit_code": exit_code}}:
            return text, exit_code
        case {"content": str(text), "success": _}:
            return text, None
        case [{"outcome": _}, *_] as commands:
            text = "".join(text_of(each.get("stdout")) + text_of(each.get("stderr")) for each in commands)
            return text, dig(commands, -1, "outcome", "exit_code")
    text = text_of(output)
    if header := _HEADER.match(text):
        return (header["running"] or "") + text[header.end() :], header["code"] and int(header["code"])
    return text, None
