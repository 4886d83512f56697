"""The agent's answer to a wall, through `stuck`: its solution table and critique, and the plan for its retry."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import Reason, Verdict, refuse
from wallbreak.protocol.messages import Plan
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.rules import walls
from wallbreak.protocol.wall import Concern, Event, Retry, Stage, Stuck, Tier, Wall
from wallbreak.protocol.wording import for_record, to_agent, to_person


def plan(state: AssignmentState, name: str, message: Plan) -> Verdict:
    """Opens the gate for a retry, unless the answer is no good or a person has to decide."""
    agent, stuck = state.agent(name), message.stuck
    wall = agent.wall
    if wall and wall.discussed and not message.objection:
        wall = walls.withdraw(state, wall)
    if wall and wall.waits:
        return _waiting(wall)
    if wall is None and message.objection:
        return _rejected_at_no_wall(state, name, message)
    if walls.crowded(state, name):
        return refuse(to_agent.too_many_walls(walls.MAX_OPEN), Reason.LIMIT)
    if wall is None and (wall := _declare(state, name, stuck)).waits:
        return _waiting(wall)
    if message.objection:
        return _rejected(state, wall, message.objection)
    if (retry := _under_way(wall)) and not stuck.need_person and not state.old_rules:
        if retry.next_attempt == stuck.next_attempt and _with_risks(state, wall, stuck).tier is wall.tier:
            return _repeated(state, wall)
        wall = _give_up(state, wall)
        if wall.waits:
            return _waiting(wall)
    return _accept(state, wall, message)


def _accept(state: AssignmentState, wall: Wall, message: Plan) -> Verdict:
    stuck = message.stuck
    last = wall.table[-1].but(why_failed=stuck.why_failed, next_attempt=stuck.next_attempt)
    wall = _with_risks(state, wall, stuck).but(
        table=(*wall.table[:-1], last), answers=wall.answers + 1, refusals=0, rejections=0
    )
    if stuck.need_person or (wall.structural and _foreign(state, stuck)):
        why = to_person.AGENT_ASKS if stuck.need_person else to_person.outside_lane(stuck.lane)
        return _waiting(walls.escalate(state, wall, why, stuck))
    retry = Retry(next_attempt=stuck.next_attempt, assumption=stuck.assumption, prior=message.prior, quote=stuck.quote)
    wall = wall.but(
        retries=(*wall.retries, retry)[-walls.KEPT :], cite=message.prior if stuck.takes_default else "", cleared=()
    )
    if wall.tier is not Tier.R1 and state.policy.mode is not Mode.OBSERVE:
        if not state.old_rules:  # The ruling is on the plan, and on no call that was refused before it.
            wall = wall.but(refused=None, hazards=walls.hazards(message.hazards, stuck.concerns))
            state.agent(wall.agent).withhold(wall.hazards)
        return _waiting(walls.seek_ruling(state, wall, stuck.next_attempt))
    return _go_ahead(state, walls.put(state, wall.move(Event.PLAN, state.now, f"Next attempt: {stuck.next_attempt}")))


def _declare(state: AssignmentState, name: str, stuck: Stuck) -> Wall:
    finding = Finding(
        trigger=stuck.trigger or Trigger.NO_NEW_INFORMATION,
        level=Level.WALL,
        evidence=stuck.problem or stuck.why_failed or stuck.question or for_record.DECLARED,
        steps=tuple(digest.id for digest in state.agent(name).window.recent[-5:] if digest.failed),
    )
    return walls.raise_wall(state, name, finding, declared=True)


def _with_risks(state: AssignmentState, wall: Wall, stuck: Stuck) -> Wall:
    """Nothing lowers a wall's tier."""
    lanes = [Concern.CROSS_LANE] if _foreign(state, stuck) else []
    concerns = tuple(dict.fromkeys((*wall.concerns, *stuck.concerns, *lanes)))
    return wall.but(
        concerns=concerns,
        tier=max((wall.tier, stuck.tier, *(concern.tier for concern in concerns))),
        structural=wall.structural or stuck.structural or Concern.ARCHITECTURE in concerns,
    )


def _foreign(state: AssignmentState, stuck: Stuck) -> bool:
    return bool(stuck.lane) and stuck.lane != state.brief.lane


def _under_way(wall: Wall) -> Retry | None:
    """The agent's own plan, if its retry has had no evidence yet."""
    retry = wall.retries[-1] if wall.stage is Stage.RETRY and wall.retries else None
    return retry if retry and not (retry.evidence or retry.guided_by) else None


def _repeated(state: AssignmentState, wall: Wall) -> Verdict:
    """The plan stands, with any approval that it has. Saying it again buys no patience."""
    if walls.enforced(state):
        wall = walls.count_refusal(state, wall)
    return _waiting(wall) if wall.waits else _go_ahead(state, wall)


def _give_up(state: AssignmentState, wall: Wall) -> Wall:
    """A plan that is dropped without evidence has failed, or an agent could plan for ever."""
    return walls.fail(state, wall, for_record.GIVEN_UP).but(changed=wall.changed)


def _rejected(state: AssignmentState, wall: Wall, objection: str) -> Verdict:
    wall = walls.put(state, wall.but(rejections=wall.rejections + 1))
    if _out_of_patience(state, wall.rejections):
        return _waiting(walls.escalate(state, wall, to_person.too_many_rejections(objection)))
    return refuse(to_agent.rejected(objection), Reason.REJECTED)


def _rejected_at_no_wall(state: AssignmentState, name: str, message: Plan) -> Verdict:
    agent = state.agent(name)
    agent.rejections += 1
    if state.old_rules or walls.crowded(state, name) or not _out_of_patience(state, agent.rejections):
        return refuse(to_agent.rejected(message.objection), Reason.REJECTED)
    agent.rejections, wall = 0, _declare(state, name, message.stuck)
    return _waiting(
        wall if wall.waits else walls.escalate(state, wall, to_person.too_many_rejections(message.objection))
    )


def _out_of_patience(state: AssignmentState, rejections: int) -> bool:
    """An agent that answers badly is still trying, so it gets twice the patience of one that does not answer."""
    return walls.enforced(state) and rejections >= 2 * state.policy.failure_threshold


def _go_ahead(state: AssignmentState, wall: Wall) -> Verdict:
    gate = state.gate(wall.agent)
    return Verdict(message=to_agent.plan_kept(gate) if gate.halted else to_agent.retry(wall))


def _waiting(wall: Wall) -> Verdict:
    return refuse(to_agent.waiting(wall), Reason.WAITING)
