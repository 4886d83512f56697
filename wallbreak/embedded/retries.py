"""What Temporal knows of an activity's retries, and the one change that Wallbreak makes to them."""

from contextlib import suppress

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import UpdateActivityOptionsRequest
from temporalio.exceptions import ApplicationError

from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.errors import WallbreakError


def limit(info: activity.Info) -> int:
    """The most attempts that the retry policy allows, or 0 for no limit."""
    return info.retry_policy.maximum_attempts if info.retry_policy else 0


def will_retry(info: activity.Info, error: BaseException) -> bool:
    """Whether Temporal runs the activity again after this error."""
    said = error if isinstance(error, ApplicationError) else None
    never = (info.retry_policy and info.retry_policy.non_retryable_error_types) or ()
    if (said and said.non_retryable) or (said.type if said else type(error).__name__) in never:
        return False
    return not 0 < limit(info) <= info.attempt


async def pending(connection: Connection, info: activity.Info) -> PendingActivityInfo | None:
    """The activity as its workflow has it now. None if it has ended, or if Temporal does not answer."""
    client = await connection.client()
    with suppress(WallbreakError):
        async with reaching(f"workflow {info.workflow_id}", connection.settings.timeout):
            run = await client.get_workflow_handle(info.workflow_id or "", run_id=info.workflow_run_id).describe()
        return next((it for it in run.raw_description.pending_activities if it.activity_id == info.activity_id), None)
    return None


async def give_back(connection: Connection, info: activity.Info) -> bool:
    """Makes up for an attempt that is held back, by allowing one more. False if Temporal cannot be told."""
    if not limit(info):
        return True
    if info.is_local:
        return False
    client = await connection.client()
    run = WorkflowExecution(workflow_id=info.workflow_id or "", run_id=info.workflow_run_id or "")
    request = UpdateActivityOptionsRequest(
        namespace=client.namespace, identity=client.identity, execution=run, id=info.activity_id
    )
    request.activity_options.retry_policy.maximum_attempts = limit(info) + 1
    request.update_mask.paths.append("retry_policy.maximum_attempts")
    with suppress(WallbreakError):
        async with reaching(f"activity {info.activity_id}", connection.settings.timeout):
            await client.workflow_service.update_activity_options(request, retry=True)
        return True
    return False
