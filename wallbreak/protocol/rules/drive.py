"""The loop of a driven assignment: attempt, done checks, and again."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.effects import CancelRound, StartRound
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import ALLOWED, Cause, Verdict, refuse
from wallbreak.protocol.messages import Begin, Finish, Launch, OwnFault, Proceed, Reviewed, RoundLost
from wallbreak.protocol.records import Status
from wallbreak.protocol.rounds import Round
from wallbreak.protocol.rules import budgets, calls, ending, faults, receipts, rollback, stops, walls
from wallbreak.protocol.undo import Fate
from wallbreak.protocol.wall import Basis, Outcome, Stage, Wall
from wallbreak.protocol.wording import for_record, prompts, to_agent, to_person

PAUSE_AFTER_LOSS = 1.0


def launch(state: AssignmentState, message: Launch) -> Verdict:
    drive = state.drive
    if message.leaving:
        if drive.launcher == message.queue:
            drive.launcher = ""
            _abandon(state, for_record.LAUNCHER_LEFT)
        return ALLOWED
    if ending.OFFER in state.holds and not state.gave_back:
        ending.accept_offer(state)
        done = state.brief.done or message.brief.done
        state.brief = state.brief.but(driven=True, folder=message.brief.folder, done=done)
    if mismatch := to_person.mismatch(state.brief, message.brief):
        return refuse(mismatch)
    ending.revive(state)
    if drive.launcher != message.queue:
        # The new launcher holds the assignment's lock, which proves that the old one's processes are gone.
        _abandon(state, for_record.LAUNCHER_REPLACED)
        drive.launcher, drive.verify, drive.not_before, drive.losses = message.queue, True, 0, 0
    return ALLOWED


def begin(state: AssignmentState, message: Begin) -> Verdict:
    drive = state.drive
    if not drive.active or message.round != drive.round or drive.cancelled or state.gate().halted:
        return refuse(to_agent.ROUND_OVER)
    summary = f"attempt {drive.attempts + 1}"
    if message.undo and (full := rollback.admit(state, f"round{drive.round}", summary, message.undo, attempt=True)):
        return refuse(full)
    drive.baseline = drive.baseline or message.tree
    _begin_attempt(state)
    return ALLOWED


def reviewed(state: AssignmentState, message: Reviewed) -> Verdict:
    drive = state.drive
    if not drive.active or message.round != drive.round:
        return ALLOWED
    if message.said or message.remarks:
        receipts.weigh(state, "", message.remarks)
        receipts.renew(state, message.remarks)
    _end_round(state)
    drive.losses = 0
    first = not drive.checks and not drive.attempts
    drive.said, drive.checks = message.said or drive.said, message.checks
    drive.completed += message.said is not None and message.said.exit_code == 0
    state.journal("attempt", for_record.round_record(drive.attempts, message), diff=message.diff)
    if state.holds or state.status.ended:
        drive.verify = True
        return ALLOWED
    wall = state.agent().wall
    drive.silenced = bool(message.silencing)
    # Green checks do not answer a question that the agent itself has asked.
    if not (_objected(state, message) or (wall and wall.waits and wall.agent_asked)):
        _take_results(state, message, counted=first or message.said is not None)
    now = state.agent().wall
    stood_still = wall and now and now.id == wall.id and wall.stage is now.stage is Stage.TABLE
    if now and stood_still and message.unanswered and walls.enforced(state):
        state.mail(to_agent.NO_BLOCK)
        walls.count_refusal(state, now)
    return ALLOWED


def _objected(state: AssignmentState, message: Reviewed) -> bool:
    """Whether the attempt's changes make its checks worthless."""
    wall = state.agent().wall
    if message.silencing:
        # A round that only ran the checks was no retry.
        (walls.take_changes if message.said else walls.take)(state, "", message.silencing)
        return walls.enforced(state)
    if wall and wall.cite and wall.stage is Stage.RETRY and message.uncited and walls.enforced(state):
        state.mail(to_agent.uncited(wall.cite))
        walls.count_refusal(state, wall)
        return True
    return False


def _take_results(state: AssignmentState, message: Reviewed, *, counted: bool) -> None:
    """Checks that are run again only because the run was resumed do not count against the agent."""
    drive = state.drive
    # Green checks before any work prove nothing about the goal.
    earned = bool(drive.completed or drive.failures)
    for report in message.reports:
        if report.digest.failed and report.digest.kind is Kind.CHECK:
            drive.failures[report.digest.call] = report.digest
        if counted or not report.digest.failed:
            verdict = calls.report(state, "", report, late=False)
            if verdict.message and not state.agent().wall:
                state.mail(verdict.message)
    passed = bool(message.checks) and all(check.exit_code == 0 for check in message.checks)
    finish = Finish(passed=True) if passed and earned else message.finish
    if finish and not (verdict := stops.finish(state, "", finish, late=False, ends=True)):
        state.mail(verdict.message)


def round_lost(state: AssignmentState, message: RoundLost) -> Verdict:
    drive = state.drive
    if drive.active and message.round == drive.round:
        broke_down = not (drive.cancelled or state.holds or message.launcher_gone)
        if broke_down and not state.old_rules:
            faults.record(state, OwnFault(stage="running a round", cause=message.why))
        drive.losses += broke_down
        drive.loss = message.why[:500]
        _lose_round(state, message.why)
        drive.not_before = state.now + PAUSE_AFTER_LOSS
        if message.launcher_gone:
            drive.launcher, state.active_at = "", state.now
    return ALLOWED


