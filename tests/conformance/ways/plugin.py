"""A loop in a user's workflow, whose tools are activities that the plugin supervises."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError
from temporalio.worker import Worker

from tests.conformance.driver import MODEL, USAGE, Driver
from tests.support.agents import RED
from wallbreak import Stuck, WallbreakPlugin, current_assignment
from wallbreak import workflow as wb
from wallbreak.protocol.gate import Reason
from wallbreak.testing import Answer

_LONG = timedelta(minutes=5)


@workflow.defn(sandboxed=False)
class Loop:
    @workflow.run
    async def run(self) -> str:
        told, asked = "", False
        while True:
            tool, args = await workflow.execute_activity(
                "think", args=[wb.assignment_id(), told], start_to_close_timeout=_LONG
            )
            told = ""
            if asked and (answer := (await wb.wait()).answer):
                told, asked = answer.text, False
            if tool == "answer":
                if verdict := await wb.finish(args):
                    return verdict.receipt
                told += verdict.message
            elif tool == "stuck":
                verdict = await wb.stuck(Stuck(**args))
                told, asked = told + verdict.message, verdict.reason is Reason.WAITING
            else:
                told += await self.use(tool, args)

    async def use(self, tool, args):
        try:
            return await workflow.execute_activity(
                tool, args=[*args], start_to_close_timeout=_LONG, retry_policy=RetryPolicy(maximum_attempts=1)
            )
        except ActivityError as error:
            return error.cause.message


class Plugin(Driver):
    waits_out = frozenset({"pause", "person"})
    advised = False

    def run(self, goal):
        return asyncio.run(self._run())

    async def _run(self):
        @activity.defn
        async def think(assignment: str, told: str) -> tuple:
            self.id = assignment
            move = await asyncio.to_thread(self.move, told)
            await (await current_assignment()).used(USAGE, model=MODEL)
            if isinstance(move, Answer):
                return "answer", move.text
            return move.tool, move.args if move.tool == "stuck" else [*move.args.values()]

        @activity.defn
        def bash(command: str) -> str:
            if (output := self.project.bash(command)) == RED:
                raise ApplicationError(output, non_retryable=True)
            return output

        @activity.defn
        def edit_file(path: str, old_string: str, new_string: str) -> str:
            return self.project.edit_file(path, old_string, new_string)

        @activity.defn
        def deploy(target: str) -> str:
            return self.project.deploy(target)

        client, queue, tools = self.stage.client, f"host-{self.id}", [bash, edit_file, deploy]
        plugins = [WallbreakPlugin(tools, settings=self.settings, serve=False)]
        with ThreadPoolExecutor(100) as threads:
            options = {"workflows": [Loop], "activities": [think, *tools], "activity_executor": threads}
            async with Worker(client, task_queue=queue, plugins=plugins, **options):
                return await client.execute_workflow(Loop.run, id=queue, task_queue=queue)


DRIVERS = [Plugin]
