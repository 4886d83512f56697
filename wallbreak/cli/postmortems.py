"""`wallbreak postmortems`: list, show, close and export them."""

import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer
from rich.markdown import Markdown
from rich.table import Column, Table

from wallbreak import settings
from wallbreak.cli.output import JsonOption, console, line, print_json, print_result, printable
from wallbreak.detect.redact import clip
from wallbreak.errors import UsageError
from wallbreak.protocol.postmortems import Postmortem, Progress
from wallbreak.store import Store, markdown
from wallbreak.store.store import known

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID")]
MAX_NOTE = 1000


@app.command("list")
def list_(
    state: Annotated[Progress | None, typer.Option(help="Only the open or the closed ones.")] = None,
    assignment: Annotated[str | None, typer.Option(help="Only this assignment's, whatever its project.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Of every project, not only the current one.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 50,
    offset: Annotated[int, typer.Option(min=0, max=10**9, help="Skip this many.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """List postmortems, the last updated first."""
    chosen = settings.load()
    project = None if everywhere or assignment else chosen.project
    with closing(Store(chosen)) as store:
        found = store.postmortems(assignment=assignment, project=project, state=state, limit=limit + 1, offset=offset)
    if as_json:
        print_json(found[:limit])
        return
    if not found:
        print("No postmortems." if project is None else "No postmortems in this project. --all lists every project's.")
        return
    table = Table(Column("Id", no_wrap=True, min_width=14), "State", "Why", "Times", "Owner", "What", box=None)
    for each in found[:limit]:
        owners = ", ".join(dict.fromkeys(action.owner for action in each.actions))
        table.add_row(*map(line, (each.id, each.state, ", ".join(each.reasons), str(each.count), owners, each.title)))
    console().print(table)
    if len(found) > limit:
        print(f"There are more: --offset {offset + limit}")


@app.command()
def show(id: Id, as_json: JsonOption = False) -> None:
    """Show one postmortem."""
    postmortem = _find(id)
    if as_json:
        print_json(postmortem)
    elif sys.stdout.isatty():
        console().print(Markdown(printable(markdown.of_postmortem(postmortem)), hyperlinks=False))
    else:
        print(printable(markdown.of_postmortem(postmortem)), end="")


@app.command()
def close(
    id: Id,
    item: Annotated[int | None, typer.Option(help="Close only this action item.")] = None,
    note: Annotated[str, typer.Option(help="What was done.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Close a postmortem's action items. It opens again if its wall comes back."""
    if len(note) > MAX_NOTE:
        raise UsageError(f"--note takes up to {MAX_NOTE:,} characters. Nothing was changed.")
    with closing(Store(settings.load())) as store:
        postmortem = store.close_postmortem(id, at=time.time(), note=clip(note, MAX_NOTE), item=item)
    left = sum(action.state is Progress.OPEN for action in postmortem.actions)
    still_open = f" Open action items: {left}." if left else ""
    print_result(as_json, postmortem, f"{postmortem.id} is {postmortem.state}.{still_open}")


@app.command()
def export(
    id: Id, output: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A file to write.")] = None
) -> None:
    """Write a postmortem as Markdown, to standard output or a file."""
    text = markdown.of_postmortem(_find(id)).encode()
    if output is None:
        sys.stdout.buffer.write(text)
        return
    try:
        output.write_bytes(text)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}") from None


def _find(id: str) -> Postmortem:
    with closing(Store(settings.load())) as store:
        return known(store.postmortem(id), "postmortem", id)
