"""The bases of every model that is stored or sent."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, WrapSerializer

V = TypeVar("V")

Ordered = Annotated[
    dict[str, V],
    BeforeValidator(lambda given: dict(given) if isinstance(given, list) else given),
    WrapSerializer(lambda value, dump: list(dump(value).items()), return_type=list[Any], when_used="json"),
]
"""A dictionary whose order matters. It travels as pairs, because Temporal's converter sorts an object's keys."""


class Value(BaseModel):
    """An immutable value. Unknown keys are ignored, so that data from a newer release still opens."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields replaced."""
        return self.model_copy(update=changes)


class State(BaseModel):
    """The mutable state of one workflow, handed over whole at continue-as-new."""

    model_config = ConfigDict(defer_build=True)
