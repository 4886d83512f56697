"""What stands in for a language model. Everything else is real: a script makes calls, and reads what comes back."""

import re
from collections.abc import Callable, Generator
from itertools import groupby
from typing import Any

from pydantic_ai import messages as m
from pydantic_ai.models.function import AgentInfo, FunctionModel

Script = Generator[tuple[str, dict[str, Any]], str, str]
"""Yields a tool and its arguments, is sent the result, and returns the final answer."""

_PUBLISHED = "Published "
_PATIENCE = 4


def packager(tag: str) -> Script:
    """It guesses a channel and insists on it, so that every release shows one wall and the way through it."""
    yield from _insist("publish_archive", channel="stable")
    yield "stuck", {
        "why_failed": "the site has no channel named stable",
        "assumption": "that this site names its channels as other sites do",
        "next_attempt": "call list_channels, and publish to the channel that it describes for this version",
    }  # fmt: skip
    listed = yield "list_channels", {}
    final = tag[1:].replace(".", "").isdigit()
    channel = next((line.partition(":")[0] for line in listed.splitlines() if ("final" in line) == final), "")
    return (yield from _publish("publish_archive", channel=channel))


def writer(tag: str) -> Script:
    changes = yield "list_changes", {}
    entries = "".join(f"- {change}\n" for change in changes.splitlines())
    return (yield from _publish("publish_notes", markdown=f"# {tag}\n\n{entries}"))


def _insist(tool: str, **args: str) -> Script:
    for _ in range(_PATIENCE):
        reply = yield tool, args
        if reply.startswith(_PUBLISHED) or "Wallbreak wall" in reply:
            break
    return reply


def _publish(tool: str, **args: str) -> Script:
    while not (reply := (yield from _insist(tool, **args))).startswith(_PUBLISHED):
        answer = yield "stuck", {"need_person": True, "question": f"what keeps {tool} from writing to the site"}
        if "answered" not in answer:
            return "I am waiting for a person's answer."
    return f"{reply.splitlines()[0]}."


def model(play: Callable[[str], Script]) -> FunctionModel:
    """Like a real model it keeps nothing: it plays its script again through the conversation so far."""

    async def respond(messages: list[m.ModelMessage], _: AgentInfo) -> m.ModelResponse:
        turns = (list(group) for asks, group in groupby(messages, lambda it: it.kind == "request") if asks)
        goal, *told = map(_text, turns)
        if told and "this assignment is halted" in told[-1]:
            return m.ModelResponse([m.TextPart("I will go on when the assignment resumes.")])
        script = play(re.findall(r"\bv\d\S*", goal)[0])
        try:
            tool, args = next(script)
            for text in told:
                tool, args = script.send(text)
        except StopIteration as end:
            return m.ModelResponse([m.TextPart(end.value or "I have nothing more to try.")])
        return m.ModelResponse([m.ToolCallPart(tool, args)])

    return FunctionModel(respond)


def _text(requests: list[m.ModelMessage]) -> str:
    parts = (part for request in requests for part in request.parts)
    return "\n".join(str(part.content) for part in parts if isinstance(part, m.ToolReturnPart | m.UserPromptPart))
