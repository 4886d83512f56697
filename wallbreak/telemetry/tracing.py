"""Turns described spans into real ones, through the global provider."""

import copy
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Tracer
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wallbreak.logs import log, traceparent
from wallbreak.protocol import spans
from wallbreak.protocol.spans import Attributes, Emitted, Span, Spans
from wallbreak.protocol.undo import UndoEntry
from wallbreak.telemetry import meters

CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_LOGGED = (spans.TRIGGERED, spans.RESOLVED, spans.ANNOUNCED, spans.ENDED)
_FLUSH_MS = 10_000

_held: ContextVar[dict[SpanExporter, list[ReadableSpan]] | None] = ContextVar("wallbreak_held_spans", default=None)


class Acknowledged(BatchSpanProcessor):
    """Leaves the export of described spans to `emit`. The SDK's queue drops a batch that fails, and tells nobody."""

    def __init__(self, exporter: SpanExporter) -> None:
        super().__init__(exporter)
        self._exporter = exporter

    def on_end(self, span: ReadableSpan) -> None:
        if (held := _held.get()) is None:
            super().on_end(span)
        elif span.context and span.context.trace_flags.sampled:
            held.setdefault(self._exporter, []).append(span)


class _KeyedIds(IdGenerator):
    """Gives a span that is emitted again, after a crash, the ids that it had the first time."""

    def __init__(self, key: str) -> None:
        self._hash = hashlib.blake2b(key.encode(), digest_size=24).digest()

    def generate_trace_id(self) -> int:
        return int.from_bytes(self._hash[:16])

    def generate_span_id(self) -> int:
        return int.from_bytes(self._hash[16:])


def emit(batch: Spans) -> Emitted:
    """Logs, counts and exports. It blocks until they have left, since a crash would lose what is queued."""
    parent = batch.parent
    held: dict[SpanExporter, list[ReadableSpan]] = {}
    token = _held.set(held)
    try:
        for span in batch.spans:
            first = span.name == spans.TRIGGERED
            with trace.use_span(started := _start(span, span.parent if first else parent)):
                parent = traceparent() if first else parent or traceparent()
                if not batch.again:
                    _note(span)
            started.end(_nanoseconds(max(span.start, span.end)))
    finally:
        _held.reset(token)
    results = [exporter.export(ended) for exporter, ended in held.items()]
    if not held and parent and (flush := getattr(trace.get_tracer_provider(), "force_flush", None)):
        flush(_FLUSH_MS)
    return Emitted(
        traceparent=parent, wanted=bool(parent) or meters.wanted(), unsent=SpanExportResult.FAILURE in results
    )


@contextmanager
def under(traceparent: str) -> Iterator[None]:
    """Makes that span the current one for the block, or else none."""
    token = context.attach(trace.set_span_in_context(trace.get_current_span(_under(traceparent))))
    try:
        yield
    finally:
        context.detach(token)


@contextmanager
def inverting(entry: UndoEntry, parent: str) -> Iterator[Attributes]:
    """The span of one try of an inverse. The block adds the outcome. No rollback waits for its export."""
    attributes, began = spans.inverse(entry) | {"wallbreak.outcome": "failed"}, time.monotonic()
    with trace.get_tracer("wallbreak").start_as_current_span(
        spans.INVERSE, _under(parent) if parent else None, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield attributes
        finally:
            span.set_attributes(attributes)
            if "error.type" in attributes:
                span.set_status(trace.StatusCode.ERROR)
            meters.record(spans.INVERSE, attributes, time.monotonic() - began)
            log().info("inverse ran", **_fields(attributes))


def _start(span: Span, parent: str) -> trace.Span:
    tracer = trace.get_tracer("wallbreak")
    if isinstance(tracer, Tracer):
        tracer = copy.copy(tracer)  # The host's own spans keep their random ids.
        tracer.id_generator = _KeyedIds(span.key)
    caller = trace.get_current_span(_under(span.link)).get_span_context()
    shown = os.environ.get(CONTENT, "").strip().lower() in ("true", "span_only", "span_and_event")
    return tracer.start_span(
        span.name,
        _under(parent),
        attributes={**span.attributes, **(span.content if shown else {})},
        links=[trace.Link(caller)] if caller.is_valid else [],
        start_time=_nanoseconds(span.start),
    )


def _note(span: Span) -> None:
    meters.record(span.name, span.attributes, max(span.end - span.start, 0))
    if span.name in _LOGGED:
        log().info(span.name, **_fields(span.attributes))


def _fields(attributes: Attributes) -> Attributes:
    ours = (name for name in attributes if name.startswith("wallbreak."))
    return {name.removeprefix("wallbreak."): attributes[name] for name in ours}


def _under(traceparent: str) -> Context:
    return TraceContextTextMapPropagator().extract({"traceparent": traceparent}, Context())


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
