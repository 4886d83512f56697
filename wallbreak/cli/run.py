"""`wallbreak run`."""

import asyncio
import signal
from pathlib import Path
from typing import Annotated

import typer

from wallbreak import settings
from wallbreak.cli import WORDS, session, states
from wallbreak.cli.live import LiveView
from wallbreak.cli.output import JsonOption, console, plain, print_json, print_warning
from wallbreak.driven.launcher import Launcher
from wallbreak.edge import briefs
from wallbreak.edge.operator import Operator
from wallbreak.errors import UsageError
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.details import Details
from wallbreak.protocol.records import Status
from wallbreak.protocol.spend import Budget
from wallbreak.protocol.wording import to_person

_EXIT_CODES = {Status.DONE: 0, Status.FAILED: 1, Status.EJECTED: 1}
_NEEDS_A_PERSON = 3
_OVER_BUDGET = 4
_BUDGET = "Ask a person at this many tokens, cost (US dollars), steps, time (seconds) or depth, as in cost=5."


def run(
    context: typer.Context,
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What the agent is to do.")],
    agent: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="-- AGENT...",
            help="The command. `{prompt}` in it is replaced; otherwise the prompt is its standard input.",
        ),
    ] = None,
    id: Annotated[str | None, typer.Option(help="Names the assignment. The same id again resumes it.")] = None,
    done: Annotated[list[str] | None, typer.Option(metavar="CMD", help="A shell command that must pass.")] = None,
    prior: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A spec to consult at a wall.")] = None,
    partner: Annotated[list[str] | None, typer.Option(metavar="ID", help="One who gets this one's BREAKs.")] = None,
    depends_on: Annotated[list[str] | None, typer.Option(metavar="ID", help="One that rolls back after it.")] = None,
    lane: Annotated[str | None, typer.Option(help="Whose work this is.")] = None,
    budget: Annotated[list[str] | None, typer.Option(metavar="NAME=N", help=_BUDGET)] = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Exit 3 instead of waiting for a person.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Leave out what the agent prints.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Drive an agent command in this folder until its done checks pass or a person decides.

    Exits 0 when done, 1 when failed or ejected, 2 on bad usage, and 3 when handed off or, with --no-wait, waiting.
    Exits 4 when the budget has stopped it.
    """
    words = context.meta[WORDS]
    if "--" in words and len(agent or ()) >= len(words) - words.index("--"):
        # The second word of the goal would be run as a program.
        raise UsageError('Only the goal goes before "--". Put it in quotes, and each --done check too.')
    loaded = settings.load()
    limits = briefs.valid(Budget, "--budget", dict(loaded.budget) | dict(it.partition("=")[::2] for it in budget or ()))
    brief = briefs.brief(
        loaded.but(budget=limits), goal, id=id, done=done or (), priors=prior or (), lane=lane, driven=True,
        partners=partner or (), depends_on=depends_on or (), surface=Path(agent[0]).name if agent else "",
    )  # fmt: skip
    details = session.operate(
        lambda operator: _drive(operator, brief, agent or [], done or [], wait=not no_wait, quiet=quiet, aside=as_json)
    )
    if as_json:
        print_json(details)
    else:
        states.print_state(details.id, details.state, details.why, as_json)
        if details.receipt:
            console().print(plain(to_person.receipt(details.receipt), "yellow"), soft_wrap=True)
    raise typer.Exit(_OVER_BUDGET if details.over_budget else _EXIT_CODES.get(details.state, _NEEDS_A_PERSON))


async def _drive(
    operator: Operator, brief: Brief, agent: list[str], done: list[str], *, wait: bool, quiet: bool, aside: bool
) -> Details:
    view = LiveView(operator, brief.id, quiet=quiet, stderr=aside)
    launcher = Launcher(
        operator.connection, brief, agent, done, on_state=view.update, on_output=view.output, on_warning=print_warning
    )
    running = asyncio.create_task(launcher.run(wait=wait))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    with view:
        await asyncio.wait([running])
    if running.cancelled():
        print_warning(f"Interrupted. Run the command again with --id {brief.id} to resume.")
        raise KeyboardInterrupt
    running.result()
    return await operator.show(brief.id)
