"""One conversation on each framework, with that framework's own scripted model, behind one interface."""

import asyncio
import json
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import agents
import pydantic
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain_core import messages as lc
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.tools import StructuredTool, ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from pydantic_ai import messages as pai
from pydantic_ai.models.function import FunctionModel

from tests.conformance.driver import MODEL, USAGE, Broken, Project
from wallbreak.integrations import langchain, openai_agents
from wallbreak.integrations import pydantic_ai as pydantic_adapter
from wallbreak.testing import Answer, Use

UNPARSED = {"unparsed": "{"}
"""Stands for arguments that are not JSON."""


class Summary(pydantic.BaseModel):
    text: str


class Conversation:
    """`requests` has what the model got each time, as (role, text, call ids)."""

    def __init__(self, *given, mode="async", project=None, **terms):
        self.mode, self.project, self.requests, self.offered = mode, project or Project(), [], set()
        self.script = deque()
        self.wallbreak = self.adapter(*given, **terms)
        self.build()

    def say(self, prompt, *script):
        """A move may be a tuple of what the model says first and its calls. Returns the final answer."""
        self.script = deque(script)
        answer = self.blocking(prompt) if self.mode == "sync" else asyncio.run(self.waiting(prompt))
        assert not self.script, "the run ended before its script did"
        return answer

    def go_on(self, spent, *script):
        """After an `OverBudget`."""
        self.history = spent.messages
        return self.say(None, *script)

    def told(self, request):
        """What was new to the model in a request."""
        messages = self.requests[request]
        spoke = max((at for at, (role, _, _) in enumerate(messages) if role == "model"), default=-1)
        return "\n".join(text for _, text, _ in messages[spoke + 1 :])

    def next_move(self):
        return self.script.popleft()

    def move(self, messages, offered):
        """The model's text and calls. As some models do, it numbers its calls from 0 in each turn."""
        assert_valid(messages)
        self.requests.append(messages)
        self.offered = set(offered)
        move = self.next_move()
        if isinstance(move, Answer):
            return move.text, []
        text, move = move if isinstance(move, tuple) else ("", move)
        return text, [(self.call_id(n), use) for n, use in enumerate([move] if isinstance(move, Use) else move)]

    def call_id(self, number):
        return f"call_{number}"


def assert_valid(messages):
    """What the providers' APIs demand: the results of a turn's calls follow it at once, one for each."""
    owed, before = [], None
    for role, _, ids in messages:
        if role == "result":
            assert ids[0] in owed, f"a result without a call in {messages}"
            owed.remove(ids[0])
        else:
            assert not owed or role == before == "model", f"calls without a result in {messages}"
            owed += ids
        before = role
    assert not owed, f"calls without a result in {messages}"
    assert before != "model", f"nothing for the model to answer in {messages}"


def pydantic_messages(messages):
    flat = []
    for message in messages:
        if isinstance(message, pai.ModelResponse):
            flat.append(("model", message.text or "", [call.tool_call_id for call in message.tool_calls]))
            continue
        # Providers' adapters put the results of one request before its other parts.
        results = [part for part in message.parts if isinstance(part, pai.ToolReturnPart)]
        flat += [("result", part.model_response_str(wrap_if_error=False), [part.tool_call_id]) for part in results]
        flat += [("user", str(part.content), []) for part in message.parts if isinstance(part, pai.UserPromptPart)]
    return flat


class PydanticAI(Conversation):
    adapter = pydantic_adapter.Wallbreak
    surface = "pydantic-ai"

    def respond(self, messages, info):
        text, calls = self.move(pydantic_messages(messages), (tool.name for tool in info.function_tools))
        parts = [pai.ToolCallPart(use.tool, use.args, id) for id, use in calls]
        return pai.ModelResponse(
            [pai.TextPart(text), *parts] if text else parts, usage=pydantic_ai.RequestUsage(**USAGE)
        )

    def build(self):
        def deploy(target: str) -> str:
            try:
                return self.project.deploy(target)
            except Broken as error:
                raise pydantic_ai.ToolFailed(str(error)) from error

        self.history = []
        tools = [self.project.bash, self.project.edit_file, deploy]
        self.agent = pydantic_ai.Agent(
            FunctionModel(self.respond, model_name=MODEL), tools=tools, capabilities=[self.wallbreak]
        )

    def blocking(self, prompt):
        return self.keep(on_a_thread(lambda: self.agent.run_sync(prompt, message_history=self.history)))

    async def waiting(self, prompt):
        return self.keep(await self.agent.run(prompt, message_history=self.history))

    def keep(self, result):
        self.history, self.id = result.all_messages(), result.conversation_id
        self.receipt = (result.metadata or {}).get("wallbreak_receipt", "")
        return result.output

    def call_id(self, number):
        return f"call_{len(self.requests)}_{number}"


class Chat(GenericFakeChatModel):
    """Shows each request to the conversation, and says what its script has next."""

    conversation: object
    offered: list = []  # noqa: RUF012 (pydantic copies it.)

    def bind_tools(self, tools, **_):
        return self.model_copy(update={"offered": [tool.name for tool in tools]})

    def _generate(self, messages, *args, **kwargs):
        roles = {"ai": "model", "tool": "result", "human": "user"}
        flat = [
            (roles[it.type], it.text, [it.tool_call_id] if it.type == "tool" else [c["id"] for c in calls_of(it)])
            for it in messages
        ]
        text, calls = self.conversation.move(flat, self.offered)
        asked = [{"name": use.tool, "args": use.args, "id": id} for id, use in calls]
        broken = [call | {"args": "{", "error": "not JSON"} for call in asked if call["args"] == UNPARSED]
        used = {"usage_metadata": USAGE | {"total_tokens": 1100}, "response_metadata": {"model_name": MODEL}}
        self.messages = iter(
            [lc.AIMessage(text, tool_calls=[] if broken else asked, invalid_tool_calls=broken, **used)]
        )
        return super()._generate(messages, *args, **kwargs)


