"""What stands in for a language model. Everything else is real: a script makes calls, and reads what comes back."""

from collections.abc import Generator
from typing import Any

from pydantic_ai import messages as m
from pydantic_ai.models.function import AgentInfo, FunctionModel

from workflows.release import Release

Script = Generator[tuple[str, dict[str, Any]], str, str]
"""Yields a tool and its arguments, is sent the result, and returns the final answer."""

_PUBLISHED = "Published "
_PATIENCE = 4


def packager(release: Release, prompt: str) -> Script:
    """It guesses a channel and insists on it, so that every release shows one wall and the way through it.

    An attempt that a BREAK has cut short starts again, and its prompt says how far it had got.
    """
    if "Wallbreak wall" not in prompt:
        yield from _insist("publish_archive", channel="stable")
    if "The gate is open" not in prompt:
        yield "stuck", {
            "why_failed": "the site has no channel named stable",
            "assumption": "that this site names its channels as other sites do",
            "next_attempt": "call list_channels, and publish to the channel that it describes for this version",
        }  # fmt: skip
    listed = yield "list_channels", {}
    final = release.version.replace(".", "").isdigit()
    channel = next((line.partition(":")[0] for line in listed.splitlines() if ("final" in line) == final), "")
    return (yield from _publish("publish_archive", channel=channel))


def writer(release: Release) -> Script:
    changes = yield "list_changes", {}
    entries = "".join(f"- {change}\n" for change in changes.splitlines())
    return (yield from _publish("publish_notes", markdown=f"# {release.tag}\n\n{entries}"))


def _insist(tool: str, **args: str) -> Script:
    for _ in range(_PATIENCE):
        reply = yield tool, args
        if reply.startswith(_PUBLISHED) or "Wallbreak wall" in reply:
            break
    return reply


def _publish(tool: str, **args: str) -> Script:
    reply = yield from _insist(tool, **args)
    if reply.startswith(_PUBLISHED):
        return f"{reply.splitlines()[0]}."
    yield "stuck", {"need_person": True, "question": f"what keeps {tool} from writing to the site"}
    return "I am waiting for a person's answer."


def model(script: Script) -> FunctionModel:
    async def respond(messages: list[m.ModelMessage], _: AgentInfo) -> m.ModelResponse:
        turns = [index for index, message in enumerate(messages) if isinstance(message, m.ModelResponse)]
        told = _text(messages[turns[-1] + 1 :]) if turns else ""
        if "this assignment is halted" in told:
            return m.ModelResponse([m.TextPart("I will go on when the assignment resumes.")])
        try:
            tool, args = script.send(told) if turns else next(script)
        except StopIteration as end:
            return m.ModelResponse([m.TextPart(end.value or "I have nothing more to try.")])
        return m.ModelResponse([m.ToolCallPart(tool, args)])

    return FunctionModel(respond)


def _text(requests: list[m.ModelMessage]) -> str:
    parts = (part for request in requests for part in request.parts)
    return "\n".join(str(part.content) for part in parts if isinstance(part, m.ToolReturnPart | m.UserPromptPart))
