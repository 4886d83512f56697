"""What ties a user's workflow, the host, to its companion assignment. These names and payloads live in histories."""

import hashlib
import re
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

from wallbreak.protocol.brief import Brief
from wallbreak.protocol.model import Value
from wallbreak.protocol.questions import Answer
from wallbreak.protocol.records import Status
from wallbreak.workflows import wire

HOST_WATCH = "wallbreak.host_watch"
LOOK_UP = "wallbreak.look_up"

NOT_YET = "WallbreakNotYet"

GONE = "gone"

LAST_STEPS = 2.5
"""Seconds in which edges deliver the healthy steps that they still hold. A later one would revive a handoff."""
_SLUG = 140


def assignment_id(workflow_id: str, first_run_id: str) -> str:
    """The same across continue-as-new and retries, and new when the workflow id is used again."""
    slug = re.sub(r"[^A-Za-z0-9._@+=-]+", "-", workflow_id).lstrip("._@+=-")[:_SLUG] or "workflow"
    return f"{slug}@{hashlib.sha256(first_run_id.encode()).hexdigest()[:8]}"


def is_companion(id: str) -> bool:
    return bool(re.search(r"@[0-9a-f]{8}$", id))


class Host(Value):
    workflow_id: str
    first_run_id: str

    @property
    def assignment(self) -> str:
        return assignment_id(self.workflow_id, self.first_run_id)

    @property
    def watch(self) -> str:
        """The id of the workflow that waits for it to close."""
        return wire.workflow_id(f"{self.assignment}:host")


class HostEnd(Value):
    host: Host
    how: str
    """Temporal's status in lower case, or "gone" if Temporal no longer knows the execution."""
    run_id: str = ""


class Waiter(Value):
    assignment: str


class Resumed(Value):
    """How a wait ended."""

    state: Status
    answer: Answer | None = None
    """The latest that a person has given."""


AWAIT_CLOSE = wire.Job("wallbreak.await_close", Host, HostEnd)
END_COMPANION = wire.Job("wallbreak.end_companion", HostEnd, wire.Nothing)
AWAIT_PERSON = wire.Job("wallbreak.await_person", Waiter, Resumed)


def polling(first: float, longest: float) -> RetryPolicy:
    """A wait is an activity that fails until it is over: retries add no event to a history, and hold no worker."""
    return RetryPolicy(timedelta(seconds=first), backoff_coefficient=1.5, maximum_interval=timedelta(seconds=longest))


@workflow.defn(name=HOST_WATCH, sandboxed=False)
class HostWatchWorkflow:
    """Ends a companion once its host has closed. `edge.hosts` knows its first activity by the id "1"."""

    @workflow.run
    async def run(self, given: Any) -> None:
        ending = await AWAIT_CLOSE(Host.model_validate(given), retry_policy=polling(2, 30))
        await workflow.sleep(LAST_STEPS)
        await END_COMPANION(ending, timeout=30)


@workflow.defn(name=LOOK_UP, sandboxed=False)
class LookUpWorkflow:
    """Reads a dormant companion from the workers' store, for an operator who does not have that store."""

    @workflow.run
    async def run(self, id: str) -> Any:
        return wire.pack(await wire.LOOK_BACK(Brief(id=id, goal="")))
