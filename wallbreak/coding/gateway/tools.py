"""Carries out the calls of Wallbreak's MCP tools."""

from pathlib import Path

from wallbreak import settings as configuration
from wallbreak.coding import verbs, wording
from wallbreak.coding.gateway.agent import Agent
from wallbreak.coding.gateway.conversations import Caller, Conversations
from wallbreak.coding.verbs import Answer, Use
from wallbreak.detect.stopping.handoff import vague
from wallbreak.edge import briefs, model_tools
from wallbreak.edge.client import AsyncAssignment
from wallbreak.errors import UsageError
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Verb
from wallbreak.protocol.wall import Stuck
from wallbreak.protocol.wording import to_agent
from wallbreak.protocol.wording.to_agent import join

_NOT_ARGUMENTS = (verbs.HANDLE, "wait_for_previous")
"""Gemini CLI adds the second to every tool."""


async def use(conversations: Conversations, caller: Caller, call: Use) -> Answer:
    if call.verb not in verbs.TOOLS:
        raise UsageError(f"There is no such tool. Wallbreak's are: {', '.join(verbs.TOOLS)}.")
    tied = conversations.of_use(caller, call)
    given = {name: value for name, value in call.args.items() if name not in _NOT_ARGUMENTS and value is not None}
    args = briefs.valid(verbs.TOOLS[call.verb][0], "arguments", given)
    if tied is None and isinstance(args, model_tools.Recall):
        settings = configuration.load(Path(call.folder), caller.env)
        unopened = AsyncAssignment(wording.ADVISED_GOAL, surface=caller.client, folder=call.folder, settings=settings)
        return Answer(text=await unopened.recall(args.text))
    if tied is None and isinstance(args, verbs.Status):
        return Answer(text=wording.NO_ASSIGNMENT)
    conversation, name = tied or (conversations.without_hooks(caller, call), "")
    problem = args.problem.strip() if isinstance(args, Stuck) else ""
    try:
        async with conversation.turn_of(
            name, wording.UNSEEN_GOAL if tied else problem or wording.ADVISED_GOAL
        ) as agent:
            answer = await _do(agent, args, stops_here=conversation.hooked)
    finally:
        if not conversations.holds(conversation):
            await conversation.close()
    return answer if tied else answer.but(text=join(answer.text, wording.handle(conversation.id)))


async def _do(agent: Agent, args: Value, *, stops_here: bool) -> Answer:
    job = agent.job
    match args:
        case Stuck():
            verdict = await job.stuck(args)
            return Answer(text=verdict.message, failed=not verdict and not (job.gate.wall and job.gate.wall.waits))
        case model_tools.Recall(text=text):
            return Answer(text=await job.recall(text))
        case verbs.Note():
            await job.note(args.text, args.kind, next_action=args.next_action, to=args.to)
            if args.kind is Verb.POSTMORTEM:  # With its action item, it is one of the ways to stop.
                agent.handoff = Handoff(next_action=args.next_action, recipient=args.to or job.brief.owner())
            return Answer(text=wording.NOTED)
        case verbs.HandOff():
            if why := vague(args.next_action):
                return Answer(text=wording.vague_handoff(why), failed=True)
            agent.handoff = Handoff(**dict(args))
            told = "" if stops_here else (await job.finish(None, agent.handoff)).message
            return Answer(text=told or model_tools.HANDED_OFF)
    state = await job.state()
    wall = to_agent.wall(job.gate.wall, job.brief) if job.gate.wall else ""
    return Answer(text=join(wording.state(job.id, state, job.gate.reason), wall))
