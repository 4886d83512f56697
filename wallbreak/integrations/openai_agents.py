"""The adapter for the OpenAI Agents SDK: `Runner = Wallbreak()`, in the place of the SDK's own."""

import asyncio
import contextvars
import hashlib
import json
import warnings
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any, Self, Unpack, cast

from wallbreak.edge import briefs
from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.model_tools import RECALL
from wallbreak.errors import OverBudget, UsageError
from wallbreak.integrations.frameworks import extras
from wallbreak.integrations.frameworks.naming import inside, is_signed, words
from wallbreak.integrations.frameworks.openai_tools import RunProgress, attach, current, settled
from wallbreak.integrations.frameworks.openai_usage import Meter
from wallbreak.integrations.frameworks.supervisor import Supervisor, Terms
from wallbreak.protocol.assignment import remember

with extras.needing("openai-agents"):
    import agents
    from agents.result import RunResultBase
    from agents.run_config import DEFAULT_MAX_TURNS, CallModelData, ModelInputData

__all__ = ["Stream", "Wallbreak"]

Input = str | list[agents.TResponseInputItem] | agents.RunState[Any]
_REMEMBERED = 10_000
_SERVER_KEPT = ("conversation_id", "previous_response_id", "auto_previous_response_id")


class Wallbreak:
    """Runs agents as `Runner` does, with the same arguments, and makes each conversation an assignment.

    The terms are the arguments of `Assignment`; or give it an assignment of your own. `recall` renames that tool, or
    with None leaves it out. An assignment's id is the run's `assignment_id`, or else that of its session or
    conversation. The result has it as `assignment_id`, and the `receipt` for the person.
    """

    def __init__(
        self,
        assignment: Assignment | AsyncAssignment | None = None,
        /,
        *,
        recall: str | None = RECALL,
        **terms: Unpack[Terms],
    ) -> None:
        self._supervisor = Supervisor("openai-agents", assignment, recall, terms)
        self._endings: dict[str, str] = {}

    def close(self) -> None:
        """Delivers or spools what is queued. The end of a run does that too, and so does the end of the process."""
        self._supervisor.close()

    async def run(self, starting_agent: agents.Agent[Any], input: Input, **options: Any) -> agents.RunResult:
        async with _Legs(self._supervisor, self._endings, starting_agent, input, options) as legs:
            await legs.begin()
            while True:
                # A task of its own, so that the caller's context never holds the run.
                leg = agents.Runner.run(legs.agent, legs.input, **legs.options)
                if not await legs.goes_on(await asyncio.create_task(leg, context=legs.context())):
                    break
        return cast(agents.RunResult, legs.last)

    def run_sync(self, starting_agent: agents.Agent[Any], input: Input, **options: Any) -> agents.RunResult:
        """As the SDK does, it keeps the thread's event loop, to which sessions and HTTP clients are bound."""
        with suppress(RuntimeError):
            asyncio.get_running_loop()
            raise UsageError("run_sync cannot be called while an event loop is running. Use await run(...).")
        loop = _thread_loop()
        task = loop.create_task(self.run(starting_agent, input, **options))
        try:
            return loop.run_until_complete(task)
        finally:
            if task.cancel():
                loop.run_until_complete(asyncio.wait([task]))

    def run_streamed(self, starting_agent: agents.Agent[Any], input: Input, **options: Any) -> "Stream":
        return Stream(_Legs(self._supervisor, self._endings, starting_agent, input, options))


class Stream:
    """Stands for the SDK's streamed result. The run starts with `stream_events`, which goes on past an early answer."""

    def __init__(self, legs: "_Legs") -> None:
        self._legs = legs
        self._leg: agents.RunResultStreaming | None = None
        self._cancelled = False

    def __getattr__(self, name: str) -> Any:
        if self._leg is None:
            raise AttributeError(f"{name} is not there before stream_events() has started the run.")
        return getattr(self._leg, name)

    def cancel(self, *args: Any, **kwargs: Any) -> None:
        self._cancelled = True
        if self._leg:
            self._leg.cancel(*args, **kwargs)

    async def stream_events(self) -> AsyncIterator[agents.StreamEvent]:
        legs = self._legs
        if self._leg:
            raise UsageError("The events of a run can be read only once.")
        async with legs:
            await legs.begin()
            while not self._cancelled:
                self._leg = legs.context().run(
                    lambda: agents.Runner.run_streamed(legs.agent, legs.input, **legs.options)
                )
                async for event in self._leg.stream_events():
                    yield event
                if self._cancelled or not await legs.goes_on(self._leg):
                    return
        self._leg = cast(agents.RunResultStreaming, legs.last)


