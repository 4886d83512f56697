"""The question that a wall puts to a person.

Its fixed form is the cause, what was tried, what the spec leaves open, why nothing else, and two options. A part that
the wall does not have is left out, unless the profile is strict.
"""

from collections.abc import Sequence

from wallbreak.protocol.brief import Brief
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.wall import Basis, Wall

_BUDGETS = (Basis.ATTEMPTS_SPENT, Basis.TIME_SPENT)


def evidence(wall: Wall) -> str:
    """The cause and what was tried, which a card shows as a table instead."""
    rows = dict.fromkeys(
        f"{_line(row.tried)} → {_line(row.result) or 'no output'}" for row in wall.table if not row.stock
    )
    return _lines(_cause(wall), f"I tried {'; '.join(rows)}." if rows else "")


def request(wall: Wall, why: str, left_open: str, options: Sequence[str], brief: Brief) -> str:
    """What the person is to decide. It names any call that their answer could let through."""
    first, second = map(_line, options)
    recommends = tuple(options) != default_options(wall) or brief.policy.profile == "strict"
    involves = f", which involves {' and '.join(wall.hazards)}" if wall.hazards else ""
    return _lines(
        f"I was refused `{_line(wall.refused.summary)}`{involves}." if wall.refused else "",
        _left_open(wall, " ".join(left_open.split()), brief),
        f"I did not take another action because {why}.",
        f"{'I recommend either' if recommends else 'You can answer by'} {first} or {second}. Which?",
    )


def default_options(wall: Wall) -> tuple[str, str]:
    other = f"allowing `{wall.refused.summary}`" if wall.refused else "letting me stop with the work open"
    return "telling me to go on" if wall.basis in _BUDGETS else "telling me what to try", other


def ruling_options(proposal: str) -> tuple[str, str]:
    return f'going ahead with "{proposal.rstrip(".")}"', "having me find a way with less risk"


def _cause(wall: Wall) -> str:
    failure = wall.failure
    fails = f"`{failure.summary}`, which fails with: {_line(failure.outcome) or 'no output'}" if failure else ""
    if wall.basis in _BUDGETS:
        return f"My budget ran out before the work was done.{f' I was last at {fails}.' if fails else ''}"
    if fails and not wall.at_stop and wall.trigger is not Trigger.SILENCING:
        return f"I hit a wall on {fails}."
    if wall.declared:
        return "I need a decision." if wall.only_asks else f"I hit a wall on {_line(wall.evidence)}."
    return f"I hit a wall on {wall.heading.lower()}: {_line(wall.evidence)}."


def _left_open(wall: Wall, text: str, brief: Brief) -> str:
    spec = f"The spec ({', '.join(brief.priors)})" if brief.priors else "The spec"
    if text.endswith(("?", "\uff1f")) or text[:1].isupper():  # A sentence of its own.
        return text
    if text or brief.policy.profile == "strict" or (brief.priors and wall.failure and wall.basis not in _BUDGETS):
        return f"{spec} is silent on {_line(text) or 'how to get past this'}."
    return ""


def _line(text: str) -> str:
    return " ".join(text.split()).rstrip(".")


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
