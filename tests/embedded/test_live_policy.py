"""Changes of policy reach a user's workflows without a redeploy."""

from temporalio import activity

from tests.embedded.flows import Call, Driver, Remote
from tests.support.agents import RED
from tests.support.waiting import eventually, shown
from wallbreak.edge.dormant import has_workflow
from wallbreak.workflows import verbs


@activity.defn
async def ping():
    return "ok"


@activity.defn
async def charge():
    raise ValueError("bad currency")


async def test_a_workflow_that_began_observed_is_enforced_and_then_let_go(host):
    async with host.worker(ping, charge, plugins=[host.plugin(policy={"mode": "observe"})]):
        flow = await host.start(Remote)

        async def pinged_in(mode):
            await flow.execute_update(Remote.call, Call("ping"))
            summary = host.operator.store.assignment(flow.companion)
            return summary and summary.brief.policy.mode == mode

        await eventually(lambda: pinged_in("observe"))
        done = await host.operator.change_policy({"mode": "enforce"})
        await eventually(lambda: pinged_in("enforce"))
        assert not await has_workflow(host.operator.connection, flow.companion)
        assert await flow.execute_update(Remote.call, Call("charge", tries=5)) == verbs.WALL_HIT

        await host.operator.take_back(done.change.id)
        assert await flow.execute_update(Remote.call, Call("charge", tries=5)) == "ValueError"


async def test_a_driven_run_goes_on_when_its_attempts_are_raised_and_past_a_wall_when_it_is_observed(host, uid):
    @activity.defn
    async def agent(prompt: str):
        host.ran()
        return "I looked at it."

    @activity.defn
    async def tests_pass():
        if host.runs["agent"] < 6:
            raise AssertionError(RED)

    async with host.worker(agent, tests_pass):
        terms = {"id": (id := uid()), "done": ["tests_pass"], "policy": {"max_attempts": 1}}
        flow = await host.start(Driver, "Fix the billing tests", terms)
        await eventually(lambda: host.operator.store.assignment(id))
        await shown(host.operator, id, lambda it: it.state == "waiting")
        await host.operator.change_policy({"max_attempts": 10, "mode": "observe"}, project="test")
        await shown(host.operator, id, lambda it: it.state == "done")
        assert (await flow.result())["attempts"] == 6
