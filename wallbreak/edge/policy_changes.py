"""Makes a change of policy from what a person gives, and has it carried out."""

import tomllib
from typing import Any

from temporalio.client import WorkflowFailureError

from wallbreak.detect.redact import holds_secret
from wallbreak.edge import briefs
from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, UnknownId, UsageError
from wallbreak.protocol.live_policy import Applied, PolicyChange
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.wording import live_policy
from wallbreak.settings import Settings
from wallbreak.workflows import policy_change, wire

_MOST = 4000
"""Bytes in one change."""
_PATIENCE = 30


def checked(given: dict[str, Any] | str) -> dict[str, Any]:
    """The settings of a change, from a table or from lines of wallbreak.toml, or else `UsageError`."""
    try:
        table = tomllib.loads(given) if isinstance(given, str) else given
    except ValueError as error:
        raise UsageError(f"The settings are not TOML: {error}.") from None
    for name in table:
        if name == "pinned" or (name in Settings.model_fields and name not in Policy.model_fields):
            raise UsageError(f"{name} cannot be changed in work that is under way. Set it in wallbreak.toml.")
    policy = briefs.valid(Policy, "setting", table)
    if not (settings := policy.model_dump(mode="json", exclude_unset=True)):
        raise UsageError("Name a setting to change, such as mode=observe.")
    given = policy.model_dump(exclude_unset=True)
    if holds_secret(briefs.sendable(given, "The settings", _MOST, "Put them in wallbreak.toml.")):
        raise UsageError("The change holds a secret, and a policy is stored in the clear. Leave it out.")
    # A share is a share of enforcing, and "enforce" alone means on all.
    if "enforce_share" in settings or settings.get("mode") == Mode.ENFORCE:
        return {"mode": Mode.ENFORCE.value, "enforce_share": 1} | settings
    return settings


async def carry_out(connection: Connection, change: PolicyChange) -> Applied:
    """Returns once every open assignment has it. A workflow does the work, so it goes on if this process does not."""
    client = await connection.client()
    try:
        async with reaching("the change of policy", _PATIENCE), connection.healing():
            try:
                done = await client.execute_workflow(
                    policy_change.NAME,
                    wire.pack(policy_change.Progress(change=change)),
                    id=f"wallbreak-policy:{briefs.new_id()}",
                    task_queue=connection.settings.task_queue,
                    task_timeout=wire.TASK_TIMEOUT,
                )
            except WorkflowFailureError as error:
                if getattr(cause := error.cause.__cause__, "type", "") == UnknownId.__name__:
                    raise UnknownId(getattr(cause, "message", "")) from None
                raise
    except Unavailable as error:
        raise Unavailable(f"{error} {live_policy.UNCONFIRMED}") from error
    return Applied.model_validate(done)
