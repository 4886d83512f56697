"""The gate: what happens before and after each of an agent's calls."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.messages import Ask, Found, Heard, Plan, Report
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import approvals, critique, ending, live_policy, retry, rollback, walls
from wallbreak.protocol.wall import Stage, Wall
from wallbreak.protocol.wording import for_record, to_agent, to_person


def ask(state: AssignmentState, name: str, message: Ask, *, late: bool) -> Verdict:
    if late:
        return refuse(to_agent.TOO_LATE, Reason.LATE)
    if (gate := state.gate(name)).halted:
        return refuse(to_agent.halted(gate), Reason.HALTED)
    ending.revive(state)
    agent, call = state.agent(name), message.call
    advice, agent.mail = agent.mail, []
    if call.call in agent.passes:
        agent.passes.remove(call.call)
    elif state.status is not Status.DONE:
        before = agent.wall
        advice += _advice(state, walls.take(state, name, message.findings, call))
        if walls.enforced(state):
            if (refusal := _gate(state, name, message, before)) is not None:
                return refusal.but(message=to_agent.join(*advice, refusal.message))
        elif state.enforced_before and (barred := _barred(state, name, message)):
            live_policy.enforce_for(state, wall := approvals.seek(state, name, message, barred))
            return refuse(to_agent.join(*advice, to_agent.waiting(wall)), Reason.WAITING).but(approvable=True)
        elif agent.wall:
            advice += _advice(state, _let_through(state, agent.wall, before, message))
    if message.undo and (full := rollback.admit(state, call.id, call.summary, message.undo)):
        return refuse(full, Reason.LIMIT)
    return Verdict(message=to_agent.join(*advice))


def _barred(state: AssignmentState, name: str, message: Ask) -> tuple[str, ...]:
    """The irreversible acts in a call that were refused before. No change of mode approves them."""
    agent = state.agent(name)
    hazards = () if message.by_code else approvals.unapproved(state, agent, message)
    return tuple(hazard for hazard in hazards if hazard in agent.withheld)


def _gate(state: AssignmentState, name: str, message: Ask, before: Wall | None) -> Verdict | None:
    """The refusal of a call, if it may not run. `before` is the wall that was open before its findings were taken."""
    agent, call = state.agent(name), message.call
    wall, hazards = agent.wall, approvals.unapproved(state, agent, message)
    offence = next((finding for finding in message.findings if finding.level is Level.WALL), None)
    # While a person is being asked, their yes is to the question that they have.
    silences = bool(offence and offence.trigger is Trigger.SILENCING and wall and not (before and before.waits))
    agent.refused = call.call if silences else agent.refused
    if wall is None:
        seeks = hazards and not walls.crowded(state, name)
        text = to_agent.waiting(approvals.seek(state, name, message, hazards)) if seeks else ""
    elif before is None or before.id != wall.id:
        raised = walls.put(state, wall.but(refused_turn=call.turn, explained=True))
        text = to_agent.refused(raised, state.brief)
    else:
        text = _refusal(state, wall, message, offence, hazards)
    if not (text and (wall := agent.wall)):
        return None
    if not state.old_rules:
        agent.withhold(hazards)
    awaited = wall.stage is Stage.RULING and wall.refused is not None and wall.refused.call == call.call
    return refuse(text, walls.reason(wall)).but(approvable=awaited or agent.refused == call.call)


def _refusal(
    state: AssignmentState, wall: Wall, message: Ask, offence: Finding | None, hazards: tuple[str, ...]
) -> str:
    """Why the call may not run at a wall that was already open. Empty if it may."""
    call = message.call
    harmless = not offence and call.call not in wall.calls
    reads = harmless and call.kind is Kind.READ and not hazards
    if message.reads_prior or (message.by_code and harmless and wall.stage is not Stage.RULING):
        return ""
    if wall.waits:
        return "" if reads and wall.discussed else to_agent.waiting(wall)
    if wall.stage is Stage.TABLE:
        if reads and _may_read(state, wall):
            return ""
        counted = walls.count_refusal(state, wall.but(explained=True), call, hazards)
        if wall.explained and not counted.waits:
            return to_agent.refused_again(counted, offence)
        return to_agent.refused(counted, state.brief)
    if offence:
        failed = walls.fail(state, wall.but(refused=call, hazards=hazards), offence.evidence)
        return to_agent.refused(failed, state.brief)
    if hazards:
        return to_agent.waiting(approvals.seek(state, wall.agent, message, hazards))
    if wall.at_stop:
        return ""
    if call.call in wall.calls and not wall.changed:
        return to_agent.refused_retry(walls.count_refusal(state, wall, call), to_agent.UNCHANGED)
    if message.uncited and wall.cite:
        return to_agent.refused_retry(walls.count_refusal(state, wall, call), to_agent.uncited(wall.cite))
    return ""


def _may_read(state: AssignmentState, wall: Wall) -> bool:
    """Reading is free for as many steps as a retry gets. The strict profile allows one read."""
    if not (state.old_rules or state.policy.profile == "strict"):
        return wall.steps < state.policy.retry_steps
    if not wall.diagnosed:
        walls.put(state, wall.but(diagnosed=True))
    return not wall.diagnosed


def _let_through(state: AssignmentState, wall: Wall, before: Wall | None, message: Ask) -> list[str]:
    if any(found.trigger is Trigger.SILENCING for found in message.findings):
        walls.put(state, wall.but(silenced=True))
    return _news(state, before, wall)


def report(state: AssignmentState, name: str, message: Report, *, late: bool) -> Verdict:
    agent = state.agent(name)
    if any(digest.id == message.digest.id for digest in agent.window.recent):
        return ALLOWED  # Another edge has reported the same call.
    agent.window.add(message.digest)
    state.steps += 1
    if not message.digest.failed:
        agent.rejections = 0
    ending.revive(state)
    if not (agent.wall or message.findings) or state.status.ended:
        return ALLOWED
    before = agent.wall
    if before:
        retry.weigh(state, before, message, late=late)
    if late:
        return _note_late(state, name, message.findings)
    return _after(state, name, before, walls.take(state, name, message.findings))


def found(state: AssignmentState, name: str, message: Found, *, late: bool) -> Verdict:
    if late or state.status.ended:
        return ALLOWED if state.old_rules else _note_late(state, name, message.findings)
    before = state.agent(name).wall
    return _after(state, name, before, walls.take_changes(state, name, message.findings))


def _note_late(state: AssignmentState, name: str, findings: tuple[Finding, ...]) -> Verdict:
    """Findings that come too late to close a gate still go on the record."""
    for finding in findings:
        state.journal("notice", for_record.notice(finding, late=True), by=name)
    return ALLOWED


def collect(state: AssignmentState, name: str, *, late: bool) -> Verdict:
    if late:
        return ALLOWED  # Nobody would read it.
    agent = state.agent(name)
    mail, agent.mail = agent.mail, []
    return Verdict(message=to_agent.join(*mail))


def plan(state: AssignmentState, name: str, message: Plan) -> Verdict:
    ending.revive(state)
    if state.status.ended:
        return refuse(to_person.has_ended(state.gate(name)), Reason.ENDED)
    if message.objection:
        state.journal("rejected", message.objection, by=name)
        if state.brief.attempts:  # An agent that printed its answer is not there to read the verdict.
            state.mail(to_agent.block_rejected(message.objection), name)
    return critique.plan(state, name, message)


def heard(state: AssignmentState, name: str, message: Heard) -> Verdict:
    """A person's message starts the counts again, answers the open wall, and reopens finished work."""
    agent = state.agent(name)
    agent.window.add(message.digest)
    agent.stop_refusals, agent.may_stop = 0, False
    ending.revive(state, also_done=not state.brief.attempts)
    approvals.hear(state, name, message)
    return ALLOWED


def _after(state: AssignmentState, name: str, before: Wall | None, advice: list[str]) -> Verdict:
    wall = state.agent(name).wall
    closed = wall is not None and wall.stage is not Stage.RETRY and walls.enforced(state)
    message = to_agent.join(*_advice(state, advice + _news(state, before, wall)))
    return refuse(message, walls.reason(wall)) if wall and closed else Verdict(message=message)


def _news(state: AssignmentState, before: Wall | None, wall: Wall | None) -> list[str]:
    if wall is None or (before and (before.id, before.stage) == (wall.id, wall.stage)):
        return []
    return [to_agent.wall(wall, state.brief)]


def _advice(state: AssignmentState, lines: list[str]) -> list[str]:
    return [] if state.policy.mode is Mode.OBSERVE else lines
