"""Keeps the agent of a pinned workflow on that workflow's version of the user's code.

An assignment's workflows have no version, so Temporal would send their activities to the current one. A versioned
worker therefore also serves its activities on a task queue that is named for its version.
"""

from collections.abc import Callable, Sequence
from typing import Any

from temporalio import activity
from temporalio.common import VersioningBehavior
from temporalio.worker import Worker, WorkerConfig

from wallbreak import sdk
from wallbreak.embedded.plumbing import without_plugins
from wallbreak.protocol.brief import Activity

_SHARED = (
    "activity_executor",
    "graceful_shutdown_timeout",
    "default_heartbeat_throttle_interval",
    "interceptors",
    "max_concurrent_activities",
    "max_heartbeat_throttle_interval",
    "shared_state_manager",
)


class Pinning:
    """For one host worker. It does nothing unless that worker is versioned and has activities."""

    def __init__(self, config: WorkerConfig, activities: Sequence[Callable[..., Any]]) -> None:
        deployment = config.get("deployment_config")
        self._deployment = deployment if deployment and deployment.use_worker_versioning and activities else None
        self._config, self._activities = config, activities

    def worker(self) -> Worker | None:
        """The second worker, for the version's own task queue."""
        if self._deployment is None:
            return None
        shared: dict[str, Any] = {name: value for name, value in self._config.items() if name in _SHARED}
        client = without_plugins(self._config["client"])
        return Worker(client, task_queue=self._queue(), activities=self._activities, **shared)

    async def applies(self, info: activity.Info) -> bool:
        """Whether the workflow behind a local activity is pinned. Until its first task ends, only its code says."""
        if self._deployment is None:
            return False
        run = self._config["client"].get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id)
        override = (await run.describe()).raw_info.versioning_info.versioning_override.WhichOneof("override")
        if override:
            return override == "pinned"
        declared = sdk.versioning_behavior(self._config.get("workflows", ()), info.workflow_type)
        return (declared or self._deployment.default_versioning_behavior) is VersioningBehavior.PINNED

    def pinned(self, bound: Activity) -> Activity:
        """The activity on the version's task queue, if this worker has it."""
        ours = {sdk.activity_name(function) for function in self._activities} & {bound.name, ""}
        return bound.but(task_queue=self._queue()) if ours and bound.task_queue == self._config["task_queue"] else bound

    def _queue(self) -> str:
        assert self._deployment
        return f"{self._config['task_queue']}@{self._deployment.version.to_canonical_string()}"
