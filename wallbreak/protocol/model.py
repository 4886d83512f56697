"""The bases of every model that is stored or sent."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WrapSerializer

from wallbreak.protocol.patches import DO_NO_HARM

V = TypeVar("V")

Ordered = Annotated[
    dict[str, V],
    BeforeValidator(lambda given: dict(given) if isinstance(given, list) else given),
    WrapSerializer(lambda value, dump: list(dump(value).items()), return_type=list[Any], when_used="json"),
]
"""A dictionary whose order matters. It travels as pairs, because Temporal's converter sorts an object's keys."""


def lenient(model: type[BaseModel]) -> BeforeValidator:
    """For where a model that refuses a user's typo travels: another release may give it other fields."""
    return BeforeValidator(lambda given: model.model_validate(given, extra="ignore") if type(given) is dict else given)


class Value(BaseModel):
    """An immutable value. Unknown keys are ignored, so that data from a newer release still opens."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields replaced."""
        return self.model_copy(update=changes)


class State(BaseModel):
    """The mutable state of one workflow, handed over whole at continue-as-new."""

    model_config = ConfigDict(defer_build=True)


class Ruled(State):
    """The state that a workflow's rules work on."""

    predates: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The `PATCHES` that this run began without. It is never handed on, so the next run has them all."""

    @property
    def old_rules(self) -> bool:
        """Whether this run began under 0.1.0, whose rules it must keep until it continues as new."""
        return DO_NO_HARM in self.predates
