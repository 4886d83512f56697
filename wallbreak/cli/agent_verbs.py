"""The agent's verbs, for agents with a shell: `stuck`, `note` and `delegate`."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

import typer

from wallbreak.cli import session
from wallbreak.cli.output import JsonOption, print_json, printable
from wallbreak.edge.client import AsyncAssignment
from wallbreak.errors import Unavailable, UsageError
from wallbreak.local.resident import ASSIGNMENT
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.gate import Reason
from wallbreak.protocol.records import Verb
from wallbreak.protocol.wall import Concern, Stuck, Tier

R = TypeVar("R")
IdOption = Annotated[str | None, typer.Option(envvar=ASSIGNMENT, help="The assignment. `wallbreak run` sets it.")]
AgentOption = Annotated[str, typer.Option(help="The sub-agent that speaks. Leave it out for the main agent.")]
_PATIENCE = 10
_NOT_SENT = (
    "Wallbreak is out of reach from here, so nothing was sent. A sandbox may be blocking the network: "
    "use Wallbreak's tool of the same name, or run this outside the sandbox."
)


def _field(name: str, *flags: str) -> Any:
    return typer.Option(*flags, help=Stuck.model_fields[name].description, show_default=False)


def _joined(id: str | None, work: Callable[[AsyncAssignment], Awaitable[R]], agent: str = "") -> R:
    if not id:
        raise UsageError(f"Name the assignment with --id or {ASSIGNMENT}. `wallbreak status` lists them.")
    loaded = session.usable_settings()

    async def joined() -> R:
        patient = loaded.but(timeout=max(loaded.timeout, _PATIENCE))
        async with AsyncAssignment(id=id, agent=agent, settings=patient) as job:
            if job.out_of_reach:
                raise Unavailable(_NOT_SENT)
            return await work(job)

    return session.run(joined())


def _say(as_json: bool, text: str, **fields: object) -> None:
    if as_json:
        print_json(fields)
    else:
        print(printable(text))


def stuck(
    why_failed: Annotated[str, _field("why_failed", "--why-failed", "--why")] = "",
    assumption: Annotated[str, _field("assumption")] = "",
    next_attempt: Annotated[str, _field("next_attempt", "--next-attempt", "--next")] = "",
    quote: Annotated[str, _field("quote")] = "",
    takes_default: Annotated[bool, _field("takes_default", "--takes-default")] = False,
    need_person: Annotated[bool, _field("need_person", "--need-person")] = False,
    question: Annotated[str, _field("question")] = "",
    options: Annotated[list[str] | None, _field("options", "--option")] = None,
    problem: Annotated[str, _field("problem")] = "",
    trigger: Annotated[Trigger | None, _field("trigger")] = None,
    structural: Annotated[bool, _field("structural", "--structural")] = False,
    lane: Annotated[str, _field("lane")] = "",
    concerns: Annotated[list[Concern] | None, _field("concerns", "--concern")] = None,
    tier: Annotated[Tier, _field("tier")] = Tier.R1,
    id: IdOption = None,
    agent: AgentOption = "",
    as_json: JsonOption = False,
) -> None:
    """Give the solution table and critique at a wall, or ask for a person.

    Exits 0 if the gate is open, 1 if the answer was rejected, and 3 if a person has to answer first.
    """
    fields = {name: value for name, value in locals().items() if name in Stuck.model_fields and value is not None}

    async def answer(job: AsyncAssignment) -> int:
        verdict = await job.stuck(**fields)
        if verdict.reason is Reason.OUT_OF_REACH:
            raise Unavailable("Wallbreak went out of reach, so the gate has not opened. The answer is sent later.")
        _say(as_json, verdict.message, allowed=verdict.allowed, message=verdict.message, state=job.gate.state)
        return 0 if verdict else 3 if job.gate.wall and job.gate.wall.waits else 1

    raise typer.Exit(_joined(id, answer, agent))


def note(
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    kind: Annotated[Verb, typer.Option(help="A summary or a checkpoint is shown to the next attempt.")] = Verb.NOTE,
    next_action: Annotated[str, typer.Option(help="Needed for a checkpoint and a postmortem.")] = "",
    to: Annotated[str, typer.Option(help="The lane or person that a signal or an action is for.")] = "",
    id: IdOption = None,
    as_json: JsonOption = False,
) -> None:
    _joined(id, lambda job: job.note(text, kind, next_action=next_action, to=to))
    _say(as_json, "Noted.", id=id, kind=kind)


delegate = typer.Typer()


@delegate.command()
def offer(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="The part to hand over.")],
    lane: Annotated[str | None, typer.Option(help="The lane that it belongs to.")] = None,
    id: IdOption = None,
    as_json: JsonOption = False,
) -> None:
    """Offer part of the work as a new assignment. `wallbreak run --id` with the new id accepts it and drives it."""
    part = _joined(id, lambda job: job.delegate(goal, lane=lane))
    _say(as_json, f"Offered as {part}.", id=part)


@delegate.command()
def accept(id: session.IdArgument, as_json: JsonOption = False) -> None:
    """Take on an offered part."""
    _joined(id, lambda job: job.accept())
    _say(as_json, f"Accepted {id}.", id=id, accepted=True)


@delegate.command()
def decline(id: session.IdArgument, reason: session.ReasonOption = "", as_json: JsonOption = False) -> None:
    """Turn an offered part down, which gives it back."""
    _joined(id, lambda job: job.decline(reason))
    _say(as_json, f"Declined {id}.", id=id, accepted=False)
