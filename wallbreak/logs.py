"""Wallbreak's logger, and the trace that its lines and messages belong to."""

import logging
import sys
from typing import Any

import structlog


def log(**context: Any) -> Any:
    """Goes through structlog if the program has configured it, and otherwise through `logging`: an unconfigured
    structlog prints everything to standard output, which may be the program's data."""
    if current := traceparent():
        _, trace_id, span_id, _ = current.split("-")
        context |= {"trace_id": trace_id, "span_id": span_id}
    if structlog.is_configured():
        return structlog.get_logger("wallbreak", **context)
    render = structlog.processors.LogfmtRenderer(key_order=["event"])
    return structlog.wrap_logger(logging.getLogger("wallbreak"), [render], structlog.stdlib.BoundLogger, **context)


def traceparent() -> str:
    """The current span in W3C's form, or nothing. A process that has not imported OpenTelemetry has none."""
    current = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if current is None or not (span := current().get_span_context()).is_valid:
        return ""
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"
