"""Supervises a model's tool loop from inside its workflow. Every adapter for Temporal stands on this.

It judges nothing. Each of its words with the assignment is a local activity, whose reply a replay reads back.
"""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal

from temporalio import workflow
from temporalio.exceptions import ApplicationError, is_cancelled_exception

from wallbreak import sdk
from wallbreak.detect.text.bounds import cut
from wallbreak.edge import model_tools
from wallbreak.edge.advice import Advice
from wallbreak.embedded import calls, failures
from wallbreak.embedded.run_state import RunState
from wallbreak.protocol import usage
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.wording import to_agent
from wallbreak.workflows import verbs
from wallbreak.workflows.verbs import LoopReply, Move, Next

_BREATHER = 3
"""Seconds before a move that was held is made again, if no signal has said when."""
_NO_ARG: Any = object()


class Ended(ApplicationError):
    """A person has aborted or ejected the assignment. It fails the workflow, whatever a framework wraps it in."""


@dataclass
class ToolUse:
    """One of the model's calls, on its way through the gate."""

    move: Move
    admitted: bool = False
    """Whether the tool may run. If not, `message` stands for its result."""
    result: Any = None
    failed: bool = False
    message: str = ""
    """What the model is told besides the result."""
    wall: str = ""
    """The text of the wall at which the plugin has ended the retries of the tool's activity."""
    error: BaseException | None = None
    """How that activity failed, which a framework may hide."""

    @property
    def shown(self) -> Any:
        """For the model: the result as it is or, if there is more to say, all of it as text."""
        if not self.message:
            return self.result
        return to_agent.join("" if self.result is None else _text(self.result), self.message)


RUNNING = ContextVar[ToolUse | None]("wallbreak.tool_use", default=None)
"""The call whose tool is running. The plugin watches the retries of each activity that starts meanwhile."""


@contextmanager
def running(use: ToolUse) -> Iterator[None]:
    token = RUNNING.set(use)
    try:
        yield
    finally:
        RUNNING.reset(token)


