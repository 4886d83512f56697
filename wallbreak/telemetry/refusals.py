"""Tells a collector that refuses spans from one that is down. Exporters say which only in their logs."""

import logging
import re
from collections.abc import Sequence
from contextvars import ContextVar

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from wallbreak.logs import log

_REFUSAL = re.compile(
    r"code: (?:StatusCode\.)?((?!408|429)4\d\d\b|INVALID_ARGUMENT|UNAUTHENTICATED|PERMISSION_DENIED|UNIMPLEMENTED)"
)
_GRPC_LOGGER = "opentelemetry.exporter.otlp.proto.grpc.exporter"

_refusals: ContextVar[list[str]] = ContextVar("wallbreak_refusals")


class DroppingRefused(SpanExporter):
    """Fails only if sending again could help. Spans that the collector refuses are dropped, with an error logged."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter
        for name in (type(exporter).__module__, _GRPC_LOGGER):
            logging.getLogger(name).addFilter(_overhear)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        refusals: list[str] = []
        _refusals.set(refusals)
        result = self._exporter.export(spans)
        if result is SpanExportResult.SUCCESS or not refusals:
            return result
        fix = "Check OTEL_EXPORTER_OTLP_ENDPOINT and OTEL_EXPORTER_OTLP_HEADERS."
        log().error("the collector refused spans, which are dropped", status=refusals[-1], spans=len(spans), fix=fix)
        return SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        self._exporter.shutdown()


def _overhear(record: logging.LogRecord) -> bool:
    if refusal := _REFUSAL.search(record.getMessage()):
        _refusals.get([]).append(refusal[1])
    return True
