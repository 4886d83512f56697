"""Makes the values that start work, from what a user gives: checked, redacted and within their limits."""

import json
import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from wallbreak.detect.redact import MARK, clip, holds_secret, redact
from wallbreak.detect.text.bounds import bounded
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.edge.fault_text import UNREAD, OnFault, redacted
from wallbreak.errors import UnknownId, UsageError, WallbreakError, explain
from wallbreak.protocol.breaks import BreakSignal, Severity
from wallbreak.protocol.brief import MAX_GOAL, MAX_PARTNERS, Brief
from wallbreak.protocol.limits import MAX_COMMAND, MAX_DEPTH, MAX_NAME, MAX_TERMS
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.undo import MAX_ARGS, Undo
from wallbreak.settings import Settings

Model = TypeVar("Model", bound=BaseModel)
_REASON = 1000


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
    on_fault: OnFault | None = None,
    **rest: Any,
) -> Brief:
    """The brief of a new assignment, or `UsageError`.

    `policy` replaces the settings' one; as a dictionary, it replaces only the fields that it names. Given `on_fault`,
    a text that cannot be redacted is left out, and the work can still start.
    """
    if len(goal) > MAX_GOAL:
        raise UsageError(f"The goal is longer than {MAX_GOAL:,} characters. Put the detail in a file, as a prior.")
    if not (goal := redacted(goal, MAX_GOAL, on_fault)).strip():
        raise UsageError("The goal is empty. Say what the agent is to do.")
    where = Path(folder or Path.cwd()).absolute()
    for name, many in (("done", done), ("priors", priors)):
        if isinstance(many, str | Path):
            raise UsageError(f"{name} takes a list, such as [{str(many)!r}].")
    for prior in priors:
        if not os.path.isfile(where / prior):  # noqa: PTH113 (Path's own raises for a name that is too long.)
            raise UsageError(f"The prior {redacted(str(prior), MAX_NAME, on_fault)} is not a file in {where}.")
    if not all(len(command) <= MAX_COMMAND and command.strip() for command in done):
        raise UsageError(f"A done check is a command of 1 to {MAX_COMMAND:,} characters. Put a longer one in a script.")
    for name in ("partners", "depends_on"):
        if len(rest.get(name, ())) > MAX_PARTNERS:
            raise UsageError(
                f"{name} has {len(rest[name]):,} ids, and the limit is {MAX_PARTNERS}. "
                'Link groups through one member each, and set break_signal = "cascade".'
            )
    if not isinstance(policy, Policy):
        policy = valid(Policy, "policy", dict(settings.policy) | (policy or {}))
    values = {
        "id": new_id() if id is None else id,
        "goal": goal,
        "project": settings.project,
        "folder": str(where),
        "lane": settings.lane if lane is None else lane,
        "done": [redacted(command, None, on_fault) for command in done],
        "priors": [str(prior) for prior in priors],
        "policy": policy,
    }
    made = valid(Brief, "assignment", values | rest)
    for name in ("lane", "surface"):
        if len(getattr(made, name)) > MAX_NAME:
            raise UsageError(f"The {name} is longer than {MAX_NAME} characters. Give it a short name.")
    sendable(made.model_dump(), "The assignment's terms", MAX_TERMS, "Move the detail into a file, as a prior.")
    return made


def sendable(value: Any, what: str, most: int, fix: str) -> str:
    """Raises unless Temporal and the store can hold it as it is."""
    try:
        text = json.dumps(kept := bounded(value), ensure_ascii=False, allow_nan=False)
        size = len(text.encode())
    except (TypeError, ValueError):
        raise UsageError(
            f"{what} hold a value that JSON has no form for, such as infinity, or text that is not valid Unicode."
        ) from None
    if size > most or kept is not value:
        raise UsageError(f"{what} exceed {most:,} bytes or {MAX_DEPTH} levels of nesting. {fix}")
    if "\\u0000" in text.replace("\\\\", ""):
        raise UsageError(f"{what} hold a NUL character. Remove it.")
    return text


def commands(started: Brief, given: Sequence[str]) -> list[str]:
    """The done checks as they must be run. The assignment has them only in redacted form."""
    # By position first, since checks that differ only in a secret have the same redacted form.
    pairs = zip(started.done, given, strict=False)
    if len(given) == len(started.done) and all(kept == UNREAD or kept == redact(command) for kept, command in pairs):
        return list(given)
    if UNREAD in started.done:
        raise WallbreakError(f"A done check of {started.id} could not be redacted or stored. Give the checks again.")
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
    """Checks an inverse. Redacting its arguments would make it undo the wrong thing, so a secret is refused."""
    text = sendable(given.args, f"The arguments of {given.inverse}", MAX_ARGS, "Store them, and pass a reference.")
    if len(given.queue) > MAX_NAME:
        raise UsageError(f"The task queue of {given.inverse} has a name of more than {MAX_NAME} characters.")
    if holds_secret(text):
        raise UsageError(f"The arguments of {given.inverse} hold a secret. Let the inverse look it up by name.")
    return given


def new_signal(
    severity: str,
    reason: str,
    recoverable: bool | None = None,
    break_id: str | None = None,
    on_fault: OnFault | None = None,
) -> BreakSignal:
    """A BREAK with an id of Wallbreak's own making. By default only a transient one is recoverable."""
    fields = {
        "break_id": break_id or f"b-{new_id()}",
        "severity": severity,
        "reason": reason,
        "recoverable": severity == Severity.TRANSIENT if recoverable is None else recoverable,
        "timestamp": datetime.now(UTC),
    }
    checked = valid(BreakSignal, "BREAK", fields)
    return checked.but(reason=redacted(checked.reason, _REASON, on_fault))


def signal(given: BreakSignal | dict[str, Any]) -> BreakSignal:
    """A BREAK that was made outside, checked and redacted."""
    checked = valid(BreakSignal, "BREAK", given)
    return checked.but(reason=clip(checked.reason, _REASON), break_id=clip(checked.break_id, 200))
