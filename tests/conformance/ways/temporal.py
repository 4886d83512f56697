"""A model's loop in a user's workflow: hand-written, and on each of Temporal's agent integrations."""

import asyncio

from tests.conformance.driver import Driver
from tests.embedded import recipes, world
from wallbreak import WallbreakPlugin
from wallbreak import workflow as wb
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.protocol.messages import HostClosed
from wallbreak.workflows.companion import assignment_id


class InWorkflow(Driver):
    waits_out = frozenset({"pause", "person"})
    suspends = True
    program = ""

    def __init__(self, *args):
        recipes.require(self.program)
        super().__init__(*args)
        self.priced = self.program != "strands"

    def run(self, goal):
        return asyncio.run(self._run(goal))

    async def _run(self, goal):
        program, queue = recipes.Program(self.program, self.stage.client), f"host-{self.id}"
        world.TALKS[queue] = world.Talk(lambda told, turn: self.move(told), self.project)
        flow = await program.client.start_workflow(program.flow.run, goal, id=queue, task_queue=queue)
        self.id = assignment_id(queue, flow.first_execution_run_id)
        async with program.worker(queue, WallbreakPlugin(settings=self.settings, serve=False)):
            await flow.result()
        # The watch on the workflow would say the same some seconds later.
        channel = Channel(Connection(self.settings, self.stage.client), self.id)
        await channel.say(HostClosed(completed=True, reason="Its workflow closed: completed."))
        return await (await flow.describe()).memo_value(wb.RECEIPT, "")


DRIVERS = [type(f"Temporal{name.title().replace('_', '')}", (InWorkflow,), {"program": name}) for name in recipes.NEEDS]
