"""`wallbreak pause`, `resume` and `eject`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

import typer

from wallbreak.cli import session, states
from wallbreak.cli.output import JsonOption, print_result, print_warning
from wallbreak.edge.operator import Operator
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.details import Details

_SETTLE_SECONDS = 10


def pause(id: session.IdArgument, reason: session.ReasonOption = "", as_json: JsonOption = False) -> None:
    """Halt an assignment until it is resumed. A driven agent's processes are frozen."""
    _then_report(id, lambda operator: operator.pause(id, reason), _stands_still, as_json)


def resume(id: session.IdArgument, as_json: JsonOption = False) -> None:
    _then_report(id, lambda operator: operator.resume(id), lambda state: True, as_json)


def eject(
    id: session.IdArgument,
    reason: session.ReasonOption = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would do.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Halt an assignment at once, and stop a driven agent's processes. Nothing is undone, and only `resume` brings
    it back. To eject its partners too, announce a catastrophic BREAK."""
    if not dry_run:
        _then_report(id, lambda operator: operator.eject(id, reason), lambda state: not state.drive.active, as_json)
        return
    state = session.operate(lambda operator: operator.state(id))
    owed = sum(entry.owed for entry in state.undo)
    would = {
        "refuse every further call": True,
        f"stop the processes of attempt {state.drive.attempts}": state.drive.attempting,
        f"close the walls {', '.join(wall.id for wall in state.walls)}": bool(state.walls),
        f"leave {owed} side effects in place, for `wallbreak rollback`": owed > 0,
    }
    actions = [action for action, applies in would.items() if applies]
    sentence = f"{id} is {state.status}. Ejecting it would {'; '.join(actions)}."
    print_result(as_json, {"id": id, "state": state.status, "would": actions}, sentence)


def _stands_still(state: AssignmentState) -> bool:
    return not state.drive.active or set(state.holds) <= set(state.drive.frozen_for)


def _then_report(
    id: str, act: Callable[[Operator], Awaitable[None]], settled: Callable[[AssignmentState], bool], as_json: bool
) -> None:
    async def work(operator: Operator) -> AssignmentState:
        await act(operator)
        state = await operator.state(id)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLE_SECONDS):
                while not settled(state):
                    await asyncio.sleep(0.1)
                    state = await operator.state(id)
        return state

    state = session.operate(work)
    if not settled(state):
        print_warning("Its agent has not confirmed that it has stopped. Is its launcher running?")
    states.print_state(id, state.status, Details.of(state, None, ()).why, as_json)
