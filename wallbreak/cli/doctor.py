"""`wallbreak doctor`."""

import asyncio
from contextlib import closing
from pathlib import Path

import typer
from rich.text import Text

from wallbreak import hook, settings, telemetry
from wallbreak.cli import session, states
from wallbreak.cli.output import JsonOption, console, line, print_json
from wallbreak.coding.dialects.clients import CLIENTS
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.coding.setup.checkup import Checkup, examine
from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.errors import WallbreakError
from wallbreak.local.resident import Resident
from wallbreak.local.temporal_program import find_program
from wallbreak.protocol.model import Value
from wallbreak.store import Store

_ON_DEMAND = "not running; it starts on demand"
_PATIENCE = 5


class Component(Value):
    name: str
    state: str
    problem: bool = False


def doctor(as_json: JsonOption = False) -> None:
    """Show whether each coding agent's hooks fire, and what they enforce. Exits 1 if something needs fixing."""
    home = settings.home()
    parts = [_switch(home), _gateway(home), *_behind_the_gateway()]
    parts += [Component(name="telemetry", state=problem, problem=True) for problem in telemetry.export_problems()]
    checkups = [examine(client, Path.cwd(), home) for client in CLIENTS.values()]
    healthy = not any(part.problem for part in parts) and not any(checkup.problems for checkup in checkups)
    if as_json:
        print_json({"healthy": healthy, "home": home, "parts": parts, "clients": checkups})
    else:
        rows = [_row(part.name, part.state, problem=part.problem) for part in parts]
        console().print(*rows, *(row for it in checkups for row in _rows(it)), sep="\n", soft_wrap=True)
    raise typer.Exit(0 if healthy else 1)


def _switch(home: Path) -> Component:
    off = hook.is_off(str(home))
    return Component(
        name="hooks", state="off. Run `wallbreak on`, and unset WALLBREAK_OFF." if off else "on", problem=off
    )


def _gateway(home: Path) -> Component:
    gateway = Gateway(home)
    pid = gateway.daemon.pid()
    if pid and gateway.answers(_PATIENCE):
        return Component(name="gateway", state=f"answers, pid {pid}")
    if pid or (home / "run" / hook.GAP).exists():
        fix = f"Run `wallbreak server stop`, then `wallbreak server start`. Its log is {gateway.daemon.log}."
        return Component(name="gateway", state=f"does not answer the hooks. {fix}", problem=True)
    return Component(name="gateway", state=_ON_DEMAND)


def _behind_the_gateway() -> list[Component]:
    try:
        loaded = settings.load()
    except WallbreakError as error:
        return [Component(name="settings", state=str(error), problem=True)]
    with closing(Store(loaded)) as store:
        health = store.health()
    stored = " ".join((f"{health.store}, with {health.lessons} lessons.", *health.missing))
    return [
        Component(name="settings", state=f"mode {loaded.mode}, profile {loaded.profile}"),
        session.run(_temporal(loaded)),
        Component(name="store", state=health.problem or stored, problem=bool(health.problem)),
        *([session.run(_reviewer(loaded))] if loaded.reviewer else ()),
    ]


async def _reviewer(loaded: settings.Settings) -> Component:
    """It costs one short call, which holds nothing of the user's."""
    from wallbreak.reviewer import models, prompts

    given = await models.opinion(loaded.reviewer, prompts.PROBE, loaded.reviewer_timeout)
    state = f"{given.model} gave no verdict: {given.void}" if given.void else f"{given.model} answers"
    return Component(name="reviewer", state=state, problem=bool(given.void))


async def _temporal(loaded: settings.Settings) -> Component:
    try:
        connection = Connection(loaded)
        if connection.local:
            running = Resident(loaded.home).server.running()
            await asyncio.to_thread(find_program, loaded.home)
            return Component(name="temporal", state=f"local, at {running.address}" if running else _ON_DEMAND)
        service = (await connection.client()).service_client
        async with reaching("its health", _PATIENCE):
            await service.check_health()
        return Component(name="temporal", state=f"answers at {service.config.target_host}")
    except WallbreakError as error:
        return Component(name="temporal", state=str(error), problem=True)


def _rows(checkup: Checkup) -> list[Text]:
    last, trouble = checkup.last_event, checkup.last_trouble
    if not checkup.installed and not last:
        return [Text(), _row(checkup.client, "not installed")]
    rows = [
        Text(),
        _row(checkup.client, f"in {', '.join(checkup.installed)}" if checkup.installed else "not installed here"),
    ]
    if checkup.enforces:
        seen = f"{last.event}, {states.age(last.at)} ago, in {last.assignment}" if last else "none yet"
        rows.append(_row("  last event", seen))
    if trouble:
        rows.append(_row("  let through", f"{states.age(trouble.at)} ago: {trouble.event}"))
    rows.append(_row("  enforces", "; ".join(checkup.enforces) or "nothing"))
    rows += [_row("  limit", limit) for limit in checkup.limits]
    return rows + [_row("  problem", problem, problem=True) for problem in checkup.problems]


def _row(name: str, text: str, *, problem: bool = False) -> Text:
    return Text.assemble((f"{name:<16}", "" if name.startswith(" ") else "bold"), line(text, "red" if problem else ""))
