"""The bases of every model that is stored or sent."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Value(BaseModel):
    """An immutable value. Unknown keys are ignored, so that data from a newer release still opens."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields replaced."""
        return self.model_copy(update=changes)


class State(BaseModel):
    """The mutable state of one workflow, handed over whole at continue-as-new."""

    model_config = ConfigDict(defer_build=True)
