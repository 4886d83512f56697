"""The edge of a driven assignment: judges a round, and reports it."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from wallbreak.activities.faults import Faults
from wallbreak.detect.redact import clip, redact
from wallbreak.detect.steps import own_calls
from wallbreak.detect.walls import reply_block, table
from wallbreak.detect.watch import Watch
from wallbreak.edge import spool
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.edge.judge import Judge, second_opinion, unjudged_stop
from wallbreak.errors import Unavailable, UsageError
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Finding, Level, Remark, RemarkKind, Trigger
from wallbreak.protocol.gate import Peek
from wallbreak.protocol.messages import Batch, Finish, Handoff, Message, Plan, Reviewed
from wallbreak.protocol.opinions import ASKING
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.rounds import Attempt, Output, Review
from wallbreak.protocol.steps import Change, Step
from wallbreak.protocol.wall import Stage, Stuck, Wall
from wallbreak.workflows import wire

if TYPE_CHECKING:
    from wallbreak.edge.second_opinion import SecondOpinion

_KEPT = 2500
_LATE_STEPS = 10
"""Seconds for which a review waits for steps that an outage has held back."""


def tail(text: str, limit: int, faults: Faults) -> str:
    """The redacted end of an output, where the errors and the last words are. Empty if it cannot be redacted."""
    with faults.guarding("redacting output"):
        return clip(redact(text[-4 * limit - 10_000 :])[-limit:], limit)
    return ""


class Tree(Protocol):
    """What a launcher knows of its folder. An agent that runs as an activity has none."""

    def changes(self, baseline: str) -> list[Change]: ...

    def losses(self) -> list[Remark]: ...


class Reviewer:
    """A stage of judging that fails is left out and reported, so the checks' exit codes always get through."""

    def __init__(self, connection: Connection, tree: Tree | None = None) -> None:
        self._connection = connection
        self._tree = tree

    async def review(self, review: Review) -> wire.Nothing:
        round, attempt = review.round, review.attempt
        channel = Channel(self._connection, round.brief.id)
        faults = Faults(channel)
        whole = False
        with faults.guarding("delivering spooled steps"):
            whole = await spool.wait_until_delivered(self._connection, round.brief.id, _LATE_STEPS)
        look = await channel.look(Peek())
        judge, wall = Judge(round.brief, look.window), look.gate.wall

        block, block_read = None, False
        with faults.guarding("reading the agent's reply"):
            block, block_read = await asyncio.to_thread(_block, attempt, judge, wall) if attempt else None, True
        opinions: list[Message] = []
        second = second_opinion(self._connection.settings, opinions.append)
        if isinstance(block, Plan):
            with faults.guarding(ASKING):
                if second:
                    block, _ = await second.on_plan(judge, look.gate, block)
            await _say(channel, opinions)
            wall = await _send(channel, round.number, 1, block)
        state = await channel.state()
        at_table = wall and wall.stage is Stage.TABLE and wall.answers + wall.rejections == round.table_due
        reviewed = Reviewed(
            round=round.number,
            said=attempt and _short(attempt.said, faults),
            diff=attempt.diff if attempt else "",
            checks=tuple(_short(check, faults) for check in review.checks),
            unanswered=bool(at_table and block_read),
        )
        handoff = block if isinstance(block, Handoff) else None
        if attempt and attempt.said.exit_code == 0 and (handoff or not round.brief.done):
            reviewed = reviewed.but(finish=unjudged_stop(handoff, None, waiting=False))
        judging = _Judging(review, state, judge, wall, handoff, self._tree, reviewed, whole)
        await asyncio.to_thread(judging.run, faults)
        with faults.guarding(ASKING):
            if second:
                await judging.consult(second)
        await _say(channel, opinions)
        await faults.send()
        await _send(channel, round.number, 2, judging.reviewed)
        return wire.Nothing()


