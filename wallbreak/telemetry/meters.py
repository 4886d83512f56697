"""The counters and histograms, as a table of the events that move them."""

from typing import NamedTuple

from opentelemetry import metrics

from wallbreak.protocol import spans
from wallbreak.protocol.spans import Attributes

NOTIFIED = "notification"
"""An event that has no span."""

# From an inverse that takes a moment to a question that waits over a weekend. The SDK's own suit milliseconds.
_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600, 72 * 3600)


class Instruments(NamedTuple):
    counter: str
    histogram: str
    """Of the event's length."""
    by: tuple[str, ...]
    """Attributes with few values. An id would make a time series of each wall."""


ROWS = {
    spans.TRIGGERED: Instruments("walls.triggered", "", ("trigger", "lane", "surface")),
    spans.RESOLVED: Instruments(
        "walls.resolved", "wall.duration", ("trigger", "lane", "surface", "tier", "outcome", "stepped_in")
    ),
    **dict.fromkeys(spans.STAGES.values(), Instruments("", "wall.stage.duration", ("stage", "trigger", "lane"))),
    spans.QUESTION: Instruments("walls.escalated", "", ("stage", "trigger", "lane", "tier")),
    spans.ANNOUNCED: Instruments("breaks.announced", "", ("severity", "lane")),
    spans.ACK: Instruments("", "break.ack.duration", ("severity", "proposal")),
    spans.ENDED: Instruments("breaks.ended", "break.duration", ("severity", "lane", "outcome")),
    spans.INVERSE: Instruments("inverses", "inverse.duration", ("inverse", "outcome")),
    NOTIFIED: Instruments("notifications", "", ("route", "outcome")),
}


def wanted() -> bool:
    """Whether a provider has been set. Those of the API's own package take nothing."""
    return not type(metrics.get_meter_provider()).__module__.startswith("opentelemetry.metrics")


def record(event: str, attributes: Attributes, seconds: float = 0) -> None:
    # Until a provider is set, the API keeps every meter and instrument that it is asked for.
    if (row := ROWS.get(event)) is None or not wanted():
        return
    meter = metrics.get_meter("wallbreak")
    by = {key: attributes[key] for name in row.by if (key := f"wallbreak.{name}") in attributes}
    if row.counter:
        meter.create_counter(f"wallbreak.{row.counter}").add(1, by)
    if row.histogram:
        name = f"wallbreak.{row.histogram}"
        meter.create_histogram(name, "s", explicit_bucket_boundaries_advisory=_SECONDS).record(seconds, by)
