"""The tools that a model is offered, over MCP and by the adapters. None of them answers for a person.

Models read these descriptions. The module imports no client, so that an MCP server lists the tools at once.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, Field, ValidationError

from wallbreak.errors import Refused, UsageError, explain
from wallbreak.protocol.gate import Reason
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Verb
from wallbreak.protocol.wall import Stuck
from wallbreak.protocol.wording import to_agent

if TYPE_CHECKING:
    from wallbreak.edge.client import AsyncAssignment

RECALL = "recall"
ABOUT_RECALL = "Look up what got past an error like this one before."
HANDED_OFF = "The handoff is recorded with your stop. End your turn now, and say what is left."
_ABOUT_STUCK = (
    "Call this when Wallbreak refuses a call, when the same error has come twice, or before you would skip or "
    "weaken a check. Give why_failed, assumption and next_attempt, and the gate opens. Or set need_person."
)


class _Arguments(Value):
    model_config = ConfigDict(extra="forbid")


class RecallArguments(_Arguments):
    text: str = Field(min_length=1, description="The error, or a question.")


class NoteArguments(_Arguments):
    text: str
    kind: Verb = Field(default=Verb.NOTE, description="A delta is a passing change; a signal goes to a lane's owner.")
    next_action: str = Field(default="", description="Needed for a checkpoint and a postmortem.")
    to: str = Field(default="", description="The lane or person that a signal or an action is for.")


class HandoffArguments(_Arguments):
    next_action: str = Field(description="The concrete next step: what to do, and where.")
    recipient: str = Field(min_length=1, description="The person or lane that takes it.")
    partial_state: str = Field(default="", description="What is done so far.")
    postmortem: str = Field(default="", description="What went wrong, if that is why you stop.")


class StatusArguments(_Arguments):
    pass


class StuckOrHandoff(Stuck):
    handoff: Handoff | None = Field(
        default=None,
        description="Only to stop with the work open: a concrete next_action, its recipient, and the partial_state.",
    )


class ModelTool(Value):
    """One of Wallbreak's tools, as a model is offered it."""

    name: str
    description: str
    arguments: type[Value]
    read_only: bool = False

    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of its arguments, without references or unions, which some models' APIs refuse."""
        schema = self.arguments.model_json_schema()
        plain = _plain(schema, schema.get("$defs", {}))
        return {"type": "object", "properties": plain["properties"], "required": schema.get("required", [])}

    def read(self, given: Any) -> Value:
        """Its arguments, or `UsageError`. Null stands for a field that is left out, as models write it."""
        if not isinstance(given, Mapping):
            raise UsageError("The arguments are not a JSON object.")
        try:
            return self.arguments.model_validate(_without_nulls(given))
        except ValidationError as error:
            raise UsageError(f"Bad arguments: {explain(error)}.") from None


class ToolAnswer(Value):
    """The result of a call to one of the tools."""

    text: str
    failed: bool = False
    handoff: Handoff | None = None
    """The agent has handed its work off, or will with its next stop."""
    receipt: str = ""
    """For the person, if the handoff has ended the work."""


TOOLS: Mapping[str, ModelTool] = {
    tool.name: tool
    for tool in (
        ModelTool(name="stuck", arguments=Stuck, description=_ABOUT_STUCK),
        ModelTool(name=RECALL, arguments=RecallArguments, description=ABOUT_RECALL, read_only=True),
        ModelTool(
            name="note",
            arguments=NoteArguments,
            description="Write to the journal: a note, delta, summary, checkpoint, postmortem or signal.",
        ),
        ModelTool(
            name="handoff", arguments=HandoffArguments, description="Call this before you stop with work still open."
        ),
        ModelTool(
            name="status",
            arguments=StatusArguments,
            description="Show this assignment's state, and any open wall with its solution table.",
            read_only=True,
        ),
    )
}


def compact(recall: str | None = RECALL) -> tuple[ModelTool, ...]:
    """For an agent with tools of its own to choose from: `stuck`, which also takes a handoff, and `recall`."""
    description = f"{_ABOUT_STUCK} Or give a handoff, to stop with the work open."
    stuck = TOOLS["stuck"].but(arguments=StuckOrHandoff, description=description)
    return (stuck, TOOLS[RECALL].but(name=recall)) if recall else (stuck,)


async def use(job: "AsyncAssignment", tool: ModelTool, args: Any, *, stop_follows: bool = False) -> ToolAnswer:
    """Carries out a model's call. If a `stop_follows`, the caller gives the answer's handoff to that `finish`."""
    try:
        given = tool.read(args)
    except UsageError as error:
        return ToolAnswer(text=to_agent.rejected(str(error)) if tool.name == "stuck" else str(error), failed=True)
    try:
        return await _carry_out(job, given, stop_follows=stop_follows)
    except (UsageError, Refused) as error:
        return ToolAnswer(text=str(error), failed=True)


async def _carry_out(job: "AsyncAssignment", given: Value, *, stop_follows: bool) -> ToolAnswer:
    match given:
        # Some models fill in every field, with empty text if they have nothing to say.
        case StuckOrHandoff(handoff=Handoff() as handoff, need_person=False) if handoff != Handoff():
            return await _hand_off(job, handoff, stop_follows=stop_follows)
        case Stuck():
            verdict = await job.stuck(Stuck(**{name: getattr(given, name) for name in Stuck.model_fields}))
            waits = verdict.reason is Reason.WAITING or bool(job.gate.wall and job.gate.wall.waits)
            return ToolAnswer(text=verdict.message, failed=not (verdict or waits))
        case HandoffArguments():
            return await _hand_off(job, Handoff(**dict(given)), stop_follows=stop_follows)
        case RecallArguments():
            return ToolAnswer(text=await job.recall(given.text))
        case NoteArguments():
            await job.note(given.text, given.kind, next_action=given.next_action, to=given.to)
            # With its action item, a postmortem is one of the ways to stop.
            action = Handoff(next_action=given.next_action, recipient=given.to or job.brief.owner())
            text = to_agent.NOT_KEPT if job.unkept else "Noted."
            return ToolAnswer(text=text, handoff=action if given.kind is Verb.POSTMORTEM and stop_follows else None)
    state = f"Assignment {job.id} is {await job.state()}. {job.gate.reason}".strip()
    return ToolAnswer(text=to_agent.join(state, to_agent.wall(job.gate.wall, job.brief) if job.gate.wall else ""))


async def _hand_off(job: "AsyncAssignment", handoff: Handoff, *, stop_follows: bool) -> ToolAnswer:
    if stop_follows:
        objection = job.objection(handoff)
        return ToolAnswer(text=objection, failed=True) if objection else ToolAnswer(text=HANDED_OFF, handoff=handoff)
    if verdict := await job.finish(None, handoff):
        return ToolAnswer(text=verdict.message or HANDED_OFF, handoff=handoff, receipt=verdict.receipt)
    return ToolAnswer(text=verdict.message, failed=True)


def _without_nulls(given: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in given.items() if value is not None}
    return {name: _without_nulls(value) if isinstance(value, Mapping) else value for name, value in kept.items()}


def _plain(shape: dict[str, Any], known: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in shape or "anyOf" in shape:
        inner = known[shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape["anyOf"][0]
        return _plain(inner, known) | {key: shape[key] for key in ("description",) if key in shape}
    kept = {key: value for key, value in shape.items() if key in ("type", "enum", "description", "maxItems")}
    if "properties" in shape:
        kept["properties"] = {name: _plain(field, known) for name, field in shape["properties"].items()}
    return kept | ({"items": _plain(shape["items"], known)} if "items" in shape else {})
