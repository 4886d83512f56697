"""The activities of a change of policy."""

import asyncio

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.activities.definitions import Activity, serve
from wallbreak.errors import UnknownId
from wallbreak.protocol.effects import Tell
from wallbreak.protocol.live_policy import Overrides, PolicyChange
from wallbreak.protocol.messages import Batch, Override
from wallbreak.store import Store
from wallbreak.workflows.policy_change import BEHIND, RECORD, Page, Progress

PAGE = 250
"""Assignments that are told at once. Temporal delivers a whole page without any more help from a worker."""
_PAGE_SIZE = 400_000
"""Characters of messages that end a page early, so that it fits in a payload."""


def activities(store: Store) -> list[Activity]:
    def record(change: PolicyChange) -> PolicyChange:
        try:
            return store.policy_changes.record(change)
        except UnknownId as error:
            benign = ApplicationErrorCategory.BENIGN
            raise ApplicationError(str(error), type=UnknownId.__name__, non_retryable=True, category=benign) from None

    def behind(progress: Progress) -> Page:
        page, changes = store.policy_changes.audience(progress.change, progress.after, PAGE), store.policy_changes.all()
        tells, still_open, size = [], 0, 0
        for summary in page:
            where = summary.brief.lineage, summary.brief.project
            if progress.change.covers(*where):
                still_open += not summary.state.ended
                overrides = Overrides.of(change for change in changes if change.covers(*where))
                if overrides.revision > summary.brief.policy_revision:
                    batch = Batch.of("policy", overrides.revision, Override(overrides=overrides))
                    tells.append(Tell(to=summary.id, batch=batch))
                    size += len(batch.model_dump_json())
            if size > _PAGE_SIZE:
                return Page(tells=tuple(tells), open=still_open, last=summary.id)
        return Page(tells=tuple(tells), open=still_open, last=page[-1].id if len(page) == PAGE else "")

    return [
        serve(RECORD, lambda change: asyncio.to_thread(record, change)),
        serve(BEHIND, lambda progress: asyncio.to_thread(behind, progress)),
    ]
