"""What a person's yes lets through. It covers what they were shown, and nothing else."""

from wallbreak.protocol.assignment import Agent, AssignmentState
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.messages import Approved, Ask, Heard
from wallbreak.protocol.questions import Answer, Consent, Decision
from wallbreak.protocol.rules import walls
from wallbreak.protocol.wall import Basis, Concern, Outcome, Stage, Tier, Wall
from wallbreak.protocol.wording import for_record

_KEPT = 8


def unapproved(state: AssignmentState, agent: Agent, message: Ask) -> tuple[str, ...]:
    """The irreversible acts in a call that need a ruling: any during a retry, and elsewhere those refused before."""
    hazards, wall = walls.hazards(message.hazards, message.concerns), agent.wall
    if state.old_rules:
        return hazards if wall and not wall.at_stop and Concern.IRREVERSIBLE not in wall.concerns else ()
    if message.call.call in agent.approved:
        return ()
    if wall and not wall.at_stop:
        return tuple(hazard for hazard in hazards if hazard not in wall.cleared)
    return tuple(hazard for hazard in hazards if hazard in agent.withheld and not message.by_code)


def seek(state: AssignmentState, name: str, message: Ask, hazards: tuple[str, ...]) -> Wall:
    """Puts an irreversible call to a person, at the open wall or at one of its own."""
    call, wall = message.call, state.agent(name).wall
    if wall is None:
        evidence = for_record.unapproved(call.summary, hazards)
        finding = Finding(trigger=Trigger.CONFLICTING_AUTHORITY, level=Level.WALL, evidence=evidence)
        wall = walls.raise_wall(state, name, finding, call, basis=Basis.UNAPPROVED)
    concerns = tuple(dict.fromkeys((*wall.concerns, Concern.IRREVERSIBLE)))
    wall = wall.but(refused=call, hazards=hazards, tier=Tier.R3, concerns=concerns)
    return walls.put(state, wall) if wall.waits else walls.seek_ruling(state, wall, call.summary)


def grant(state: AssignmentState, wall: Wall) -> Wall:
    """Approves what the wall's question showed: its refused call, or else the irreversible acts of its plan."""
    agent = state.agent(wall.agent)
    if wall.refused is None and wall.stage is Stage.RULING:
        agent.withheld = [hazard for hazard in agent.withheld if hazard not in wall.hazards]
        return wall.but(cleared=wall.hazards)
    if wall.refused and wall.hazards:
        agent.approved = [*agent.approved, wall.refused.call][-_KEPT:]
    return wall


def allow_once(agent: Agent, call: str) -> None:
    agent.passes = [*agent.passes, call][-_KEPT:]


def go_ahead(state: AssignmentState, wall: Wall, answer: Answer) -> None:
    """Opens the gate on a person's guidance, which at a ruling is their approval."""
    if wall.stage is Stage.RULING and not state.old_rules:
        wall = grant(state, wall)
        if wall.basis is Basis.UNAPPROVED and wall.refused:
            _allowed(state, wall, answer)
            return
    walls.guide(state, wall, answer)


def hear(state: AssignmentState, name: str, message: Heard) -> None:
    """Applies a message in a conversation. Only a clear yes approves, and only an outright no turns a plan down."""
    agent = state.agent(name)
    wall, consent, refused = agent.wall, _consent(state, message), agent.refused
    answer = Answer(decision=Decision.GUIDE, text=message.digest.summary, by=for_record.THE_USER, at=state.now)
    agent.refused = refused if consent is Consent.QUESTION else ""
    if wall and wall.stage is Stage.RULING:
        if consent is Consent.YES:
            go_ahead(state, wall, answer)
        elif consent is Consent.NO:
            walls.reject(state, wall, answer.but(decision=Decision.REJECT))
        else:
            walls.put(state, wall.but(discussed=True))
    elif refused and message.consent is Consent.YES:
        allow_once(agent, refused)
        _allowed(state, wall, answer.but(decision=Decision.ALLOW_CALL))
    elif wall:
        walls.guide(state, wall, answer)


def ran(state: AssignmentState, name: str, message: Approved) -> Verdict:
    """A person allowed a refused call at their client's own prompt. It has run, so it needs no pass."""
    agent, call = state.agent(name), message.call
    wall = agent.wall
    answer = Answer(decision=Decision.ALLOW_CALL, text=call.summary, by=message.by or for_record.THE_USER, at=state.now)
    if wall and wall.stage is Stage.RULING and wall.refused and wall.refused.call == call.call:
        go_ahead(state, wall, answer)
    elif agent.refused == call.call:
        agent.refused = ""
        _allowed(state, None if wall and wall.stage is Stage.RULING else wall, answer)
    else:
        return ALLOWED
    state.journal("operator", for_record.answer_record(answer), by=answer.by)
    return ALLOWED


def _allowed(state: AssignmentState, wall: Wall | None, answer: Answer) -> None:
    if wall:
        walls.close(state, wall, Outcome.ALLOWED, for_record.answer_record(answer), answer)


def _consent(state: AssignmentState, message: Heard) -> Consent:
    if message.consent:
        return message.consent
    # An edge of 0.1.0 says only whether the words were a no, and that release took anything else for a yes.
    return Consent.NO if message.declines else Consent.YES if state.old_rules else Consent.OTHER
