"""`wallbreak rollback`."""

import asyncio
from typing import Annotated

import typer

from wallbreak.cli import session, states
from wallbreak.cli.inbox import question_panel
from wallbreak.cli.output import JsonOption, console, line, print_json
from wallbreak.edge.operator import Operator
from wallbreak.protocol.assignment import Assignment
from wallbreak.protocol.breaks import Phase
from wallbreak.protocol.questions import Question, Topic
from wallbreak.protocol.rules import partners
from wallbreak.protocol.wording import to_person
from wallbreak.worker import workers


def rollback(
    id: session.IdArgument,
    reason: session.ReasonOption = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan, and change nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Undo an assignment's side effects, newest first. If a BREAK waits for you, all its members roll back.

    Exits 1 if an inverse fails or meets a change that the assignment did not make. Running it again retries.
    """
    out = console()
    if dry_run:
        plan = session.operate(lambda operator: operator.plan(id))
        lines = [
            f"{n}. {e.id.partition(':')[0]}: {e.summary} ({e.fate}, by {e.undo.inverse})" for n, e in enumerate(plan, 1)
        ]
        if as_json:
            print_json({"id": id, "plan": plan})
        else:
            out.print(*map(line, lines or ["Nothing to undo."]), sep="\n")
        return
    state, stall = session.operate(lambda operator: _to_the_end(operator, id, reason))
    job = state.rollback or state.last_rollback
    left = [entry.summary for entry in reversed(state.undo) if entry.owed]
    if as_json:
        report = {"undone": job.undone, "skipped": job.skipped} if job else {}
        print_json({"id": id, "state": state.status, **report, "left": left, "question": stall})
    elif stall:
        out.print(question_panel(stall))
    else:
        states.print_state(id, state.status, to_person.rollback_report(job) if job else "", as_json)
    raise typer.Exit(1 if stall else 0)


async def _to_the_end(operator: Operator, id: str, reason: str) -> tuple[Assignment, Question | None]:
    """Serves inverses meanwhile, so that this machine's files can be restored whatever workers there are."""
    await operator.state(id)
    async with workers.undoing(operator.connection, {}):
        await operator.rollback(id, reason)
        while True:
            state = await operator.state(id)
            breaks = [await operator.find_break(break_id) for break_id in partners.held_by(state)]
            rolling = [it for it in breaks if it.state in (Phase.ROLLING_BACK, Phase.ROLLED_BACK)]
            busy = [
                name for it in rolling for name, member in it.members.items() if member.links and not member.rolled_back
            ]
            for each in (state, *[await operator.state(name) for name in busy if name != id]):
                if stall := next((one for one in each.questions.values() if one.topic is Topic.ROLLBACK), None):
                    return state, stall
            if not (rolling or state.rollback):
                return state, None
            await asyncio.sleep(0.2)
