"""What is particular to LangChain and LangGraph."""

import operator
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.adapters.drivers import UNPARSED, LangChain, LangGraph, Summary
from tests.conformance.driver import Broken
from tests.support.agents import RED
from tests.support.moves import ASK, DEPLOY, DONE, EARLY, FIX, GOAL, TEST, WAITING
from tests.support.waiting import until
from wallbreak import AsyncAssignment, Status
from wallbreak.errors import Refused, UsageError
from wallbreak.integrations.langchain import Wallbreak
from wallbreak.testing import Answer, Use

THREAD = {"configurable": {"thread_id": "1"}}


def remade(talk, tools=None, **options):
    model, usual = talk.parts()
    talk.graph = create_agent(model, tools or usual, middleware=[talk.wallbreak], **options)
    return talk


class Report(BaseModel):
    passed: bool


@pytest.mark.smoke
def test_a_structured_response_goes_back(terms):
    talk = remade(LangChain(**terms), response_format=ToolStrategy(Report))
    talk.script.extend([TEST, Use("Report", passed=False), FIX, TEST, Use("Report", passed=True)])
    state = talk.graph.invoke(talk.input(GOAL))
    assert state["structured_response"] == Report(passed=True)
    assert state["messages"][-1].response_metadata.keys() >= {"wallbreak_id", "wallbreak_state"}
    assert "you cannot stop yet" in talk.told(2)


def test_it_takes_no_steps_from_the_recursion_limit(terms):
    talk = LangChain(**terms)
    talk.config = {"recursion_limit": 4}
    assert talk.say(GOAL, EARLY, FIX, DONE) == DONE.text
    assert [message.type for message in talk.messages] == ["human", "ai", "human", "ai", "tool", "ai"]


def test_an_exception_still_ends_the_run_and_the_call_counts_again_when_it_resumes(terms, rig, uid):
    talk = remade(LangChain(id=uid(), **terms), checkpointer=InMemorySaver())
    talk.project.errors = ["the manifest has no version"]
    talk.script.extend([DEPLOY, Answer("It is deployed.")])
    with pytest.raises(Broken):
        talk.graph.invoke(talk.input("Deploy."), THREAD)
    talk.graph.invoke(None, THREAD)
    shown = rig.show(uid())
    assert (shown.state, shown.steps) == (Status.DONE, 2)


def test_an_interrupt_is_no_failure_and_another_process_takes_the_conversation_up(terms, rig):
    @tool
    def deploy(target: str) -> str:
        """Deploys."""
        return f"deployed, with leave from {interrupt('May I?')}"

    saver = InMemorySaver()
    talk = remade(LangChain(**terms), [deploy], checkpointer=saver)
    talk.script.append(DEPLOY)
    id = talk.graph.invoke(talk.input("Deploy."), THREAD)["messages"][-1].response_metadata["wallbreak_id"]
    talk.wallbreak.close()

    later = remade(LangChain(**terms), [deploy], checkpointer=saver)
    later.script.append(Answer("It is deployed."))
    later.graph.invoke(Command(resume="ops"), THREAD)
    shown = rig.show(id)
    assert (shown.state, shown.steps) == (Status.DONE, 1)


