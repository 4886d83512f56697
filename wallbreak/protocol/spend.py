"""What work costs, and the budget that bounds it."""

from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field

from wallbreak.protocol.model import Ordered, State, Value, lenient

NEAR = 0.8
"""The share of a budget at which the notice comes."""


class Measure(StrEnum):
    """What a budget can bound. Each is a field of `Budget`."""

    TOKENS = "tokens"
    COST = "cost"
    STEPS = "steps"
    TIME = "time"
    DEPTH = "depth"


class Usage(Value):
    """What one call to a model used, before it is priced."""

    model: str = ""
    provider: str = ""
    input_tokens: int = Field(default=0, ge=0)
    """The whole prompt, with what was read from the cache or written to it."""
    output_tokens: int = Field(default=0, ge=0)
    """With the reasoning."""
    cache_read_tokens: int = Field(default=0, ge=0)
    cache_write_tokens: int = Field(default=0, ge=0)
    cache_write_1h_tokens: int = Field(default=0, ge=0)
    """Those of the written tokens that are kept for an hour, which costs more."""
    cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """US dollars, where the caller knows better than the list of prices."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Spend(Value):
    """A sum of what was spent. Two can be added and subtracted."""

    tokens: int = 0
    """In and out, cached or not. Zero means that nobody has reported any, and not that the work was free."""
    cached: int = 0
    """Those of the tokens that were read from a cache."""
    unpriced: int = 0
    """Those of the tokens whose price is unknown."""
    priced: float = 0
    """US dollars for the other tokens. Show `cost`, since this is only a floor."""
    steps: int = 0
    seconds: float = 0
    """Time at work, which leaves out holds, waiting for a person, and the time between turns."""
    unlisted: str = ""
    """The first model whose price was unknown, if it had a name."""

    @property
    def cost(self) -> float | None:
        """US dollars, or None if that is unknown."""
        return None if self.unpriced or not (self.tokens or self.priced) else self.priced

    @property
    def measured(self) -> dict[Measure, float]:
        return {
            Measure.TOKENS: self.tokens,
            Measure.COST: self.priced,
            Measure.STEPS: self.steps,
            Measure.TIME: self.seconds,
        }

    def __add__(self, other: "Spend") -> "Spend":
        sums = {name: getattr(self, name) + getattr(other, name) for name in AMOUNTS}
        return Spend(**sums, unlisted=self.unlisted or other.unlisted)

    def __sub__(self, other: "Spend") -> "Spend":
        rest = {name: max(0, getattr(self, name) - getattr(other, name)) for name in AMOUNTS}
        return Spend(**rest, unlisted=self.unlisted if rest["unpriced"] else "")


AMOUNTS = tuple(name for name in Spend.model_fields if name != "unlisted")
NOTHING = Spend()


class Budget(Value):
    """What an assignment and its sub-agents may spend before a person is asked. None is no limit."""

    model_config = ConfigDict(extra="forbid")

    tokens: int | None = Field(default=None, ge=1)
    cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """US dollars."""
    steps: int | None = Field(default=None, ge=1)
    time: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Seconds at work."""
    depth: int | None = Field(default=None, ge=0)
    """How many delegations or handoffs may lie between the first agent and the one at work."""

    def reached_by(self, spend: Spend, share: float = 1) -> list[Measure]:
        """The measures of which this spend has used the whole, or that share."""
        return [
            measure
            for measure, used in spend.measured.items()
            if (limit := getattr(self, measure)) is not None and used >= limit * share
        ]


NO_BUDGET = Budget()


class Headroom(Value):
    """What an edge may let pass before it has to ask its assignment again."""

    budget: Annotated[Budget, lenient(Budget)]
    used: Spend
    share: float
    """Of the budget, at which the assignment next has something to say."""
    since: float | None
    """The time from which the seconds have still to be counted. None while the clock stands."""

    def passed(self, unsent: Spend, now: float, depth: int, *, step: bool) -> bool:
        running = Spend(seconds=0 if self.since is None else max(0, now - self.since))
        too_deep = self.budget.depth is not None and depth > self.budget.depth
        used = self.used + unsent + running
        return too_deep or bool(self.budget.reached_by(used if step else used.but(steps=0), self.share))


class Ledger(State):
    """An assignment's account. It covers its sub-agents, but no work that it has delegated."""

    spent: Spend = NOTHING
    """Without the steps, which the assignment counts."""
    at_first_wall: Spend | None = None
    sources: Ordered[Spend] = Field(default_factory=dict)
    """The last total from each of the latest transcripts and named calls."""
    since: float | None = None
    """The time from which the seconds have still to be counted. None while the clock stands."""

    granted_at: Spend = NOTHING
    """What was spent when a person last gave more. The budget counts from there."""
    granted_depth: int = 0
    owes_step: bool = False
    """A yes is worth at least one step, even if a single call to the model costs the whole budget."""
    terms: Annotated[Budget, lenient(Budget)] = NO_BUDGET
    """The budget that `told` is about."""
    told: float = 0
    """The share of the budget that has been spoken of: none, the notice's, or all."""
    warned: bool = False
    """The owner knows that the budget cannot see all that is spent."""
    wanted_depth: int = 0
    question: str = ""
    stopped: bool = False
    """The budget has stopped the work, and nobody has given more."""

    def used(self, steps: int) -> Spend:
        return self.spent.but(steps=steps) - self.granted_at

    def budget(self, given: Budget) -> Budget:
        return given if given.depth is None else given.but(depth=max(given.depth, self.granted_depth))

    def headroom(self, given: Budget, steps: int) -> Headroom | None:
        if given == NO_BUDGET or (self.told >= 1 and given == self.terms):
            return None
        share = 1 if self.told and given == self.terms else NEAR
        return Headroom(budget=self.budget(given), used=self.used(steps), share=share, since=self.since)