class _Legs:
    """One supervised run. The SDK cannot send an answer back, so each early one is followed by another of its runs."""

    def __init__(
        self,
        supervisor: Supervisor,
        endings: dict[str, str],
        agent: agents.Agent[Any],
        input: Input,
        options: dict[str, Any],
    ) -> None:
        """`endings` has the assignments of conversations without a name, by how each last ended."""
        self.agent, self.input, self.options = agent, input, options
        self.last: RunResultBase | None = None
        self._supervisor, self._endings = supervisor, endings
        self._progress = RunProgress(supervisor, supervisor.run(None, ""))
        self._turns = options.get("max_turns", DEFAULT_MAX_TURNS)
        self._meter = Meter(options.get("run_config"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        """An input guardrail that trips in a later leg took exception to Wallbreak's message, so `last` stands."""
        progress = self._progress
        try:
            if isinstance(error, OverBudget):
                error.agent = error.agent or self.agent
                error.messages = error.messages or (self.input if isinstance(self.input, list) else [])
                self._remember(_key(error.messages))
            if isinstance(error, agents.UserError) and error.__cause__:
                # A tool that is set to end the run has failed. The SDK names the tool only in its message.
                named = (id for id, call in progress.running.items() if call.tool in str(error))
                await progress.report(next(named, ""), error.__cause__)
        finally:
            await self._supervisor.release(progress.run)
        return isinstance(error, agents.InputGuardrailTripwireTriggered) and self.last is not None

    async def begin(self) -> None:
        input, options = self.input, self.options
        items: list[Any] = []
        new: list[Any] = []
        resumed = isinstance(input, agents.RunState)
        if isinstance(input, agents.RunState):
            before: list[Any] = [item.raw_item for item in input.get_interruptions()]
            for option in _SERVER_KEPT:  # The next leg starts from no state, and would leave the conversation.
                options[option] = options.get(option) or getattr(input, f"_{option}")
        else:
            items = agents.ItemHelpers.input_to_new_input_list(input)
            new = list(takewhile(_is_input, reversed(items)))[::-1]
            before = items[: len(items) - len(new)]
        # This comes first, because a session on OpenAI's side gets its id at its first use.
        remembered = (session := options.get("session")) is not None and await session.get_items(limit=1)
        name = options.pop("assignment_id", None) or getattr(session, "session_id", options.get("conversation_id"))
        name = (
            name
            or self._endings.get(_key(before))
            or self._endings.get(_key(items))
            or self._endings.get(options.get("previous_response_id") or "")
        )
        self._progress.run = self._supervisor.run(name, next(iter(_said(items)), ""))
        options["hooks"] = _ProgressHooks(self._progress, self._meter, options.get("hooks") or agents.RunHooks())
        options["run_config"] = self._configured(options.get("run_config"))
        _attach_all(self.agent, set())
        first = not (resumed or before or remembered or options.get("previous_response_id"))
        news = await self._supervisor.prompt(self._progress.run, _said(new), first=first)
        if resumed:
            self._progress.advice.keep(news)
        elif news:
            self.input = [*items, {"role": "user", "content": news}]

    def context(self) -> contextvars.Context:
        with inside(self._progress.run):
            context = contextvars.copy_context()
        context.run(current.set, self._progress)
        return context

    async def goes_on(self, result: agents.RunResult | agents.RunResultStreaming) -> bool:
        progress, output = self._progress, result.final_output
        await progress.used(self._meter.inner())
        if self.last:
            result.context_wrapper.usage.add(self.last.context_wrapper.usage)
            self._meter.inner()  # Those have been counted.
        self.last = result
        vars(result).update(assignment_id=progress.run.id, receipt="")
        if result.interruptions:
            self._remember(_key(item.raw_item for item in result.interruptions))
            return False
        if isinstance(output, str) and output in progress.spoke:
            # An agent that stops at a tool has stopped at a refusal, or at one of Wallbreak's own tools.
            left = self.options.get("max_turns", self._turns)
            self._follow(result, [], left and left - len(result.raw_responses))
            return True
        stop = await self._supervisor.finish(progress.run, words(output))
        vars(result)["receipt"] = stop.receipt
        if stop.objection:
            self._follow(result, [{"role": "user", "content": stop.objection}], self._turns)
            return True
        lists = (result.to_input_list(), result.to_input_list(mode="normalized"))
        self._remember(*map(_key, lists), result.last_response_id)
        return False

    def _follow(self, result: RunResultBase, messages: list[Any], turns: int | None) -> None:
        """Prepares the next leg, which gets only what the SDK or the server does not remember."""
        options, history = self.options, result.to_input_list(mode="normalized")
        if turns is not None and turns < 1:
            raise agents.MaxTurnsExceeded(f"Max turns ({self._turns}) exceeded")
        if options.get("previous_response_id") or options.get("auto_previous_response_id"):
            options["previous_response_id"] = result.last_response_id
        if options.get("conversation_id") or options.get("previous_response_id"):
            history = list(takewhile(lambda item: str(item.get("type")).endswith("_output"), history[::-1]))[::-1]
        self.input = [*(() if options.get("session") is not None else history), *messages]
        self.agent = result.last_agent
        options.update(context=result.context_wrapper.context, max_turns=turns)

    def _remember(self, *keys: str | None) -> None:
        for key in filter(None, keys):
            remember(self._endings, key, self._progress.run.id, _REMEMBERED)

    def _configured(self, config: agents.RunConfig | dict[str, Any] | None) -> agents.RunConfig | dict[str, Any]:
        theirs = vars(config) if isinstance(config, agents.RunConfig) else config or {}
        progress = self._progress

        async def note(failure: Any) -> str | None:
            """By default the SDK gives every exception of a tool the same text. Only this sees the real one."""
            if (error := getattr(failure, "error", None)) and current.get() is progress:
                await progress.report(failure.call_id, error)
            return await settled(formatter(failure)) if (formatter := theirs.get("tool_error_formatter")) else None

        async def advise(request: CallModelData[Any]) -> ModelInputData:
            await progress.used(self._meter.inner(request.agent))
            if progress.running:  # A run inside a tool inherits this configuration.
                await self._supervisor.afford(progress.run.but(depth=progress.run.depth + 1))
            else:
                try:
                    progress.advice.keep(await self._supervisor.prompt(progress.run))
                except OverBudget as spent:
                    spent.messages, spent.agent = request.model_data.input, request.agent
                    raise
                request.model_data.input = progress.with_advice(request.model_data.input)
            return (
                await settled(last(request)) if (last := theirs.get("call_model_input_filter")) else request.model_data
            )

        ours: dict[str, Any] = {"tool_error_formatter": note, "call_model_input_filter": advise}
        return replace(config, **ours) if isinstance(config, agents.RunConfig) else theirs | ours


class _ProgressHooks(agents.RunHooks[Any]):
    """Follows the turns and the handoffs, and passes everything on to the user's hooks."""

    def __init__(self, progress: RunProgress, meter: Meter, theirs: agents.RunHooks[Any]) -> None:
        self._progress, self._meter, self._theirs = progress, meter, theirs
        for name in ("on_llm_start", "on_agent_start", "on_agent_end", "on_tool_start", "on_tool_end"):
            setattr(self, name, getattr(theirs, name))

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        attach(to_agent)
        self._progress.run = self._progress.run.but(depth=self._progress.run.depth + 1)
        await self._theirs.on_handoff(context, from_agent, to_agent)

    async def on_llm_end(self, context: Any, agent: Any, response: agents.ModelResponse) -> None:
        texts = map(agents.ItemHelpers.extract_last_text, response.output)
        self._progress.turn, self._progress.text = briefs.new_id(), "\n".join(filter(None, texts)) or None
        self._progress.spoke.clear()
        await self._progress.used(self._meter.replied(context, agent, response))
        await self._theirs.on_llm_end(context, agent, response)


def _attach_all(agent: agents.Agent[Any], seen: set[int]) -> None:
    """A saved run may come back in any agent that this one hands off to."""
    if id(agent) not in seen:
        seen.add(id(agent))
        attach(agent)
        for other in agent.handoffs:
            reference = getattr(other, "_agent_ref", None)
            if isinstance(target := reference() if reference else other, agents.Agent):
                _attach_all(target, seen)


def _is_input(item: Mapping[str, Any]) -> bool:
    return item.get("role") in ("user", "system", "developer")


def _said(items: Sequence[Mapping[str, Any]]) -> list[str]:
    contents = (item.get("content", "") for item in items if item.get("role") == "user")
    texts = (it if isinstance(it, str) else "\n".join(part.get("text", "") for part in it) for it in contents)
    return [text for text in texts if text.strip() and not is_signed(text)]


def _key(items: Iterable[Any]) -> str:
    return hashlib.sha256(json.dumps(list(items), default=str, sort_keys=True).encode()).hexdigest()


def _thread_loop() -> asyncio.AbstractEventLoop:
    with suppress(RuntimeError), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        if not (loop := asyncio.get_event_loop()).is_closed():
            return loop
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop
