"""`wallbreak rollback`."""

import asyncio
import os
from collections.abc import Iterable
from typing import Annotated

import typer
from rich.text import Text

from wallbreak.cli import session, states
from wallbreak.cli.inbox import question_panel
from wallbreak.cli.output import JsonOption, console, line, plain, print_json
from wallbreak.edge import effects
from wallbreak.edge.operator import Operator
from wallbreak.errors import Refused, UsageError, WallbreakError
from wallbreak.local.resident import ASSIGNMENT
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.breaks import Phase
from wallbreak.protocol.details import Details
from wallbreak.protocol.messages import Launch
from wallbreak.protocol.questions import Question, Topic
from wallbreak.protocol.rules import partners
from wallbreak.protocol.undo import Fate, UndoEntry
from wallbreak.protocol.wording import rollbacks, to_agent
from wallbreak.snapshots import undoing
from wallbreak.snapshots.set_aside import SetAside
from wallbreak.worker import workers


def rollback(
    id: session.IdArgument,
    reason: session.ReasonOption = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List each file and effect, and change nothing.")] = False,
    bring_back: Annotated[
        bool, typer.Option("--bring-back", help="Put the files back as they were before the last rollback.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Undo an assignment's side effects, newest first. If a BREAK waits for you, all its members roll back.

    Whatever is removed or overwritten is set aside first. Exits 1 if something was not undone, or if the rollback has
    stopped to ask. Running it again retries.
    """
    if bring_back and dry_run:
        raise UsageError("--bring-back has no dry run. It sets aside any file that has changed since the rollback.")
    if bring_back:
        _bring_back(id, as_json)
    elif dry_run:
        _print_plan(id, session.operate(lambda operator: _plan(operator, id)), as_json)
    else:
        state, stall = session.operate(lambda operator: _to_the_end(operator, id, reason))
        _print_outcome(state, stall, as_json)
        raise typer.Exit(1 if stall or (state.last_rollback and state.last_rollback.skipped) else 0)


async def _plan(operator: Operator, id: str) -> list[UndoEntry]:
    return await effects.previewed(operator.connection.settings, await operator.plan(id))


def _print_plan(id: str, plan: list[UndoEntry], as_json: bool) -> None:
    if as_json:
        print_json({"id": id, "plan": plan})
        return
    for number, entry in enumerate(plan, 1):
        title = f"{number}. {entry.id.partition(':')[0]}: {entry.summary} ({entry.fate}, by {entry.undo.inverse})"
        _print_entry(title, rollbacks.lines(entry.footprint))
    if not plan:
        _print(line("Nothing to undo."))
    elif any(entry.footprint and entry.footprint.files for entry in plan):
        _print(line("Each file is set aside before it is removed or overwritten."))


def _print_outcome(state: AssignmentState, stall: Question | None, as_json: bool) -> None:
    job = state.rollback or state.last_rollback
    dealt = [entry for entry in reversed(state.undo) if job and entry.rollback == job.id and entry.fate is Fate.UNDONE]
    if as_json:
        report = job.model_dump(include={"undone", "skipped", "stays", "left_out", "set_aside"}) if job else {}
        left = [entry.summary for entry in reversed(state.undo) if entry.owed]
        print_json({"id": state.id, "state": state.status, **report, "entries": dealt, "left": left, "question": stall})
        return
    for entry in dealt:
        if entry.footprint and (files := rollbacks.file_lines(entry.footprint)):
            _print_entry(f"{entry.summary}:", files)
    if job and (job.undone or not stall):
        _print(plain(rollbacks.report(job)))
    if stall:
        console().print(question_panel(stall))
    else:
        states.print_state(state.id, state.status, Details.of(state, None, ()).why, as_json)


def _bring_back(id: str, as_json: bool) -> None:
    if os.environ.get(ASSIGNMENT):
        raise Refused(to_agent.OPERATOR_ONLY)
    try:
        paths, displaced = SetAside.latest(session.usable_settings().home, id).bring_back()
    except OSError as error:
        raise WallbreakError(f"Cannot use {error.filename}: {error.strerror}. Run this again to go on.") from error
    if as_json:
        print_json({"id": id, "brought_back": paths, "set_aside": str(displaced.folder) if displaced.used else ""})
        return
    _print_entry("These are as they were before the rollback:", paths)
    if displaced.used:
        _print(line(f"Files that had changed since are in {displaced.folder}."))


def _print_entry(title: str, lines: Iterable[str]) -> None:
    _print(line(title, "bold"), *(Text("   ") + line(text) for text in lines))


def _print(*lines: Text) -> None:
    console().print(*lines, sep="\n", soft_wrap=True)


async def _to_the_end(operator: Operator, id: str, reason: str) -> tuple[AssignmentState, Question | None]:
    """Serves inverses meanwhile, so that this machine's files can be restored whatever workers there are."""
    state, home = await operator.state(id), operator.connection.settings.home
    here = [entry for entry in await operator.plan(id) if undoing.is_here(home, entry)]
    newest = next((entry for entry in reversed(state.undo) if entry.owed), None)
    if state.drive.active and newest and newest.attempt and undoing.is_here(home, newest):
        await _bury_launcher(operator, state)
    async with workers.undoing(operator.connection, {}, {entry.undo.queue for entry in here}):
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


async def _bury_launcher(operator: Operator, state: AssignmentState) -> None:
    """A free lock proves that the launcher was killed. Temporal would take over a minute to find that out."""
    from wallbreak.driven import locks  # It does not import on Windows, which has no launchers.

    if await locks.is_free(operator.connection.settings.home, state.id):
        await operator.channel(state.id).say(Launch(queue=state.drive.launcher, brief=state.brief, leaving=True))
