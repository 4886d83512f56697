"""Which policy is in force, and what a change of mode does to the walls that are open."""

from pydantic import ValidationError

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.live_policy import Changed, Draw, Group, Overrides
from wallbreak.protocol.messages import OwnFault
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.questions import Answer, Decision
from wallbreak.protocol.rules import faults, walls
from wallbreak.protocol.wall import Basis, Outcome, Stage, Wall
from wallbreak.protocol.wording import live_policy as wording


def begin(state: AssignmentState, overrides: Overrides) -> None:
    """Gives a new assignment the changes that stand, and its place in a roll-out. A part has its delegator's."""
    change(state, overrides.but(news=tuple(it for it in overrides.news if it.stands)))
    brief = state.brief
    changed = brief.changed or Changed(own=brief.policy)
    state.draw = None if brief.delegator else Draw.of(brief.id, changed.policy())
    if state.draw or brief.changed:
        _use(state, changed)
    state.enforced_before = state.switched = False


def change(state: AssignmentState, overrides: Overrides) -> Verdict:
    before = state.brief.changed or Changed(own=state.policy)
    if overrides.revision <= before.overrides.revision:
        return ALLOWED
    try:
        _use(state, before.but(overrides=overrides.but(news=())), overrides)
    except ValidationError as error:  # Another release recorded it.
        state.brief = state.brief.but(changed=before.but(overrides=before.overrides.but(revision=overrides.revision)))
        return faults.record(state, OwnFault(stage="changing the policy", cause=str(error)[:500]))
    return ALLOWED


def advance(state: AssignmentState) -> None:
    """An assignment that was told to stop enforcing does so once no person's decision is awaited."""
    if state.awaited and not any(wall.waits and wall.id in state.awaited for wall in state.walls):
        state.awaited = []
        _use(state, state.brief.changed or Changed(own=state.policy))


def enforce_for(state: AssignmentState, wall: Wall) -> None:
    """Enforces again for as long as this wall waits for its ruling."""
    state.awaited.append(wall.id)
    _put_in_force(state, state.policy.but(mode=Mode.ENFORCE))


def _use(state: AssignmentState, changed: Changed, told: Overrides | None = None) -> None:
    policy, known = changed.policy(), state.brief.policy_revision
    if (draw := Draw.of(state.brief.lineage[0], policy)) and draw.group is Group.OBSERVED:
        policy = policy.but(mode=Mode.OBSERVE)
    state.brief, state.unsaved.summary = state.brief.but(changed=changed), True
    by = wording.NOBODY
    for it in told.news if told else ():
        if it.revision > known:
            by = it.taken_back_by or it.by
            state.journal("policy", wording.record(it), by=by)
    state.awaited = []
    if walls.enforced(state) and policy.mode is not Mode.ENFORCE:
        _stop_enforcing(state, policy, by)
    elif state.policy.mode is Mode.OBSERVE and policy.mode is not Mode.OBSERVE:
        for wall in state.walls:
            if wall.observed:  # Its agent was never told of it, so it must not find the gate closed.
                walls.close(state, wall, Outcome.UNRESOLVED, wording.mode_changed(policy.mode))
    _put_in_force(state, policy.but(mode=Mode.ENFORCE) if state.awaited else policy)


def _stop_enforcing(state: AssignmentState, policy: Policy, by: str) -> None:
    state.enforced_before, mode, drive = True, policy.mode, state.drive
    # Without its question, a driven run that can make no more attempts would end as failed.
    spent = drive.attempts - drive.budget_from >= policy.max_attempts or drive.spent >= policy.max_time
    for wall in state.walls:
        if wall.waits and (spent or _needs_a_person(wall)):
            state.awaited.append(wall.id)
        elif wall.waits:
            answer = Answer(decision=Decision.GUIDE, text=wording.GO_ON, by=by, at=state.now)
            walls.close(state, wall, Outcome.UNRESOLVED, wording.mode_changed(mode), answer)
            state.mail(wording.GO_ON, wall.agent)
    if state.awaited:
        state.journal("policy", wording.deferred(mode))


def _needs_a_person(wall: Wall) -> bool:
    """Otherwise a person was asked only because the agent did not get past what a detector found."""
    detected = wall.basis in (Basis.FINDING, Basis.DONE_CHECKS)
    return wall.stage is Stage.RULING or wall.agent_asked or bool(wall.hazards) or not detected


def _put_in_force(state: AssignmentState, policy: Policy) -> None:
    if policy != state.policy:
        state.switched |= policy.mode is not state.policy.mode
        state.brief, state.unsaved.summary = state.brief.but(policy=policy), True
