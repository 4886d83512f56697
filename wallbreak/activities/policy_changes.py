"""The activities of a change of policy."""

import asyncio

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.activities.definitions import Activity, serve
from wallbreak.errors import UnknownId
from wallbreak.protocol.effects import Tell
from wallbreak.protocol.live_policy import PolicyChange
from wallbreak.protocol.messages import Batch, Override
from wallbreak.store import Store
from wallbreak.workflows.policy_change import BEHIND, RECORD, Page, Progress

PAGE = 50
"""Assignments that are told at once. Their messages must fit in a payload."""


def activities(store: Store) -> list[Activity]:
    def record(change: PolicyChange) -> PolicyChange:
        try:
            return store.policy_changes.record(change)
        except UnknownId as error:
            benign = ApplicationErrorCategory.BENIGN
            raise ApplicationError(str(error), type=UnknownId.__name__, non_retryable=True, category=benign) from None

    def behind(progress: Progress) -> Page:
        change = progress.change
        page = store.policy_changes.behind(change, progress.after, PAGE)
        covered = [(it, lacks) for it, lacks in page if change.covers(it.brief.lineage, it.brief.project)]
        tells = tuple(
            Tell(to=it.id, batch=Batch.of("policy", lacks.revision, Override(overrides=lacks)))
            for it, lacks in covered
            if lacks
        )
        last = page[-1][0].id if len(page) == PAGE else ""
        return Page(tells=tells, open=sum(not it.state.ended for it, _ in covered), last=last)

    return [
        serve(RECORD, lambda change: asyncio.to_thread(record, change)),
        serve(BEHIND, lambda progress: asyncio.to_thread(behind, progress)),
    ]
