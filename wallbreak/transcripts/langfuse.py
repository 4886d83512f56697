"""Langfuse's exports: a trace with its observations, as its pages and its API give it, or observations alone."""

from collections.abc import Iterator
from typing import Any

from wallbreak.transcripts import conventions
from wallbreak.transcripts.content import Json, decoded, dig, seconds
from wallbreak.transcripts.traces import PlacedSpan, TraceReader

# The API's lists are under "data". Files that Langfuse writes to blob storage have their keys in snake case.
_HOLDERS = (("observations",), ("trace", "observations"), ("data",))
_KINDS = {"TOOL": "tool", "AGENT": "agent", "GENERATION": "llm"}


class Langfuse(TraceReader):
    format = "Langfuse"

    @staticmethod
    def recognises(record: Json) -> bool:
        return _is_observation(_observations(record)[0])

    def rows(self, record: Json) -> Iterator[PlacedSpan]:
        for given in filter(_is_observation, _observations(record)):
            observation = {key.replace("_", "").lower(): value for key, value in given.items()}
            metadata = _unwrapped(observation.get("metadata"))
            start = seconds(observation["starttime"]) or 0
            yield PlacedSpan(
                trace=str(observation["traceid"]),
                id=str(observation["id"]),
                parent=str(observation.get("parentobservationid")),
                scope=str(dig(metadata, "scope", "name")),
                start=start,
                end=seconds(observation.get("endtime")) or start,
                span=_understand(observation, metadata),
            )


def _observations(record: Json) -> list[Any]:
    return next((found for path in _HOLDERS if isinstance(found := dig(record, *path), list) and found), [record])


def _is_observation(item: Any) -> bool:
    keys = item.keys() if isinstance(item, dict) else set()
    return {"traceId", "startTime", "type"} <= keys or {"trace_id", "start_time", "type"} <= keys


def _understand(observation: Json, metadata: Any) -> conventions.AgentSpan:
    """An observation that came from OpenTelemetry keeps most of its attributes. The rest are made from its fields."""
    name, given, output = observation.get("name"), *(_unwrapped(observation.get(key)) for key in ("input", "output"))
    attributes = dict(_unwrapped(dig(metadata, "attributes")) or {})
    kind = _KINDS.get(observation["type"], "other")
    if kind == "agent" and dig(metadata, "langgraph_node"):  # One node of an agent's graph.
        kind = "other"
    made: Json = {"traceloop.span.kind": kind}
    if kind == "llm":
        made |= {"gen_ai.prompt": dig(given, "messages") or given, "gen_ai.completion": _replies(output)}
    else:
        is_message = dig(output, "type") == "tool"  # LangChain's.
        made |= {
            "ai.toolCall.id": dig(output, "tool_call_id"),
            "ai.toolCall.args": given["kwargs"] if dig(given, "args") == [] and "kwargs" in given else given,
            "ai.toolCall.result": output.get("content") if is_message else output,
        }
    failed = observation.get("level") == "ERROR" or dig(output, "status") == "error"
    status = {"code": 2 if failed else 0, "message": observation.get("statusmessage")}
    return conventions.understand({"name": name or "", "status": status}, made | attributes)


def _replies(output: Any) -> list[Any]:
    reply = dig(output, "choices", 0, "message") or dig(output, "output") or output
    if isinstance(reply, list) and not dig(reply, 0, "role"):
        return [{"content": reply}]  # Blocks or items, with no message around them.
    return reply if isinstance(reply, list) else [{"content": reply} if isinstance(reply, str) else reply]


def _unwrapped(value: Any) -> Any:
    """A field may be a value, its JSON, or the JSON of its JSON."""
    if isinstance(value, str) and value.startswith('"') and isinstance(inner := decoded(f"[{value}]"), list):
        value = inner[0] if len(inner) == 1 else value
    return decoded(value)
