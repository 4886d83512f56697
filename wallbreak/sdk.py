"""Every workaround for the Temporal SDK, and every private name of it that Wallbreak uses. Written against 1.38.

Each says what goes wrong, where that is recorded upstream, and when it can be removed.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import temporalio
from temporalio import activity, workflow
from temporalio.common import VersioningBehavior
from temporalio.exceptions import ApplicationError, TemporalError

if TYPE_CHECKING:  # Workflows and clients import this module, and have no use for the worker's slow import.
    from temporalio.client import Client, WithStartWorkflowOperation
    from temporalio.worker import Worker

_NEVER = 50 * 365 * 24 * 3600
_EVICT = "_bridge_worker.request_workflow_eviction"
_ACTIVATION = "bridge.proto.workflow_activation.WorkflowActivation"
_ACTIVATION_FIELDS = ("RUN_ID", "IS_REPLAYING", "HISTORY_LENGTH", "TIMESTAMP")
_DIRECT_QUERY = "legacy_query"
"""The SDK's id for a query that is no part of a workflow task."""


class Pulsed:
    """The base of a workflow that takes Updates. Each task that changes its state must call `pulse`.

    The SDK takes a task without commands for a local activity's heartbeat, and runs it together with the next. A replay
    keeps the two apart if the next has an Update. A worker that loads the run in order to serve that Update does not,
    so it sees another time and another order than every later replay, and the workflow can be stuck for good.

    Upstream: https://github.com/temporalio/sdk-rust/issues/1606
    Remove, under a patch, when the case without a pulse in tests/live/test_sdk.py fails on the oldest supported SDK.
    """

    _pulsed_at = 0
    _pulse: asyncio.TimerHandle | None = None


def pulse() -> None:
    """Leaves a command in this workflow task: it starts a timer that never fires, or cancels the last one."""
    it, now = workflow.instance(), workflow.info().get_current_history_length()
    if not isinstance(it, Pulsed) or it._pulsed_at == now:
        return
    it._pulsed_at = now
    if it._pulse:
        it._pulse.cancel()
        it._pulse = None
    else:
        it._pulse = asyncio.get_running_loop().call_later(_NEVER, lambda: None)


@contextmanager
def pulse_after() -> Iterator[None]:
    """Pulses after an await, whether that ends in a result or in a failure."""
    try:
        yield
    except TemporalError:
        pulse()
        raise
    pulse()


def build_worker(client: "Client", **options: Any) -> "Worker":
    """Builds a worker that drops a run from its cache after a direct query, and logs an error if the SDK cannot.

    A query that waits for a worker is sent with the history as it is by then, and that can end in events, such as a
    signal, which no workflow task has taken yet. The SDK applies them and keeps the run cached. Its next task then
    makes its commands in an order, and from a time, that no replay arrives at, and the workflow is stuck for good.
    The history can also end in a task that another worker is running. Its Update is not in the history yet, so the
    SDK passes over it, and fails the next task with "No command scheduled for event WorkflowExecutionUpdateAccepted".

    Upstream: no report is known. https://github.com/temporalio/sdk-rust/issues/198 is an earlier fault of this kind.
    Remove when tests/live/test_races.py and test_sdk.py show neither fault without it on the oldest supported SDK.
    """
    from temporalio.worker import UnsandboxedWorkflowRunner, WorkflowInstance, WorkflowInstanceDetails

    class Evicting(UnsandboxedWorkflowRunner):
        def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
            instance = super().create_instance(det)
            if not missing:  # The only public way to evict is to fail the query.
                instance.activate = _evicting(instance.activate, attrgetter(_EVICT)(worker))  # type: ignore[method-assign]
            return instance

    worker = _beside_others(client, unsandboxed_workflow_runner=Evicting(), **options)
    if missing := _missing_names(worker):
        logging.getLogger("wallbreak").error(
            f"The Temporal SDK has changed: temporalio {temporalio.__version__} has no {', '.join(missing)}. This "
            "worker runs without a workaround that keeps a query from wedging an assignment after a crash. "
            "Upgrade Wallbreak, or install temporalio 1.38."
        )
    return worker


