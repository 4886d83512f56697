"""Turns the spans of traces into runs: one for each agent in each trace."""

import math
import sqlite3
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple, TypeVar

from wallbreak.protocol.runs import Run
from wallbreak.transcripts.content import Json
from wallbreak.transcripts.conventions import AgentSpan, SpanCall
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

_Part = TypeVar("_Part", AgentSpan, SpanCall)

_DEEPEST = 200
_OVERLAPPING = 64
"""Spans among which a second instrumentation's is looked for."""
_SCHEMA = "CREATE TABLE spans (trace, id, parent, scope, start, end, kind, agent, body, UNIQUE (trace, id))"
_STEPS = "SELECT id, parent, scope, start, end, body FROM spans WHERE trace = ? AND body NOT NULL ORDER BY start, rowid"


class PlacedSpan(NamedTuple):
    trace: str
    id: str
    parent: str
    scope: str
    """The instrumentation that recorded it."""
    start: float
    end: float
    span: AgentSpan


class TraceReader(Reader):
    """Reads traces. Spans are exported as they end, with traces mixed, so SQLite sorts them in a temporary file."""

    _spans: sqlite3.Connection | None = None

    @abstractmethod
    def rows(self, record: Json) -> Iterator[PlacedSpan]:
        """The spans in a record."""

    def feed(self, record: Json) -> None:
        rows = [(*row[:-1], *_columns(row.span)) for row in self.rows(record)]
        if self._spans is None:
            self._spans = sqlite3.connect("")
            self._spans.execute(_SCHEMA)
        # An exporter that retries sends a span twice.
        self._spans.executemany("INSERT OR IGNORE INTO spans VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def close(self) -> Iterator[Run]:
        if self._spans is None:
            return
        with closing(self._spans) as spans:
            self._spans = None
            for (trace,) in spans.execute("SELECT trace FROM spans GROUP BY trace ORDER BY min(start), trace"):
                yield from self._runs_of(spans, trace)

    def _runs_of(self, spans: sqlite3.Connection, trace: str) -> Iterator[Run]:
        main = None
        # When each agent's turn ends. Without the model's spans, calls that overlap are taken as sent together.
        turn_ends: dict[str, float] = {}
        for row in _merged(spans, trace):
            agent, inside_tool = _ancestry(spans, trace, row.parent)
            main = agent if main is None else main
            run = self.agent(id=trace) if agent == main else self.agent(f"/{agent}", f"{trace}/{agent}")
            if inside_tool:  # A tool's own calls are not the agent's.
                continue
            if row.span.kind == "tool":
                if row.start >= turn_ends.get(agent, 0):
                    run.begin_turn()
                turn_ends[agent] = max(row.end, turn_ends.get(agent, 0))
                _take_tool(run, row.span.calls[0], row.id, row.start)
            else:
                turn_ends[agent] = math.inf
                _take_model(run, row.span, row.start)
            yield from self.drain()
        yield from super().close()


def _columns(span: AgentSpan) -> tuple[str | None, ...]:
    body = span.model_dump_json() if span.kind in ("model", "tool") else None
    return span.kind, span.agent, body


def _merged(spans: sqlite3.Connection, trace: str) -> Iterator[PlacedSpan]:
    """The model's and the tools' spans in order. What two instrumentations recorded at one time comes once."""
    steps = (
        PlacedSpan(trace, id, parent, scope, start, end, AgentSpan.model_validate_json(body))
        for id, parent, scope, start, end, body in spans.execute(_STEPS, (trace,))
    )
    waiting: list[tuple[PlacedSpan, set[str]]] = []
    for row in steps:
        while waiting and (waiting[0][0].end < row.start or len(waiting) > _OVERLAPPING):
            yield waiting.pop(0)[0]
        twins = [at for at, (first, scopes) in enumerate(waiting) if _are_twins(first, scopes, row)]
        if not twins:
            waiting.append((row._replace(end=max(row.start, row.end)), {row.scope}))
            continue
        at = max(twins, key=lambda at: _likeness(waiting[at][0].span, row.span))
        first, scopes = waiting[at]
        calls = tuple(map(_filled, first.span.calls, row.span.calls))
        # Each instrumentation may have a tree of its own. The same one must win throughout, or the run would split.
        nested = _ancestry(spans, trace, row.parent)[1]
        parent = row.parent if row.scope < min(scopes) and not nested else first.parent
        span = _filled(first.span, row.span).but(calls=calls)
        waiting[at] = first._replace(parent=parent, span=span), scopes | {row.scope}
    yield from (row for row, _ in waiting)


def _are_twins(first: PlacedSpan, scopes: set[str], later: PlacedSpan) -> bool:
    one, other = first.span, later.span
    alike = one.kind == other.kind and [call.tool for call in one.calls] == [call.tool for call in other.calls]
    return alike and later.start <= first.end and (later.scope not in scopes or _likeness(one, other)[0])


def _likeness(one: AgentSpan, other: AgentSpan) -> tuple[bool, bool]:
    """Whether their calls have the same ids, and the same arguments."""
    pairs = list(zip(one.calls, other.calls, strict=True))
    return any(a.id and a.id == b.id for a, b in pairs), all(a.args == b.args for a, b in pairs)


def _filled(first: _Part, twin: _Part) -> _Part:
    return first.but(**{name: value for name, value in twin if not getattr(first, name)})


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


def _take_model(run: RunRecorder, span: AgentSpan, time: float) -> None:
    awaited = run.awaited()
    # Two instrumentations can each record one request to the model.
    if span.calls and all(call.id in awaited for call in span.calls) and not span.results:
        return
    for result in span.results:
        run.answer(result.id or run.next_awaited(), result.result, is_error=result.failed)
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


def _take_tool(run: RunRecorder, use: SpanCall, span_id: str, time: float) -> None:
    key = use.id if run.awaits(use.id) else run.next_awaited(use.tool)
    if key is None:
        key = use.id or span_id
        # Content is opt-in. Calls whose arguments were not recorded must not all look the same.
        run.call(key, use.tool, {"call": key} if use.args is None else use.args, time)
    run.answer(key, use.result or "", is_error=use.failed)
