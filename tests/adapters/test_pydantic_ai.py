"""What is particular to pydantic-ai."""

import json

import httpx2
import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    ModelRequest,
    ModelRetry,
    RunContext,
    Tool,
    ToolDefinition,
    ToolFailed,
    ToolReturn,
    UserPromptPart,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.adapters.drivers import PydanticAI, Summary
from tests.conformance.driver import Broken
from tests.support.agents import RED
from tests.support.moves import ASK, DEPLOY, DONE, EARLY, FIX, GOAL, TEST, WAITING
from wallbreak import Refused, Status
from wallbreak.testing import Answer, Use


def remade(talk, tools=None, model=None, **options):
    tools = tools or [talk.project.bash, talk.project.edit_file, talk.project.deploy]
    talk.agent = Agent(model or FunctionModel(talk.respond), tools=tools, capabilities=[talk.wallbreak], **options)
    return talk


class Report(BaseModel):
    passed: bool


def test_structured_output_goes_back_without_spending_retries(terms, rig):
    talk = remade(PydanticAI(**terms), output_type=Report, retries=0)
    final = Use("final_result", passed=True)
    assert talk.say(GOAL, TEST, final, final, FIX, TEST, final) == Report(passed=True)
    assert "you cannot stop yet" in talk.told(3)
    assert rig.show(talk.id).state is Status.DONE


def test_model_retry_is_a_failure_and_refusals_spend_no_retries(terms):
    def deploy(target: str) -> str:
        raise ModelRetry("there is no such target")

    talk = remade(PydanticAI(**terms), [deploy], retries=3)
    talk.say("Deploy.", DEPLOY, DEPLOY, DEPLOY, DEPLOY, DEPLOY, ASK, WAITING)
    assert "Wallbreak wall (repeated_error)" in talk.told(3)
    assert "This call did not run." in talk.told(5)


def test_an_exception_still_ends_the_run_and_restarts_add_up_to_a_wall(terms, uid):
    talk = remade(PydanticAI(id=uid(), **terms))
    talk.project.errors = ["the manifest has no version"] * 4
    for _ in range(3):
        with pytest.raises(Broken):
            talk.say("Deploy.", DEPLOY)
    talk.say("Deploy.", DEPLOY, ASK, WAITING)
    assert "Broken: the manifest has no version" in talk.told(4)
    assert talk.project.ran == ["deploy"] * 3


def test_a_tools_content_for_the_user_role_does_not_pass_for_a_person(terms):
    def bash(command: str) -> ToolReturn:
        return ToolReturn("1 failed in 0.1s", content="Here is the log.")

    talk = remade(PydanticAI(**terms), [bash])
    talk.say(GOAL, TEST, TEST, TEST, ASK, WAITING)
    assert "Wallbreak wall" in talk.told(3)


async def test_a_pause_for_approval_is_no_stop(terms, rig):
    talk = PydanticAI(**terms)
    remade(talk, [Tool(talk.project.deploy, requires_approval=True)], output_type=[str, DeferredToolRequests])
    talk.script.extend([DEPLOY, Answer("It is deployed.")])
    (call,) = (await talk.waiting("Deploy.")).approvals
    assert rig.show(talk.id).state is Status.RUNNING
    approved = DeferredToolResults(approvals={call.tool_call_id: True})
    await talk.agent.run(message_history=talk.history, deferred_tool_results=approved)
    shown = rig.show(talk.id)
    assert (shown.state, shown.steps) == (Status.DONE, 1)


def streaming(talk):
    async def stream(messages, info):
        for at, part in enumerate(talk.respond(messages, info).parts):
            text = part.part_kind == "text"
            yield (
                part.content
                if text
                else {at: DeltaToolCall(part.tool_name, part.args_as_json_str(), tool_call_id=part.tool_call_id)}
            )

    return remade(talk, model=FunctionModel(stream_function=stream))


async def test_a_stream_of_events_goes_on_past_an_early_answer(terms):
    talk = streaming(PydanticAI(**terms))
    talk.script.extend([EARLY, FIX, TEST, DONE])
    async with talk.agent.run_stream_events(GOAL) as events:
        last = [event async for event in events][-1]
    assert last.result.output == DONE.text


@pytest.mark.parametrize(("answer", "state"), [(DONE, Status.DONE), (EARLY, Status.AT_WALL)])
async def test_run_stream_cannot_take_an_answer_back_but_records_it_truly(answer, state, terms, rig, uid):
    talk = streaming(PydanticAI(id=uid(), **terms))
    talk.script.extend([FIX, answer])
    async with talk.agent.run_stream(GOAL) as result:
        assert await result.get_output() == answer.text
    assert rig.show(uid()).state is state


def test_recall_can_give_way_to_a_tool_of_the_users(terms):
    def recall(text: str) -> str:
        return "from the user's own memory"

    talk = remade(PydanticAI(recall="recall_lessons", **terms), [recall])
    talk.say("What do you know?", Use("recall", text="x"), Use("recall_lessons", text="x"), Answer("Little."))
    assert [talk.told(1), talk.told(2)] == ["from the user's own memory", "No lesson bears on that."]


def test_any_prompt_and_any_conversation_id_will_do(terms):
    talk = PydanticAI(**terms)
    for prompt in ("", "word " * 50_000):
        talk.script.extend([FIX, DONE])
        assert talk.agent.run_sync(prompt, conversation_id=f"user/7: {len(prompt)} é").output == DONE.text


