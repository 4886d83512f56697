"""Workflows under the plugin, which would succeed without Wallbreak."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from tests.chaos import shop
from tests.chaos.stage import QUESTION, insist
from wallbreak.errors import Refused
from wallbreak.workflows.companion import assignment_id


async def repair(stage, random, id):
    """Its agent meets a wall, and the operator pauses it on its way."""
    await _play(stage, random, id, "Fix the rounding." + f" Ask {QUESTION}" * (random.random() < 0.5), paused=True)


async def survey(stage, random, id):
    await _play(stage, random, id, shop.SURVEY, paused=random.random() < 0.5)


async def _play(stage, random, id, prompt, *, paused):
    stage.cluster.project(id)
    client = await stage.operator.connection.client()
    with suppress(WorkflowAlreadyStartedError):  # An earlier try got through.
        await _again(
            client.start_workflow, shop.Repair.run, prompt, id=id, task_queue=shop.QUEUE,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE, task_timeout=timedelta(seconds=6),
        )  # fmt: skip
    handle = client.get_workflow_handle(id)
    stage.begin(job := assignment_id(id, (await _again(handle.describe)).run_id), healthy=prompt == shop.SURVEY)
    pausing = asyncio.create_task(_pause(stage, random, job) if paused else asyncio.sleep(0))
    try:
        await _again(handle.result)
    except WorkflowFailureError as error:
        stage.ledger.write("harmed", job, by=repr(error.cause.__cause__ or error.cause))
    finally:
        pausing.cancel()
    stage.end(job, "done")


async def _pause(stage, random, job):
    await asyncio.sleep(random.uniform(0, 4))
    with suppress(Refused):
        await insist(stage.operator.pause, job)
    while True:  # A pause that was sent twice can arrive late.
        await asyncio.sleep(3)
        if "pause" in (await stage.state(job)).holds:
            with suppress(Refused):
                await insist(stage.operator.resume, job)


async def _again(call, *args, **options):
    while True:
        with suppress(RPCError):
            return await call(*args, **options)
        await asyncio.sleep(0.5)
