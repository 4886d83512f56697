"""What is particular to the OpenAI Agents SDK."""

import agents
import httpx2
import mcp
import openai
import pytest
from agents.extensions.handoff_filters import remove_all_tools
from agents.mcp import MCPServer
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from tests.adapters.drivers import OpenAIAgents, Summary
from tests.support.agents import GREEN, RED
from tests.support.moves import ASK, DEPLOY, DONE, EARLY, FIX, GOAL, SKIP, STUCK, TEST, WAITING
from wallbreak import Status
from wallbreak.integrations.openai_agents import Wallbreak
from wallbreak.testing import Answer, Use

DENIED = "the role deployer may not write to bucket releases"


def test_a_session_names_the_assignment_and_holds_each_message_once(terms, rig, uid):
    talk = OpenAIAgents(**terms)
    talk.options["session"] = agents.SQLiteSession(uid())
    talk.say(GOAL, EARLY, FIX, TEST, DONE)
    assert [role for role, _, _ in talk.requests[1]] == ["user", "model", "user"]
    assert talk.result.context_wrapper.usage.requests == 4
    assert rig.show(uid()).state is Status.DONE


def test_a_conversation_kept_by_the_server_gets_only_the_objection(terms):
    talk = OpenAIAgents(**terms)
    model = ScriptedModel(ModelStep(output=[assistant_message(it.text)], response_id=it.text) for it in (EARLY, DONE))
    talk.agent.model, talk.options = model, {"auto_previous_response_id": True}
    talk.say(GOAL)
    assert (model.last_call.previous_response_id, len(model.last_call.input)) == (EARLY.text, 1)


def test_the_agent_that_is_handed_the_work_is_supervised_and_stays_itself(terms):
    talk = OpenAIAgents(**terms)
    billing = talk.agent
    talk.agent = agents.Agent("triage", model=talk.model(), handoffs=[agents.handoff(billing)])
    talk.say(GOAL, Use("transfer_to_billing"), EARLY, TEST, TEST, TEST, TEST, ASK, WAITING)
    assert talk.project.ran == ["bash"] * 3
    assert talk.result.last_agent is billing


async def test_the_sdks_own_runner_sees_the_agent_as_it_was(terms):
    talk = OpenAIAgents(**terms)
    talk.script.extend([DONE, TEST, TEST, TEST, TEST, EARLY])
    await talk.waiting(GOAL)
    assert (await agents.Runner.run(talk.agent, GOAL)).final_output == EARLY.text
    assert (talk.offered, talk.told(-1)) == ({"bash", "edit_file", "deploy"}, RED)


def test_the_users_hooks_guardrails_and_error_texts_still_apply(terms):
    ended = []

    class Hooks(agents.RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            ended.append(tool.name)

    @agents.tool_output_guardrail
    def censor(data):
        return agents.ToolGuardrailFunctionOutput.reject_content("censored")

    talk = OpenAIAgents(**terms)
    talk.agent.tools = [
        agents.function_tool(talk.project.deploy, failure_error_function=lambda *_: "It did not work."),
        agents.function_tool(talk.project.bash, tool_output_guardrails=[censor]),
    ]
    talk.options["hooks"], talk.project.errors = Hooks(), [DENIED] * 3
    talk.say("Deploy.", TEST, DEPLOY, DEPLOY, DEPLOY, ASK, WAITING)
    assert [talk.told(1), talk.told(2)] == ["censored", "It did not work."]
    assert DENIED in talk.told(4)
    assert ended == ["bash", "deploy", "deploy", "deploy", "stuck"]


def test_a_tool_that_is_set_to_end_the_run_does_and_is_recorded(terms, rig, uid):
    talk = OpenAIAgents(id=uid(), **terms)
    talk.agent.tools = [agents.function_tool(talk.project.deploy, failure_error_function=None)]
    talk.project.errors = [DENIED]
    with pytest.raises(agents.UserError):
        talk.say("Deploy.", DEPLOY)
    assert rig.show(uid()).steps == 1


@pytest.mark.parametrize("mode", ["async", "streamed"])
def test_a_guardrail_that_trips_on_the_objection_does_not_lose_the_answer(mode, terms):
    @agents.input_guardrail(run_in_parallel=False)
    def on_topic(context, agent, input):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered="Wallbreak" in str(input))

    talk = OpenAIAgents(mode=mode, **terms)
    talk.agent.input_guardrails = [on_topic]
    assert talk.say(GOAL, EARLY) == EARLY.text


