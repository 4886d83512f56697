"""The life of a wall: raised, refused at, failed, escalated, answered and closed."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.effects import WallNews
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict
from wallbreak.protocol.messages import Lessons
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Answer, Topic
from wallbreak.protocol.rules import partners
from wallbreak.protocol.wall import Basis, Concern, Event, Outcome, Retry, Row, Stage, Stuck, Wall
from wallbreak.protocol.wording import for_record, questions, to_agent, to_person

KEPT = 12
"""Rows, retries and joined findings that a wall keeps: the newest."""
MAX_OPEN = 32
"""Open walls, past which a sub-agent gets a notice instead. The state has to fit in a payload."""
TURN = 25
"""Refusals that one turn can hold. Past that they count again, in case a client never changes its turn."""


def enforced(state: AssignmentState) -> bool:
    return state.policy.mode is Mode.ENFORCE


def reason(wall: Wall) -> Reason:
    """The code of a refusal at this wall."""
    return Reason.WAITING if wall.waits else Reason.WALL


def hazards(named: tuple[str, ...], concerns: tuple[Concern, ...]) -> tuple[str, ...]:
    """The irreversible acts of a call or a plan. An agent, or an edge of 0.1.0, can say that there is one unnamed."""
    return named or ((for_record.UNNAMED_HAZARD,) if Concern.IRREVERSIBLE in concerns else ())


def put(state: AssignmentState, wall: Wall, *, first: bool = False) -> Wall:
    """Makes a changed wall the current one, and tells its workflow when it reaches a new stage."""
    agent = state.agent(wall.agent)
    moved = agent.wall is None or agent.wall.timeline != wall.timeline
    wall = wall.but(revision=wall.revision + 1, observed=wall.observed and not (wall.answers or wall.waits))
    agent.wall = None if wall.stage is Stage.CLOSED else wall
    state.unsaved.walls[wall.id] = wall
    if moved and not wall.observed:
        state.effects.append(WallNews(wall=wall, first=first))
    return wall


def raise_wall(
    state: AssignmentState,
    name: str,
    finding: Finding,
    refused: Digest | None = None,
    *,
    declared: bool = False,
    basis: Basis = Basis.FINDING,
) -> Wall:
    agent = state.agent(name)
    if agent.wall:
        close(state, agent.wall, Outcome.UNRESOLVED, f"Overtaken by another wall: {finding.evidence}")
    shown = [digest for digest in agent.window.digests() if digest.id in finding.steps]
    failures = [digest for digest in shown if digest.failed]
    looped = shown if finding.trigger is Trigger.CYCLE else failures
    tried = [digest for digest in shown if state.old_rules or digest.kind is not Kind.MESSAGE]
    rows = [Row(tried=digest.summary, result=digest.outcome, diff=digest.diff) for digest in tried[-6:]]
    if refused:
        rows.append(Row(tried=refused.summary, result=finding.evidence, diff=refused.diff))
    result = (finding.opinion and finding.opinion.quote) or finding.evidence
    rows = rows or [Row(tried=for_record.TRIED[finding.trigger], result=result, stock=True)]
    brief = state.brief
    state.ledger.at_first_wall = state.ledger.at_first_wall or state.spent
    wall = Wall(
        id=state.next_id("w"),
        assignment=state.id,
        agent=name,
        project=brief.project,
        lane=brief.lane,
        surface=brief.surface,
        caller=state.caller,
        workflow_id=brief.workflow_id,
        goal=brief.goal[:500],
        trigger=finding.trigger,
        evidence=finding.evidence,
        declared=declared,
        basis=basis,
        spent=state.spent,
        waited=shown[-1].waited if shown else None,
        observed=state.policy.mode is Mode.OBSERVE,
        failure=failures[-1] if failures else None,
        calls=tuple(dict.fromkeys(digest.call for digest in looped)),
        refused=refused,
        table=tuple(rows),
        opinions=(finding.opinion,) if finding.opinion else (),
        opened_at=state.now,
    ).opened()
    # Running the check again is no offence when the wall is about silencing it or leaving it red.
    wall = wall.but(changed=wall.at_stop or finding.trigger is Trigger.SILENCING)
    if wall.at_stop:
        wall = wall.move(Event.PLAN, state.now, "Sent back to work")
    wall = put(state, wall, first=True)
    if state.policy.on_wall == "ask" and state.policy.mode is not Mode.OBSERVE:
        return escalate(state, wall, to_person.POLICY_ASKS)
    return wall


def take(
    state: AssignmentState,
    name: str,
    findings: tuple[Finding, ...],
    refused: Digest | None = None,
    *,
    basis: Basis = Basis.FINDING,
) -> list[str]:
    """Raises or joins a wall for each finding of that level, and returns the advice for the others."""
    advice, before = [], state.agent(name).wall
    for finding in findings:
        if finding.trigger is Trigger.SILENCING and finding.level is Level.NOTICE:
            doubt(state, name)
        wall = state.agent(name).wall
        if finding.level is Level.NOTICE and wall and not wall.at_stop:
            continue  # The wall says more, and says it louder.
        if finding.level is Level.NOTICE or crowded(state, name):
            state.journal("notice", for_record.notice(finding), by=name)
            advice.append(to_agent.notice(finding))
        elif wall is None or (wall.at_stop and wall.stage is Stage.RETRY and before and before.id == wall.id):
            raise_wall(state, name, finding, refused, basis=basis)
        elif refused and before and before.waits and enforced(state) and not state.old_rules:
            continue  # The call will not run, and must not slip in under the answer to a question that did not name it.
        elif finding.evidence not in (wall.evidence, *(other.evidence for other in wall.joined)):
            put(state, wall.but(joined=(*wall.joined, finding)[-KEPT:]))
    return advice


def crowded(state: AssignmentState, name: str) -> bool:
    """Whether this sub-agent can have no wall, because too many are open."""
    return bool(name) and not state.agent(name).wall and len(state.walls) >= MAX_OPEN


def take_changes(state: AssignmentState, name: str, findings: tuple[Finding, ...]) -> list[str]:
    """For findings about what has already happened. Silencing that is in the tree fails a retry, or taints it."""
    wall = state.agent(name).wall
    silencing = [found for found in findings if found.trigger is Trigger.SILENCING and found.level is Level.WALL]
    if silencing and wall and wall.stage is Stage.RETRY and not wall.at_stop and enforced(state):
        fail(state, wall, silencing[0].evidence)
    advice = take(state, name, findings)
    if silencing and (wall := state.agent(name).wall) and not enforced(state):
        put(state, wall.but(silenced=True))
    return advice


def recalled(state: AssignmentState, message: Lessons) -> Verdict:
    if wall := find(state, message.wall):
        put(state, wall.but(lessons=message.lessons))
    return ALLOWED


def seek_ruling(state: AssignmentState, wall: Wall, proposal: str) -> Wall:
    policy = state.policy
    if Concern.GOVERNANCE in wall.concerns:
        judge = policy.governance_owner or policy.operator
    elif {Concern.CROSS_LANE, Concern.PEER_CONFLICT} & set(wall.concerns):
        judge = policy.operator
    else:
        judge = state.brief.owner()
    options = questions.ruling_options(proposal)
    question = _ask(state, wall, Topic.RULING, judge, to_person.ruling_needed(wall), options, Stuck())
    return put(state, wall.but(question=question).move(Event.RISK, state.now, f"{wall.tier}: {judge} must rule"))


def withdraw(state: AssignmentState, wall: Wall) -> Wall:
    """Takes back a request for a ruling, because the agent has another plan after what the person said."""
    wall = _end_retry(answered(state, wall, None), for_record.WITHDRAWN, worked=False)
    return put(state, wall.move(Event.REJECT, state.now, for_record.WITHDRAWN))


def escalate(state: AssignmentState, wall: Wall, why: str, stuck: Stuck | None = None) -> Wall:
    stuck = stuck or Stuck()
    to = state.brief.owner(stuck.lane)
    options = (*stuck.options, *questions.default_options(wall))[:2]
    wall = wall.but(agent_asked=stuck.need_person)
    wall = wall.but(question=_ask(state, wall, Topic.ESCALATION, to, why, options, stuck))
    wall = put(state, wall.move(Event.ESCALATE, state.now, f"Asked {to}, because {why}"))
    partners.announce_escalation(state, wall)
    return wall


def _ask(
    state: AssignmentState, wall: Wall, topic: Topic, to: str, why: str, options: tuple[str, ...], stuck: Stuck
) -> str:
    request = questions.request(wall, why, stuck.question, options, state.brief)
    text = f"{questions.evidence(wall)}\n{request}"
    return state.ask(topic, to, text, wall.id, request=request, options=options, proposed=stuck.options)


def count_refusal(
    state: AssignmentState, wall: Wall, call: Digest | None = None, hazards: tuple[str, ...] = ()
) -> Wall:
    """Counts a refusal that the agent has brought on itself. Those of one turn count once."""
    turn = call.turn if call else None
    again = turn is not None and turn == wall.refused_turn and (state.old_rules or wall.turn_refusals < TURN)
    # What a person would be asked to allow is the act that was refused, and not a call that met the closed gate later.
    stays = wall.refused and wall.refused.call == state.agent(wall.agent).refused and not state.old_rules
    if call and not stays:
        wall = wall.but(refused=call, hazards=hazards)
    tally = {"refusals": wall.refusals + (not again), "turn_refusals": wall.turn_refusals + 1 if again else 0}
    wall = put(state, wall.but(refused_turn=turn, **tally))
    if wall.refusals >= state.policy.failure_threshold:
        return escalate(state, wall, to_person.too_many_refusals(wall.refusals))
    return wall


def fail(state: AssignmentState, wall: Wall, result: str) -> Wall:
    tried = for_record.attempt(wall.retries[-1]) if wall.retries else for_record.TRIED[wall.trigger]
    diff = wall.retries[-1].diff if wall.retries else ""
    if diff:
        wall = wall.but(retries=(*wall.retries[:-1], wall.retries[-1].but(diff="")))
    wall = _end_retry(wall, result, worked=False).but(
        table=(*wall.table, Row(tried=tried, result=result, diff=diff))[-KEPT:],
        failed_retries=wall.failed_retries + 1,
        diagnosed=False,
        unplanned=(),
        changed=False,
        cite="",
    )
    if enforced(state) and wall.failed_retries >= state.policy.failure_threshold:
        return escalate(state, wall, to_person.too_many_retries(wall.failed_retries))
    return put(state, wall.move(Event.FAIL, state.now, f"The retry failed: {result}"))


def guide(state: AssignmentState, wall: Wall, answer: Answer) -> None:
    """Opens the gate on a person's word. A ruling lets the planned retry go ahead; guidance is a retry of its own."""
    planned = wall.stage is Stage.RULING and wall.retries
    guided = Retry(next_attempt=answer.text, guided_by=answer.by)
    wall = answered(state, wall, answer).but(
        retries=wall.retries if planned else (*wall.retries, guided)[-KEPT:], changed=True
    )
    put(state, wall.move(Event.GUIDE, state.now, f"{answer.by}: {answer.text}"))


