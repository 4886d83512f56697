"""LangGraph, with the model's node and the tools' node as activities."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from langchain_core.messages import AIMessage, convert_to_messages
    from langchain_core.tools import tool
    from langchain_core.utils.function_calling import convert_to_openai_tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from temporalio.contrib.pydantic import pydantic_data_converter
    from temporalio.langgraph import LangGraphPlugin, graph
    from temporalio.plugin import SimplePlugin

    from tests.embedded import world


class Scripted:
    def bind_tools(self, tools):
        self.names = [convert_to_openai_tool(it)["function"]["name"] for it in tools]
        return self

    async def ainvoke(self, messages):
        said = [("model" if it.type == "ai" else "other", str(it.text)) for it in convert_to_messages(messages)]
        used = {"usage_metadata": world.USAGE | {"total_tokens": 1100}, "response_metadata": {"model": world.MODEL}}
        if isinstance(reply := await world.think(said, self.names), str):
            return AIMessage(reply, **used)
        return AIMessage("", tool_calls=[{"id": id, "name": name, "args": args} for id, name, args in reply], **used)


async def agent(state):
    model, tools = Scripted(), [tool(it) for it in world.TOOLS]
    reply = await model.bind_tools(tools).ainvoke(state["messages"])
    return {"messages": [reply]}


async def run_tools(state):
    return await ToolNode(world.TOOLS).ainvoke({"messages": convert_to_messages(state["messages"])})


@workflow.defn
class Flow:
    @workflow.run
    async def run(self, prompt: str) -> str:
        app = graph("react").compile()
        return (await app.ainvoke({"messages": [prompt]}))["messages"][-1].content


def setup():
    react = StateGraph(MessagesState)
    react.add_node("agent", agent, metadata={"execute_in": "activity", **world.LONG})
    react.add_node("tools", run_tools, metadata={"execute_in": "activity", **world.LONG})
    react.add_edge(START, "agent").add_edge("tools", "agent").add_conditional_edges("agent", route)
    return [SimplePlugin("pydantic", data_converter=pydantic_data_converter), LangGraphPlugin({"react": react})], []


async def route(state):
    return tools_condition(state)
