"""The gate: what happens before and after each of an agent's calls."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Level, Trigger
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.messages import Ask, Found, Heard, Plan, Report
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Answer, Decision
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import ending, rollback, walls
from wallbreak.protocol.wall import Concern, Stage, Tier, Wall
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
        if agent.wall and walls.enforced(state):
            if refusal := _refusal(state, agent.wall, message, raised=not before or before.id != agent.wall.id):
                return refuse(to_agent.join(*advice, refusal), walls.reason(agent.wall))
        elif agent.wall:
            advice += _advice(state, _let_through(state, agent.wall, before, message))
    if message.undo and (full := rollback.admit(state, call.id, call.summary, message.undo)):
        return refuse(full, Reason.LIMIT)
    return Verdict(message=to_agent.join(*advice))


def _refusal(state: AssignmentState, wall: Wall, message: Ask, *, raised: bool) -> str:
    """Why the call may not run at this wall. Empty if it may."""
    call = message.call
    offence = next((finding for finding in message.findings if finding.level is Level.WALL), None)
    if raised:
        return to_agent.refused(walls.put(state, wall.but(refused_turn=call.turn)), state.brief)
    if message.reads_prior:
        return ""
    if message.by_code and not offence and call.call not in wall.calls and wall.stage is not Stage.RULING:
        return ""
    if wall.waits:
        return to_agent.waiting(wall)
    if wall.stage is Stage.TABLE:
        if call.kind is Kind.READ and not (wall.diagnosed or offence or call.call in wall.calls):
            walls.put(state, wall.but(diagnosed=True))
            return ""
        return to_agent.refused(walls.count_refusal(state, wall, call), state.brief)
    if offence:
        return to_agent.refused(walls.fail(state, wall.but(refused=call), offence.evidence), state.brief)
    if wall.at_stop:
        return ""
    if Concern.IRREVERSIBLE in message.concerns and Concern.IRREVERSIBLE not in wall.concerns:
        risky = wall.but(refused=call, tier=Tier.R3, concerns=(*wall.concerns, Concern.IRREVERSIBLE))
        return to_agent.waiting(walls.seek_ruling(state, risky, call.summary))
    if call.call in wall.calls and not wall.changed:
        return to_agent.refused_retry(walls.count_refusal(state, wall, call), to_agent.UNCHANGED)
    if message.uncited and wall.cite:
        return to_agent.refused_retry(walls.count_refusal(state, wall, call), to_agent.uncited(wall.cite))
    return ""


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
    ending.revive(state)
    if not (agent.wall or message.findings) or state.status.ended:
        return ALLOWED
    before = agent.wall
    if before:
        walls.weigh(state, before, message, late=late)
    if late:
        for finding in message.findings:
            state.journal("notice", f"{finding.trigger}, reported late: {finding.evidence}", by=name)
        return ALLOWED
    return _after(state, name, before, walls.take(state, name, message.findings))


def found(state: AssignmentState, name: str, message: Found, *, late: bool) -> Verdict:
    if late or state.status.ended:
        return ALLOWED
    before = state.agent(name).wall
    return _after(state, name, before, walls.take_changes(state, name, message.findings))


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
    return walls.plan(state, name, message)


def heard(state: AssignmentState, name: str, message: Heard) -> Verdict:
    """A person's message starts the counts again, answers the open wall, and reopens finished work."""
    agent = state.agent(name)
    agent.window.add(message.digest)
    agent.stop_refusals, agent.may_stop = 0, False
    ending.revive(state, also_done=not state.brief.attempts)
    if agent.wall:
        answer = Answer(decision=Decision.GUIDE, text=message.digest.summary, by=for_record.THE_USER, at=state.now)
        if message.declines and agent.wall.stage is Stage.RULING:
            walls.reject(state, agent.wall, answer.but(decision=Decision.REJECT))
        else:
            walls.guide(state, agent.wall, answer)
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
