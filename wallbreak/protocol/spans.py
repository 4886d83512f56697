"""Spans as workflows describe them. An activity emits each one, so a replay emits nothing."""

from wallbreak.protocol.model import Value
from wallbreak.protocol.wall import Wall

Attribute = str | int | float | bool


class Span(Value):
    name: str
    key: str
    """Names this one occurrence. The span's ids come from it, so a span that is sent twice is still one span."""
    parent: str = ""
    """A W3C traceparent."""
    start: float
    end: float
    attributes: dict[str, Attribute]


class Emitted(Value):
    traceparent: str = ""


def triggered(wall: Wall) -> Span:
    return _of(wall, "wall_break_triggered", wall.opened_at)


def resolved(wall: Wall, parent: str) -> Span:
    """Covers the wall's whole life, however it ended."""
    return _of(wall, "wall_break_resolved", wall.closed_at or wall.opened_at).but(parent=parent)


def _of(wall: Wall, name: str, end: float) -> Span:
    attributes: dict[str, Attribute] = {
        "wallbreak.assignment": wall.assignment,
        "wallbreak.wall": wall.id,
        "wallbreak.trigger": wall.trigger,
        "wallbreak.tier": wall.tier,
        "wallbreak.outcome": wall.outcome or "open",
        "wallbreak.attempts": len(wall.retries),
        "gen_ai.conversation.id": wall.assignment,
    }
    if wall.failure:
        attributes["gen_ai.tool.name"] = wall.failure.tool
    return Span(
        name=name, key=f"{wall.id}/{wall.opened_at}/{name}", start=wall.opened_at, end=end, attributes=attributes
    )
