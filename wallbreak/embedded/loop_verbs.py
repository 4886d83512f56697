"""The local activities behind `AgentLoop`. Each puts one of the model's moves to the edge, and says what comes next."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from wallbreak.detect import prices
from wallbreak.edge import model_tools
from wallbreak.embedded.companion import Companion
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import remember
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.records import Status
from wallbreak.protocol.wording import to_agent
from wallbreak.workflows import verbs
from wallbreak.workflows.verbs import LoopReply, Move, Next

_TOOLS = {tool.name: tool for tool in model_tools.compact()}
_UNDER_WAY = 64


async def hear(job: Companion, move: Move) -> LoopReply:
    """A prompt may be the workflow's own, so it never answers what a person has been asked."""
    if job.gate.suspends:
        return LoopReply(next=Next.HOLD)
    await job.hear(move.text)
    return LoopReply()


async def check(job: Companion, move: Move) -> LoopReply:
    remember(job.arguments, move.id, move.args, _UNDER_WAY)
    job.depth = move.depth
    return reply(job, await job.check(move.tool, move.args, id=move.id, turn=move.turn, text=move.text or None))


async def report(job: Companion, move: Move) -> LoopReply:
    job.arguments.pop(move.id, None)
    await _count(job, move)
    if move.wall:  # The plugin has recorded the attempts.
        verdict = Verdict(allowed=False, message=move.wall)
    else:
        said: dict[str, Any] = {"id": move.id, "turn": move.turn, "text": move.text or None}
        verdict = await job.report(move.tool, move.args, move.result, is_error=move.failed or None, **said)
    await job.refresh()  # The next move may be made on another worker, or after a crash.
    if verdict:
        await job.proceed(move.depth)
    if _asks_person(job) and job.brief.policy.mode is Mode.ENFORCE:
        verdict = verdict.but(reason=Reason.WAITING)
    elif job.gate.holds and verdict:
        verdict = verdict.but(reason=Reason.HALTED)
    return reply(job, verdict)


async def use(job: Companion, move: Move) -> LoopReply:
    await _count(job, move)
    if job.gate.halted:
        return reply(job, job.unasked())
    answer = await model_tools.use(job, _TOOLS[move.tool], move.args, stop_follows=True)
    verdict = Verdict(message=answer.text, reason=Reason.WAITING if _asks_person(job) else Reason.NONE)
    return reply(job, verdict).but(handoff=answer.handoff)


async def stop(job: Companion, move: Move) -> LoopReply:
    await _count(job, move)
    verdict = await job.finish(move.text, move.handoff or _giving_up(job))
    # An agent that has been told of the ending may say its last words.
    return LoopReply() if _has_ended(job) else reply(job, verdict)


async def collect(job: Companion, move: Move) -> LoopReply:
    """Always asks, so that a second run of this activity is given the mail that the first one took."""
    await _count(job, move)
    verdict = await job.send(m.Collect())
    if verdict is None:
        return LoopReply(next=Next.HOLD)
    return reply(job, job.advice.before(verdict))


def reply(job: Companion, verdict: Verdict = ALLOWED) -> LoopReply:
    """What a verdict means for the loop."""
    if _has_ended(job):
        return LoopReply(next=Next.END, text=to_agent.halted(job.gate), over_budget=job.gate.over_budget)
    if verdict.reason is Reason.HALTED or (not verdict and verdict.reason in (Reason.OUT_OF_REACH, Reason.LATE)):
        return LoopReply(next=Next.HOLD, text=verdict.message, over_budget=job.gate.over_budget)
    if verdict.reason is Reason.WAITING:
        return LoopReply(next=Next.WAIT)
    return LoopReply(next=Next.GO if verdict else Next.REFUSED, text=verdict.message, receipt=verdict.receipt)


async def _count(job: Companion, move: Move) -> None:
    """It is queued within the move's own key, so a local activity that runs again adds nothing."""
    if move.usage:
        with job.guarding("pricing a model's call"):
            job.charge(m.Spent(spend=await asyncio.to_thread(prices.total, move.usage)), at_once=True)


def _giving_up(job: Companion) -> m.Handoff | None:
    """Where the policy lets an agent stop early, one that stops at a wall hands that wall to its owner."""
    wall, tuning = job.gate.wall, job.brief.policy.triggers.get(Trigger.PARTIAL_STOP)
    if wall is None or tuning is None or tuning.level not in ("notice", "off"):
        return None
    action = f"Run `wallbreak show {job.id}` and fix the cause of the wall at which the agent gave up: {wall.evidence}"
    return m.Handoff(next_action=action, recipient=job.brief.owner())


def _has_ended(job: Companion) -> bool:
    return job.gate.state in (Status.FAILED, Status.EJECTED)


def _asks_person(job: Companion) -> bool:
    return bool(job.gate.wall and job.gate.wall.waits)


ALL: dict[verbs.LocalJob[Move, LoopReply], Callable[[Companion, Move], Awaitable[LoopReply]]] = {
    verbs.HEAR: hear,
    verbs.CHECK: check,
    verbs.REPORT: report,
    verbs.USE: use,
    verbs.STOP: stop,
    verbs.COLLECT: collect,
}
