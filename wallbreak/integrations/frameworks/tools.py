"""The tools that every adapter offers to the model. Models read these descriptions."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import Field

from wallbreak.edge import briefs
from wallbreak.edge.model_tools import ABOUT_RECALL, Recall
from wallbreak.errors import UsageError
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.model import Value
from wallbreak.protocol.wall import Stuck

STUCK = "stuck"
RECALL = "recall"
Arguments = TypeVar("Arguments", bound=Value)


class StuckArguments(Stuck):
    handoff: Handoff | None = Field(
        default=None,
        description="Only to stop with the work open: a concrete next_action, its recipient, and the partial_state.",
    )

    @property
    def hands_off(self) -> bool:
        """Some models fill in every field, with empty text if they have nothing to say."""
        return self.handoff is not None and self.handoff != Handoff() and not self.need_person

    def answer(self) -> Stuck:
        return Stuck(**{name: getattr(self, name) for name in Stuck.model_fields})


class Offer(Value):
    name: str
    description: str
    arguments: type[Value]

    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of its arguments."""
        schema = self.arguments.model_json_schema()
        return {key: value for key, value in schema.items() if key not in ("title", "description")}


def offers(recall: str | None) -> tuple[Offer, ...]:
    stuck = Offer(
        name=STUCK,
        arguments=StuckArguments,
        description=(
            "Call this when Wallbreak reports a wall, or when you cannot get further. Say why your attempts failed, "
            "which assumption may be wrong, and what you will try next. Or set need_person to ask a person, or give "
            "a handoff to stop with the work open."
        ),
    )
    return (stuck, Offer(name=recall, description=ABOUT_RECALL, arguments=Recall)) if recall else (stuck,)


def read(model: type[Arguments], given: Any) -> Arguments:
    """Null stands for a field that is left out, as models write it."""
    if not isinstance(given, Mapping):
        raise UsageError("The arguments are not a JSON object.")
    return briefs.valid(model, "arguments", _without_nulls(given))


def _without_nulls(given: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in given.items() if value is not None}
    return {name: _without_nulls(value) if isinstance(value, Mapping) else value for name, value in kept.items()}
