"""What tests/conformance leaves out of budgets: depth, inner agents, and the client's own verbs."""

import agents
import pytest

from tests.adapters.drivers import LangChain, OpenAIAgents, PydanticAI
from tests.support.moves import DEPLOY, DONE, FIX, GOAL
from wallbreak import Assignment, AsyncAssignment, Decision, UsageError
from wallbreak.errors import OverBudget
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.wording import to_person
from wallbreak.testing import Answer, Use
from wallbreak.workflows import wire


@pytest.mark.parametrize(("framework", "mode"), [(PydanticAI, "sync"), (LangChain, "sync"), (OpenAIAgents, "streamed")])
def test_a_run_without_an_id_goes_on_from_its_messages_only_after_a_yes(framework, mode, terms, rig):
    talk = framework(mode=mode, policy={"budget": {"steps": 1}}, **terms)
    with pytest.raises(OverBudget, match="1 step against a limit of 1 step") as spent:
        talk.say(GOAL, FIX, DEPLOY)
    with pytest.raises(OverBudget):
        talk.go_on(spent.value)
    rig.answer(spent.value.assignment_id, decision=Decision.RESUME)
    assert talk.go_on(spent.value, DEPLOY, DONE) == DONE.text
    assert (talk.id, talk.project.ran) == (spent.value.assignment_id, ["edit billing.py", "deploy"])
    assert rig.show(talk.id).spent.tokens == 4 * 1100


def test_guidance_that_sounds_like_a_no_reaches_the_model_with_the_budget_to_act_on_it(terms, rig):
    talk, guidance = PydanticAI(policy={"budget": {"tokens": 1000}}, **terms), "Stop reading and write the answer"
    with pytest.raises(OverBudget) as spent:
        talk.say(GOAL, FIX, DEPLOY)
    with pytest.raises(UsageError, match="Nothing was decided"):
        rig.answer(spent.value.assignment_id, "No, just summarise")
    assert "its whole budget again" in to_person.answered(rig.answer(spent.value.assignment_id, guidance))
    assert talk.go_on(spent.value, DONE) == DONE.text
    assert guidance in talk.told(-1)


def test_a_handoff_past_the_depth_waits_for_a_person(terms, rig):
    talk = OpenAIAgents(policy={"budget": {"depth": 1}}, **terms)
    second = agents.Agent("second", model=talk.model(), handoffs=[last := talk.agent])
    talk.agent = agents.Agent("first", model=talk.model(), handoffs=[second])
    with pytest.raises(OverBudget, match="the work needs 2") as spent:
        talk.say(GOAL, Use("transfer_to_second"), Use("transfer_to_billing"))
    assert spent.value.agent is last


def test_an_agent_that_runs_as_a_tool_counts_once(terms, rig):
    talk = OpenAIAgents(**terms)
    talk.agent.tools.append(agents.Agent("helper", model=talk.model()).as_tool("helper", "Helps."))
    talk.say(GOAL, Use("helper", input="Look."), Answer("Nothing there."), Use("helper", input="Again."), DONE, DONE)
    spent = rig.show(talk.id).spent
    assert (spent.tokens, spent.cost) == (talk.result.context_wrapper.usage.total_tokens, pytest.approx(5 * 0.0035))


def test_delegation_and_sub_agents_go_only_as_deep_as_the_budget(terms, rig):
    with Assignment(GOAL, policy={"budget": {"depth": 1}}, **terms) as job:
        with Assignment(id=job.delegate("Fix the tax."), **terms) as part:
            part.accept()
            with pytest.raises(OverBudget):
                part.delegate("Fix the rate.")
            rig.answer(part.id, decision=Decision.RESUME)
            assert part.delegate("Fix the rate.")
        with job.subagent("one") as one, one.subagent("two") as two:
            assert [bool(it.check("ls")) for it in (one, two)] == [True, False]


def test_a_call_with_one_id_counts_once_and_a_response_without_counts_is_refused(terms, rig):
    for _ in range(2):
        with Assignment(GOAL, id=terms["settings"].project, **terms) as job:
            job.used(Usage(model="our-own", input_tokens=70), cost=0.5, id="reply-1")
            with pytest.raises(UsageError, match="no counts"):
                job.used("Hello.")
    spent = rig.show(job.id).spent
    assert (spent.tokens, spent.cost) == (70, 0.5)


async def test_usage_and_a_distant_budget_add_no_update_to_healthy_steps(terms, rig):
    updates = []
    for budget in ({}, {"cost": 100, "steps": 100, "time": 3600}):
        async with AsyncAssignment(GOAL, policy={"budget": budget}, **terms) as job:
            for path in "abc":
                if budget:
                    assert await job.proceed()
                    await job.used(Usage(model="gpt-4o", input_tokens=1000))
                await job.state()  # It delivers whatever is queued, as a slow tool would let the link do.
                assert await job.check("read_file", {"path": path})
                await job.report("read_file", {"path": path}, f"The text of {path}.")
                await job.state()
        history = await rig.client.get_workflow_handle(wire.workflow_id(job.id)).fetch_history()
        updates.append(sum(it.HasField("workflow_execution_update_accepted_event_attributes") for it in history.events))
    assert (updates, rig.show(job.id).spent.tokens) == ([4, 4], 3000)
