"""What is said about spending and budgets."""

from collections.abc import Callable, Sequence

from wallbreak.protocol.digest import Digest
from wallbreak.protocol.questions import Answer
from wallbreak.protocol.spend import Budget, Measure, Spend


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


NO_USAGE = (
    "This assignment has a budget of tokens or cost, but nothing has reported what its model uses, so that budget "
    "cannot stop it. A budget of steps or time can."
)
LIFTED = "A person has changed Wallbreak's policy, so the budget no longer holds the work. Go on."
WHEN_NEAR = {
    True: "At the limit a person is asked for more, and your work is kept. Cut no corners, and do not stop early.",
    False: "Cut no corners, and do not stop early.",
}
"""By whether the budget is enforced."""

_AMOUNTS: dict[Measure, Callable[[float], str]] = {
    Measure.TOKENS: lambda count: f"{tokens(count)} tokens",
    Measure.COST: dollars,
    Measure.STEPS: lambda count: f"{count:,.0f} step{'s' * (count != 1)}",
    Measure.TIME: duration,
}


def no_price(model: str) -> str:
    return (
        f"This assignment has a budget of cost, but the price of {model or 'a model that it uses'} is unknown, so "
        "those calls do not count toward it. A budget of tokens counts them, and a newer genai-prices may list it."
    )


def near(measures: Sequence[Measure], budget: Budget, used: Spend) -> str:
    return f"The budget is nearly spent: {_shares(measures, budget, used)}."


def reached(measures: Sequence[Measure], budget: Budget, used: Spend, depth: int) -> str:
    if Measure.DEPTH in measures:
        return f"The budget allows a depth of {budget.depth} in delegations and handoffs, and the work needs {depth}."
    return f"The budget is spent: {_shares(measures, budget, used)}."


def held(reason: str, id: str) -> str:
    return f"{reason} The work is kept, and a person can give more with `wallbreak answer {id} --resume`."


def question(
    reason: str, over: Sequence[Measure], total: Spend, after_wall: Spend | None, check: Digest | None, progress: str
) -> str:
    more = "Let it go deeper" if Measure.DEPTH in over else "Give it the same budget again"
    verdict = f"failed: {check.outcome}" if check and check.failed else "passed."
    lines = (
        reason,
        spent(total) and f"Spent in all: {spent(total)}.",
        f"Of that, after its first wall: {spent(after_wall)}." if after_wall and spent(after_wall) else "",
        f"Its last check, {check.summary}, {verdict}" if check else "",
        progress and f"The agent's last summary: {progress}",
        f"The work is kept. {more}, or abort it?",
    )
    return "\n".join(filter(None, lines))


def passed(reason: str, mode: str) -> str:
    return f"{reason} The work went on, because the mode was {mode}."


def granted(answer: Answer) -> str:
    said = f" Their words: {answer.text}" if answer.text else ""
    return f"{answer.by} has given more budget, so the work goes on.{said}"


def refused(answer: Answer) -> str:
    return f"The budget is spent, and {answer.by} gave no more. {answer.text}".strip()


def _shares(measures: Sequence[Measure], budget: Budget, used: Spend) -> str:
    amounts = ((_AMOUNTS[measure], used.measured[measure], getattr(budget, measure)) for measure in measures)
    return ", and ".join(f"{say(amount)} against a limit of {say(limit)}" for say, amount, limit in amounts)
