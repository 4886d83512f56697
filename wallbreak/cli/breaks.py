"""`wallbreak break` and `wallbreak ack`."""

import asyncio
import json
from typing import Annotated

import typer

from wallbreak.cli import session
from wallbreak.cli.output import JsonOption, print_result, print_warning
from wallbreak.edge import briefs
from wallbreak.edge.operator import Operator
from wallbreak.errors import UsageError
from wallbreak.protocol.breaks import Break, Proposal, Severity
from wallbreak.protocol.policy import Spread
from wallbreak.protocol.wording import to_person

_MAX_SIGNAL = 1_000_000


def announce(
    id: session.IdArgument,
    severity: Annotated[Severity | None, typer.Option(show_default=False)] = None,
    reason: Annotated[str | None, typer.Option(help="What went wrong.")] = None,
    recoverable: Annotated[
        bool | None, typer.Option("--recoverable/--not-recoverable", help="By default only a transient one is.")
    ] = None,
    spread: Annotated[Spread | None, typer.Option(help="Who hears of it. By default the policy says.")] = None,
    source: Annotated[
        typer.FileText | None,
        typer.Option("--from", encoding="utf-8-sig", help="A BREAK as JSON, from another system. - is standard input."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Announce a BREAK in an assignment's name. With --json it prints the BREAK itself."""
    if source:
        try:
            signal = briefs.signal(json.loads(source.read(_MAX_SIGNAL)))
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise UsageError(f"{source.name} is not JSON of at most 1 MB: {error}.") from None
    elif severity and reason:
        signal = briefs.new_signal(severity, reason, recoverable)
    else:
        raise UsageError("Give --severity and --reason, or --from with a BREAK as JSON.")
    session.operate(lambda operator: operator.announce(id, signal, spread))
    print_result(as_json, signal, f"Announced {to_person.break_reason(signal)} `wallbreak show {id}` follows it.")


def ack(
    name: Annotated[str, typer.Option("--as", help="The name under which assignments list you as a partner.")],
    break_id: Annotated[str | None, typer.Argument(metavar="[BREAK_ID]", help="The BREAK to ACK.")] = None,
    propose: Annotated[Proposal, typer.Option(help="What should happen next.")] = Proposal.RESUME,
    listen: Annotated[
        bool, typer.Option("--listen", help="ACK nothing: wait until a BREAK needs your ACK, and print it.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="After the ACK, wait until the BREAK is over.")] = False,
    as_json: JsonOption = False,
) -> None:
    """For an outside process. Listen, halt and save your place, then ACK. With --wait it exits 1 on a rollback."""
    if listen == bool(break_id):
        raise UsageError("Give either the id of the BREAK to ACK, or --listen.")
    if break_id is None:
        it = session.operate(lambda operator: _next(operator, name))
        shown: object = it.signal
    else:
        it = session.operate(lambda operator: _acked(operator, break_id, name, propose, wait=wait))
        shown = {"break_id": it.id, "state": it.state}
    print_result(as_json, shown, f"{to_person.break_reason(it.signal)} It is {it.state}.")
    raise typer.Exit(1 if wait and it.state == "ROLLED_BACK" else 0)


async def _next(operator: Operator, name: str) -> Break:
    return await anext(it async for it in operator.listen(name) if it.members[name].silent and not it.over)


async def _acked(operator: Operator, break_id: str, name: str, proposal: Proposal, *, wait: bool) -> Break:
    if warning := await operator.ack(break_id, name, proposal):
        print_warning(warning)
    while not (it := await operator.find_break(break_id)).over and wait:  # noqa: ASYNC110 (It is another process.)
        await asyncio.sleep(0.5)
    return it
