"""The real clients, with their detectors: the Python client, the launcher, and the plugin in a user's worker."""

from functools import partial

from temporalio.worker import Worker

from tests.support import agents
from tests.upgrades import flows
from tests.upgrades.stage import Puppet, eventually, scenario
from wallbreak import AsyncAssignment, WallbreakPlugin
from wallbreak.driven.launcher import Launcher
from wallbreak.edge import briefs
from wallbreak.workflows import wire
from wallbreak.workflows.companion import assignment_id

NOTES = "notes/plan.txt"
BEFORE, AFTER = "Round half up.\n", "Round half to even.\n"


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@scenario
async def python_client(stage):
    """It leaves a file's backup under the home."""
    _write(stage.folder / NOTES, BEFORE)
    terms = {"id": "python", "folder": stage.folder / "notes", "client": stage.connection}
    async with AsyncAssignment("Fix the rounding of totals", **terms) as job:
        await agents.do(job, ("bash", {"command": "cat billing.py"}), "def total(x): return round(x)")
        await agents.hit_wall(job)
        await agents.break_through(job)
        async with job.writing(stage.folder / NOTES) as path:
            _write(path, AFTER)
        assert await job.finish("The totals are rounded as the spec says.")


@scenario
async def launcher(stage):
    """It leaves snapshots of its folder under the home."""

    async def ignore(_):
        pass

    folder, done = stage.folder / "site", ["grep -q even rule.txt"]
    _write(folder / "rule.txt", BEFORE)
    brief = briefs.brief(stage.settings, "Fix the rule", id="launched", folder=folder, done=done, driven=True)
    agent = ["sh", "-c", f"printf '{AFTER}' > rule.txt; echo new > added.txt; echo The rule is fixed."]
    made = Launcher(stage.connection, brief, agent, done, on_state=ignore, on_output=len, on_warning=print)
    assert (await made.run()).status == "done"


@scenario
async def plugin(stage):
    async def start(flow):
        handle = await stage.client.start_workflow(flow.run, id=flow.__name__.lower(), task_queue="shop")
        companion = Puppet(stage, stage.brief(assignment_id(handle.id, handle.first_execution_run_id)))
        return handle, companion

    async def noted(companion):
        async def exists():
            return [each for each in await stage.operator.assignments(limit=500) if each.id == companion.id]

        await eventually(exists)

    async def waits(companion):
        return (await stage.handle(companion.id).query(wire.WHOLE))["waiters"]

    plugins = [WallbreakPlugin(["charge"], settings=stage.settings, serve=False)]
    async with Worker(
        stage.client, task_queue="shop", workflows=flows.ALL, activities=flows.ACTIVITIES, plugins=plugins
    ):
        pipeline, _ = await start(flows.Pipeline)
        paused, waiting = await start(flows.Paused)
        checkout, asking = await start(flows.Checkout)
        await noted(waiting)
        await waiting.command("pause").sync()
        await noted(asking)
        await asking.until(lambda state: state.progress)
        await asking.answer()

        conversation, talking = await start(flows.Conversation)
        await noted(talking)
        await (await talking.answer()).command("pause").sync()
        for handle, companion in ((paused, waiting), (conversation, talking)):
            await handle.signal("go")
            await eventually(partial(waits, companion))
            await companion.command("resume").sync()
        assert (await conversation.result())[-1] == "True"
        assert await pipeline.result() == "done"
        await checkout.result()
        await paused.result()

    plugins = [WallbreakPlugin(["charge"], settings=stage.settings)]  # Only one that serves keeps companions dormant.
    async with Worker(
        stage.client, task_queue="shop", workflows=flows.ALL, activities=flows.ACTIVITIES, plugins=plugins
    ):
        _, dormant = await start(flows.Healthy)
        await noted(dormant)
        await eventually(dormant.channel.dormant_at_workers)

    async def watched():
        query = "WorkflowType = 'wallbreak.host_watch' AND ExecutionStatus = 'Completed'"
        return (await stage.client.count_workflows(query)).count

    await eventually(watched)
