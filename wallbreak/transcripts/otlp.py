"""OpenTelemetry traces in OTLP's JSON encoding."""

from collections.abc import Iterator

from wallbreak.transcripts import conventions
from wallbreak.transcripts.content import Json, dig, list_under
from wallbreak.transcripts.traces import PlacedSpan, TraceReader

# Tempo's exports still use the names from before OTLP 1.0.
_RESOURCES = ("resourceSpans", "batches")
_SCOPES = ("scopeSpans", "instrumentationLibrarySpans")


class Otlp(TraceReader):
    format = "OTLP"

    @staticmethod
    def recognises(record: Json) -> bool:
        return list_under(record, *_RESOURCES) is not None

    def rows(self, record: Json) -> Iterator[PlacedSpan]:
        for group in (group for resource in _under(record, _RESOURCES) for group in _under(resource, _SCOPES)):
            for raw in group.get("spans") or []:
                yield PlacedSpan(
                    trace=str(raw["traceId"]),
                    id=str(raw["spanId"]),
                    parent=str(raw.get("parentSpanId")),
                    scope=str(dig(group, "scope", "name") or dig(group, "instrumentationLibrary", "name")),
                    start=int(raw.get("startTimeUnixNano") or 0) / 1e9,
                    end=int(raw.get("endTimeUnixNano") or 0) / 1e9,
                    span=conventions.understand(raw, conventions.attributes_of(raw)),
                )


def _under(holder: Json, keys: tuple[str, ...]) -> list[Json]:
    return next((holder[key] for key in keys if holder.get(key)), [])
