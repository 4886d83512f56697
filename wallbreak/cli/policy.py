"""`wallbreak policy`: changes to work that is under way, and the report on a roll-out."""

import json
import time
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from wallbreak.cli import session, states
from wallbreak.cli.output import JsonOption, console, line, print_json, print_result, print_warning
from wallbreak.edge.operator import Operator
from wallbreak.errors import UsageError
from wallbreak.protocol.live_policy import Applied, PolicyChange, merged
from wallbreak.protocol.rollout import Comparison
from wallbreak.protocol.wording import live_policy as wording
from wallbreak.settings import salvage

app = typer.Typer()

ByOption = Annotated[str | None, typer.Option(help="Who decides. By default your user name.")]
_PROJECT = "A project's name or folder. `.` is the one that you are in."


@app.command("set")
def set_(
    settings: Annotated[
        list[str], typer.Argument(metavar="NAME=VALUE...", help="Such as mode=observe or triggers.cycle=off.")
    ],
    assignment: Annotated[str | None, typer.Option(metavar="ID", help="For this one and its parts.")] = None,
    project: Annotated[str | None, typer.Option(help=_PROJECT)] = None,
    fleet: Annotated[bool, typer.Option("--fleet", help="For every assignment in the store.")] = False,
    reason: session.ReasonOption = "",
    by: ByOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change settings now, in open assignments and in later ones. It lifts no pause or ruling."""
    if [assignment, project].count(None) + (not fleet) != 2 or not (assignment or project or fleet):
        raise UsageError("Say where the change holds, with one of --assignment ID, --project NAME and --fleet.")
    table = reduce(merged, map(_table, settings))

    async def work(operator: Operator) -> Applied:
        name = _project(project) if project else ""
        done = await operator.change_policy(table, assignment=assignment or "", project=name, reason=reason)
        if name and not operator.store.assignments(project=name, limit=1):
            print_warning(f"No assignment has had the project {name} so far. Is that its name?")
        return done

    _print_made(session.operate(work, by), as_json)


@app.command()
def apply(
    wall: Annotated[str, typer.Argument(metavar="WALL", help="The wall that was a false alarm.")],
    by: ByOption = None,
    as_json: JsonOption = False,
) -> None:
    """Apply the setting that a false alarm suggests, to its project."""
    _print_made(session.operate(lambda operator: operator.prevent(wall), by), as_json)


def _print_made(done: Applied, as_json: bool) -> None:
    print_result(as_json, done, f"{wording.applied(done)} To take it back: wallbreak policy revert {done.change.id}")


@app.command()
def revert(
    id: Annotated[str, typer.Argument(metavar="CHANGE", help="From `wallbreak policy list`.")],
    by: ByOption = None,
    as_json: JsonOption = False,
) -> None:
    """Take a change back, as if it had never been made."""
    done = session.operate(lambda operator: operator.take_back(id), by)
    print_result(as_json, done, wording.applied(done))


@app.command("list")
def list_(
    everything: Annotated[bool, typer.Option("--all", help="Also those that were taken back.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the changes that stand. Where two set the same thing, the lower one wins."""
    changes = [it for it in session.operate(lambda operator: operator.policy_changes()) if everything or it.stands]
    if as_json:
        print_json(changes)
    else:
        console().print(_changes(changes) if changes else "No change stands. Each assignment has its own settings.")


@app.command()
def report(
    days: Annotated[float | None, typer.Option(min=0, help="Only assignments that started this lately.")] = None,
    project: Annotated[str | None, typer.Option(help=_PROJECT)] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the enforced and the observed assignments of a roll-out. Start one by setting enforce_share."""
    since = 0 if days is None else time.time() - days * 24 * 3600
    found = session.operate(lambda operator: operator.rollout(since, project and _project(project)))
    if as_json:
        print_json(found)
    elif found.empty:
        console().print(wording.NO_ROLLOUT, soft_wrap=True)
    else:
        console().print(_contrasts(found), "", *wording.notes(found), sep="\n")


def _table(setting: str) -> dict[str, Any]:
    """From "a.b=1" to {"a": {"b": 1}}. A value is JSON, or else a word. `none` lifts a limit."""
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not (name and equals and text):
        raise UsageError(f"Write each setting as NAME=VALUE, such as mode=observe, and not as {setting[:100]!r}.")
    value: Any = None if text == "none" else text
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
    for key in reversed(name.split(".")):
        value = {key: value}
    return dict(value)


def _project(given: str) -> str:
    """A folder stands for the project that it is in, if it is written as a path."""
    return salvage(Path(given).resolve()).settings.project if given[0] in "./" and Path(given).is_dir() else given


def _changes(changes: list[PolicyChange]) -> Table:
    rest = (Column(name, overflow="fold") for name in ("Settings", "For", "By", "When", "Note"))
    table = Table(Column("Change", no_wrap=True), *rest, box=None, pad_edge=False)
    for it in changes:
        note = it.reason if it.stands else f"Taken back by {it.taken_back_by}. {it.reason}"
        table.add_row(*map(line, (it.id, it.text, it.scope, it.by, f"{states.age(it.at)} ago", note)))
    return table


def _contrasts(found: Comparison) -> Table:
    numbers = (Column(name, justify="right") for name in ("Enforced", "Observed", "Difference"))
    table = Table("", *numbers, "Enforcing gives", box=None, pad_edge=False)
    table.add_row("Assignments", f"{found.enforced.assignments:,}", f"{found.observed.assignments:,}")
    for contrast in found.contrasts:
        table.add_row(*wording.row(contrast))
    return table
