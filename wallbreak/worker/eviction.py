"""Keeps a query from corrupting a history, which the Python SDK (1.38) lets happen.

A query that waits for a worker is sent with the history as it is by then, and that can end in events, such as a
signal, which no workflow task has taken yet. The SDK applies them and keeps the run cached. Its next task then makes
its commands in an order, and from a time, that no replay arrives at, and the workflow is stuck for good.
"""

from collections.abc import Callable
from typing import Any

from temporalio.worker import UnsandboxedWorkflowRunner, Worker, WorkflowInstance, WorkflowInstanceDetails

_DIRECT_QUERY = "legacy_query"
"""The SDK's id for a query that is no part of a workflow task."""


class Evicting(UnsandboxedWorkflowRunner):
    """Answers such a query, and then drops the run from the cache."""

    worker: Worker

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = super().create_instance(det)
        instance.activate = self._watched(instance.activate)  # type: ignore[method-assign]
        return instance

    def _watched(self, activate: Callable[[Any], Any]) -> Callable[..., Any]:
        replayed_to = -1

        def watched(activation: Any) -> Any:
            nonlocal replayed_to
            if not any(job.query_workflow.query_id == _DIRECT_QUERY for job in activation.jobs):
                replayed_to = activation.history_length if activation.is_replaying else -1
            elif activation.history_length == replayed_to:  # No event says that what was just replayed has completed.
                # The only public way to evict is to fail the query.
                self.worker._bridge_worker.request_workflow_eviction(activation.run_id)
            return activate(activation)

        return watched