def answered(state: AssignmentState, *, accept_tree: bool) -> None:
    """A person has had their say: a spent budget starts again, and their own edits are not the agent's."""
    drive = state.drive
    if _spent(state):
        drive.budget_from, drive.spent, drive.losses = drive.attempts, 0, 0
    if accept_tree and drive.silenced:
        drive.verify, drive.silenced = True, False
    if not drive.silenced and not drive.attempting:
        drive.baseline = ""


def advance(state: AssignmentState) -> None:
    drive, brief = state.drive, state.brief
    if drive.active:
        causes = {hold.cause for hold in state.holds.values()}
        # A launcher freezes its agent for a pause or a BREAK. An activity cannot be frozen.
        must_stop = state.status.ended or Cause.ROLLBACK in causes or (causes and brief.agent)
        if must_stop and not drive.cancelled:
            drive.cancelled = True
            state.effects.append(CancelRound(number=drive.round))
        return
    if not (drive.launcher or brief.agent) or state.status.ended or state.holds or state.now < drive.not_before:
        return
    wall = state.agent().wall
    out_of_budget = wall and wall.waits and wall.basis in (Basis.ATTEMPTS_SPENT, Basis.TIME_SPENT)
    if wall and out_of_budget and not (_spent(state) or wall.stepped_in or wall.answers or state.old_rules):
        walls.close(state, wall, Outcome.ALLOWED, for_record.LIMIT_RAISED)
        wall = None
    if drive.verify and brief.done and drive.losses < state.policy.failure_threshold:
        _start(state, attempt=0)
    elif state.questions or (wall and wall.lessons is None and (state.old_rules or not wall.observed)):
        return
    elif not (spent := _spent(state)):
        if budgets.proceed(state, "", Proceed()):
            _start(state, attempt=drive.attempts + 1)
    elif drive.losses >= state.policy.failure_threshold and not state.old_rules:
        # The fault is Wallbreak's, so no wall stands against the agent. A new launcher takes the work up again.
        ending.end(state, Status.HANDED_OFF, to_person.cannot_drive(spent, state.id))
    elif not walls.enforced(state):
        ending.end(state, Status.FAILED, spent, partial=True)
    else:
        wall = wall or _budget_wall(state, spent)
        if not wall.waits:
            walls.escalate(state, wall, spent)
        drive.verify = False


def wake_at(state: AssignmentState) -> float | None:
    return state.drive.not_before if state.drive.not_before > state.now else None


def _spent(state: AssignmentState) -> str:
    """Why no further attempt may start without a person. Empty if one may."""
    drive, policy = state.drive, state.policy
    if drive.losses >= policy.failure_threshold:
        return to_person.rounds_lost(drive.losses, drive.loss)
    if drive.attempts - drive.budget_from >= policy.max_attempts:
        return to_person.budget_spent(f"{policy.max_attempts} attempts")
    return to_person.budget_spent(f"{policy.max_time:g} s") if drive.spent >= policy.max_time else ""


def _budget_wall(state: AssignmentState, spent: str) -> Wall:
    drive = state.drive
    latest = {digest.call: digest for digest in state.agent().window.digests() if digest.kind is Kind.CHECK}
    red = () if state.old_rules else tuple(digest.id for digest in latest.values() if digest.failed)
    finding = Finding(trigger=Trigger.TASK_TOO_LARGE, level=Level.WALL, evidence=spent, steps=red)
    out_of_attempts = drive.attempts - drive.budget_from >= state.policy.max_attempts
    return walls.raise_wall(state, "", finding, basis=Basis.ATTEMPTS_SPENT if out_of_attempts else Basis.TIME_SPENT)


def _start(state: AssignmentState, attempt: int) -> None:
    drive, agent = state.drive, state.agent()
    drive.round += 1
    drive.active, drive.verify, drive.started_at = True, False, state.now
    round = Round(brief=state.brief, number=drive.round, attempt=attempt, launcher=drive.launcher)
    if attempt:
        wall = agent.wall
        due = wall.answers + wall.rejections if wall and wall.stage is Stage.TABLE else None
        round = round.but(prompt=prompts.attempt(state), table_due=due)
        drive.told, agent.mail = tuple(agent.mail), []
        if state.brief.agent:
            _begin_attempt(state)
    state.effects.append(StartRound(round=round))


def _begin_attempt(state: AssignmentState) -> None:
    state.drive.attempting = True
    state.drive.attempts += 1
    state.unsaved.summary = True


def _abandon(state: AssignmentState, why: str) -> None:
    if state.drive.active:
        state.effects.append(CancelRound(number=state.drive.round))
        _lose_round(state, why)


def _lose_round(state: AssignmentState, why: str) -> None:
    drive, agent = state.drive, state.agent()
    if drive.attempting:
        state.journal("attempt", f"Attempt {drive.attempts} was cut short: {why}")
    agent.mail = [*drive.told, *agent.mail]
    _end_round(state)
    drive.verify = True


def _end_round(state: AssignmentState) -> None:
    drive = state.drive
    drive.spent += state.now - drive.started_at
    drive.active = drive.attempting = drive.cancelled = False
    drive.frozen_for = drive.told = ()
    state.undo = [e.but(fate=Fate.UNKNOWN) if e.attempt and e.fate is Fate.PENDING else e for e in state.undo]
