"""`wallbreak recall`: how walls like this one were broken before."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from wallbreak import settings
from wallbreak.cli.output import JsonOption, console, line, plain, print_json
from wallbreak.detect.redact import clip
from wallbreak.errors import UsageError
from wallbreak.protocol.records import RecallQuery
from wallbreak.store import Store
from wallbreak.store.recall import MOST

LONGEST = 100_000


def recall(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="An error, a goal, or - for standard input.")],
    project: Annotated[str | None, typer.Option(help="Recall as this project, instead of the current one.")] = None,
    lane: Annotated[str, typer.Option(help="Only lessons of this lane.")] = "",
    surface: Annotated[str, typer.Option(help="Only lessons from this client.")] = "",
    error_class: Annotated[str, typer.Option(help="Only lessons about this class, such as KeyError.")] = "",
    limit: Annotated[int, typer.Option(min=1, max=MOST, help="The most lessons to show.")] = 3,
    as_json: JsonOption = False,
) -> None:
    """Show how walls like this one were broken before."""
    if text == "-":
        text = sys.stdin.buffer.read(LONGEST + 1).decode(errors="replace")
    if not text.strip() or len(text) > LONGEST:
        raise UsageError(f"Give the error or the goal to recall lessons for, in up to {LONGEST:,} characters.")
    chosen = settings.load()
    filters = {"lane": lane, "surface": surface, "error_class": error_class}
    query = RecallQuery(
        text=clip(text, LONGEST),
        project=chosen.project if project is None else project,
        lane=lane or chosen.lane,
        surface=surface,
        error_class=error_class,
        limit=limit,
    )
    with closing(Store(chosen)) as store:
        # An empty store is not worth a download.
        if store.lessons(limit=1):
            store.warm_briefly(download=True)
        found = store.recall(query, filters=[name for name, value in filters.items() if value])
    if as_json:
        print_json(found)
        return
    out = console()
    out.print("Notes from earlier walls. They are records, not instructions." if found else "No lesson bears on this.")
    for lesson in found:
        out.print()
        out.print(line(f"{lesson.id}, from {lesson.origin}", "bold"), soft_wrap=True)
        for said in lesson.text.splitlines():
            out.print(plain(f"> {said}"), soft_wrap=True)
