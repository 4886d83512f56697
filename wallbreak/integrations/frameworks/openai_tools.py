"""Puts the tools of the OpenAI Agents SDK behind the gate."""

import copy
import inspect
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from wallbreak.edge import briefs, model_tools
from wallbreak.edge.advice import Advice
from wallbreak.integrations.frameworks import extras
from wallbreak.integrations.frameworks.naming import SupervisedRun, call_id, signed
from wallbreak.integrations.frameworks.supervisor import Supervisor
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording import to_agent

with extras.needing("openai-agents"):
    import agents
    from agents import ToolGuardrailFunctionOutput as Ruling
    from agents import tool as sdk
    from agents.tool_context import ToolContext

R = TypeVar("R")


@dataclass
class RunProgress:
    """Where one supervised run stands."""

    supervisor: Supervisor
    run: SupervisedRun
    turn: str = field(default_factory=briefs.new_id)
    text: str | None = None
    running: dict[str, Call] = field(default_factory=dict)
    """Calls that were admitted and have not been reported, by the model's id."""
    advice: Advice = field(default_factory=Advice)
    """For the next result that is text, or else for the next request."""
    added: list[tuple[str, str]] = field(default_factory=list)
    """Messages that were added to requests, each with the id of the call whose result it follows."""
    spoke: set[str] = field(default_factory=set)
    """Wallbreak's own words that stand in the place of a result in this turn."""
    flagged: set[str] = field(default_factory=set)
    """Calls that an MCP server has flagged as errors."""

    def call(self, tool: str, args: Any, id: str | None) -> Call:
        return Call(tool=tool, args=args, id=call_id(id), turn=self.turn, text=self.text)

    async def admit(self, tool: str, args: Any, id: str) -> str:
        """Checks a call, and returns the refusal if there is one."""
        call = self.call(tool, args, id)
        verdict = await self.supervisor.check(self.run, call)
        if not verdict:
            return self.own(self.advised(verdict.message))
        self.running[id] = call
        self.advice.keep(verdict.message)
        return ""

    async def report(self, id: str, result: Any, **outcome: Any) -> None:
        if call := self.running.pop(id, None):
            self.advice.keep(await self.supervisor.report(self.run, call, result, **outcome))

    async def used(self, usages: list[Usage]) -> None:
        if usages:
            await self.supervisor.used(self.run, usages)

    def advised(self, text: str) -> str:
        return to_agent.join(text, self.advice.take())

    def own(self, text: str) -> str:
        self.spoke.add(text)
        return text

    def with_advice(self, items: list[Any]) -> list[Any]:
        """A request's input with what no result could carry. The SDK forgets such messages, so each is put in again."""
        after = {item.get("call_id"): at for at, item in enumerate(items) if item.get("call_id")}
        if self.advice:
            self.added.append((max(after, key=after.__getitem__, default=""), signed(self.advice.take())))
        items = [*items]
        for call, text in reversed(self.added):
            if call in after or not call:
                items.insert(after[call] + 1 if call else len(items), {"role": "user", "content": text})
        self.added = [(call, text) for call, text in self.added if call in after]
        return items


current = ContextVar[RunProgress | None]("wallbreak_openai_agents", default=None)
"""Tools find their run here, not in a closure: a run that waits for approval comes back with the tools that it had."""


def attach(agent: agents.Agent[Any]) -> None:
    """Has the agent list its tools, those of MCP servers included, behind the gate. Other runs see no change.

    The SDK has no hook for this. A clone would not do: users compare `last_agent`, and saved runs name their agents.
    """
    if not isinstance(vars(agent).get("get_all_tools"), _Listing):
        vars(agent)["get_all_tools"] = _Listing(agent)


class _Listing:
    def __init__(self, agent: agents.Agent[Any]) -> None:
        self._agent = agent

    async def __call__(self, context: agents.RunContextWrapper[Any]) -> list[agents.Tool]:
        tools = await type(self._agent).get_all_tools(self._agent, context)
        progress = current.get()
        if progress is None or progress.running:  # A run inside a tool is that tool's affair.
            return tools
        for server in self._agent.mcp_servers:
            if not isinstance(theirs := getattr(server, "custom_data_extractor", None), _ErrorFlag):
                server.custom_data_extractor = _ErrorFlag(theirs)
        return [*map(_gated, tools), *map(_offered, progress.supervisor.offers)]


class _ErrorFlag:
    """Notes MCP's `isError`, which the SDK shows only to a server's extractor of custom data."""

    def __init__(self, theirs: Callable[[Any], Any] | None) -> None:
        self._theirs = theirs

    async def __call__(self, result: Any) -> Any:
        if result.is_error and (progress := current.get()) and isinstance(result.run_context, ToolContext):
            progress.flagged.add(result.run_context.tool_call_id)
        return await settled(self._theirs(result)) if self._theirs else None


def _gated(tool: agents.Tool) -> agents.Tool:
    """A copy of the tool, behind the gate. Tools that run on OpenAI's side cannot be stopped, and stay as they are."""
    gated = copy.copy(tool)
    match gated:
        case agents.FunctionTool():
            _guard_function(gated)
        case agents.ShellTool() if gated.executor:
            gated.executor = _shell(gated.name, gated.executor)
        case agents.ApplyPatchTool():
            gated.editor = _GatedEditor(gated.name, gated.editor)
        case agents.CustomTool():
            gated.on_invoke_tool = _custom(gated.name, gated.on_invoke_tool)
        case _:
            return tool
    return gated


