"""Export as the standard `OTEL_*` variables describe it. The SDK is slow to import, and is only if they ask for it."""

import os
from importlib.metadata import entry_points
from typing import Any, Literal

from wallbreak.errors import UsageError
from wallbreak.logs import log

Signal = Literal["traces", "metrics"]

_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
"""The name of each protocol's exporter among OpenTelemetry's entry points."""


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
    names = dict.fromkeys(part.strip().lower() for part in named.split(","))
    if unknown := [name for name in names if name not in ("otlp", "console", "none")]:
        raise UsageError(f"{variable} names {unknown[0]!r}. Use otlp, console or none.")
    return [_otlp(signal) if name == "otlp" else _installed(signal, name) for name in names if name != "none"]


def _installed(signal: Signal, name: str) -> Any:
    return entry_points(group=f"opentelemetry_{signal}_exporter")[name].load()


def _otlp(signal: Signal) -> Any:
    protocol = _otlp_setting(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _OTLP:
        raise UsageError(
            f"The OTLP protocol is {protocol!r}. Set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or grpc."
        )
    try:
        return _installed(signal, _OTLP[protocol])
    except (KeyError, ImportError):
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
