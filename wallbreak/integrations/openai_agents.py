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
from typing import Any, Unpack

from wallbreak.edge import briefs
from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.model_tools import RECALL
from wallbreak.errors import UsageError
from wallbreak.integrations.frameworks import extras
from wallbreak.integrations.frameworks.openai_tools import Progress, attach, current, settled
from wallbreak.integrations.frameworks.supervisor import Supervisor, Terms, is_signed

with extras.needing("openai-agents"):
    import agents
    from agents.result import RunResultBase

__all__ = ["Stream", "Wallbreak"]

Input = str | list[agents.TResponseInputItem] | agents.RunState[Any]
_REMEMBERED = 10_000


class Wallbreak:
    """Runs agents as `Runner` does, with the same arguments, and makes each conversation an assignment.

    The terms are the arguments of `Assignment`; or give it an assignment of your own. `recall` renames that tool, or
    with None leaves it out. An assignment's id is the run's `assignment_id`, or else that of its session or
    conversation. The result has it as `assignment_id`.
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
        legs = _Legs(self._supervisor, self._endings, starting_agent, input, options)
        try:
            await legs.begin()
            while True:
                # A task of its own, so that the caller's context never holds the run.
                leg = agents.Runner.run(legs.agent, legs.input, **legs.options)
                try:
                    result = await asyncio.create_task(leg, context=legs.context())
                except agents.InputGuardrailTripwireTriggered:
                    if isinstance(legs.last, agents.RunResult):  # It took exception to Wallbreak's message.
                        return legs.last
                    raise
                if not await legs.goes_on(result):
                    return result
        except agents.UserError as error:
            await legs.blame(error)
            raise
        finally:
            await legs.end()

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
        try:
            await legs.begin()
            while not self._cancelled:
                self._leg = legs.context().run(
                    lambda: agents.Runner.run_streamed(legs.agent, legs.input, **legs.options)
                )
                async for event in self._leg.stream_events():
                    yield event
                if self._cancelled or not await legs.goes_on(self._leg):
                    return
        except agents.InputGuardrailTripwireTriggered:
            if not isinstance(legs.last, agents.RunResultStreaming):
                raise
            self._leg = legs.last
        except agents.UserError as error:
            await legs.blame(error)
            raise
        finally:
            await legs.end()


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
        items = [] if isinstance(input, agents.RunState) else agents.ItemHelpers.input_to_new_input_list(input)
        self._items: list[Any] = items
        self._new = list(takewhile(_is_input, reversed(self._items)))[::-1]
        session = options.get("session")
        name = options.pop("assignment_id", None) or getattr(session, "session_id", options.get("conversation_id"))
        before: list[Any] = self._items[: len(items) - len(self._new)]
        if isinstance(input, agents.RunState):
            before = [item.raw_item for item in input.get_interruptions()]
        name = name or endings.get(options.get("previous_response_id") or _key(before))
        self._progress = Progress(supervisor, supervisor.run(name, next(iter(_said(self._items)), "")))
        options["hooks"] = _Hooks(self._progress, options.get("hooks") or agents.RunHooks())
        options["run_config"] = self._noting_errors(options.get("run_config"))

    async def begin(self) -> None:
        _attach_all(self.agent, set())
        session, resumed = self.options.get("session"), isinstance(self.input, agents.RunState)
        past = resumed or len(self._new) < len(self._items) or self.options.get("previous_response_id")
        first = not (past or (session is not None and await session.get_items(limit=1)))
        news = await self._supervisor.prompt(self._progress.run, _said(self._new), first=first)
        if resumed:
            self._progress.advice.keep(news)
        elif news:
            self.input = [*self._items, {"role": "user", "content": news}]

    def context(self) -> contextvars.Context:
        context = contextvars.copy_context()
        context.run(current.set, self._progress)
        return context

    async def goes_on(self, result: agents.RunResult | agents.RunResultStreaming) -> bool:
        run, options = self._progress.run, self.options
        if self.last:
            result.context_wrapper.usage.add(self.last.context_wrapper.usage)
        self.last = result
        vars(result).update(assignment_id=run.id, receipt="")
        if result.interruptions:
            self._remember(_key(item.raw_item for item in result.interruptions))
            return False
        text = result.final_output if isinstance(result.final_output, str) else ""
        stop = await self._supervisor.finish(run, text)
        vars(result)["receipt"] = stop.receipt
        if not (objection := stop.objection):
            self._remember(_key(result.to_input_list()), result.last_response_id)
            return False
        if options.get("previous_response_id") or options.get("auto_previous_response_id"):
            options["previous_response_id"] = result.last_response_id
        kept = any(options.get(name) is not None for name in ("session", "conversation_id", "previous_response_id"))
        self.input = [*(() if kept else result.to_input_list()), {"role": "user", "content": objection}]
        self.agent, options["context"] = result.last_agent, result.context_wrapper.context
        return True

    async def blame(self, error: agents.UserError) -> None:
        """Records the failure of a tool that is set to end the run. The SDK names the tool only in its message."""
        for id, call in list(self._progress.running.items()):
            if error.__cause__ and call.tool in str(error):
                await self._progress.report(id, error.__cause__)
                return

    async def end(self) -> None:
        await self._supervisor.release(self._progress.run)

    def _remember(self, *keys: str | None) -> None:
        self._endings.update((key, self._progress.run.id) for key in keys if key)
        while len(self._endings) > _REMEMBERED:
            self._endings.pop(next(iter(self._endings)), None)

    def _noting_errors(self, config: agents.RunConfig | dict[str, Any] | None) -> agents.RunConfig | dict[str, Any]:
        """By default the SDK gives every exception of a tool the same text. Only its formatter sees the real one."""
        whole = isinstance(config, agents.RunConfig)
        theirs = (vars(config) if whole else config or {}).get("tool_error_formatter")  # type: ignore[union-attr]

        async def note(failure: Any) -> str | None:
            if (error := getattr(failure, "error", None)) and current.get() is self._progress:
                await self._progress.report(failure.call_id, error)
            return await settled(theirs(failure)) if theirs else None

        if isinstance(config, agents.RunConfig):
            return replace(config, tool_error_formatter=note)
        return {**(config or {}), "tool_error_formatter": note}


class _Hooks(agents.RunHooks[Any]):
    """Follows the turns and the handoffs, and passes everything on to the user's hooks."""

    def __init__(self, progress: Progress, theirs: agents.RunHooks[Any]) -> None:
        self._progress, self._theirs = progress, theirs
        for name in ("on_agent_start", "on_agent_end", "on_tool_start", "on_tool_end"):
            setattr(self, name, getattr(theirs, name))

    async def on_handoff(self, context: Any, from_agent: Any, to_agent: Any) -> None:
        attach(to_agent)
        await self._theirs.on_handoff(context, from_agent, to_agent)

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: str | None, input_items: Any) -> None:
        self._progress.advice.keep(await self._progress.supervisor.prompt(self._progress.run))
        await self._theirs.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: agents.ModelResponse) -> None:
        texts = map(agents.ItemHelpers.extract_last_text, response.output)
        self._progress.turn, self._progress.text = briefs.new_id(), "\n".join(filter(None, texts)) or None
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
