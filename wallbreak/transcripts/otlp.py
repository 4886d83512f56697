"""OpenTelemetry traces in OTLP's JSON encoding. Each agent in each trace is a run."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing

from wallbreak.protocol.runs import Run
from wallbreak.transcripts.content import Json
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import Recorder
from wallbreak.transcripts.spans import Span, Use, understand

# Tempo's exports still use the names from before OTLP 1.0.
_RESOURCES = ("resourceSpans", "batches")
_SCOPES = ("scopeSpans", "instrumentationLibrarySpans")
_DEEPEST = 200


class Otlp(Reader):
    """Spans are exported as they end, with traces mixed. SQLite sorts them in a nameless temporary file."""

    format = "OTLP"
    _spans: sqlite3.Connection | None = None

    @staticmethod
    def recognises(sample: Sequence[Json]) -> bool:
        return any(isinstance(record.get(key), list) for record in sample for key in _RESOURCES)

    def feed(self, record: Json) -> None:
        rows = [
            _row(span)
            for resource in _under(record, _RESOURCES)
            for scope in _under(resource, _SCOPES)
            for span in scope.get("spans") or []
        ]
        if self._spans is None:
            self._spans = sqlite3.connect("")
            self._spans.execute(
                "CREATE TABLE spans (trace, id, parent, start, end, kind, agent, body, UNIQUE (trace, id))"
            )
        # An exporter that retries sends a span twice.
        self._spans.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def close(self) -> Iterator[Run]:
        if self._spans is None:
            return
        with closing(self._spans) as spans:
            self._spans = None
            for (trace,) in spans.execute("SELECT trace FROM spans GROUP BY trace ORDER BY min(start), trace"):
                yield from self._runs_of(spans, trace)

    def _runs_of(self, spans: sqlite3.Connection, trace: str) -> Iterator[Run]:
        query = "SELECT id, parent, start, end, body FROM spans WHERE trace = ? AND body NOT NULL ORDER BY start, rowid"
        main = None
        # When each agent's turn ends. Without the model's spans, calls that overlap are taken as sent together.
        turn_ends: dict[str, float] = {}
        for id, parent, start, end, body in spans.execute(query, (trace,)):
            span = Span.model_validate_json(body)
            agent, inside_tool = _ancestry(spans, trace, parent)
            main = agent if main is None else main
            run = self.agent(id=trace) if agent == main else self.agent(f"/{agent}", f"{trace}/{agent}")
            # A tool's own model calls, and a second instrumentation's span for the same call, are not the agent's.
            if inside_tool:
                continue
            if span.kind == "tool":
                if start >= turn_ends.get(agent, 0):
                    run.begin_turn()
                turn_ends[agent] = max(end, turn_ends.get(agent, 0))
                _take_tool(run, span.calls[0], id, start)
            else:
                turn_ends[agent] = math.inf
                _take_model(run, span, start)
            yield from self.drain()
        yield from super().close()


def _under(holder: Json, keys: tuple[str, ...]) -> list[Json]:
    return next((holder[key] for key in keys if holder.get(key)), [])


def _row(raw: Json) -> tuple[object, ...]:
    span = understand(raw)
    body = span.model_dump_json() if span.kind in ("model", "tool") else None
    ids = str(raw["traceId"]), str(raw["spanId"]), str(raw.get("parentSpanId"))
    start, end = (int(raw.get(key) or 0) / 1e9 for key in ("startTimeUnixNano", "endTimeUnixNano"))
    return *ids, start, end, span.kind, span.agent, body


def _ancestry(spans: sqlite3.Connection, trace: str, parent: str) -> tuple[str, bool]:
    """The nearest agent above a span, and whether a tool's span lies between them."""
    inside_tool = False
    for _ in range(_DEEPEST):
        row = spans.execute(
            "SELECT parent, kind, agent FROM spans WHERE trace = ? AND id = ?", (trace, parent)
        ).fetchone()
        if row is None:
            break
        parent, kind, agent = row
        if kind == "agent":
            return agent, inside_tool
        inside_tool |= kind == "tool"
    return "", inside_tool


def _take_model(run: Recorder, span: Span, time: float) -> None:
    awaited = run.awaited()
    # Two instrumentations can each record one request to the model.
    if span.calls and all(call.id in awaited for call in span.calls) and not span.results:
        return
    for result in span.results:
        run.answer(result.id or next(iter(run.awaited()), None), result.result)
    # Frameworks without a tool role hand back results in the user's.
    if run.is_empty or not (awaited or span.results):
        run.hear(span.heard, time)
    if span.calls and all(run.awaits(call.id) for call in span.calls):
        return
    if span.calls or span.said or not awaited:
        run.begin_turn()
    run.say(span.said)
    for call in span.calls:
        run.call(call.id or run.steps, call.tool, call.args, time)


def _take_tool(run: Recorder, use: Use, span_id: str, time: float) -> None:
    key = use.id if run.awaits(use.id) else next(iter(run.awaited(use.tool)), None)
    if key is None:
        key = use.id or span_id
        # Content is opt-in. Calls whose arguments were not recorded must not all look the same.
        run.call(key, use.tool, {"call": key} if use.args is None else use.args, time)
    run.answer(key, use.result or "", is_error=use.failed)
