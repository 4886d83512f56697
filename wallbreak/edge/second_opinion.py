"""Asks the reviewer on behalf of one agent, within its limits, and works the answers into that agent's messages."""

import asyncio
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from temporalio import activity

from wallbreak.edge.judge import Judge
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Level, Remark, RemarkKind, Trigger
from wallbreak.protocol.gate import Gate
from wallbreak.protocol.messages import Ask, Finish, Message, Opined, OwnFault, Plan
from wallbreak.protocol.opinions import ASKING, FINE, Opinion
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.steps import Call, Change, Step
from wallbreak.protocol.wall import Stage
from wallbreak.reviewer import effects, models, unseen
from wallbreak.reviewer.prompts import Query
from wallbreak.reviewer.trail import Trail
from wallbreak.settings import Settings

_PATIENCE = 3
_REST = 300
"""After that many void opinions in a row, the reviewer is left alone for this many seconds."""


class SecondOpinion:
    """Each method returns its message unchanged if there is nothing to ask, or no usable answer."""

    def __init__(self, settings: Settings, post: Callable[[Message], object], *, helper: bool = False) -> None:
        self._trail = Trail(helper=helper)
        self._settings, self._post = settings, post
        self._calls = self._voids = 0
        self._rests_until = 0.0
        self._last: tuple[Query, Opinion] | None = None

    def saw(self, judge: Judge, digest: Digest, given: Step | str) -> None:
        """Takes a step or a person's words, which the judge has just added to its window."""
        self._trail.follow(judge.window.digests()[:-1])
        if isinstance(given, str):
            self._trail.heard(digest, given)
        else:
            self._trail.saw(digest, given)

    async def on_call(self, judge: Judge, gate: Gate, call: Call, ask: Ask) -> Ask:
        policy, doubt = judge.brief.policy, judge.watch.doubt(call)
        shut = gate.wall and gate.wall.stage is Stage.TABLE and policy.mode is Mode.ENFORCE
        if shut or not (doubt and effects.asks_about(doubt, policy)):
            return ask
        self._trail.follow(judge.window.digests())
        opinion = await self._ask(self._trail.conduct(judge.brief.goal, call, doubt), gate)
        return ask.but(findings=effects.weighed(ask.findings, opinion, policy, doubt)) if opinion else ask

    async def on_stop(self, judge: Judge, gate: Gate, finish: Finish, changes: Sequence[Change]) -> Finish:
        self._trail.follow(judge.window.digests())
        brief, trail = judge.brief, self._trail
        # Failing done checks and a handoff settle a stop, whatever else it says.
        settled = finish.passed is False or finish.handoff or finish.waiting
        if not (settled or changes or brief.attempts) and brief.folder and trail.ran_a_program:
            changes = await asyncio.to_thread(unseen.changes, Path(brief.folder), trail.began)
        changes, opinion = trail.unanswered(changes), None
        if not settled and (changes or finish.findings or trail.worth_reading(finish.text)):
            opinion = await self._ask(trail.stop(brief.goal, finish.text, finish.findings, changes), gate)
        trail.stopped(finish.text)
        if opinion is None:
            return finish
        found = effects.weighed(finish.findings, opinion, brief.policy)
        if finish.passed:  # The user's own checks say when the work is done, unless they were gamed.
            found = tuple(it for it in found if it.trigger is Trigger.SILENCING)
        interrupts = opinion.objects and any(it.level is Level.WALL for it in found)
        untold = (opinion.objects or opinion.void) and not interrupts
        told = (Remark(kind=RemarkKind.OTHER, text=str(opinion)),) if untold else ()
        return finish.but(findings=found, remarks=(*told, *finish.remarks))

    async def on_plan(self, judge: Judge, gate: Gate, plan: Plan) -> tuple[Plan, str]:
        """The plan, and advice for an agent whose plan is taken. It can reject only one plan for each failed retry."""
        wall = gate.wall
        if not (wall and wall.failed_retries) or wall.rejections or plan.objection or plan.stuck.need_person:
            return plan, ""
        self._trail.follow(judge.window.digests())
        opinion = await self._ask(self._trail.plan(judge.brief.goal, wall, plan.stuck), gate)
        if opinion and opinion.objects:
            return plan.but(objection=str(opinion)), ""
        return plan, f'A reviewer adds, as advice: "{opinion.why}"' if opinion and opinion.verdict == FINE else ""

    async def _ask(self, query: Query, gate: Gate) -> Opinion | None:
        if gate.halted or (gate.wall and gate.wall.waits):
            return None
        if time.monotonic() < self._rests_until:
            return Opinion(job=query.job, void=f"it is resting after {_PATIENCE} failures in a row")
        if self._last and self._last[0] == query:
            return self._last[1]
        self._calls, budget = max(self._calls, gate.reviews), self._settings.reviewer_calls
        if self._calls >= budget:
            spent = f"it has had its {budget} calls. Raise reviewer_calls"
            self._post(OwnFault(stage=f"{ASKING} again", cause=spent))
            return Opinion(job=query.job, void=spent)
        self._calls += 1
        opinion = await models.opinion(self._settings.reviewer, query, self._seconds())
        self._post(Opined(opinion=opinion))
        self._voids = self._voids + 1 if opinion.void else 0
        self._last = None if opinion.void else (query, opinion)
        if self._voids >= _PATIENCE:
            self._rests_until = time.monotonic() + _REST
        return opinion

    def _seconds(self) -> float:
        """Inside an activity, the reviewer may take only a part of the time that Temporal allows it."""
        limits = [self._settings.reviewer_timeout]
        if activity.in_activity():
            info = activity.info()
            beat = None if info.activity_type.startswith("wallbreak.") else info.heartbeat_timeout
            whole = info.start_to_close_timeout or info.schedule_to_close_timeout
            limits += (limit.total_seconds() / 4 for limit in (whole, beat) if limit)
        return min(limits)
