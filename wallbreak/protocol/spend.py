"""What work costs, and the budget that bounds it."""

from enum import StrEnum

from pydantic import ConfigDict, Field

from wallbreak.protocol.model import Value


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

    @property
    def cost(self) -> float | None:
        """US dollars, or None if that is unknown."""
        return None if self.unpriced or not (self.tokens or self.priced) else self.priced

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(**{name: value + getattr(other, name) for name, value in self})

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(**{name: max(0, value - getattr(other, name)) for name, value in self})


NOTHING = Spend()


class Measure(StrEnum):
    """What a budget can bound. Each is a field of `Budget`."""

    TOKENS = "tokens"
    COST = "cost"
    STEPS = "steps"
    TIME = "time"
    DEPTH = "depth"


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