def _missing_names(worker: "Worker") -> list[str]:
    """Lists the private names that this module needs and that the installed SDK lacks."""
    needed = [
        (worker, _EVICT),
        (activity, "_Definition.from_callable"),
        (workflow, "_Definition.must_from_class"),
        *((temporalio, f"{_ACTIVATION}.{name}_FIELD_NUMBER") for name in _ACTIVATION_FIELDS),
        (temporalio, f"{_ACTIVATION}Job.QUERY_WORKFLOW_FIELD_NUMBER"),
    ]
    missing = []
    for owner, name in needed:
        try:
            attrgetter(name)(owner)
        except AttributeError:
            missing.append(name.removesuffix("_FIELD_NUMBER"))
    return missing


def _evicting(activate: Callable[[Any], Any], evict: Callable[[str], None]) -> Callable[..., Any]:
    replayed_to, task_time = -1, 0

    def watched(activation: Any) -> Any:
        nonlocal replayed_to, task_time
        if not any(job.query_workflow.query_id == _DIRECT_QUERY for job in activation.jobs):
            replayed_to = activation.history_length if activation.is_replaying else -1
            task_time = activation.timestamp.ToNanoseconds()
        # No event says that what was just replayed has completed, or a task has started that brought no job.
        elif activation.history_length == replayed_to or activation.timestamp.ToNanoseconds() != task_time:
            evict(activation.run_id)
        return activate(activation)

    return watched


def _beside_others(client: "Client", **options: Any) -> "Worker":
    """The SDK lets two workers share a connection and a task queue only if their build ids differ.

    Upstream: https://github.com/temporalio/sdk-rust/pull/1058, where it is intended.
    Remove if the SDK comes to allow it.
    """
    from temporalio.common import WorkerDeploymentVersion
    from temporalio.worker import Worker, WorkerDeploymentConfig

    try:
        return Worker(client, **options)
    except RuntimeError as error:
        if "overlapping worker task types" not in str(error):
            raise
    twin = WorkerDeploymentVersion("wallbreak", f"twin-{secrets.token_hex(4)}")
    return Worker(client, deployment_config=WorkerDeploymentConfig(twin, use_worker_versioning=False), **options)


@contextmanager
def keeping_cancellation() -> Iterator[None]:
    """The SDK puts an error of its own in the place of a cancelled Update, which hides the cancellation from asyncio.

    Upstream: https://github.com/temporalio/sdk-python/pull/548, where it is intended.
    Remove if the SDK comes to let `CancelledError` through.
    """
    from temporalio.client import WorkflowUpdateRPCTimeoutOrCancelledError

    try:
        yield
    except WorkflowUpdateRPCTimeoutOrCancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError from error
        raise


def is_unprocessed(error: TemporalError) -> bool:
    """The SDK can skip an Update that arrives beside another, and the server then rejects it. Sending it again is safe.

    Upstream: no report is known. The SDK logs "There are unprocessed protocol messages while receiving new work".
    Remove when the oldest supported SDK no longer has that message.
    """
    return isinstance(error.cause, ApplicationError) and error.cause.type == "UnprocessedUpdate"


@contextmanager
def reading_outcome(start: "WithStartWorkflowOperation[Any, Any]") -> Iterator[None]:
    """The SDK puts a failed Update-with-Start's error on the operation too, and asyncio would print it as never read.

    Upstream: https://github.com/temporalio/sdk-python/pull/804 meets the same message in the SDK's own tests.
    Remove when a failed Update-with-Start prints nothing without it.
    """
    reading = asyncio.ensure_future(start.workflow_handle())
    reading.add_done_callback(lambda task: task.cancelled() or task.exception())
    try:
        yield
    finally:
        asyncio.get_running_loop().call_soon(reading.cancel)


def activity_name(function: Callable[..., Any]) -> str | None:
    """The name of an activity, which is empty for a dynamic one. None if the function is no activity.

    Upstream: the SDK has no public way, and its own integrations use this private one.
    Remove when it has.
    """
    definition = activity._Definition.from_callable(function)
    return None if definition is None else definition.name or ""


def versioning_behavior(workflows: Iterable[type], name: str | None) -> VersioningBehavior | None:
    """What `workflow.defn` says for the workflow of that name. Like `activity_name`, it needs a private name."""
    definitions = map(workflow._Definition.must_from_class, workflows)
    return next((it.versioning_behavior for it in definitions if it.name == name), None)


def late_flag(decide: Callable[[], bool]) -> Any:
    """A worker's option that is worked out when the worker reads it, after every plugin has had its turn.

    Upstream: plugins configure a worker in order, and none sees what a later one adds.
    Remove if the SDK comes to give plugins the final configuration.
    """
    return type("LateFlag", (), {"__bool__": lambda _: decide()})()