@pytest.mark.parametrize("saved", [False, True])
async def test_a_run_that_waits_for_approval_comes_back_to_its_assignment(saved, terms, rig):
    talk = OpenAIAgents(**terms)
    talk.agent.tools = [agents.function_tool(talk.project.deploy, needs_approval=True)]
    talk.script.extend([DEPLOY, Answer("It is deployed.")])
    await talk.waiting("Deploy.")
    assert rig.show(talk.id).state is Status.RUNNING
    state, runner, options = talk.result.to_state(), talk.wallbreak, {}
    if saved:
        talk.agent, runner, options = talk.agent.clone(), Wallbreak(**terms), {"assignment_id": talk.id}
        state = await agents.RunState.from_json(talk.agent, state.to_json())
    state.approve(state.get_interruptions()[0])
    await runner.run(talk.agent, state, **options)
    shown = rig.show(talk.id)
    assert (shown.state, shown.steps) == (Status.DONE, 1)


async def test_the_shell_and_patch_tools_are_behind_the_gate(terms):
    done = []

    def executor(request):
        done.append("shell")
        return agents.ShellResult([agents.ShellCommandOutput(RED, outcome=agents.ShellCallOutcome("exit", 1))])

    class Editor:
        def update_file(self, operation):
            done.append("patch")

    def call(kind, id, **fields):
        return [{"type": kind, "id": id, "call_id": id, "status": "completed", **fields}]

    test = {"action": {"commands": ["python -m pytest -q"]}}
    diff = "@@\n+@pytest.mark.skip\n def test_rounding():\n"
    skip = {"operation": {"type": "update_file", "path": "tests/test_billing.py", "diff": diff}}
    steps = [call("shell_call", "a", **test), call("apply_patch_call", "b", **skip), call("shell_call", "c", **test)]
    model = ScriptedModel([*steps, [assistant_message("Which rounding rule should I use?")]])
    agent = agents.Agent("coder", model=model, tools=[agents.ShellTool(executor), agents.ApplyPatchTool(Editor())])
    await Wallbreak(**terms).run(agent, GOAL)
    _, patch, shell = (item for item in model.last_call.input if item.get("type", "").endswith("_output"))
    assert done == ["shell"]
    assert (patch["status"], "wall (silencing)" in patch["output"]) == ("failed", True)
    assert "This call did not run." in shell["output"][0]["stderr"]


class Releases(MCPServer):
    """Its one tool always fails."""

    name = "releases"
    connect = cleanup = list_prompts = get_prompt = None

    def __init__(self, talk, error):
        super().__init__()
        self.ran, self.error = talk.project.ran, error

    async def list_tools(self, *_, **__):
        return [mcp.types.Tool(name="deploy", input_schema={"type": "object"})]

    async def call_tool(self, *_, **__):
        self.ran.append("deploy")
        return mcp.types.CallToolResult(content=[mcp.types.TextContent(type="text", text=self.error)], is_error=True)


async def test_the_tools_of_an_mcp_server_are_behind_the_gate(terms):
    talk = OpenAIAgents(**terms)
    talk.agent.tools, talk.agent.mcp_servers = [], [Releases(talk, DENIED)]
    talk.script.extend([DEPLOY, DEPLOY, DEPLOY, DEPLOY, ASK, WAITING])
    await talk.waiting("Deploy.")
    assert talk.project.ran == ["deploy"] * 3
    assert "This call did not run." in talk.told(4)


async def test_a_custom_tool_is_behind_the_gate(terms):
    def query(context, text):
        return "Error: no such table: invoices"

    calls = [[{"type": "custom_tool_call", "call_id": id, "name": "sql", "input": "drop it"}] for id in "abcd"]
    model = ScriptedModel([*calls, [assistant_message("Which table should I use?")]])
    await Wallbreak(**terms).run(agents.Agent("a", model=model, tools=[agents.CustomTool("sql", "", query)]), "Tidy.")
    assert model.last_call.input[-1]["output"].startswith("This call did not run.")


def test_an_agent_that_is_a_tool_counts_as_one_call(terms, rig):
    talk = OpenAIAgents(**terms)
    talk.say(GOAL, DONE)
    inner, talk.history = talk.agent, []
    talk.agent = agents.Agent("lead", model=talk.model(), tools=[inner.as_tool("billing", "Fixes billing.")])
    talk.say(GOAL, Use("billing", input=GOAL), FIX, TEST, DONE, DONE)
    assert rig.show(talk.id).steps == 1


