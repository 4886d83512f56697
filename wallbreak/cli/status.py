"""`wallbreak status`."""

from typing import Annotated

import typer
from rich.table import Column, Table

from wallbreak.cli import session, states
from wallbreak.cli.output import JsonOption, console, line, print_json
from wallbreak.edge.operator import Operator
from wallbreak.protocol.details import Details
from wallbreak.protocol.records import Status

_BESIDE_THE_ID = 56
"""Columns that the state, the counts and the start of a goal need."""


def status(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="One assignment.")] = None,
    state: Annotated[Status | None, typer.Option(help="List only those in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="List at most this many, newest first.")] = 50,
    as_json: JsonOption = False,
) -> None:
    if id is not None:
        details = session.operate(lambda operator: operator.show(id))
        if as_json:
            print_json(details)
        else:
            states.print_state(id, details.state, details.why, as_json)
        return
    listed = session.operate(lambda operator: _listed(operator, state, limit))
    if as_json:
        print_json(listed)
    elif listed:
        console().print(_table(listed))
    else:
        console().print('No assignments. Start one: wallbreak run "GOAL" --done "CHECK" -- AGENT')


async def _listed(operator: Operator, state: Status | None, limit: int) -> list[Details]:
    store = operator.store
    return [
        Details(**dict(summary), walls=tuple(store.walls(summary.id)), breaks=tuple(store.breaks(summary.id)))
        for summary in await operator.assignments(state, limit)
    ]


def _table(listed: list[Details]) -> Table:
    numbers = (Column(name, justify="right", no_wrap=True) for name in ("Walls", "Steps", "Changed"))
    table = Table(Column("Id", no_wrap=True), Column("State", no_wrap=True), *numbers, box=None, pad_edge=False)
    # An id is there to be copied, so it is never cut. Goals that have no room beside the ids go under them.
    beside = console().width - max(len(one.id) for one in listed) >= _BESIDE_THE_ID
    if beside:
        table.add_column("Goal", no_wrap=True, ratio=1)
        table.expand = True
    for one in listed:
        counts = (str(len(one.walls)), str(one.steps), f"{states.age(one.updated_at)} ago")
        state = (
            line("no launcher", "yellow")
            if one.unlaunched and one.state is Status.RUNNING
            else states.coloured(one.state)
        )
        goal = line(one.brief.goal[:200])
        if beside:
            table.add_row(line(one.id), state, *counts, goal)
        else:
            goal.truncate(len(one.id), overflow="ellipsis")
            table.add_row(line(one.id), state, *counts)
            table.add_row(goal, style="dim")
    return table
