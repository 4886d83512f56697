"""Carries out a call of one of Wallbreak's MCP tools, for the conversation and the agent that made it."""

import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

from wallbreak import settings as configuration
from wallbreak.coding import wording
from wallbreak.coding.dialects import clients
from wallbreak.coding.dialects.claude_desktop import ClaudeDesktop
from wallbreak.coding.dialects.events import HANDLE, HookEvent, ToolCall
from wallbreak.coding.gateway.conversation import Conversation, ConversationRole
from wallbreak.coding.gateway.conversations import Caller, Conversations, ancestors
from wallbreak.edge import briefs, model_tools
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.model_tools import TOOLS, ToolAnswer
from wallbreak.errors import UsageError
from wallbreak.local.resident import ASSIGNMENT
from wallbreak.protocol.wall import Stuck
from wallbreak.protocol.wording.to_agent import join

_EXPECTED_SECONDS = 3600
"""A call can wait this long for a person's permission."""
_NOT_ARGUMENTS = (HANDLE, "wait_for_previous")
"""Gemini CLI adds the second to every tool."""


class _Expected(NamedTuple):
    """A hook has seen an agent about to call one of the tools."""

    caller: Caller
    event: HookEvent
    ancestors: frozenset[int]
    at: float


class ToolCalls:
    """Ties each MCP call to a conversation and an agent, and carries it out.

    Most clients tell an MCP server neither the conversation nor the agent, but their hook has just seen the call.
    """

    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._expected: deque[_Expected] = deque(maxlen=256)

    def expect(self, caller: Caller, event: HookEvent) -> None:
        """Notes a hook's event for a call that is about to reach the MCP server."""
        above = self._conversations.of_event(caller, event).ancestors = ancestors(caller.parent)
        self._expected.append(_Expected(caller, event, above, time.time()))

    async def answer(self, caller: Caller, call: ToolCall) -> ToolAnswer:
        """Without hooks, `stuck`, `note` and `handoff` start an assignment, and give the model its id."""
        if call.verb not in TOOLS:
            raise UsageError(f"There is no such tool. Wallbreak's are: {', '.join(TOOLS)}.")
        if tied := self._tie(caller, call):
            return await _carry_out(call, *tied, wording.UNSEEN_GOAL)
        if handle := call.args.get(HANDLE):
            # Not kept, or the hooks of that assignment would find a conversation that leaves their stops to others.
            joined = self._conversations.new(str(handle), caller, call.folder, ConversationRole.JOINED)
            try:
                return await _carry_out(call, joined, "", wording.UNSEEN_GOAL)
            finally:
                await joined.close()
        args = TOOLS[call.verb].read(_arguments(call))
        if isinstance(args, model_tools.StatusArguments):
            return ToolAnswer(text=wording.NO_ASSIGNMENT)
        if isinstance(args, model_tools.RecallArguments):
            settings = configuration.salvage(Path(call.folder), caller.env).settings
            job = AsyncAssignment(wording.ADVISED_GOAL, surface=caller.client, folder=call.folder, settings=settings)
            return ToolAnswer(text=await job.recall(args.text))
        caller = caller._replace(client=caller.client or "mcp")
        started = self._conversations.get(
            f"{caller.client}-{briefs.new_id()}", caller, call.folder, ConversationRole.ADVISED
        )
        problem = args.problem.strip() if isinstance(args, Stuck) else ""
        answer = await _carry_out(call, started, "", problem or wording.ADVISED_GOAL)
        return answer.but(text=join(answer.text, wording.handle(started.id)))

    def _tie(self, caller: Caller, call: ToolCall) -> tuple[Conversation, str] | None:
        """The conversation and the agent's name."""
        conversations = self._conversations
        if expected := self._take_expected(caller, call):
            return conversations.of_event(expected.caller, expected.event), expected.event.agent
        if driven := caller.env.get(ASSIGNMENT):
            return conversations.get(driven, caller, call.folder, ConversationRole.JOINED), ""
        if call.session and caller.client:
            return conversations.get(clients.assignment_id(caller.client, call.session), caller, call.folder), ""
        if handle := call.args.get(HANDLE):
            known = conversations.open.find(str(handle))
            return (conversations.get(known.id, caller, call.folder), "") if known else None
        if caller.client == ClaudeDesktop.name:  # One server has all of its chats.
            return None
        held = conversations.open.values()
        near = [it for it in held if caller.parent in it.ancestors and caller.client in ("", it.client)]
        near = near or [it for it in held if it.client == caller.client and Path(call.folder).is_relative_to(it.folder)]
        return (max(near, key=lambda it: it.active_at), "") if near else None

    def _take_expected(self, caller: Caller, call: ToolCall) -> _Expected | None:
        def has_its_id(expected: _Expected) -> bool:
            return bool(call.call) and call.call == expected.event.call

        def fits(expected: _Expected) -> bool:
            event, args = expected.event, expected.event.args if isinstance(expected.event.args, dict) else {}
            if call.session not in ("", event.session) or time.time() - expected.at > _EXPECTED_SECONDS:
                return False
            same = event.verb == call.verb and all(args.get(name) == value for name, value in call.args.items())
            return has_its_id(expected) or (same and caller.client != ClaudeDesktop.name)

        fitting = filter(fits, self._expected)
        if best := max(fitting, key=lambda it: (has_its_id(it), caller.parent in it.ancestors, it.at), default=None):
            self._expected.remove(best)
        return best


async def _carry_out(call: ToolCall, conversation: Conversation, name: str, goal: str) -> ToolAnswer:
    hooked = conversation.role is ConversationRole.HOOKED
    async with conversation.turn_of(name, goal) as agent:
        answer = await model_tools.use(agent.job, TOOLS[call.verb], _arguments(call), stop_follows=hooked)
        agent.handoff = answer.handoff or agent.handoff
    return answer


def _arguments(call: ToolCall) -> dict[str, object]:
    return {name: value for name, value in call.args.items() if name not in _NOT_ARGUMENTS}