def reject(state: AssignmentState, wall: Wall, answer: Answer) -> None:
    """Sends the agent back to the table."""
    note = f"Rejected by {answer.by}: {answer.text}"
    wall = _end_retry(answered(state, wall, answer), note, worked=False)
    put(state, wall.but(diagnosed=False).move(Event.REJECT, state.now, note))


def answered(state: AssignmentState, wall: Wall, answer: Answer | None, *, aborted: bool = False) -> Wall:
    """The wall with its question, if it has one, out of the way."""
    if wall.question:
        state.settle_question(wall.question, answer)
    if wall.stage is Stage.ESCALATED:
        partners.escalation_over(state, wall, aborted=aborted)
    stepped_in = wall.stepped_in or (answer is not None and wall.stage is Stage.ESCALATED)
    return wall.but(question="", stepped_in=stepped_in, failed_retries=0, refusals=0, rejections=0)


def close(state: AssignmentState, wall: Wall, outcome: Outcome, resolution: str, answer: Answer | None = None) -> None:
    tally = {"failed_retries": wall.failed_retries, "refusals": wall.refusals}
    wall = answered(state, wall, answer, aborted=outcome is Outcome.ABORTED).but(**tally)
    wall = _end_retry(wall, resolution, worked=True if outcome is Outcome.RESOLVED else None)
    put(state, wall.closed(outcome, state.now, resolution))


def doubt(state: AssignmentState, name: str) -> None:
    """A suppression or a change to a test was let through, so whatever ends the open wall leaves no lesson."""
    if (agent := state.agents.get(name)) and agent.wall:
        agent.wall = agent.wall.but(unproven=True)


def find(state: AssignmentState, wall_id: str) -> Wall | None:
    return next((wall for wall in state.walls if wall.id == wall_id), None)


def _end_retry(wall: Wall, evidence: str, *, worked: bool | None) -> Wall:
    if not wall.retries or wall.retries[-1].evidence:
        return wall
    return wall.but(retries=(*wall.retries[:-1], wall.retries[-1].but(evidence=evidence, worked=worked)))