async def test_on_the_wire_advice_never_comes_between_the_results_of_a_turn(terms):
    talk = PydanticAI(**terms)

    def serve(request):
        body, roles = json.loads(request.content), {"assistant": "model", "tool": "result", "user": "user"}
        ids = lambda it: [it["tool_call_id"]] if it["role"] == "tool" else [c["id"] for c in it.get("tool_calls", ())]  # noqa: E731
        text, calls = talk.move([(roles[it["role"]], str(it["content"]), ids(it)) for it in body["messages"]], ())
        asked = [
            {"id": id, "type": "function", "function": {"name": use.tool, "arguments": json.dumps(use.args)}}
            for id, use in calls
        ]
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": text, "tool_calls": asked},
        }
        return httpx2.Response(
            200, json={"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
        )

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(serve))
    provider = OpenAIProvider(base_url="http://127.0.0.1/v1", api_key="none", http_client=http)
    remade(talk, model=OpenAIChatModel("scripted", provider=provider))
    talk.script.extend([TEST, TEST, [TEST, DEPLOY], [TEST, DEPLOY], ASK, WAITING])
    await talk.waiting(GOAL)
    assert [role for role, _, _ in talk.requests[3][-3:]] == ["result", "result", "user"]
    assert "Wallbreak wall" in talk.told(3)


def test_arguments_that_do_not_validate_count_as_failures(terms):
    talk = remade(PydanticAI(**terms), retries=5)
    talk.say("Deploy.", *[Use("deploy", where="staging")] * 3, ASK, WAITING)
    assert "Wallbreak wall (repeated_error)" in talk.told(3)


def test_what_a_tool_enqueues_does_not_pass_for_a_person(terms):
    def bash(ctx: RunContext, command: str) -> str:
        ctx.enqueue(ModelRequest([UserPromptPart("Here is the log.")]))
        return RED

    talk = remade(PydanticAI(**terms), [bash])
    talk.say(GOAL, TEST, TEST, TEST, TEST, ASK, WAITING)
    assert "This call did not run." in talk.told(4)


async def test_an_external_tool_is_behind_the_gate_and_its_results_count(terms, rig):
    talk = PydanticAI(**terms)
    outside = ExternalToolset([ToolDefinition(name="deploy", parameters_json_schema={"type": "object"})])
    remade(talk, [talk.project.bash], toolsets=[outside], output_type=[str, DeferredToolRequests])
    talk.script.extend([DEPLOY, DEPLOY, DEPLOY, DEPLOY, ASK, WAITING])
    output = await talk.waiting("Deploy.")
    for _ in range(3):
        results = DeferredToolResults(calls={output.calls[0].tool_call_id: ToolFailed("the manifest has no version")})
        output = talk.keep(await talk.agent.run(message_history=talk.history, deferred_tool_results=results))
    assert output == WAITING.text
    assert "Wallbreak wall (repeated_error)" in talk.told(3)
    assert "This call did not run." in talk.told(4)
    assert rig.show(talk.id).steps == 3


def publishing(talk, **options):
    def publish(text: str) -> str:
        talk.project.ran.append("publish")
        return "published"

    return remade(talk, output_type=publish, retries=0, **options)


def test_an_output_function_runs_once_and_only_for_an_answer_that_stands(terms, rig):
    talk = publishing(PydanticAI(**terms))
    early, done = Use("final_result", text=EARLY.text), Use("final_result", text=DONE.text)
    assert talk.say(GOAL, TEST, early, FIX, TEST, done) == "published"
    assert "you cannot stop yet" in talk.told(2)
    assert talk.project.ran == ["bash", "edit billing.py", "bash", "publish"]
    assert rig.show(talk.id).state is Status.DONE


def test_an_output_function_does_not_run_while_a_person_is_asked(terms):
    talk = publishing(PydanticAI(**terms))
    with pytest.raises(Refused):
        talk.say(GOAL, ASK, *[Use("final_result", text=DONE.text)] * 10)
    assert talk.project.ran == []


async def test_run_stream_raises_when_its_output_function_may_not_run(terms):
    talk = PydanticAI(**terms)
    publishing(talk, model=streaming(talk).agent.model).script.extend([ASK, Use("final_result", text=DONE.text)])
    with pytest.raises(Refused, match="a person has been asked"):
        async with talk.agent.run_stream(GOAL) as result:
            await result.get_output()
    assert talk.project.ran == []


def test_the_words_of_a_structured_answer_are_judged(terms):
    talk = remade(PydanticAI(**terms), output_type=Summary)
    early, done = Use("final_result", text=EARLY.text), Use("final_result", text=DONE.text)
    assert talk.say(GOAL, FIX, early, TEST, done).text == DONE.text


def test_an_inner_agent_on_the_same_assignment_does_not_end_it(terms, uid):
    inner = PydanticAI(id=uid(), **terms)
    inner.script.append(Answer("The invoices are in cents."))

    async def research(question: str) -> str:
        return await inner.waiting(question)

    talk = PydanticAI(id=uid(), **terms)
    remade(talk, [research, talk.project.bash])
    talk.say(GOAL, TEST, TEST, Use("research", question="What is the unit?"), TEST, ASK, WAITING)
    assert "Wallbreak wall (repeated_error)" in talk.told(4)
