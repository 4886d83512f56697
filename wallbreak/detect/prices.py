"""Prices a model's usage from the list that comes with genai-prices. It never uses the network."""

from collections.abc import Iterable
from contextlib import suppress

from wallbreak.detect.redact import clip
from wallbreak.protocol.spend import NOTHING, Spend, Usage


def price(usage: Usage) -> Spend:
    """What one call spent. Price calls one by one, since some models charge more for a long prompt."""
    cost = _listed(usage) if usage.cost is None else usage.cost
    return Spend(
        tokens=usage.tokens,
        cached=usage.cache_read_tokens,
        unpriced=usage.tokens if cost is None else 0,
        priced=cost or 0,
        unlisted=clip(usage.model, 100) if cost is None and usage.tokens else "",
    )


def total(usages: Iterable[Usage]) -> Spend:
    return sum(map(price, usages), NOTHING)


def _listed(usage: Usage) -> float | None:
    if not (usage.model and usage.tokens):
        return None
    import genai_prices  # It takes a quarter of a second and 20 MB, which only a process that sees usage should pay.

    counts = genai_prices.Usage(**usage.model_dump(exclude={"model", "provider", "cost"}))
    model = usage.model.removeprefix("models/")
    # A name such as "anthropic/claude-sonnet-4.5" comes from a router, whatever API was used to reach it.
    for provider in (usage.provider or None, *(("openrouter", "litellm") if "/" in model else ())):
        with suppress(LookupError, ValueError):  # The second is for counts that contradict each other.
            # A model that is listed with no price comes out as free.
            return float(genai_prices.calc_price(counts, model, provider_id=provider).total_price) or None
    return None