def calls_of(message):
    return getattr(message, "tool_calls", []) + getattr(message, "invalid_tool_calls", [])


class LangChain(Conversation):
    """With no checkpointer: the conversation comes back as a list."""

    adapter = langchain.Wallbreak
    surface = "langchain"
    config = None

    def parts(self):
        self.history = []
        functions = (self.project.bash, self.project.edit_file, self.project.deploy)
        return Chat(conversation=self, messages=iter(())), [StructuredTool.from_function(it) for it in functions]

    def build(self):
        model, tools = self.parts()

        def deploy(target: str) -> str:
            """Deploys."""
            try:
                return self.project.deploy(target)
            except Broken as error:
                raise ToolException(str(error)) from error

        tools[2] = StructuredTool.from_function(deploy, handle_tool_error=True)
        self.graph = create_agent(model, tools, middleware=[self.wallbreak])

    def input(self, prompt):
        return {"messages": [*self.history, *([("user", prompt)] if prompt else [])]}

    def blocking(self, prompt):
        return self.keep(self.graph.invoke(self.input(prompt), self.config))

    async def waiting(self, prompt):
        return self.keep(await self.graph.ainvoke(self.input(prompt), self.config))

    def keep(self, state):
        self.messages = state["messages"]
        self.history = [] if self.config else self.messages
        self.id = self.messages[-1].response_metadata["wallbreak_id"]
        self.receipt = self.messages[-1].response_metadata.get("wallbreak_receipt", "")
        return self.messages[-1].text


class LangGraph(LangChain):
    """Built by hand, with a checkpointer, and with one text for every error."""

    config = {"configurable": {"thread_id": "1"}}  # noqa: RUF012

    def go_on(self, spent, *script):
        return self.say(None, *script)

    def input(self, prompt):
        return super().input(prompt) if prompt else None

    def build(self):
        model, tools = self.parts()
        model = model.bind_tools([*tools, *self.wallbreak.tools])

        def think(state, config):
            return {"messages": [model.invoke(state["messages"], config)]}

        async def think_async(state: MessagesState, runtime):
            assert runtime.execution_info
            return {"messages": await model.ainvoke(state["messages"])}

        builder = StateGraph(MessagesState)
        builder.add_node("model", self.wallbreak.model_node(think if self.mode == "sync" else think_async))
        builder.add_node("tools", self.wallbreak.tool_node(tools, handle_tool_errors="Something went wrong."))
        builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        self.graph = builder.compile(checkpointer=InMemorySaver())


def openai_messages(items):
    flat = []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        kind = item.get("type", "message")
        if kind.endswith("_call"):
            flat.append(("model", "", [item["call_id"]]))
        elif kind.endswith("_output"):
            output = item.get("output")
            flat.append(("result", output if isinstance(output, str) else json.dumps(output), [item["call_id"]]))
        else:
            flat.append(("model" if item["role"] == "assistant" else "user", str(item["content"]), []))
    return flat


class OpenAIAgents(Conversation):
    adapter = openai_agents.Wallbreak
    surface = "openai-agents"

    def respond(self, request):
        text, calls = self.move(openai_messages(request.input), (tool.name for tool in request.tools))
        said = [assistant_message(text, item_id=f"message_{len(self.requests)}")] if text else []
        return [*said, *(function_call(use.tool, use.args, call_id=id) for id, use in calls)]

    def model(self):
        usage = agents.Usage(requests=1, total_tokens=1100, **USAGE)
        model = ScriptedModel([ModelStep.respond(self.respond)] * 500, default_usage=usage)
        model.model = MODEL
        return model

    def build(self):
        self.history, self.options = [], {"max_turns": 300}
        self.tools = [
            agents.function_tool(it) for it in (self.project.bash, self.project.edit_file, self.project.deploy)
        ]
        self.agent = agents.Agent("billing", model=self.model(), tools=self.tools)

    def input(self, prompt):
        return [*self.history, *([{"role": "user", "content": prompt}] if prompt else [])]

    def blocking(self, prompt):
        return self.keep(on_a_thread(lambda: self.wallbreak.run_sync(self.agent, self.input(prompt), **self.options)))

    async def waiting(self, prompt):
        if self.mode != "streamed":
            return self.keep(await self.wallbreak.run(self.agent, self.input(prompt), **self.options))
        result = self.wallbreak.run_streamed(self.agent, self.input(prompt), **self.options)
        self.events = [event async for event in result.stream_events()]
        return self.keep(result)

    def keep(self, result):
        self.result, self.id, self.receipt = result, result.assignment_id, result.receipt
        self.history = [] if "session" in self.options else result.to_input_list()
        return result.final_output

    def call_id(self, number):
        return f"call_{len(self.requests)}_{number}"


def on_a_thread(work):
    """`run_sync` leaves an event loop behind in its thread, which would be the one of later tests."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
