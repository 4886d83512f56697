"""What is said about a change of policy."""

from wallbreak.protocol.live_policy import Applied, PolicyChange
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.rollout import LEAST, RISK, Comparison, Contrast, Metric, Result

PREVENTED = "The settings were changed, and now allow this."
UNCONFIRMED = "The change may still be carried out. Once `wallbreak policy list` shows it, it will reach all."
GO_ON = "A person has changed Wallbreak's policy, so the wall is withdrawn. Go on as you think best."


def record(change: PolicyChange) -> str:
    if not change.stands:
        return f"Took back {change.id}: {change.text}, for {change.scope}."
    return f"Set {change.text} for {change.scope}, as change {change.id}. {change.reason}".rstrip()


def applied(done: Applied) -> str:
    reached = f"{done.reached:,} open assignment{'' if done.reached == 1 else 's'}"
    later = "" if done.change.assignment else ", and holds for those that start or come back later"
    return f"{record(done.change.but(reason=''))} It covers {reached}{later}."


def false_alarm(wall: str) -> str:
    return f"{wall} was a false alarm."


def mode_changed(mode: Mode) -> str:
    return f"The mode was changed to {mode}."


def deferred(mode: Mode) -> str:
    return f"The mode becomes {mode} once a person has answered. Until then it stays enforce."


NO_ROLLOUT = "No assignment has started during a roll-out. Begin one: wallbreak policy set enforce_share=0.5 --fleet"
_METRICS = {
    Metric.DONE: "Share done",
    Metric.STEPS: "Steps",
    Metric.TOKENS: "Tokens",
    Metric.COST: "Cost in dollars",
    Metric.SECONDS: "Seconds at work",
    Metric.QUESTIONS: "Questions",
}
_SMALL = (Metric.COST, Metric.QUESTIONS)
_RESULTS = {
    Result.TOO_FEW: "too few to tell",
    Result.UNCLEAR: "no clear difference",
    Result.PENDING: "too many are still open to tell",
    Result.HIGHER: "more",
    Result.LOWER: "fewer",
}


def row(contrast: Contrast) -> tuple[str, str, str, str, str]:
    """The measure, its enforced and its observed value, the interval of their difference, and the result."""
    metric, enforced, observed = contrast.metric, contrast.enforced, contrast.observed
    if enforced is None or observed is None:
        return (
            _METRICS[metric],
            "",
            "",
            "",
            "too few report any" if metric in (Metric.TOKENS, Metric.COST) else _RESULTS[contrast.result],
        )
    large = max(enforced, observed) >= 100
    form = ".1%" if metric is Metric.DONE else ",.0f" if large else ".2f" if metric in _SMALL else ".1f"
    interval = " to ".join(f"{end:+{form}}" for end in contrast.interval or ())
    return _METRICS[metric], f"{enforced:{form}}", f"{observed:{form}}", interval, _RESULTS[contrast.result]


def notes(found: Comparison) -> list[str]:
    """What a reader needs in order to read the rows rightly."""
    one, other = found.enforced, found.observed
    lines = [
        "All but the share done are means for one assignment with its parts.",
        f"Ranges are enforced minus observed, with {1 - RISK:.0%} confidence for all together.",
    ]
    if min(one.assignments, other.assignments) < LEAST:
        lines.append(f"Each group needs at least {LEAST} assignments.")
    if one.open or other.open:
        lines.append(f"{one.open:,} enforced and {other.open:,} observed are still open, and count as they stand.")
    if one.waiting or other.waiting:
        lines.append(f"Of those, {one.waiting:,} enforced and {other.waiting:,} observed wait for a person.")
    if switched := one.switched + other.switched:
        lines.append(f"{switched:,} changed mode midway. They stay in their groups, which hides part of any effect.")
    return lines
