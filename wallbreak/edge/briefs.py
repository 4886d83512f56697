"""Makes the values that start work, from what a user gives: checked, redacted and within their limits."""

import json
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from wallbreak.detect.redact import MARK, clip, redact
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.errors import UnknownId, UsageError, explain
from wallbreak.protocol.breaks import BreakSignal, Severity
from wallbreak.protocol.brief import MAX_GOAL, Brief
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.undo import MAX_ARGS, Undo
from wallbreak.settings import Settings

Model = TypeVar("Model", bound=BaseModel)
_MAX_COMMAND = 4000


def valid(model: type[Model], what: str, values: Any) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UsageError(f"Bad {what}: {explain(error)}.") from None


def new_id() -> str:
    return secrets.token_hex(4)


def brief(
    settings: Settings,
    goal: str,
    *,
    id: str | None = None,
    folder: Path | str | None = None,
    done: Sequence[str] = (),
    priors: Sequence[Path | str] = (),
    lane: str | None = None,
    policy: Policy | dict[str, Any] | None = None,
    **rest: Any,
) -> Brief:
    """`policy` replaces the settings' one; as a dictionary, it replaces only the fields that it names."""
    if not goal.strip():
        raise UsageError("The goal is empty. Say what the agent is to do.")
    if len(goal) > MAX_GOAL:
        raise UsageError(f"The goal is longer than {MAX_GOAL:,} characters. Put the detail in a file, as a prior.")
    where = Path(folder or Path.cwd()).absolute()
    for name, many in (("done", done), ("priors", priors)):
        if isinstance(many, str | Path):
            raise UsageError(f"{name} takes a list, such as [{str(many)!r}].")
    for prior in priors:
        if not (where / prior).is_file():
            raise UsageError(f"The prior {prior} is not a file in {where}.")
    if not all(0 < len(command.strip()) <= _MAX_COMMAND for command in done):
        raise UsageError(f"A done check is a command of 1 to {_MAX_COMMAND:,} characters.")
    values = {
        "id": new_id() if id is None else id,
        "goal": clip(goal, MAX_GOAL),
        "project": settings.project,
        "folder": str(where),
        "lane": settings.lane if lane is None else lane,
        "done": [redact(command) for command in done],
        "priors": [str(prior) for prior in priors],
        "policy": policy if isinstance(policy, Policy) else dict(settings.policy) | (policy or {}),
    }
    return valid(Brief, "assignment", values | rest)


def commands(started: Brief, given: Sequence[str]) -> list[str]:
    """The done checks as they must be run. The assignment has them only in redacted form."""
    secret = {redact(command): command for command in given}
    kept = [secret.get(check, check) if isinstance(check, str) else "" for check in started.done]
    if any(MARK in command for command in kept):
        raise UsageError(f"A done check of {started.id} holds a secret, which was not stored. Give the checks again.")
    return kept


async def refuse_cycle(connection: Connection, new: Brief) -> None:
    paths = [[new.id, other] for other in new.depends_on]
    seen = set(new.depends_on)
    while paths:
        path = paths.pop()
        try:
            further = (await Channel(connection, path[-1]).state()).brief.depends_on
        except UnknownId:
            continue
        if new.id in further:
            raise UsageError(f'"Depends on" cannot form a cycle: {" → ".join([*path, new.id])}. Make them partners.')
        paths += [[*path, other] for other in further if other not in seen]
        seen.update(further)


def undo(given: Undo) -> Undo:
    """Redacting an inverse's arguments would make it undo the wrong thing, so a secret among them is refused."""
    text = json.dumps(given.args, ensure_ascii=False)
    if len(text.encode(errors="replace")) > MAX_ARGS:
        raise UsageError(f"The arguments of {given.inverse} exceed {MAX_ARGS} bytes. Store them, and pass a reference.")
    if redact(text) != text:
        raise UsageError(f"The arguments of {given.inverse} hold a secret. Let the inverse look it up by name.")
    return given


def new_signal(severity: str, reason: str, recoverable: bool | None = None, break_id: str | None = None) -> BreakSignal:
    """By default only a transient BREAK is recoverable."""
    fields = {
        "break_id": break_id or f"b-{new_id()}",
        "severity": severity,
        "reason": reason,
        "recoverable": severity == Severity.TRANSIENT if recoverable is None else recoverable,
        "timestamp": datetime.now(UTC),
    }
    return signal(fields)


def signal(given: BreakSignal | dict[str, Any]) -> BreakSignal:
    checked = valid(BreakSignal, "BREAK", given)
    return checked.but(reason=clip(checked.reason, 1000), break_id=clip(checked.break_id, 200))
