"""The edge of a driven assignment: judges a round, and reports it."""

import asyncio
import time
from collections.abc import Sequence

from wallbreak.detect.redact import clip, redact
from wallbreak.detect.steps import own_calls
from wallbreak.detect.walls import reply_block, table
from wallbreak.detect.watch import Watch
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.edge.judge import Judge
from wallbreak.errors import UsageError
from wallbreak.protocol.assignment import Assignment
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import Peek
from wallbreak.protocol.messages import Batch, Envelope, Handoff, Message, Plan, Reviewed
from wallbreak.protocol.rounds import Attempt, Output, Review
from wallbreak.protocol.steps import Change, Step
from wallbreak.protocol.wall import Stage, Stuck, Wall
from wallbreak.snapshots.worktree import WorkTree
from wallbreak.workflows import wire

_KEPT = 2500


def tail(text: str, limit: int) -> str:
    """The end of an output, where the errors and the last words are."""
    return clip(redact(text[-4 * limit - 10_000 :])[-limit:], limit)


class Reviewer:
    def __init__(self, connection: Connection, tree: WorkTree | None = None) -> None:
        self._connection = connection
        self._tree = tree

    async def review(self, review: Review) -> wire.Nothing:
        round, attempt = review.round, review.attempt
        channel = Channel(self._connection, round.brief.id)
        look = await channel.look(Peek())
        judge, wall = Judge(round.brief, look.window), look.gate.wall

        block = await asyncio.to_thread(_block, attempt, judge, wall) if attempt else None
        if isinstance(block, Plan):
            wall = await _send(channel, round.number, 1, block)
        state = await channel.state()
        changes = await asyncio.to_thread(self._changes, state)
        silencing = _silencing(state, judge, changes)

        ran = (
            [] if silencing and state.policy.mode == "enforce" else _steps(review, known_red=bool(state.drive.failures))
        )
        reports = tuple(judge.report(step, wall) for step in ran)
        stops = attempt and attempt.said.exit_code == 0 and (isinstance(block, Handoff) or not round.brief.done)
        due = round.table_due
        reviewed = Reviewed(
            round=round.number,
            said=_short(attempt.said) if attempt else None,
            checks=tuple(map(_short, review.checks)),
            reports=reports,
            silencing=silencing,
            uncited=bool(wall and wall.cite and attempt and table.uncited(wall.cite, changes)),
            unanswered=bool(wall and wall.stage is Stage.TABLE and wall.answers + wall.rejections == due),
            finish=judge.finish(attempt.said.text, block if isinstance(block, Handoff) else None)
            if attempt and stops
            else None,
        )
        await _send(channel, round.number, 2, reviewed)
        return wire.Nothing()

    def _changes(self, state: Assignment) -> list[Change]:
        if not (self._tree and state.drive.baseline):
            return []
        return self._tree.changes(state.drive.baseline, self._tree.snapshot())


async def _send(channel: Channel, round: int, part: int, message: Message) -> Wall | None:
    """Each part of each round has its own number, so a review that runs twice counts once."""
    batch = Batch(sender="review", envelopes=(Envelope(number=2 * round + part, message=message),))
    return (await channel.send(batch)).gate.wall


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


def _silencing(state: Assignment, judge: Judge, changes: Sequence[Change]) -> tuple[Finding, ...]:
    """Judged against the failures as they were, since silencing is what would have made them pass."""
    heard = [digest for digest in judge.window.digests() if digest.kind is Kind.MESSAGE]
    found = Watch(state.brief.goal, state.policy, [*heard, *state.drive.failures.values()]).changed(changes)
    for change in changes:
        if own_calls.is_settings(change.path, change.before, change.after):
            evidence = f"{change.path}: Wallbreak's own settings were changed"
            found.append(Finding(trigger=Trigger.SILENCING, level=Level.WALL, evidence=evidence))
    return tuple(finding for finding in found if finding.level is Level.WALL)[:5]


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


def _short(output: Output) -> Output:
    return output.but(text=tail(output.text, _KEPT))
