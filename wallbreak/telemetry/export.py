"""Export as the standard `OTEL_*` variables describe it. The SDK is slow to import, and is only if they ask for it."""

import os
from importlib import import_module
from typing import Any, Literal

from wallbreak.errors import UsageError
from wallbreak.logs import log

Signal = Literal["traces", "metrics"]

_PACKAGES = {
    "http/protobuf": "opentelemetry.exporter.otlp.proto.http",
    "grpc": "opentelemetry.exporter.otlp.proto.grpc",
}
_OTLP = {"traces": ("trace_exporter", "OTLPSpanExporter"), "metrics": ("metric_exporter", "OTLPMetricExporter")}
_CONSOLE = {
    "traces": ("opentelemetry.sdk.trace.export", "ConsoleSpanExporter"),
    "metrics": ("opentelemetry.sdk.metrics.export", "ConsoleMetricExporter"),
}


def configure_export() -> None:
    """Sets the global providers. What cannot be exported is logged as an error: supervision goes on without it."""
    for signal, install in (("traces", _install_traces), ("metrics", _install_metrics)):
        try:
            if exporters := [exporter() for exporter in _exporters(signal)]:  # type: ignore[arg-type]
                install(exporters)
        except Exception as error:  # The SDK has no one type for a bad variable.
            log().error(f"{signal} are not exported", cause=str(error))


def export_problems() -> list[str]:
    """Why what this environment asks for would not be exported."""
    problems = []
    for signal in ("traces", "metrics"):
        try:
            _exporters(signal)
        except UsageError as error:
            problems.append(f"No {signal} are exported. {error}")
    return problems


def _exporters(signal: Signal) -> list[Any]:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    variable = f"OTEL_{signal.upper()}_EXPORTER"
    named = os.environ.get(variable) or ("otlp" if _otlp_setting(signal, "ENDPOINT") else "none")
    found = []
    for name in dict.fromkeys(part.strip().lower() for part in named.split(",")):
        if name == "otlp":
            found.append(_otlp(signal))
        elif name == "console":
            module, exporter = _CONSOLE[signal]
            found.append(getattr(import_module(module), exporter))
        elif name != "none":
            raise UsageError(f"{variable} names {name!r}. Use otlp, console or none.")
    return found


def _otlp(signal: Signal) -> Any:
    protocol = _otlp_setting(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _PACKAGES:
        raise UsageError(
            f"The OTLP protocol is {protocol!r}. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or grpc."
        )
    module, exporter = _OTLP[signal]
    try:
        return getattr(import_module(f"{_PACKAGES[protocol]}.{module}"), exporter)
    except ImportError:
        raise UsageError(
            "OTLP over gRPC needs Wallbreak's grpc extra. Install it, or set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
        ) from None


def _otlp_setting(signal: Signal, name: str) -> str:
    variables = (f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", f"OTEL_EXPORTER_OTLP_{name}")
    return next(filter(None, map(os.environ.get, variables)), "").strip()


def _install_traces(exporters: list[Any]) -> None:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    from wallbreak.telemetry.refusals import DroppingRefused
    from wallbreak.telemetry.tracing import Acknowledged

    provider = TracerProvider(resource=_resource())
    for exporter in exporters:
        provider.add_span_processor(Acknowledged(DroppingRefused(exporter)))
    trace.set_tracer_provider(provider)


def _install_metrics(exporters: list[Any]) -> None:
    from opentelemetry import metrics
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    readers = [PeriodicExportingMetricReader(exporter) for exporter in exporters]
    metrics.set_meter_provider(MeterProvider(readers, _resource()))


def _resource() -> Any:
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    named = OTELResourceDetector().detect().attributes.get("service.name")
    return Resource.create({} if named else {"service.name": "wallbreak"})
