"""What a no to more budget does to a workflow."""

import pytest
from temporalio.client import WorkflowFailureError

from tests.embedded import recipes
from tests.embedded.test_agents import talking
from tests.support.moves import DEPLOY, DONE, FIX
from tests.support.waiting import eventually
from wallbreak import workflow as wb
from wallbreak.protocol.spend import Budget


@pytest.mark.parametrize("name", [name for name in recipes.NEEDS if name != "hand_written"])
async def test_a_no_fails_the_workflow_before_another_call_to_the_model(host, name, uid, monkeypatch):
    recipes.require(name)
    plugin = host.plugin
    monkeypatch.setattr(host, "plugin", lambda given: plugin(given, policy={"budget": Budget(tokens=2000)}))
    async with talking(host, name, uid(), [FIX, DEPLOY, DONE]) as (program, talk, flow):
        await eventually(host.operator.store.inbox)
        await host.operator.answer(flow.companion, "no")
        with pytest.raises(WorkflowFailureError) as failed:
            await flow.result()
    assert (failed.value.cause.type, len(talk.inputs)) == (wb.OVER_BUDGET, 2)
    await program.replay(flow, host.plugin(()))
    shown = await host.operator.show(flow.companion)
    assert (shown.over_budget, shown.spent.tokens) == (True, 2200)
