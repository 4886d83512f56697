"""Fixes, resets and versions: what a team does to a workflow that has met a wall."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest, SetWorkerDeploymentCurrentVersionRequest
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy, VersioningBehavior, WorkerDeploymentVersion
from temporalio.service import RPCError
from temporalio.worker import WorkerDeploymentConfig

from tests.embedded.flows import Call, Each, One, Remote, Rolling
from tests.support.waiting import eventually, shown


async def test_a_wall_outlives_no_fix_and_refuses_no_refund(host, uid):
    @activity.defn
    async def charge():
        host.runs[id := activity.info().workflow_id] += 1
        if host.runs[id] <= 3:
            raise ValueError("bad currency")
        return "charged"

    @activity.defn
    async def refund():
        if activity.info().attempt < 3:
            raise ConnectionError
        return "refunded"

    async def reset(*, late):
        flow = await host.start(One, Call("charge"))
        with suppress(WorkflowFailureError):
            await flow.result()
        if late:
            await shown(host.operator, flow.companion, lambda it: it.state == "failed")
        request = ResetWorkflowExecutionRequest(
            namespace=host.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=flow.id, run_id=flow.first_execution_run_id),
            workflow_task_finish_event_id=4,
            request_id=uid(flow.id),
        )
        await host.client.workflow_service.reset_workflow_execution(request)
        result = await host.client.get_workflow_handle(flow.id).result()
        return result, (await shown(host.operator, flow.companion, lambda it: it.state.ended)).state

    again = RetryPolicy(timedelta(seconds=0.1), maximum_attempts=2)
    async with host.worker(charge, refund):
        assert await asyncio.gather(
            reset(late=False),
            reset(late=True),
            host.run(One, Call("charge"), retry_policy=again),
            host.run(Rolling, [Call("charge")] * 2, []),
            host.run(Each, [Call("charge"), Call("refund"), Call("charge")]),
        ) == [
            ("charged", "done"),
            ("charged", "done"),
            "charged",
            ["WallHit", "charged"],
            ["WallHit", "refunded", "WallHit"],
        ]


async def test_a_pinned_workflows_agent_runs_on_its_own_version(host):
    def worker(build):
        @activity.defn
        async def agent(prompt: str):
            host.runs[build] += 1
            return "The amount is converted."

        config = WorkerDeploymentConfig(WorkerDeploymentVersion(host.queue, build), True, VersioningBehavior.PINNED)
        return host.worker(agent, deployment_config=config)

    async def make_current(build):
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace=host.client.namespace, deployment_name=host.queue, build_id=build
        )
        with suppress(RPCError):  # Until the version's pollers have been seen.
            await host.client.workflow_service.set_worker_deployment_current_version(request)
            await host.run(One, Call("agent", ["probe"]))
            return host.runs.pop(build, 0)

    async with worker("v1"):
        await eventually(lambda: make_current("v1"))
        flow = await host.start(Remote)
        await flow.execute_update("note", args=["pinned", "note"])
        async with worker("v2"):
            await eventually(lambda: make_current("v2"))
            host.runs.clear()
            assert await flow.execute_update("drive", "Convert the amount") == "done"
    assert host.runs == {"v1": 1}
