"""The `wallbreak` program. A command imports only its own module, and `--help` imports none."""

import gc
import os
import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.systems import require_posix

# name -> (a function or a typer.Typer group, its line in --help)
COMMANDS: dict[str, tuple[str, str]] = {
    "run": ("wallbreak.cli.run:run", "Drive an agent command until its done checks pass or a person decides."),
    "status": ("wallbreak.cli.status:status", "List the assignments, or give the state of one."),
    "show": ("wallbreak.cli.show:show", "Show an assignment with its walls and solution tables."),
    "inbox": ("wallbreak.cli.inbox:inbox", "List what waits for a person."),
    "answer": ("wallbreak.cli.inbox:answer", "Answer a question from the inbox."),
    "stuck": ("wallbreak.cli.agent_verbs:stuck", "For an agent: give the solution table, or ask for a person."),
    "note": ("wallbreak.cli.agent_verbs:note", "For an agent: write to the journal."),
    "delegate": (
        "wallbreak.cli.agent_verbs:delegate",
        "Offer part of the work as a new assignment, or answer an offer.",
    ),
    "pause": ("wallbreak.cli.halting:pause", "Halt an assignment until it is resumed."),
    "resume": ("wallbreak.cli.halting:resume", "Lift a pause or an ejection, or resume after a BREAK."),
    "eject": ("wallbreak.cli.halting:eject", "Halt an assignment at once, and stop its agent's processes."),
    "rollback": ("wallbreak.cli.rollback:rollback", "Undo an assignment's side effects, newest first."),
    "policy": ("wallbreak.cli.policy:app", "Change the mode or a setting of work under way, and measure a roll-out."),
    "break": ("wallbreak.cli.breaks:announce", "Announce a BREAK to an assignment's partners."),
    "ack": ("wallbreak.cli.breaks:ack", "For an outside process: listen for a BREAK, or ACK one."),
    "server": (
        "wallbreak.cli.server:server",
        "Start or stop the local Temporal server, its worker and the gateway.",
    ),
    "worker": ("wallbreak.cli.worker:worker", "Serve Wallbreak's workflows and activities."),
    "console": ("wallbreak.cli.console:console", "Serve the operator's web page: the inbox, assignments and trends."),
    "install": ("wallbreak.cli.install:install", "Add Wallbreak's hooks and tools to a coding agent."),
    "uninstall": ("wallbreak.cli.install:uninstall", "Take Wallbreak's entries out of a coding agent's settings."),
    "doctor": ("wallbreak.cli.doctor:doctor", "Show whether each coding agent's hooks fire, and what they enforce."),
    "off": ("wallbreak.cli.switch:off", "Let every coding agent's calls through, until `wallbreak on`."),
    "on": ("wallbreak.cli.switch:on", "Supervise coding agents again."),
    "mcp": ("wallbreak.cli.mcp:mcp", "Serve the agent's verbs over MCP, on standard input and output."),
    "recall": ("wallbreak.cli.recall:recall", "Show how walls like this one were broken before."),
    "lessons": ("wallbreak.cli.lessons:app", "List, edit and forget lessons."),
    "postmortems": ("wallbreak.cli.postmortems:app", "List, show, close and export postmortems."),
    "store": ("wallbreak.cli.store:app", "Check, export, import and prune the store."),
    "audit": ("wallbreak.cli.audit:audit", "Find the walls in transcripts of past runs, with no server."),
}

_NEED_POSIX = ("run", "server", "install", "uninstall", "doctor", "off", "on", "mcp")

WORDS = "wallbreak.words"
"""Under this key a context's `meta` has the command's arguments as typed. Parsing loses where the "--" stood."""

# What a shell reports for a process that the signal ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _LazyGroup(TyperGroup):
    """Lists a placeholder for each command, and loads the real one when it is chosen."""

    # Click's classes appear as Any because Typer keeps them in a private module.

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, placeholder, rest = super().resolve_command(ctx, args)
        ctx.meta[WORDS] = tuple(rest)
        return name, _load(name) if name else placeholder, rest


def _load(name: str) -> Any:
    location, summary = COMMANDS[name]
    if name in _NEED_POSIX:
        require_posix(f"`wallbreak {name}`")
    # Modules live as long as the process. Collecting among them, now and at exit, takes a quarter of a command's time.
    gc.disable()
    try:
        target = resolve_name(location)
    finally:
        gc.freeze()
        gc.enable()
    holder = typer.Typer(add_completion=False, rich_markup_mode="markdown")
    if isinstance(target, typer.Typer):
        holder.add_typer(target, name=name, no_args_is_help=True)
    else:
        holder.command(name)(target)
    command = typer.main.get_group(holder).commands[name]
    command.help = command.help or summary
    return command


app = typer.Typer(cls=_LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"wallbreak {version('wallbreak')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Keep long-running agents from looping, silencing a failing check, or stopping early."""


def main() -> None:
    try:
        try:
            app(prog_name="wallbreak")
        finally:
            gc.freeze()
            sys.stdout.flush()
    except WallbreakError as error:
        from wallbreak.cli.output import print_error

        print_error(str(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_PIPE_CLOSED)