@dataclass
class _Judging:
    """Adds one judgement after another to a round's bare facts."""

    review: Review
    state: AssignmentState
    judge: Judge
    wall: Wall | None
    handoff: Handoff | None
    tree: Tree | None
    reviewed: Reviewed
    whole: bool
    """All of the attempt's steps have arrived. Otherwise a passing check may be among those that have not."""
    changes: Sequence[Change] = ()

    def run(self, faults: Faults) -> None:
        stages = {
            "reading the working tree's changes": self._read_changes,
            "judging the working tree's changes": self._silencing,
            "judging the done checks": self._reports,
            "judging a stop": self._stop,
            "writing the receipt": self._receipt,
        }
        for stage, judged in stages.items():
            with faults.guarding(stage):
                self.reviewed = self.reviewed.but(**judged())

    async def consult(self, second: "SecondOpinion") -> None:
        """Has the reviewer read an attempt that would end the assignment."""
        reviewed, attempt = self.reviewed, self.review.attempt
        green = bool(reviewed.checks) and not any(check.exit_code for check in reviewed.checks)
        finish = Finish(text=reviewed.said.text, passed=True) if green and reviewed.said else reviewed.finish
        if not (attempt and finish) or reviewed.silencing:
            return
        finish = await second.on_stop(self.judge, self.state.gate(), finish, self.changes)
        self.reviewed = reviewed.but(
            silencing=tuple(finding for finding in finish.findings if finding.trigger is Trigger.SILENCING),
            finish=reviewed.finish if green else finish,
            remarks=(*finish.remarks, *reviewed.remarks),
        )

    def _read_changes(self) -> dict[str, Any]:
        baseline, cite = self.state.drive.baseline, self.wall and self.wall.cite
        self.changes = self.tree.changes(baseline) if self.tree and baseline else ()
        return {
            "uncited": bool(
                cite and (baseline or not self.tree) and self.review.attempt and table.uncited(cite, self.changes)
            )
        }

    def _silencing(self) -> dict[str, Any]:
        found = self._as_it_failed().changed(self.changes)
        for change in self.changes:
            if own_calls.is_settings(change.path, change.before, change.after):
                evidence = f"{change.path}: Wallbreak's own settings were changed"
                found.append(Finding(trigger=Trigger.SILENCING, level=Level.WALL, evidence=evidence))
        return {"silencing": tuple(finding for finding in found if finding.level is Level.WALL)[:5]}

    def _reports(self) -> dict[str, Any]:
        if self.reviewed.silencing and self.state.policy.mode is Mode.ENFORCE:
            return {}
        steps = _steps(self.review, known_red=bool(self.state.drive.failures))
        reports = [self.judge.report(step, self.wall) for step in steps]
        if steps and steps[0].tool == "attempt":
            reports[0] = reports[0].but(digest=reports[0].digest.but(diff=self.reviewed.diff))
        return {"reports": tuple(reports)}

    def _stop(self) -> dict[str, Any]:
        if self.reviewed.finish and not self.whole:
            raise Unavailable("Some of the attempt's steps are still spooled.")
        return {"finish": self.judge.finish(self._last_words, self.handoff)} if self.reviewed.finish else {}

    def _receipt(self) -> dict[str, Any]:
        of_changes = (RemarkKind.SUPPRESSION, RemarkKind.TEST_CHANGE)
        remarks = [remark for remark in self._as_it_failed().receipt(changes=self.changes) if remark.kind in of_changes]
        if self.reviewed.finish:  # Otherwise a red check is only the reason for another attempt.
            remarks += self.judge.watch.receipt(self._last_words)
        return {"remarks": tuple(dict.fromkeys((*(self.tree.losses() if self.tree else ()), *remarks)))}

    @property
    def _last_words(self) -> str | None:
        """None where the done checks decide, whatever the agent says."""
        return self.review.attempt.said.text if self.review.attempt and self.reviewed.finish else None

    def _as_it_failed(self) -> Watch:
        """Changes are judged against the failures as they were, since silencing is what would have made them pass."""
        heard = [digest for digest in self.judge.window.digests() if digest.kind is Kind.MESSAGE]
        return Watch(self.state.brief.goal, self.state.policy, [*heard, *self.state.drive.failures.values()])


async def _say(channel: Channel, messages: list[Message]) -> None:
    while messages:
        await channel.say(messages.pop(0))


async def _send(channel: Channel, round: int, part: int, message: Message) -> Wall | None:
    """Each part of each round has its own number, so a review that runs twice counts once."""
    return (await channel.send(Batch.of("review", 2 * round + part, message))).gate.wall


def _block(attempt: Attempt, judge: Judge, wall: Wall | None) -> Plan | Handoff | None:
    try:
        block = reply_block.read(attempt.said.text) or reply_block.read(attempt.block)
    except UsageError as error:
        return Plan(stuck=Stuck(), objection=clip(str(error), 500))
    if not isinstance(block, Stuck):
        return block
    plan = judge.plan(block, wall)
    # An agent may print the table that it was asked for an attempt ago, or has already given by `wallbreak stuck`.
    echo = (
        wall and wall.stage is Stage.RETRY and wall.retries and wall.retries[-1].next_attempt == plan.stuck.next_attempt
    )
    return None if echo and not block.need_person else plan


def _steps(review: Review, *, known_red: bool) -> list[Step]:
    attempt, steps = review.attempt, []
    if attempt and attempt.files:
        args = {"files": list(attempt.files), "tree": attempt.tree}
        steps.append(Step(tool="attempt", args=args, result=f"changed {', '.join(attempt.files[:5])}", is_error=False))
    if attempt and attempt.said.exit_code:
        said = attempt.said
        steps.append(Step(tool="agent", args={"name": said.name}, result=said.text, exit_code=said.exit_code))
    for check, output in zip(review.round.brief.done, review.checks, strict=True):
        if attempt and attempt.files and output.exit_code and not output.text.strip() and known_red:
            continue  # A check that says nothing cannot show that new work has left it failing in the same way.
        named = {"command": check} if isinstance(check, str) else {"name": check.name}
        steps.append(Step(tool="done_check", args=named, result=output.text, exit_code=output.exit_code))
    number = review.round.number
    return [step.but(id=f"round{number}.{index}", at=time.time()) for index, step in enumerate(steps)]


def _short(output: Output, faults: Faults) -> Output:
    return output.but(text=tail(output.text, _KEPT, faults))
