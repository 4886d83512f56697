"""`wallbreak store`: look after the database."""

import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from wallbreak import settings
from wallbreak.cli.output import JsonOption, console, line, print_json, print_result, print_warning
from wallbreak.errors import Unavailable, UsageError
from wallbreak.snapshots import pruning
from wallbreak.store import Store

app = typer.Typer()

File = Annotated[Path, typer.Argument(metavar="FILE", readable=False, help="JSON Lines, or - for a pipe.")]


@app.command()
def status(as_json: JsonOption = False) -> None:
    """Say where the store is, what it holds, and what recall is missing."""
    with closing(Store(settings.load())) as store:
        health = store.health()
    if as_json:
        print_json(health)
    if health.problem:
        raise Unavailable(health.problem)
    if not as_json:
        counts = health.model_dump(include={"assignments", "walls", "lessons", "postmortems"})
        recall = health.missing or ("Recall goes by fingerprint, full text and meaning.",)
        for said in (health.store, _listed(Counter(counts)), *recall):
            console().print(line(said), soft_wrap=True)


@app.command()
def warm(as_json: JsonOption = False) -> None:
    """Fetch the embedding model, and embed every lesson that it has not embedded."""
    with closing(Store(settings.load())) as store:
        if missing := store.warm(reembed=True):
            raise Unavailable(f"Recall by meaning is off: {missing}")
        print_json(store.health()) if as_json else print("Every lesson can be recalled by meaning.")


@app.command()
def export(file: File = Path("-")) -> None:
    """Write the whole store to a file that `import` reads."""
    with closing(Store(settings.load())) as store:
        lines = (f"{each}\n" for each in store.export())
        if file == Path("-"):
            sys.stdout.writelines(lines)
            return
        if file.exists() and not _is_export(file):
            raise UsageError(f"{file} exists and is not an export. Choose another name.")
        try:
            # An earlier export under this name stays until the new one is whole.
            with tempfile.TemporaryDirectory(dir=file.parent) as folder:
                partial = Path(folder, "export")
                partial.touch(0o600)
                with partial.open("w", encoding="ascii") as out:
                    out.writelines(lines)
                    out.flush()
                    os.fsync(out.fileno())
                partial.replace(file)
        except OSError as error:
            raise UsageError(f"Cannot write {file}: {error.strerror}") from None


@app.command("import")
def import_(file: File, as_json: JsonOption = False) -> None:
    """Merge an export into the store, whole or not at all. Importing twice adds nothing."""
    with closing(Store(settings.load())) as store:
        try:
            with open(0 if file == Path("-") else file, encoding="utf-8-sig") as lines:  # noqa: PTH123
                counts = store.merge(lines)
        except OSError as error:
            raise UsageError(f"Cannot read {file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UsageError(f"{file} is not UTF-8 text. Nothing was imported.") from None
        print_result(as_json, counts, f"Imported {_listed(counts)}.")
        if counts["lesson"] and (missing := store.warm()):
            print_warning(f"Recall by meaning is off: {missing}")


@app.command()
def prune(
    older_than: Annotated[float, typer.Option(metavar="DAYS", min=0, help="Since the assignment ended.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    files: Annotated[
        bool, typer.Option("--files", help="Also snapshots, backups and set-aside files of that age, needed or not.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete ended assignments with their walls, questions and journals. Lessons and postmortems stay."""
    loaded, before = settings.load(), time.time() - older_than * 86400
    with closing(Store(loaded)) as store:
        counts = store.prune(before, dry_run=dry_run)
    if files:
        counts.update(pruning.prune(loaded.home, before, dry_run=dry_run))
    print_result(as_json, counts, f"{'Would delete' if dry_run else 'Deleted'} {_listed(+counts)}.")


def _is_export(file: Path) -> bool:
    if file.is_file():
        with suppress(OSError), file.open("rb") as existing:
            return existing.read(19) in (b"", b'{"wallbreak_export"')
    return False


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items()) or "nothing"
