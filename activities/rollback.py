"""Taking a release back."""

import asyncio
from contextlib import closing

from temporalio import activity

import wallbreak
from activities import repository, site

INVERSES = {
    "untag": wallbreak.Inverse(repository.untag, happened=repository.was_tagged),
    "withdraw": wallbreak.Inverse(site.withdraw, happened=site.is_published),
}


@activity.defn
async def roll_back(assignment: str, reason: str) -> None:
    """Returns once nothing is left to undo. A rollback that has stalled is in the inbox, and each retry resumes it."""
    operator = wallbreak.Operator(by="the release pipeline", client=activity.client())
    with closing(operator):
        await operator.rollback(assignment, reason)
        while await operator.plan(assignment):  # noqa: ASYNC110 (The rollback runs in its own workflow.)
            await asyncio.sleep(0.5)
