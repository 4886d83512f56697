"""What is particular to LangChain and LangGraph."""

import operator
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from tests.adapters.drivers import LangChain, LangGraph
from tests.conformance.driver import Broken
from tests.support.agents import RED
from tests.support.moves import ASK, DEPLOY, DONE, EARLY, FIX, GOAL, TEST, WAITING
from wallbreak import AsyncAssignment, Status
from wallbreak.errors import UsageError
from wallbreak.integrations.langchain import Wallbreak
from wallbreak.testing import Answer, Use

THREAD = {"configurable": {"thread_id": "1"}}


def remade(talk, tools=None, **options):
    model, usual = talk.parts()
    talk.graph = create_agent(model, tools or usual, middleware=[talk.wallbreak], **options)
    return talk


class Report(BaseModel):
    passed: bool


def test_a_structured_response_goes_back(terms):
    talk = remade(LangChain(**terms), response_format=ToolStrategy(Report))
    talk.script.extend([TEST, Use("Report", passed=False), FIX, TEST, Use("Report", passed=True)])
    assert talk.graph.invoke(talk.input(GOAL))["structured_response"] == Report(passed=True)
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
