"""What one OpenTelemetry span says of an agent, under the GenAI, OpenInference and OpenLLMetry conventions."""

from typing import Any, Literal

from wallbreak.protocol.model import Value
from wallbreak.transcripts.content import Json, decoded, dig, text_of

# Each convention's name for the same thing, the standard's first.
KIND = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
AGENT_NAME = ("gen_ai.agent.name", "agent.name", "traceloop.entity.name")
TOOL_NAME = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name", "ai.toolCall.name")
CALL_ID = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "input.value",
    "traceloop.entity.input",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "ai.toolCall.args",
)
RESULT = (
    "gen_ai.tool.call.result",
    "output.value",
    "traceloop.entity.output",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "ai.toolCall.result",
)
INPUT = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt")
OUTPUT = ("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion")
_CALL_ARGUMENTS = ("arguments", "args", "input")
_RESPONSE = ("response", "result", "content")


class SpanCall(Value):
    """A tool call, with as much of it as one span recorded."""

    id: str | None = None
    tool: str = ""
    args: Any = None
    result: str | None = None
    failed: bool | None = None


class AgentSpan(Value):
    kind: Literal["agent", "model", "tool", "other"]
    agent: str = ""
    """The name of the agent that an agent span is for."""
    heard: str = ""
    """The message in the user's role that a model was answering."""
    results: tuple[SpanCall, ...] = ()
    """The results that a model was answering."""
    said: str = ""
    calls: tuple[SpanCall, ...] = ()
    """What a model asked for, or what a tool span ran."""


def understand(span: Json, attributes: Json) -> AgentSpan:
    """`span` gives the name, the status and the events, as OTLP has them."""
    kind = str(_first(attributes, KIND)).lower()
    if kind in ("invoke_agent", "agent"):
        return AgentSpan(kind="agent", agent=str(_first(attributes, AGENT_NAME) or span.get("name")))
    if kind in ("execute_tool", "tool") or "gen_ai.tool.name" in attributes or "ai.toolCall.name" in attributes:
        use = _tool_use(span, attributes)
        # Google's ADK adds a span that only sums up calls made together.
        return AgentSpan(kind="other") if use.tool == "(merged tools)" else AgentSpan(kind="tool", calls=(use,))
    given, replies = _messages(attributes, INPUT), _messages(attributes, OUTPUT)
    if not (given or replies or kind in ("chat", "generate_content", "text_completion", "llm")):
        return AgentSpan(kind="other")
    # The input repeats the whole conversation. Only what follows the last reply is new.
    replied = (message.get("role") == "assistant" or message.get("type") == "function_call" for message in given)
    start = max((index + 1 for index, is_reply in enumerate(replied) if is_reply), default=0)
    return AgentSpan(
        kind="model",
        heard="\n".join(filter(None, (_text(message) for message in given[start:] if message.get("role") == "user"))),
        results=tuple(result for message in given[start:] for result in _results(message)),
        said=_text(replies[0]) if replies else "",
        calls=tuple(_calls(replies[0])) if replies else (),
    )


def _tool_use(span: Json, attributes: Json) -> SpanCall:
    result = _first(attributes, RESULT)
    failed = dig(span, "status", "code") in (2, "STATUS_CODE_ERROR") or "error.type" in attributes
    match decoded(result):
        case {"content": list(content)} as reply:
            result, failed = content, failed or reply.get("isError") is True
    if failed and not result:
        raised = next(
            (attributes_of(event) for event in span.get("events") or [] if event.get("name") == "exception"), {}
        )
        result = ": ".join(str(raised[key]) for key in ("exception.type", "exception.message") if key in raised)
        result = result or dig(span, "status", "message") or attributes.get("error.type") or ""
    return SpanCall(
        id=_id(_first(attributes, CALL_ID)),
        tool=_first(attributes, TOOL_NAME) or span["name"].removeprefix("execute_tool "),
        args=decoded(_first(attributes, ARGUMENTS)),
        result=None if result is None else text_of(result),
        failed=failed or None,
    )


def _messages(attributes: Json, names: tuple[str, ...]) -> list[Json]:
    for name in names:
        found = decoded(attributes.get(name)) or _indexed(attributes, name)
        if found and isinstance(found, list):
            return [_unprefixed(message, "message.") for message in found if isinstance(message, dict)]
    return []


def _parts(message: Json, *kinds: str) -> list[Json]:
    """Of the GenAI convention, or the blocks of a provider's own message."""
    parts = message.get("parts") or message.get("content")
    return [part for part in parts if dig(part, "type") in kinds] if isinstance(parts, list) else []


def _text(message: Json) -> str:
    content = message.get("content")
    parts = [] if isinstance(content, list) else [content]
    parts += [part.get("content") or part.get("text") for part in _parts(message, "text", "input_text", "output_text")]
    parts += [part.get("message_content.text") for part in _indexed(message, "contents")]
    return "\n".join(text_of(part) for part in parts if part)


def _calls(message: Json) -> list[SpanCall]:
    # LangChain gives a call both as a block and in `tool_calls`.
    calls = [call | (call.get("function") or {}) for call in message.get("tool_calls") or []]
    calls = calls or _parts(message, "tool_call", "tool_use", "function_call")
    calls += [_unprefixed(_unprefixed(call, "tool_call."), "function.") for call in _indexed(message, "tool_calls")]
    return [
        SpanCall(
            id=_id(_first(call, ("call_id", "id"))), tool=call["name"], args=decoded(_first(call, _CALL_ARGUMENTS))
        )
        for call in calls
    ]


def _results(message: Json) -> list[SpanCall]:
    parts = _parts(message, "tool_call_response", "tool_result")
    if message.get("type") == "function_call_output":
        return [SpanCall(id=_id(message.get("call_id")), result=text_of(message.get("output")))]
    # LangChain lists the definitions of tools in this role too.
    if not parts and message.get("role") == "tool" and not dig(message, "content", "function"):
        return [SpanCall(id=_id(message.get("tool_call_id")), result=_text(message) or text_of(message.get("content")))]
    return [
        SpanCall(
            id=_id(_first(part, ("id", "tool_use_id"))),
            result=text_of(_first(part, _RESPONSE)),
            failed=part.get("is_error"),
        )
        for part in parts
    ]


def _id(value: Any) -> str | None:
    return str(value) if value else None


def _first(attributes: Json, names: tuple[str, ...]) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _unprefixed(flat: Json, prefix: str) -> Json:
    return {key.removeprefix(prefix): value for key, value in flat.items()}


def _indexed(flat: Json, name: str) -> list[Json]:
    """The list that was flattened into keys such as "name.0.role"."""
    items: dict[int, Json] = {}
    for key, value in flat.items():
        if key.startswith(f"{name}."):
            index, _, rest = key[len(name) + 1 :].partition(".")
            if index.isdecimal():
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]


def attributes_of(holder: Json, key: str = "attributes") -> Json:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in holder.get(key) or []}


def _value(typed: Json) -> Any:
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values") or []]
    if "kvlistValue" in typed:
        return attributes_of(typed["kvlistValue"], "values")
    return next((value for key, value in typed.items() if key.endswith("Value")), None)
