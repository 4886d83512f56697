"""The life of a wall: raised, planned, retried, escalated, answered and closed."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.effects import WallNews
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.messages import Evidence, Lessons, Plan, Report
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Answer, Topic
from wallbreak.protocol.rules import partners
from wallbreak.protocol.wall import Concern, Event, Outcome, Retry, Row, Stage, Stuck, Tier, Wall
from wallbreak.protocol.wording import for_record, to_agent, to_person

GAINS = 3
"""New things that must work before another route counts as progress."""
KEPT = 12
"""Rows, retries and joined findings that a wall keeps: the newest."""
MAX_OPEN = 32
"""Open walls, past which a sub-agent gets a notice instead. The state has to fit in a payload."""


def enforced(state: AssignmentState) -> bool:
    return state.policy.mode is Mode.ENFORCE


def reason(wall: Wall) -> Reason:
    """The code of a refusal at this wall."""
    return Reason.WAITING if wall.waits else Reason.WALL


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
    state: AssignmentState, name: str, finding: Finding, refused: Digest | None = None, *, declared: bool = False
) -> Wall:
    agent = state.agent(name)
    if agent.wall:
        close(state, agent.wall, Outcome.UNRESOLVED, f"Overtaken by another wall: {finding.evidence}")
    shown = [digest for digest in agent.window.digests() if digest.id in finding.steps]
    failures = [digest for digest in shown if digest.failed]
    looped = shown if finding.trigger is Trigger.CYCLE else failures
    rows = [Row(tried=digest.summary, result=digest.outcome) for digest in shown[-6:]]
    if refused or not rows:
        rows.append(
            Row(tried=refused.summary if refused else for_record.TRIED[finding.trigger], result=finding.evidence)
        )
    brief = state.brief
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
        observed=state.policy.mode is Mode.OBSERVE,
        failure=failures[-1] if failures else None,
        calls=tuple(dict.fromkeys(digest.call for digest in looped)),
        refused=refused,
        table=tuple(rows),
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


def take(state: AssignmentState, name: str, findings: tuple[Finding, ...], refused: Digest | None = None) -> list[str]:
    """Raises or joins a wall for each finding of that level, and returns the advice for the others."""
    advice, before = [], state.agent(name).wall
    for finding in findings:
        wall = state.agent(name).wall
        if finding.level is Level.NOTICE and wall and not wall.at_stop:
            continue  # The wall says more, and says it louder.
        if finding.level is Level.NOTICE or _crowded(state, name):
            state.journal("notice", f"{finding.trigger}: {finding.evidence}", by=name)
            advice.append(to_agent.notice(finding))
        elif wall is None or (wall.at_stop and wall.stage is Stage.RETRY and before and before.id == wall.id):
            raise_wall(state, name, finding, refused)
        elif finding.evidence not in (wall.evidence, *(other.evidence for other in wall.joined)):
            put(state, wall.but(joined=(*wall.joined, finding)[-KEPT:]))
    return advice


def _crowded(state: AssignmentState, name: str) -> bool:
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


def plan(state: AssignmentState, name: str, message: Plan) -> Verdict:
    stuck, wall = message.stuck, state.agent(name).wall
    if wall and wall.waits:
        return refuse(to_agent.waiting(wall), Reason.WAITING)
    if wall is None and message.objection:
        return refuse(to_agent.rejected(message.objection), Reason.REJECTED)
    if _crowded(state, name):
        return refuse(to_agent.too_many_walls(MAX_OPEN), Reason.LIMIT)
    if wall is None:
        problem = stuck.problem or stuck.why_failed or stuck.question or for_record.DECLARED
        recent = state.agent(name).window.recent[-5:]
        steps = tuple(digest.id for digest in recent if digest.failed)
        trigger = stuck.trigger or Trigger.NO_NEW_INFORMATION
        finding = Finding(trigger=trigger, level=Level.WALL, evidence=problem, steps=steps)
        wall = raise_wall(state, name, finding, declared=True)
        if wall.waits:
            return refuse(to_agent.waiting(wall), Reason.WAITING)
    if message.objection:
        wall = put(state, wall.but(rejections=wall.rejections + 1))
        # An agent that answers badly is still trying, so it gets twice the patience of one that does not answer.
        if enforced(state) and wall.rejections >= 2 * state.policy.failure_threshold:
            return refuse(
                to_agent.waiting(escalate(state, wall, to_person.too_many_rejections(message.objection))),
                Reason.WAITING,
            )
        return refuse(to_agent.rejected(message.objection), Reason.REJECTED)

    foreign = bool(stuck.lane) and stuck.lane != state.brief.lane
    concerns = tuple(dict.fromkeys((*wall.concerns, *stuck.concerns, *([Concern.CROSS_LANE] if foreign else []))))
    last = wall.table[-1].but(why_failed=stuck.why_failed, next_attempt=stuck.next_attempt)
    wall = wall.but(
        table=(*wall.table[:-1], last),
        concerns=concerns,
        tier=max((wall.tier, stuck.tier, *(concern.tier for concern in concerns))),
        structural=wall.structural or stuck.structural or Concern.ARCHITECTURE in concerns,
        answers=wall.answers + 1,
        refusals=0,
        rejections=0,
    )
    if stuck.need_person or (wall.structural and foreign):
        why = to_person.AGENT_ASKS if stuck.need_person else to_person.outside_lane(stuck.lane)
        return refuse(to_agent.waiting(escalate(state, wall, why, stuck)), Reason.WAITING)
    retry = Retry(next_attempt=stuck.next_attempt, assumption=stuck.assumption, prior=message.prior, quote=stuck.quote)
    wall = wall.but(retries=(*wall.retries, retry)[-KEPT:], cite=message.prior if stuck.takes_default else "")
    if wall.tier is not Tier.R1 and state.policy.mode is not Mode.OBSERVE:
        return refuse(to_agent.waiting(seek_ruling(state, wall, stuck.next_attempt)), Reason.WAITING)
    wall = put(state, wall.move(Event.PLAN, state.now, f"Next attempt: {stuck.next_attempt}"))
    return Verdict(message=to_agent.retry(wall))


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
    options = to_person.ruling_options(proposal)
    text = to_person.question(wall, to_person.ruling_needed(wall), "", options, state.brief)
    question = state.ask(Topic.RULING, judge, text, wall.id, options)
    return put(state, wall.but(question=question).move(Event.RISK, state.now, f"{wall.tier}: {judge} must rule"))


def escalate(state: AssignmentState, wall: Wall, why: str, stuck: Stuck | None = None) -> Wall:
    stuck = stuck or Stuck()
    to = state.brief.owner(stuck.lane)
    options = (*stuck.options, *to_person.default_options(wall))[:2]
    text = to_person.question(wall, why, stuck.question, options, state.brief)
    question = state.ask(Topic.ESCALATION, to, text, wall.id, options)
    wall = wall.but(question=question, agent_asked=stuck.need_person)
    wall = put(state, wall.move(Event.ESCALATE, state.now, f"Asked {to}, because {why}"))
    partners.announce_escalation(state, wall)
    return wall


def count_refusal(state: AssignmentState, wall: Wall, call: Digest | None = None) -> Wall:
    """Counts a refusal that the agent has brought on itself. Those of one turn count once."""
    turn = call.turn if call else None
    again = turn is not None and turn == wall.refused_turn
    wall = put(state, wall.but(refused=call or wall.refused, refused_turn=turn, refusals=wall.refusals + (not again)))
    if wall.refusals >= state.policy.failure_threshold:
        return escalate(state, wall, to_person.too_many_refusals(wall.refusals))
    return wall


def weigh(state: AssignmentState, wall: Wall, report: Report, *, late: bool) -> None:
    """Lets a step bear on the open wall. A late step can resolve it but never count against the agent."""
    digest = report.digest
    evidence = report.evidence if report.wall == wall.id else Evidence.NONE
    if wall.stage is Stage.RULING:
        return
    acted = digest.kind is not Kind.READ
    # A command line that edits and then runs a check has edited, even if the check fails.
    edited = not digest.failed if digest.kind is Kind.EDIT else digest.edits
    new = digest.call not in wall.calls
    wall = wall.but(
        steps=wall.steps + (not late),
        gains=wall.gains + (evidence is Evidence.GAIN),
        changed=wall.changed or (new and (edited or (acted and not digest.failed))),
        cite="" if edited else wall.cite,
    )
    if acted and wall.stage is Stage.RETRY and wall.retries:
        retry = wall.retries[-1]
        wall = wall.but(retries=(*wall.retries[:-1], retry.but(calls=(*retry.calls, digest.summary)[-8:])))
    free = wall.stage is Stage.RETRY or not enforced(state) or late
    progress = evidence in (Evidence.NEW_FAILURE, Evidence.OTHER_ROUTE) or wall.gains >= GAINS
    if not wall.silenced and (evidence is Evidence.PASSED or (free and progress and not wall.waits)):
        if evidence is Evidence.PASSED:
            state.agent(wall.agent).stop_refusals = 0
        close(state, wall, Outcome.RESOLVED, for_record.evidence(evidence, digest))
        return
    wall = put(state, wall)
    if late or wall.waits or wall.at_stop:
        return
    again = any(found.level is Level.WALL and found.trigger is wall.trigger for found in report.findings)
    if wall.stage is Stage.RETRY and (evidence is Evidence.SAME_FAILURE or again):
        fail(state, wall, f"{digest.summary}: {digest.outcome}")
    elif wall.steps >= state.policy.retry_steps:
        # An agent that a person has steered elsewhere owes no evidence about the old wall.
        if not enforced(state) or (wall.retries and wall.retries[-1].guided_by and wall.stage is Stage.RETRY):
            close(state, wall, Outcome.UNRESOLVED, for_record.no_evidence(wall.steps))
        elif wall.stage is Stage.RETRY:
            fail(state, wall, for_record.no_evidence(wall.steps))


def fail(state: AssignmentState, wall: Wall, result: str) -> Wall:
    tried = wall.retries[-1].next_attempt if wall.retries else for_record.TRIED[wall.trigger]
    wall = _end_retry(wall, result, worked=False).but(
        table=(*wall.table, Row(tried=tried, result=result))[-KEPT:],
        failed_retries=wall.failed_retries + 1,
        diagnosed=False,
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


def find(state: AssignmentState, wall_id: str) -> Wall | None:
    return next((wall for wall in state.walls if wall.id == wall_id), None)


def _end_retry(wall: Wall, evidence: str, *, worked: bool | None) -> Wall:
    if not wall.retries or wall.retries[-1].evidence:
        return wall
    return wall.but(retries=(*wall.retries[:-1], wall.retries[-1].but(evidence=evidence, worked=worked)))