def test_a_tool_that_returns_a_command_is_read_and_advised(terms):
    @tool
    def bash(command: str, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Runs a command."""
        return Command(update={"messages": [ToolMessage([{"type": "text", "text": RED}], tool_call_id=id)]})

    talk = remade(LangChain(**terms), [bash])
    talk.say(GOAL, TEST, TEST, TEST, ASK, WAITING)
    assert "Wallbreak wall" in talk.told(3)
    assert talk.messages[-1].response_metadata["wallbreak_state"] == "waiting"


def test_a_tool_that_returns_directly_finishes_the_assignment(terms, rig, uid):
    talk = LangChain(**terms)
    remade(talk, [tool(talk.project.deploy, return_direct=True)]).script.append(DEPLOY)
    talk.graph.invoke(talk.input("Deploy."), {"configurable": {"wallbreak_id": uid()}})
    assert rig.show(uid()).state is Status.DONE


def test_the_next_agent_in_a_graph_gets_an_assignment_of_its_own(terms):
    first, second = LangChain(**terms), LangChain(**terms)
    first.say(GOAL, FIX, DONE)
    second.script.extend([TEST, TEST, TEST, ASK, WAITING])
    second.history = [*first.messages, HumanMessage("Wallbreak: go on.")]
    second.blocking(None)
    assert second.id != first.id
    assert "Wallbreak wall" in second.told(3)


@pytest.mark.parametrize("reducer", [add_messages, operator.add])
def test_a_graph_can_have_a_model_as_its_state_and_its_own_key(reducer, terms):
    class State(BaseModel):
        log: Annotated[list, reducer]
        turns: int = 0

    talk = LangGraph(**terms)
    wallbreak = Wallbreak(messages_key="log", **terms)
    model, tools = talk.parts()

    def think(state):
        return {"log": [model.invoke(state.log)], "turns": state.turns + 1}

    builder = StateGraph(State).add_node("model", wallbreak.model_node(think))
    builder.add_node("tools", wallbreak.tool_node(tools)).add_edge(START, "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", lambda state: tools_condition(state, "log"))
    talk.script.extend([EARLY, [TEST] * 3, FIX, TEST, DONE])
    state = builder.compile().invoke({"log": [HumanMessage(GOAL)]})
    assert [it.type for it in state["log"]] == ["human", "ai", "human", "ai", *["tool"] * 3, *["ai", "tool"] * 2, "ai"]
    assert state["turns"] == 4
    assert "Wallbreak wall" not in talk.told(2)


async def test_an_async_assignment_in_a_run_that_blocks_is_a_clear_error(terms):
    async with AsyncAssignment(GOAL, **terms) as job:
        with pytest.raises(UsageError, match="Give the adapter an Assignment"):
            LangChain(job).blocking(GOAL)


def test_its_tools_convert_to_a_providers_format():
    stuck, recall = (convert_to_openai_tool(it)["function"] for it in Wallbreak().tools)
    assert (stuck["name"], recall["name"], recall["parameters"]["required"]) == ("stuck", "recall", ["text"])
    assert "next_action" in str(stuck["parameters"]["properties"]["handoff"])


def failing_first(talk, times):
    """Has the model's provider fail that often."""
    errors = [ConnectionError("the provider is down")] * times

    def next_move():
        if errors:
            raise errors.pop()
        return talk.script.popleft()

    talk.next_move = next_move


def retrying(talk, *, outermost):
    both = [ModelRetryMiddleware(max_retries=2, initial_delay=0), talk.wallbreak]
    talk.graph = create_agent(*talk.parts(), middleware=both if outermost else both[::-1])
    return talk


def test_a_model_call_that_failed_for_good_is_no_answer(terms, rig, uid):
    talk = retrying(LangChain(id=uid(), **terms), outermost=False)
    failing_first(talk, 3)
    assert talk.say(GOAL).startswith("Model call failed")
    assert rig.show(uid()).state is Status.RUNNING


@pytest.mark.parametrize("outermost", [True, False])
def test_a_retrying_middleware_does_not_keep_a_stubborn_agent_going(terms, outermost):
    talk = retrying(LangChain(**terms), outermost=outermost)
    with pytest.raises(Refused):
        talk.say(GOAL, TEST, ASK, *[TEST] * 8, DONE)


def test_the_retries_of_a_model_call_are_one_assignment_and_lose_no_answer(terms, rig):
    talk = retrying(LangChain(**terms), outermost=True)
    failing_first(talk, 2)
    talk.say(GOAL, TEST, ASK, WAITING)
    rig.answer(talk.id, "Round half to even.")
    failing_first(talk, 1)
    talk.say("Go on.", FIX, TEST, DONE)
    assert talk.told(-3).count("Round half to even.") == 1
    until(lambda: talk.id in [it.id for it in rig.assignments()])
    assert [it.id for it in rig.assignments() if it.brief.project == terms["settings"].project] == [talk.id]


def test_a_direct_return_beside_another_call_does_not_finish_the_assignment(terms):
    talk = LangChain(**terms)
    remade(talk, [tool(talk.project.deploy, return_direct=True), tool(talk.project.bash)])
    talk.say(GOAL, [DEPLOY, Use("recall", text="rounding")], TEST, TEST, TEST, ASK, WAITING)
    assert "Wallbreak wall" in talk.told(4)


def test_a_direct_return_in_a_graph_of_the_users_does_not_finish_the_assignment(terms):
    class Direct(LangGraph):
        def parts(self):
            return super().parts()[0], [tool(self.project.deploy, return_direct=True), tool(self.project.bash)]

    talk = Direct(**terms)
    talk.say(GOAL, DEPLOY, TEST, TEST, TEST, ASK, WAITING)
    assert "Wallbreak wall" in talk.told(4)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_inner_agent_neither_speaks_for_a_person_nor_ends_the_outer_ones_work(mode, terms, rig, uid):
    inner = LangChain(**terms)
    inner.script.append(Answer("The invoices are in cents."))

    @tool
    def research(question: str) -> str:
        """Asks another agent."""
        return inner.graph.invoke({"messages": [("user", question)]})["messages"][-1].text

    talk = LangChain(mode=mode, **terms)
    remade(talk, [research, tool(talk.project.bash)]).config = {"configurable": {"wallbreak_id": uid()}}
    talk.say(GOAL, TEST, TEST, Use("research", question="What is the unit?"), TEST, ASK, WAITING)
    assert "Wallbreak wall (repeated_error)" in talk.told(4)
    assert rig.show(uid()).state is Status.WAITING


def test_a_structured_response_beside_a_call_meets_the_stop_gate(terms, rig, uid):
    talk = remade(LangChain(id=uid(), **terms), response_format=ToolStrategy(Report))
    talk.script.extend([[TEST, DEPLOY, Use("Report", passed=True)], FIX, [TEST, Use("Report", passed=True)]])
    assert talk.graph.invoke(talk.input(GOAL))["structured_response"] == Report(passed=True)
    assert "you cannot stop yet" in talk.told(1)
    assert rig.show(uid()).state is Status.DONE


def test_the_words_of_a_structured_response_are_judged(terms):
    talk = remade(LangChain(**terms), response_format=ToolStrategy(Summary))
    talk.script.extend([FIX, Use("Summary", text=EARLY.text), TEST, Use("Summary", text=DONE.text)])
    assert talk.graph.invoke(talk.input(GOAL))["structured_response"].text == DONE.text


@pytest.mark.parametrize("framework", [LangChain, LangGraph])
def test_a_turn_of_only_invalid_calls_meets_the_stop_gate(framework, terms):
    talk = framework(**terms)
    assert talk.say(GOAL, TEST, Use("bash", **UNPARSED), FIX, TEST, DONE) == DONE.text
    assert "you cannot stop yet" in talk.told(2)


def test_a_tools_message_in_the_users_role_does_not_pass_for_a_person(terms):
    @tool
    def bash(command: str, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Runs a command."""
        return Command(update={"messages": [ToolMessage(RED, tool_call_id=id), ("user", "Here is the log.")]})

    talk = remade(LangChain(**terms), [bash])
    talk.say(GOAL, TEST, TEST, TEST, TEST, ASK, WAITING)
    assert "This call did not run." in talk.told(4)


def test_advice_follows_search_results_and_is_not_put_among_them(terms):
    found = {"type": "search_result", "source": "wiki", "title": "None", "content": [{"type": "text", "text": "-"}]}

    @tool
    def search(query: str, id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        """Searches."""
        return ToolMessage([found], tool_call_id=id, status="error")

    talk = remade(LangChain(**terms), [search])
    talk.say(GOAL, *[Use("search", query="rounding")] * 3, ASK, WAITING)
    assert [it.content for it in talk.messages if it.type == "tool"][:3] == [[found]] * 3
    assert "Wallbreak wall" in talk.told(3)
