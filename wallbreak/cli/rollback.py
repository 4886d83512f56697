"""`wallbreak rollback`."""

import asyncio
from collections.abc import Iterable
from itertools import groupby
from typing import Annotated

import typer
from rich.text import Text

from wallbreak.cli import session, states
from wallbreak.cli.inbox import question_panel
from wallbreak.cli.output import JsonOption, console, line, plain, print_json, print_warning
from wallbreak.edge.operator import Operator, refuse_agents
from wallbreak.errors import Unavailable, UnknownId, WallbreakError
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.breaks import Phase
from wallbreak.protocol.messages import Launch, Settle
from wallbreak.protocol.questions import Question, Topic
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import partners
from wallbreak.protocol.undo import FILE, TREE, Fate, UndoEntry, net
from wallbreak.protocol.wording import rollbacks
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
    if bring_back:
        _bring_back(id, dry_run, as_json)
    elif dry_run:
        _print_plan(id, session.operate(lambda operator: operator.plan(id)), as_json)
    else:
        state, stall = session.operate(lambda operator: _to_the_end(operator, id, reason))
        _print_outcome(state, stall, as_json)
        raise typer.Exit(1 if stall or (state.last_rollback and state.last_rollback.skipped) else 0)


def _print_plan(id: str, plan: list[UndoEntry], as_json: bool) -> None:
    if as_json:
        print_json({"id": id, "plan": plan})
        return
    for name, grouped in groupby(plan, lambda entry: entry.id.partition(":")[0]):
        entries = list(grouped)
        steps = (entry.summary + ("" if entry.fate is Fate.HAPPENED else f" ({entry.fate})") for entry in entries)
        _print_entry(f"Rolling back {name} would undo {'; '.join(steps)}.", rollbacks.summed(entries))
    if not plan:
        _print(line("Nothing to undo."))
    elif any(entry.footprint and entry.footprint.files for entry in plan):
        _print(line("Each file is set aside before it is removed or overwritten."))


def _print_outcome(state: AssignmentState, stall: Question | None, as_json: bool) -> None:
    job = state.rollback or state.last_rollback
    dealt = [entry for entry in reversed(state.undo) if job and entry.rollback == job.id and entry.fate is Fate.UNDONE]
    if as_json:
        report = job.model_dump(include={"undone", "skipped", "stays", "left_out", "set_aside"}) if job else {}
        left = [entry.summary for entry in state.owed]
        print_json({"id": state.id, "state": state.status, **report, "entries": dealt, "left": left, "question": stall})
        return
    if files := rollbacks.file_lines(net(entry.footprint for entry in dealt)):
        _print_entry("Files:", files)
    if job and (job.undone or job.skipped):
        _print(plain(rollbacks.report(job)))
    if stall:
        console().print(question_panel(stall))
    elif job and job.undone:
        paused = " It is paused until `wallbreak resume`." if state.status is Status.PAUSED else ""
        _print(line(f"{state.id} was {'partly ' if job.skipped else ''}rolled back by {job.by}.{paused}"))
    else:
        states.print_state(state.id, state.status, "Nothing was undone.", as_json)


def _bring_back(id: str, dry_run: bool, as_json: bool) -> None:
    refuse_agents()
    aside = SetAside.latest(session.usable_settings().home, id)
    if not dry_run:
        try:
            session.operate(lambda operator: _owe_again(operator, id, f"{id}:{aside.folder.name}"))
        except (Unavailable, UnknownId) as error:
            print_warning(f"{error} The files come back, but no later rollback will undo them again.")
    try:
        footprint, displaced = aside.bring_back(dry_run=dry_run)
    except OSError as error:
        raise WallbreakError(f"Cannot use {error.filename}: {error.strerror}. Run this again to go on.") from error
    if as_json:
        print_json({"id": id, "files": footprint.files, "set_aside": str(displaced.folder) if displaced.used else ""})
        return
    _print_entry("Bringing it back would:" if dry_run else "Brought back:", rollbacks.file_lines(footprint))
    if dry_run:
        _print(line("A file that has changed since the rollback is set aside first."))
    elif displaced.used:
        _print(line(f"Files that had changed since the rollback are also in {displaced.folder}, as they were."))


async def _owe_again(operator: Operator, id: str, rollback: str) -> None:
    for entry in (await operator.state(id)).undo:
        if entry.rollback == rollback and entry.fate is Fate.UNDONE and entry.undo.inverse in (FILE, TREE):
            settle = Settle(call=entry.id.partition(":")[2], fate=Fate.HAPPENED, brought_back_by=operator.by)
            await operator.channel(id).say(settle)


def _print_entry(title: str, lines: Iterable[str]) -> None:
    _print(line(title, "bold"), *(Text("   ") + line(text) for text in lines))


def _print(*lines: Text) -> None:
    console().print(*lines, sep="\n", soft_wrap=True)


async def _to_the_end(operator: Operator, id: str, reason: str) -> tuple[AssignmentState, Question | None]:
    """Serves inverses meanwhile, so that this machine's files can be restored whatever workers there are."""
    state, home = await operator.state(id), operator.connection.settings.home
    here = [entry for entry in await operator.plan(id) if undoing.is_here(home, entry)]
    if state.drive.active and (owed := state.owed) and owed[0].attempt and undoing.is_here(home, owed[0]):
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
