"""`wallbreak lessons`: list, show, edit and forget what has been learned."""

import time
from contextlib import closing
from datetime import UTC, datetime
from typing import Annotated

import typer

from wallbreak import settings
from wallbreak.cli.output import JsonOption, console, line, plain, print_json, print_result
from wallbreak.detect.redact import clip
from wallbreak.errors import UsageError
from wallbreak.protocol.lessons import MAX_PART, Lesson
from wallbreak.store import Store
from wallbreak.store.scope import SUNK
from wallbreak.store.store import known

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID")]


@app.command("list")
def list_(
    everywhere: Annotated[bool, typer.Option("--all", help="Of every project, not only the current one.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 20,
    offset: Annotated[int, typer.Option(min=0, max=10**9, help="Skip this many.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """List lessons, newest first."""
    chosen = settings.load()
    with closing(Store(chosen)) as store:
        found = store.lessons(project=None if everywhere else chosen.project, limit=limit + 1, offset=offset)
    if as_json:
        print_json([_as_json(lesson) for lesson in found[:limit]])
        return
    for lesson in found[:limit]:
        _print(lesson, chosen.project)
        print()
    if not found:
        print("No lessons" if everywhere else "No lessons in this project (--all lists every project's)", end=". ")
        print("`wallbreak audit --learn PATH` draws some from past transcripts.")
    elif len(found) > limit:
        print(f"There are more: --offset {offset + limit}")


@app.command()
def show(id: Id, as_json: JsonOption = False) -> None:
    """Show one lesson."""
    chosen = settings.load()
    with closing(Store(chosen)) as store:
        lesson = known(store.lesson(id), "lesson", id)
    print_json(_as_json(lesson)) if as_json else _print(lesson, chosen.project)


@app.command()
def edit(
    id: Id,
    wall: Annotated[str | None, typer.Option(help="The error or the obstacle.")] = None,
    assumption: Annotated[str | None, typer.Option(help="The assumption that was wrong.")] = None,
    fix: Annotated[str | None, typer.Option(help="What works. It replaces the recorded calls too.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Reword a lesson."""
    if wall is assumption is fix is None:
        raise UsageError("Say what to change: --wall, --assumption or --fix.")
    parts = {
        "problem": _part("--wall", wall),
        "assumption": _part("--assumption", assumption) if assumption else assumption,
        "fix": _part("--fix", fix),
    }
    chosen = settings.load()
    with closing(Store(chosen)) as store:
        lesson = store.edit_lesson(id, at=time.time(), **parts)
    print_json(_as_json(lesson)) if as_json else _print(lesson, chosen.project)


@app.command()
def forget(ids: Annotated[list[str], typer.Argument(metavar="ID...")], as_json: JsonOption = False) -> None:
    """Delete lessons. They are not learned again."""
    from wallbreak.cli import session  # Temporal's SDK is slow to import, and the other commands do without it.

    session.operate(lambda operator: operator.forget(ids))
    print_result(as_json, {"forgotten": ids}, f"Forgot {', '.join(ids)}.")


def _part(option: str, text: str | None) -> str | None:
    if text is not None and not 0 < len(text.strip()) <= MAX_PART:
        raise UsageError(f"{option} takes 1 to {MAX_PART} characters. Nothing was changed.")
    return text and clip(text.strip(), MAX_PART)


def _as_json(lesson: Lesson) -> dict[str, object]:
    return lesson.model_dump(mode="json") | {"text": lesson.text}


def _print(lesson: Lesson, project: str) -> None:
    day = datetime.fromtimestamp(lesson.learned_at, UTC).astimezone().date()
    sunk = ", no longer recalled" if lesson.standing < SUNK else ""
    out = console()
    out.print(line(f"{lesson.id}, {day}, from {lesson.recalled(project).origin}{sunk}", "bold"), soft_wrap=True)
    for said in lesson.text.splitlines():
        out.print(plain(f"  {said}"), soft_wrap=True)
