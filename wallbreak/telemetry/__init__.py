"""Spans and logs. As a library Wallbreak uses whatever the host has set up; only its own programs configure them."""

import hashlib
import logging
import os
import sys
from contextvars import ContextVar

import structlog
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wallbreak.protocol.spans import Span

_FLUSH_MS = 10_000
_key: ContextVar[str | None] = ContextVar("wallbreak_span_key", default=None)


class _KeyedIds(RandomIdGenerator):
    """Gives a span that is emitted again, after a crash, the ids that it had the first time."""

    def generate_trace_id(self) -> int:
        return _hashed(key, 16) if (key := _key.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return _hashed(key, 8) if (key := _key.get()) else super().generate_span_id()


def _hashed(key: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=size).digest())


def emit(span: Span) -> str:
    """Exports a span before returning, since a crash would lose a queued one. Returns its traceparent."""
    propagator, carrier = TraceContextTextMapPropagator(), dict[str, str]()
    parent = propagator.extract({"traceparent": span.parent}, Context())
    token = _key.set(span.key)
    try:
        tracer = trace.get_tracer("wallbreak")
        started = tracer.start_span(span.name, parent, attributes=span.attributes, start_time=int(span.start * 1e9))
    finally:
        _key.reset(token)
    started.end(int(span.end * 1e9))
    if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        flush(_FLUSH_MS)
    propagator.inject(carrier, trace.set_span_in_context(started))
    return carrier.get("traceparent", "")


def configure_spans() -> None:
    """Exports spans by OTLP if `OTEL_*` names a place."""
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "otlp" if any(map(os.environ.get, endpoints)) else "none")
    if "otlp" in exporter.split(","):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        named = os.environ.get("OTEL_SERVICE_NAME") or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        resource = Resource.create({} if named else {"service.name": "wallbreak"})
        provider = TracerProvider(resource=resource, id_generator=_KeyedIds())
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(provider)


def configure_logs(level: int = logging.INFO) -> None:
    """To standard error, as JSON unless that is a terminal."""
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