class AgentLoop:
    """Supervises one conversation between a model and its tools. Make it in the workflow, with the person's prompt.

    Offer the model its `tools`, run each call with `execute_activity` or `call`, and ask `may_stop` about the final
    answer. Whenever a person has to answer, or the assignment is paused, these suspend the workflow until it may go on.
    `recall` renames that tool, or with None leaves it out.
    """

    def __init__(self, prompt: str = "", *, recall: str | None = model_tools.RECALL) -> None:
        self.offers = {tool.name: tool for tool in model_tools.compact(recall)}
        self.depth = outer.move.depth + 1 if (outer := RUNNING.get()) else 0
        """How many inner runs and handoffs its agent is below the first. Add one at each handoff."""
        self._said = [prompt]
        self._name = ""
        self._turn = ""
        self._text = ""
        self._knows_turns = False
        self._under_way = 0
        self._advice = Advice()
        self._handoff: Handoff | None = None

    def tools(self, api: Literal["openai", "openai-chat", "anthropic"]) -> list[Any]:
        """`stuck` and `recall`, as OpenAI's Responses API, its Chat Completions API or Anthropic's API takes them."""
        plain = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters()}
            for tool in self.offers.values()
        ]
        match api:
            case "openai":
                return [{"type": "function", **tool, "strict": False} for tool in plain]
            case "openai-chat":
                return [{"type": "function", "function": tool} for tool in plain]
            case "anthropic":
                return [{"input_schema": tool.pop("parameters"), **tool} for tool in plain]
        raise ApplicationError(f'tools takes "openai", "openai-chat" or "anthropic", not {api!r}.', type=verbs.USAGE)

    def hear(self, text: str) -> None:
        """Passes on a person's later message. It starts the counts again."""
        self._said.append(text)

    def next_turn(self, text: str | None = None) -> None:
        """Says that the model has replied, with this text. Without it, only calls that overlap count as one try."""
        self._turn, self._text, self._knows_turns = RunState.current().new_id(), text or "", True

    def used(self, response: Any, *, model: str = "") -> None:
        """Counts one call to the model, from its response, its usage or a `Usage`. It adds no command."""
        if found := usage.read(response, model):
            RunState.current().usage.append(found)

    async def execute_activity(
        self,
        activity: Callable[..., Any] | str,
        arg: Any = _NO_ARG,
        *,
        args: Sequence[Any] = (),
        tool: tuple[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        """Like `workflow.execute_activity`. A refusal, a wall or advice makes the result a text for the model.

        Calls of `stuck` and `recall` are answered here. If one activity runs many tools, give the `tool`'s name and
        arguments.
        """
        args = args if arg is _NO_ARG else [arg]
        name, function = (activity, None) if isinstance(activity, str) else (sdk.activity_name(activity), activity)
        name, given = tool or (name or "", calls.arguments(function, args))
        return (await self.call(name, given, lambda: workflow.execute_activity(activity, args=args, **options))).shown

    async def call(
        self, tool: str, args: Any, run: Callable[[], Awaitable[Any]], read: Callable[[Any], Any] = lambda it: it
    ) -> ToolUse:
        """Runs any tool behind the gate. `read` gives what the model sees of a result.

        The tool's exception is raised again, as it would be without Wallbreak, unless it ends at a wall.
        """
        self._under_way += 1
        try:
            if not (use := await self.admit(tool, args)).admitted:
                return use
            try:
                with running(use):
                    use.result = await run()
            except Exception as error:
                if is_cancelled_exception(error) or self.interrupts(error):
                    raise
                if not await self.record(use, error, failed=True):
                    self._advice.keep(use.message)
                    raise
                use.message = to_agent.join(failures.error_text(use.error or error), use.message)
            else:
                await self.record(use, read(use.result))
            return use
        finally:
            self._under_way -= 1

    async def may_stop(self, answer: str | None, messages: list[Any]) -> bool:
        """Whether the model's final answer stands. If not, the reason is added to `messages`, in the user's role."""
        if objection := await self.objection(answer):
            messages.append({"role": "user", "content": objection})
        return not objection

    async def objection(self, answer: str | None) -> str:
        """What to tell the model, if its final answer comes too early. Empty if the answer stands."""
        while True:
            reply = await self._ask(verbs.STOP, Move(text=_text(answer or ""), handoff=self._handoff))
            self._handoff = None
            if reply.next is Next.GO:
                RunState.current().keep_receipt(reply.receipt)
                self.close()
                return ""
            if told := await self._told(reply):
                return told

    def close(self) -> None:
        """Frees its name for the next loop, which takes over its counts. An answer that stands does that too."""
        RunState.current().agents.discard(self._name)
        self._name = ""

    def interrupts(self, error: Exception) -> bool:
        """Whether an exception is how a framework steers its loop, and no outcome of the tool."""
        return any(isinstance(cause, Ended) for cause in failures.causes(error))

    async def admit(self, tool: str, args: Any) -> ToolUse:
        """The first half of `call`, for a framework that runs the tool itself."""
        id = RunState.current().new_id()
        if not self._knows_turns and self._under_way <= 1:
            self._turn = id
        move = Move(id=id, tool=tool, args=_plain(calls.parsed(args)), turn=self._turn, text=_text(self._text))
        move = move.but(depth=self.depth)
        self._handoff = None
        if offer := self.offers.get(tool):
            reply = await self._ask(verbs.USE, move.but(tool="stuck" if offer.name == "stuck" else model_tools.RECALL))
            self._handoff = reply.handoff
            return ToolUse(move, message=await self._told(reply) or to_agent.WAIT_OVER)
        reply = await self._ask(verbs.CHECK, move)
        if reply.next is Next.GO:
            self._advice.keep(reply.text)
            return ToolUse(move.but(agent=self._name), admitted=True)
        told = await self._told(reply)
        return ToolUse(move, failed=True, message=to_agent.join(to_agent.NOT_RUN, told) if reply.waits else told)

    async def record(self, use: ToolUse, outcome: Any, *, failed: bool = False) -> bool:
        """The second half of `call`. It sets the use's message, and returns whether the model is at a wall."""
        use.failed = failed or bool(use.wall)
        outcome = (failed and use.error) or outcome
        result = failures.error_text(outcome) if isinstance(outcome, BaseException) else outcome
        state = RunState.current()
        reply = await verbs.REPORT(state.billed(use.move.but(result=_text(result), failed=use.failed, wall=use.wall)))
        if reply.over_budget and reply.next is Next.HOLD:  # A no must end the loop before the model is called.
            self._advice.keep(reply.text)
            reply = reply.but(next=Next.WAIT)
        elif reply.next is Next.HOLD:  # So that no model is called during a pause.
            await state.suspend(verbs.Waiting(agent=self._name))
        use.message = to_agent.join(self._advice.take(), await self._told(reply))
        return reply.next is Next.REFUSED or (reply.waits and not reply.over_budget)

    async def _ask(self, verb: verbs.LocalJob[Move, LoopReply], move: Move) -> LoopReply:
        """Makes a move, and makes it again after each hold."""
        state = RunState.current()
        if not self._name:  # Loops that run side by side have a window and a wall each.
            names = (f"agent-{number}" if number > 1 else "agent" for number in count(1))
            state.agents.add(name := next(name for name in names if name not in state.agents))
            self._name = name
        said, self._said = to_agent.join(*self._said), []
        if said.strip():
            await self._ask(verbs.HEAR, Move(text=_text(said)))
        # A healthy check sends nothing, so usage waits for a move that does.
        move = move if verb in (verbs.CHECK, verbs.HEAR) else state.billed(move)
        while (reply := await verb(move.but(agent=self._name))).next is Next.HOLD:
            move = move.but(usage=())
            if not await state.suspend(verbs.Waiting(agent=self._name)):
                await workflow.sleep(_BREATHER)
        return reply

    async def _told(self, reply: LoopReply) -> str:
        """The reply's text or, if a person has been asked, their answer."""
        if reply.waits:
            await RunState.current().suspend(verbs.Waiting(agent=self._name))
            reply = await self._ask(verbs.COLLECT, Move())
        if reply.next is Next.END:
            raise Ended(reply.text, type=verbs.OVER_BUDGET if reply.over_budget else verbs.REFUSED, non_retryable=True)
        return reply.text


def _plain(value: Any) -> Any:
    """As every data converter can carry it."""
    return value if isinstance(value, str) and value.isascii() else json.loads(_json(value))


def _text(value: Any) -> str:
    return cut(value).encode(errors="replace").decode() if isinstance(value, str) else cut(_json(value))


def _json(value: Any) -> str:
    def fields(it: Any) -> Any:
        return str(it) if (found := calls.fields(it)) is it else found

    try:
        text = json.dumps(value, default=fields, ensure_ascii=False, skipkeys=True)
    except (ValueError, RecursionError):
        text = json.dumps(type(value).__name__)
    return text.encode(errors="replace").decode()
