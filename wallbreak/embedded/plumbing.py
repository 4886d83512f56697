"""The client on which Wallbreak does its own work inside a user's process."""

from typing import Any, NoReturn

from temporalio import client, worker, workflow

from wallbreak.workflows import wire

_CORE = ("temporalio.client", "temporalio.worker")


def own_client(theirs: client.Client) -> client.Client:
    """The user's connection, converter and interceptors, less those that would trace Wallbreak's every step."""
    kept = [it for it in theirs.config(active_config=True)["interceptors"] if not _traces(it)]
    return without_plugins(theirs, interceptors=[_HeaderRelay(), *kept])


def without_plugins(theirs: client.Client, **changes: Any) -> client.Client:
    """A worker runs its client's plugins, Wallbreak's included. What they have done to the client is kept."""
    config: dict[str, Any] = {**theirs.config(active_config=True), "plugins": [], **changes}
    return client.Client(**config)


def _traces(interceptor: object) -> bool:
    """The client interceptors that Temporal ships are all for tracing: OpenTelemetry's, and the agent frameworks'."""
    homes = (kind.__module__ for kind in type(interceptor).__mro__)
    return any(home.startswith("temporalio.") and not home.startswith(_CORE) for home in homes)


class _HeaderRelay(client.Interceptor, worker.Interceptor):
    """Passes a workflow's headers through `run_assignment` to its agent and checks, so that they stay in its trace."""

    def workflow_interceptor_class(self, input: Any) -> type[worker.WorkflowInboundInterceptor]:
        return _Inbound


class _Inbound(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound))


class _Outbound(worker.WorkflowOutboundInterceptor):
    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        input.headers = {**self.info().headers, **input.headers}
        super().continue_as_new(input)

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        if input.workflow == wire.ROUND:
            input.headers = {**self.info().headers, **input.headers}
        return await super().start_child_workflow(input)

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        if not input.activity.startswith("wallbreak."):
            input.headers = {**self.info().headers, **input.headers}
        return super().start_activity(input)
