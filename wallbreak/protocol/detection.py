"""The part of a policy that tunes the detectors."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.model import Value

COUNTED = (
    Trigger.REPEATED_ERROR,
    Trigger.NO_NEW_INFORMATION,
    Trigger.CYCLE,
    Trigger.STUBBORN_CHECK,
    Trigger.MISSING_DEPENDENCY,
)
"""The triggers that take a threshold."""


class Tuning(Value):
    """One trigger's settings. A bare string stands for the level."""

    model_config = ConfigDict(extra="forbid")

    level: Literal["off", "notice", "wall"] | None = None
    """The level of all its findings. None leaves that to the profile."""
    threshold: int | None = Field(default=None, ge=1, le=20)
    """The count at which it is a wall. The window bounds what can be counted."""

    @model_validator(mode="before")
    @classmethod
    def _from_level(cls, given: Any) -> Any:
        return {"level": given} if isinstance(given, str) else given


class Tool(Value):
    """What a user says about a tool of their own. What is left out is guessed, as for any tool."""

    model_config = ConfigDict(extra="forbid")

    kind: Kind | None = None
    command: str | None = None
    """The argument that holds a shell command line."""
    target: str | None = None
    """The argument that names what a call is about."""
    ignore: tuple[str, ...] = ()
    """Arguments that differ between equal calls, such as a request id."""
    failure: tuple[str, ...] = ()
    """Phrases that make a result a failure."""
    transient: tuple[str, ...] = ()
    """Phrases that make a result a failure which passes by itself."""
    repeats: bool = False
    """It is meant to be called again and again with the same answer. Its failures still count."""

    @field_validator("kind")
    @classmethod
    def _is_a_call(cls, kind: Kind | None) -> Kind | None:
        if kind is Kind.MESSAGE:
            raise ValueError("a tool's kind is read, edit, check, wait, effect or other")
        return kind

    @field_validator("failure", "transient")
    @classmethod
    def _has_words(cls, phrases: tuple[str, ...]) -> tuple[str, ...]:
        if not all(phrase.strip() for phrase in phrases):
            raise ValueError("an empty phrase would match every result")
        return phrases


class Detection(Value):
    model_config = ConfigDict(extra="forbid")

    profile: Literal["default", "strict"] = "default"
    allowance: float = Field(default=600, ge=0)
    """Seconds for which polling and transient failures are only waiting."""
    triggers: dict[Trigger, Tuning] = Field(default_factory=dict)
    tools: dict[str, Tool] = Field(default_factory=dict)
    """By name or glob pattern. An exact name wins, then the first pattern that matches."""

    @model_validator(mode="after")
    def _thresholds_can_be_met(self) -> Self:
        for trigger, tuning in self.triggers.items():
            if tuning.threshold is not None and trigger not in COUNTED:
                raise ValueError(f"{trigger} takes no threshold; set its level instead")
            if tuning.threshold == 1 and trigger in (Trigger.REPEATED_ERROR, Trigger.CYCLE):
                raise ValueError(f"the threshold of {trigger} counts repeats, so it is at least 2")
        return self
