"""A pydantic-ai agent in a workflow, as a user would write it. The workflow's sandbox loads this module again."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

with workflow.unsafe.imports_passed_through():
    from pydantic_ai import Agent
    from pydantic_ai.durable_exec.temporal import TemporalDurability
    from pydantic_ai.models.function import FunctionModel

    from tests.adapters import durable_world as world
    from wallbreak.integrations.pydantic_ai import Wallbreak

ONCE = {"start_to_close_timeout": timedelta(seconds=60), "retry_policy": RetryPolicy(maximum_attempts=1)}

agent = Agent(
    FunctionModel(world.respond),
    name="billing",
    tools=[world.bash, world.edit_file, world.deploy],
    capabilities=[Wallbreak(), TemporalDurability(activity_config=ONCE)],
)
hurried = Agent(
    FunctionModel(world.respond),
    name="hurried",
    capabilities=[
        Wallbreak(done=["sleep 600"]),
        TemporalDurability(
            activity_config={"start_to_close_timeout": timedelta(seconds=3)}, model_activity_config=ONCE
        ),
    ],
)


@workflow.defn
class Hurried:
    @workflow.run
    async def run(self, prompt: str) -> list[str]:
        result = await hurried.run(prompt)
        return [result.output, result.conversation_id]


@workflow.defn
class Billing:
    @workflow.run
    async def run(self, prompt: str) -> list[str]:
        result = await agent.run(prompt)
        return [result.output, result.conversation_id]


def publish(text: str) -> str:
    return "published"


publisher = Agent(
    FunctionModel(world.respond),
    name="publisher",
    output_type=publish,
    tools=[world.bash, world.edit_file],
    capabilities=[Wallbreak(), TemporalDurability(activity_config=ONCE)],
)


@workflow.defn
class Publishing:
    @workflow.run
    async def run(self, prompt: str) -> str:
        return (await publisher.run(prompt)).output
