"""`wallbreak install` and `wallbreak uninstall`."""

from pathlib import Path
from typing import Annotated

import typer

from wallbreak import settings
from wallbreak.cli.output import JsonOption, print_json, printable
from wallbreak.coding.dialects import clients
from wallbreak.coding.setup.entries import installing, uninstalling
from wallbreak.coding.setup.settings_file import SettingsFile

ClientArgument = Annotated[str, typer.Argument(metavar="CLIENT", help=f"One of: {', '.join(clients.CLIENTS)}.")]
ProjectOption = Annotated[
    bool, typer.Option("--project/--user", help="The settings of the project in this folder, or of all your projects.")
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")]


def install(
    client: ClientArgument, project: ProjectOption = False, dry_run: DryRunOption = False, as_json: JsonOption = False
) -> None:
    """Add Wallbreak's hooks and MCP server to a coding agent's settings. Everything else in them is kept."""
    chosen = clients.named(client)
    settings.load()  # A bad setting would leave every session unsupervised.
    files = installing(chosen, Path.cwd() if project else None)
    _apply(client, files, dry_run, as_json, done=chosen.afterwards, same="It is already installed.")


def uninstall(
    client: ClientArgument, project: ProjectOption = False, dry_run: DryRunOption = False, as_json: JsonOption = False
) -> None:
    files = uninstalling(clients.named(client), Path.cwd() if project else None)
    same = f"It is not installed {'in this project' if project else 'for the user. For a project, add --project'}."
    _apply(client, files, dry_run, as_json, done="Its assignments and lessons are kept.", same=same)


def _apply(client: str, files: list[SettingsFile], dry_run: bool, as_json: bool, *, done: str, same: str) -> None:
    changes = [{"file": str(file.path), "diff": file.diff()} for file in files]
    if not dry_run:
        for file in files:
            file.save()
    if as_json:
        print_json({"client": client, "dry_run": dry_run, "changes": changes})
        return
    lines = [change["diff"] if dry_run else f"Changed {change['file']}" for change in changes]
    print(printable("\n".join([*lines, same if not files else "Nothing was changed." if dry_run else done])))