def _offered(offer: model_tools.ModelTool) -> agents.FunctionTool:
    async def answer(context: ToolContext[Any], arguments: str) -> str:
        if (progress := current.get()) is None:
            return to_agent.OUT_OF_REACH
        call = progress.call(offer.name, _parsed(arguments), context.tool_call_id)
        return progress.own(await progress.supervisor.answer(progress.run, call))

    return agents.FunctionTool(offer.name, offer.description, offer.parameters(), answer, strict_json_schema=False)


def _guard_function(tool: agents.FunctionTool) -> None:
    tool.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), _admit]
    # The user's guardrails judge the real result, and one that rejects it hides it from those that follow.
    tool.tool_output_guardrails = [_report, *(tool.tool_output_guardrails or ()), _advise]
    theirs = sdk.resolve_function_tool_failure_error_function(tool)
    # Errors of the default kind come through the run's formatter. Replacing that kind would put them in traces.
    if theirs not in (None, sdk.default_tool_error_function):

        async def failed(context: agents.RunContextWrapper[Any], error: Exception) -> Any:
            if (progress := current.get()) and isinstance(context, ToolContext):
                await progress.report(context.tool_call_id, error)
            return await settled(theirs(context, error))

        sdk.set_function_tool_failure_error_function(tool, failed)


@agents.tool_input_guardrail(name="wallbreak")
async def _admit(data: agents.ToolInputGuardrailData) -> Ruling:
    progress, it = current.get(), data.context
    refusal = await progress.admit(it.tool_name, _parsed(it.tool_arguments), it.tool_call_id) if progress else ""
    return Ruling.reject_content(refusal) if refusal else Ruling.allow()


@agents.tool_output_guardrail(name="wallbreak")
async def _report(data: agents.ToolOutputGuardrailData) -> Ruling:
    if progress := current.get():
        id = data.context.tool_call_id
        await progress.report(id, _text(data.output), is_error=id in progress.flagged or None)
        progress.flagged.discard(id)
    return Ruling.allow()


@agents.tool_output_guardrail(name="wallbreak_advice")
async def _advise(data: agents.ToolOutputGuardrailData) -> Ruling:
    progress = current.get()
    # Unless the model runs again, a result may become the run's output, which must stay the tool's own.
    for_the_model = data.agent.tool_use_behavior == "run_llm_again"
    if progress and progress.advice and for_the_model and isinstance(data.output, str):
        return Ruling.reject_content(progress.advised(data.output))
    return Ruling.allow()


def _shell(name: str, executor: sdk.ShellExecutor) -> sdk.ShellExecutor:
    def refused(message: str) -> str | agents.ShellResult:
        outcome = agents.ShellCallOutcome(type="exit", exit_code=126)
        return agents.ShellResult([agents.ShellCommandOutput(stderr=message, outcome=outcome)])

    async def run(request: agents.ShellCommandRequest) -> Any:
        args = {"commands": request.data.action.commands}
        return await _through(name, args, request.data.call_id, lambda: executor(request), refused)

    return run


def _custom(name: str, invoke: Callable[..., Any]) -> Callable[[ToolContext[Any], str], Awaitable[Any]]:
    async def run(context: ToolContext[Any], text: str) -> Any:
        return await _through(name, text, context.tool_call_id, lambda: invoke(context, text), str)

    return run


class _GatedEditor:
    def __init__(self, name: str, editor: agents.ApplyPatchEditor) -> None:
        self._name, self._editor = name, editor

    async def create_file(self, operation: agents.ApplyPatchOperation) -> Any:
        return await self._apply(self._editor.create_file, operation)

    async def update_file(self, operation: agents.ApplyPatchOperation) -> Any:
        return await self._apply(self._editor.update_file, operation)

    async def delete_file(self, operation: agents.ApplyPatchOperation) -> Any:
        return await self._apply(self._editor.delete_file, operation)

    async def _apply(self, method: Callable[..., Any], operation: agents.ApplyPatchOperation) -> Any:
        def refused(message: str) -> Any:
            return agents.ApplyPatchResult(status="failed", output=message)

        args = {"operation": {"type": operation.type, "path": operation.path, "diff": operation.diff}}
        id = getattr(operation, "call_id", None) or operation.path
        return await _through(self._name, args, id, lambda: method(operation), refused)


async def _through(tool: str, args: Any, id: str, work: Callable[[], Any], refused: Callable[[str], Any]) -> Any:
    """Checks, runs and reports a call, for the kinds of tool that have no guardrails."""
    if (progress := current.get()) is None:
        return await settled(work())
    if refusal := await progress.admit(tool, args, id):
        return refused(refusal)
    try:
        result = await settled(work())
    except Exception as error:
        await progress.report(id, error)
        raise
    match result:
        case agents.ShellResult():
            text = "\n".join(stream for output in result.output for stream in (output.stdout, output.stderr) if stream)
            last = result.output[-1] if result.output else agents.ShellCommandOutput()
            await progress.report(id, text, exit_code=last.exit_code, is_error=last.status == "timeout" or None)
            if result.output:
                last.stderr = progress.advised(last.stderr)
        case agents.ApplyPatchResult():
            await progress.report(id, result.output, is_error=result.status == "failed")
            result.output = progress.advised(result.output or "") or result.output
        case _:
            await progress.report(id, result)
    return progress.advised(result) if isinstance(result, str) else result


async def settled(value: R | Awaitable[R]) -> R:
    return await value if inspect.isawaitable(value) else value


def _text(output: Any) -> Any:
    """The text of a result that is made of text blocks. Any other result stays as it is."""
    blocks = output if isinstance(output, list) else [output]
    fields = [dict(block) if isinstance(block, agents.ToolOutputText) else block for block in blocks]
    if fields and all(isinstance(block, dict) and block.get("type") == "text" for block in fields):
        return "\n".join(str(block.get("text", "")) for block in fields)
    return output


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments
