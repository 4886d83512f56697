"""What is said about spending and budgets."""

from wallbreak.protocol.spend import Spend


def tokens(count: float) -> str:
    """Such as "950", "12.3k" or "4.2M"."""
    size, unit = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= pair[0] * 0.9995), (1, ""))
    return f"{count / size:.3g}{unit}" if count < 1e12 else f"{count:,.0f}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${max(amount, 0.0001):.4f}"


def cost(spend: Spend) -> str:
    """Such as "$1.20", "at least $1.20" or "unknown"."""
    if spend.cost is not None:
        return dollars(spend.cost)
    return f"at least {dollars(spend.priced)}" if spend.priced else "unknown"


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} h"


def spent(spend: Spend) -> str:
    """Such as "1.2M tokens (900k cached), $1.84, 40 steps, 12 min". Empty if nothing is known."""
    cached = f" ({tokens(spend.cached)} cached)" if spend.cached else ""
    parts = (
        spend.tokens and f"{tokens(spend.tokens)} tokens{cached}",
        cost(spend) if spend.priced or spend.cost is not None else spend.tokens and "cost unknown",
        spend.steps and f"{spend.steps:,} step{'s' * (spend.steps != 1)}",
        spend.seconds >= 1 and duration(spend.seconds),
    )
    return ", ".join(part for part in parts if isinstance(part, str))