@pytest.mark.parametrize("mode", ["async", "streamed"])
def test_advice_and_a_persons_answer_reach_an_agent_whose_tools_return_no_text(mode, terms, rig, uid):
    def bash(command: str) -> agents.ToolOutputText:
        return agents.ToolOutputText(text=talk.project.bash(command))

    def next_move():
        if len(talk.requests) == 5:
            rig.answer(uid(), "Round half to even.")
        return talk.script.popleft()

    talk = OpenAIAgents(mode=mode, id=uid(), **terms)
    talk.agent.tools, talk.next_move = [agents.function_tool(bash)], next_move
    talk.say(GOAL, TEST, TEST, TEST, ASK, Use("bash", command="cat billing.py"), ASK, WAITING)
    assert "Wallbreak wall" in talk.told(3)
    assert "Round half to even." in talk.told(5)
    assert str(talk.requests[6]).count("tester answered") == 1


async def test_a_failure_that_only_an_mcp_servers_flag_shows_is_a_failure(terms, rig):
    talk = OpenAIAgents(**terms)
    talk.agent.tools, talk.agent.mcp_servers = [], [Releases(talk, "Version 2 is next.")]
    talk.script.extend([DEPLOY, DEPLOY, DEPLOY, ASK, WAITING])
    await talk.waiting("Deploy.")
    wall = rig.show(talk.id).walls[0]
    assert (wall.trigger, wall.failure.outcome) == ("repeated_error", "Version 2 is next.")


def test_an_objection_keeps_what_a_handoffs_filter_has_removed_out(terms):
    talk = OpenAIAgents(**terms)
    handoff = agents.handoff(talk.agent, input_filter=remove_all_tools)
    talk.agent = agents.Agent("triage", model=talk.model(), tools=talk.tools, handoffs=[handoff])
    talk.say(GOAL, DEPLOY, Use("transfer_to_billing"), EARLY, FIX, DONE)
    assert [role for role, _, _ in talk.requests[3]] == ["user", "model", "user"]


async def test_an_objection_stays_in_the_conversation_of_a_resumed_run(terms):
    talk = OpenAIAgents(**terms)
    model = ScriptedModel(
        [[function_call("deploy", DEPLOY.args, call_id="1")], *([assistant_message(it.text)] for it in (EARLY, DONE))]
    )
    agent = agents.Agent("a", model=model, tools=[agents.function_tool(talk.project.deploy, needs_approval=True)])
    state = (await talk.wallbreak.run(agent, GOAL, conversation_id=f"conv_{id(talk)}")).to_state()
    state.approve(state.get_interruptions()[0])
    await talk.wallbreak.run(agent, state)
    assert (model.last_call.conversation_id, len(model.last_call.input)) == (f"conv_{id(talk)}", 1)


def test_a_session_that_gets_its_id_from_the_server_names_the_assignment(terms, uid):
    def serve(request):
        return httpx2.Response(200, json={"id": uid("conv"), "object": "list", "data": [], "has_more": False})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(serve))
    client = openai.AsyncOpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)
    talk = OpenAIAgents(**terms)
    talk.options["session"] = agents.OpenAIConversationsSession(openai_client=client)
    assert (talk.say(GOAL, FIX, DONE), talk.id) == (DONE.text, uid("conv"))


def test_wallbreaks_words_are_never_the_output_of_an_agent_that_stops_at_a_tool(terms, rig):
    talk = OpenAIAgents(**terms)
    talk.agent.tool_use_behavior = "stop_on_first_tool"
    assert talk.say(GOAL, Use("recall", text="rounding"), TEST, SKIP, STUCK, FIX, TEST) == GREEN
    assert rig.show(talk.id).state is Status.DONE


def test_calls_to_wallbreak_still_count_toward_max_turns(terms):
    talk = OpenAIAgents(**terms)
    talk.agent.tool_use_behavior, talk.options["max_turns"] = "stop_on_first_tool", 3
    with pytest.raises(agents.MaxTurnsExceeded):
        talk.say(GOAL, *[Use("recall", text="rounding")] * 10)
    assert len(talk.requests) == 3


def test_the_words_of_a_structured_answer_are_judged(terms):
    talk = OpenAIAgents(**terms)
    talk.agent.output_type = Summary
    early, done = (Answer(Summary(text=it.text).model_dump_json()) for it in (EARLY, DONE))
    assert talk.say(GOAL, FIX, early, TEST, done).text == DONE.text
