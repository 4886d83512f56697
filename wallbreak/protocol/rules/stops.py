"""The stop gate, and the journal."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.messages import Custody, Finish, Handoff, Write
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Topic
from wallbreak.protocol.records import Status, Verb
from wallbreak.protocol.rules import ending, walls
from wallbreak.protocol.wall import Basis, Outcome, Stage, Wall
from wallbreak.protocol.wording import for_record, to_agent, to_person


def finish(state: AssignmentState, name: str, message: Finish, *, late: bool, ends: bool) -> Verdict:
    """Decides whether an agent may stop. Only a stop that `ends` can end the assignment; a sub-agent's cannot."""
    if (gate := state.gate(name)).halted or state.status is Status.DONE:
        return Verdict(message=to_agent.halted(gate), reason=Reason.HALTED) if gate.halted else ALLOWED
    ending.revive(state)
    agent = state.agent(name)
    findings = message.findings if state.old_rules else [it for it in message.findings if it.level is Level.WALL]
    silencing = tuple(finding for finding in findings if finding.trigger is Trigger.SILENCING)
    objections = _objections(state, message)
    # When the next move is someone else's, that excuses open work and red checks, but no false claim and no silencing.
    excused = not (silencing if state.old_rules else findings)
    if message.waiting and excused and not message.handoff and not (agent.wall and agent.wall.waits):
        return ALLOWED
    wall = agent.wall
    honest = message.passed and not (walls.enforced(state) and silencing)
    if honest and wall and wall.stage is not Stage.RULING:
        outcome = Outcome.UNRESOLVED if wall.silenced else Outcome.RESOLVED
        walls.close(state, wall, outcome, for_record.CHECKS_PASS)
    elif wall and not objections and not message.handoff and not message.asks and _answered_by_work(wall):
        walls.close(state, wall.but(unproven=True), Outcome.RESOLVED, for_record.CLEAN_STOP)
    if waiting := next((wall for wall in state.walls if wall.waits and (ends or wall.agent == name)), None):
        return Verdict(message=to_agent.waiting(waiting), reason=Reason.WAITING)

    if honest or not (objections or agent.wall or message.handoff or message.asks):
        return _complete(state, name, message, ends=ends)
    if message.handoff and not message.objection:
        _hand_off(state, name, message.handoff)
        reason = for_record.handed_off(message.handoff)
        return _leave(state, name, reason, ends=ends, partial=True)
    if agent.may_stop:
        return _leave(state, name, for_record.STOP_ALLOWED, ends=ends, partial=True)
    if message.asks and excused:
        return _leave(state, name, for_record.asked(message.text), ends=ends, partial=False)
    if objections and not late and (silencing or not agent.wall):
        only_checks = message.passed is False and objections[0] not in message.findings
        walls.take(state, name, silencing or objections, basis=Basis.DONE_CHECKS if only_checks else Basis.FINDING)
    why = message.objection or (objections[0].evidence if objections else "")
    if late or not walls.enforced(state) or not agent.wall:
        _leave(state, name, why or for_record.STOPPED_AT_WALL, ends=ends, partial=True)
        if state.policy.mode is Mode.OBSERVE:
            return ALLOWED
        return Verdict(message=to_agent.stopped_early(why), reason=Reason.WORK_OPEN)
    if not agent.wall.waits and agent.stop_refusals < state.policy.failure_threshold:
        agent.stop_refusals += 1
        shown = agent.wall.opinions and agent.wall.stage is Stage.TABLE and why == agent.wall.evidence
        return refuse(to_agent.stop_refused(agent.wall, "" if shown else why, state.brief), Reason.WORK_OPEN)
    if not agent.wall.waits:
        walls.escalate(state, agent.wall, to_person.too_many_stops(agent.stop_refusals, message.text))
    state.partial_stop = True
    return Verdict(message=to_agent.waiting(agent.wall), reason=Reason.WAITING)


def _objections(state: AssignmentState, message: Finish) -> tuple[Finding, ...]:
    findings = tuple(finding for finding in message.findings if finding.level is Level.WALL)
    if _parts_out(state):
        findings = tuple(finding for finding in findings if finding.trigger is not Trigger.TASK_TOO_LARGE)
    # No setting of a trigger can make failing checks, or a handoff that says nothing, good enough.
    if not findings and (message.passed is False or message.objection):
        evidence = message.objection or for_record.CHECKS_FAIL
        return (Finding(trigger=Trigger.PARTIAL_STOP, level=Level.WALL, evidence=evidence),)
    return findings


def _answered_by_work(wall: Wall) -> bool:
    """Whether a stop that nothing else speaks against also settles this wall."""
    if wall.stage is not Stage.RETRY or wall.silenced:
        return False
    guided = bool(wall.retries and wall.retries[-1].guided_by)
    red_check = wall.failure is not None and wall.failure.kind is Kind.CHECK
    return guided or wall.at_stop or (wall.gains > 0 and not red_check)


def _parts_out(state: AssignmentState) -> list[str]:
    return [id for id, part in state.parts.items() if part.custody in (Custody.OFFERED, Custody.ACCEPTED)]


def _complete(state: AssignmentState, name: str, message: Finish, *, ends: bool) -> Verdict:
    agent = state.agent(name)
    agent.stop_refusals, agent.left_open = 0, False
    if ends and (parts := _parts_out(state)):
        ending.end(state, Status.HANDED_OFF, for_record.awaits_parts(parts))
        state.awaits_parts = True
    elif ends:
        ending.end(state, Status.DONE, for_record.CHECKS_PASS if message.passed else for_record.CLEAN_STOP)
    return ALLOWED


def _leave(state: AssignmentState, name: str, reason: str, *, ends: bool, partial: bool) -> Verdict:
    agent = state.agent(name)
    agent.stop_refusals, agent.may_stop, agent.left_open = 0, False, partial
    if ends:
        ending.end(state, Status.HANDED_OFF, reason, partial=partial)
    elif agent.wall and name:
        walls.close(state, agent.wall, Outcome.HANDED_OFF, reason)
    return ALLOWED


def _hand_off(state: AssignmentState, name: str, handoff: Handoff) -> None:
    state.progress = handoff.partial_state or state.progress
    state.journal("handoff", for_record.handed_off(handoff), by=name)
    to = state.policy.lane_owners.get(handoff.recipient) or handoff.recipient or state.brief.owner()
    if handoff.postmortem:
        state.incident(handoff.postmortem, action=handoff.next_action, owner=to, reversal=False)
    state.ask(Topic.NOTICE, to, for_record.handed_off(handoff))


def write(state: AssignmentState, name: str, message: Write) -> Verdict:
    state.journal(message.verb, for_record.journal_entry(message), by=name)
    owner = state.policy.lane_owners.get(message.to) or message.to or state.brief.owner()
    if message.verb in (Verb.SUMMARY, Verb.CHECKPOINT):
        state.progress = for_record.journal_entry(message)
    elif message.verb is Verb.POSTMORTEM:
        state.incident(message.text, action=message.next_action, owner=owner, reversal=False)
    elif message.verb is Verb.SIGNAL:
        state.ask(Topic.NOTICE, owner, message.text)
    return ALLOWED
