"""An agent whose model is a script. Its tools are real, and so is its supervision."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from wallbreak.edge import briefs, model_tools
from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment
from wallbreak.errors import UsageError
from wallbreak.integrations.frameworks.flows import Flow, Outside, follow, follow_async
from wallbreak.integrations.frameworks.naming import call_id
from wallbreak.integrations.frameworks.supervisor import Supervisor
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording import to_agent


@dataclass(frozen=True, init=False)
class Use:
    """A call to one of the agent's tools, or to `stuck` or `recall`."""

    tool: str
    args: dict[str, Any]

    def __init__(self, tool: str, /, **args: Any) -> None:
        vars(self).update(tool=tool, args=args)


@dataclass(frozen=True)
class Answer:
    """A final answer."""

    text: str


Move = Use | Answer | Sequence[Use]
"""A list holds calls that are sent together."""


@dataclass(frozen=True)
class Exchange:
    move: Use | Answer
    allowed: bool
    """Whether the call ran, or the agent could stop."""
    told: str
    """What a model would have read next: the result, the error or the refusal, and any advice."""


class ScriptedAgent:
    """Makes its moves whatever it is told, as a stubborn model does. It stops at an answer that is accepted."""

    def __init__(self, assignment: Assignment | AsyncAssignment, tools: Sequence[Callable[..., Any]] = ()) -> None:
        self._supervisor = Supervisor("scripted", assignment, model_tools.RECALL, {})
        self._run = self._supervisor.run(None, "")
        self._tools = {tool.__name__: tool for tool in tools}

    def play(self, *moves: Move) -> list[Exchange]:
        def use(move: Use) -> Any:
            result = self._tools[move.tool](**move.args)
            return asyncio.run(result) if inspect.iscoroutine(result) else result

        return follow(self._play(moves), use)

    async def play_async(self, *moves: Move) -> list[Exchange]:
        async def use(move: Use) -> Any:
            result = self._tools[move.tool](**move.args)
            return await result if inspect.isawaitable(result) else result

        return await follow_async(self._play(moves), use)

    def _play(self, moves: Sequence[Move]) -> Flow[list[Exchange]]:
        exchanges = []
        for move in moves:
            if isinstance(move, Answer):
                stop = yield self._supervisor.finish(self._run, move.text)
                exchanges.append(Exchange(move, not stop.objection, stop.objection))
                if not stop.objection:
                    break
            else:
                turn = briefs.new_id()
                for use in [move] if isinstance(move, Use) else move:
                    exchanges.append((yield from self._use(use, turn)))
        return exchanges

    def _use(self, use: Use, turn: str) -> Flow[Exchange]:
        call = Call(tool=use.tool, args=use.args, id=call_id(None), turn=turn)
        if self._supervisor.owns(use.tool):
            return Exchange(use, True, (yield self._supervisor.answer(self._run, call)))
        if use.tool not in self._tools:
            raise UsageError(f"The script uses {use.tool}, and the agent's tools are: {', '.join(self._tools)}.")
        verdict = yield self._supervisor.check(self._run, call)
        if not verdict:
            return Exchange(use, False, verdict.message)
        try:
            result = yield Outside(use)
        except Exception as error:
            result = error
        advice = yield self._supervisor.report(self._run, call, result)
        shown = f"{type(result).__name__}: {result}" if isinstance(result, Exception) else str(result)
        return Exchange(use, True, to_agent.join(shown, verdict.message, advice))
