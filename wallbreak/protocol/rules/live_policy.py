"""Which policy is in force, and what a change of mode does to the walls that are open."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.detection import Tuning
from wallbreak.protocol.findings import Level, Trigger
from wallbreak.protocol.live_policy import Changed, Draw, Group, Overrides
from wallbreak.protocol.messages import OwnFault
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.rules import faults, walls
from wallbreak.protocol.wall import Basis, Outcome, Stage, Wall
from wallbreak.protocol.wording import live_policy as wording

_USUAL_THRESHOLD = 3


def begin(state: AssignmentState, overrides: Overrides) -> None:
    """Gives a new assignment the changes that stand, and its place in a roll-out. A part has its delegator's."""
    change(state, overrides.but(news=tuple(it for it in overrides.news if it.stands)))
    brief = state.brief
    changed = brief.changed or Changed(own=brief.policy)
    state.draw = None if brief.delegator else Draw.of(brief.id, changed.policy())
    if state.draw or brief.changed:
        _use(state, changed)
    state.enforced_before = state.switched = False


def change(state: AssignmentState, overrides: Overrides) -> None:
    before = state.brief.changed or Changed(own=state.policy)
    if overrides.revision <= before.overrides.revision:
        return
    try:
        _use(state, before.but(overrides=overrides.but(news=())), overrides)
    except ValidationError as error:  # Another release recorded it.
        state.brief = state.brief.but(changed=before.but(overrides=before.overrides.but(revision=overrides.revision)))
        faults.record(state, OwnFault(stage="changing the policy", cause=str(error)[:500]))


@contextmanager
def withdrawing(state: AssignmentState, overrides: Overrides) -> Iterator[None]:
    """Puts the questions that are closed in the block down to whoever made the latest change."""
    asked = list(state.questions)
    yield
    for id in asked:
        if id not in state.questions and overrides.news:
            by = overrides.news[-1].taken_back_by or overrides.news[-1].by
            state.unsaved.questions[id] = state.unsaved.questions[id].but(withdrawn_by=by)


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
    for it in told.news if told else ():
        if it.revision > known:
            state.journal("policy", wording.record(it), by=it.taken_back_by or it.by)
    for wall in state.walls:
        if (
            told
            and _prevented(wall, state.policy, policy)
            and not (wall.waits and _needs_a_person(state, wall, policy))
        ):
            _release(state, wall, wording.PREVENTED)
    state.awaited = []
    if walls.enforced(state) and policy.mode is not Mode.ENFORCE:
        _stop_enforcing(state, policy)
    elif state.policy.mode is Mode.OBSERVE and policy.mode is not Mode.OBSERVE:
        for wall in state.walls:
            if wall.observed:  # Its agent was never told of it, so it must not find the gate closed.
                walls.close(state, wall, Outcome.UNRESOLVED, wording.mode_changed(policy.mode))
    _put_in_force(state, policy.but(mode=Mode.ENFORCE) if state.awaited else policy)


def _stop_enforcing(state: AssignmentState, policy: Policy) -> None:
    state.enforced_before = True
    for wall in state.walls:
        if wall.waits and _needs_a_person(state, wall, policy):
            state.awaited.append(wall.id)
        elif wall.waits:
            _release(state, wall, wording.mode_changed(policy.mode))
    if state.awaited:
        state.journal("policy", wording.deferred(policy.mode))


def _release(state: AssignmentState, wall: Wall, why: str) -> None:
    walls.close(state, wall, Outcome.UNRESOLVED, why)
    if not wall.observed:
        state.mail(wording.GO_ON, wall.agent)


def _prevented(wall: Wall, old: Policy, new: Policy) -> bool:
    """Whether each finding behind the wall has been given more room. A loop that outgrows that is a new wall."""
    if wall.declared or wall.basis is not Basis.FINDING:
        return False
    waited = wall.waited is not None and old.allowance <= wall.waited < new.allowance
    joined = (found.trigger for found in wall.joined if found.level is Level.WALL and found.trigger is not wall.trigger)
    return (waited or _eased(wall.trigger, old, new)) and all(_eased(trigger, old, new) for trigger in joined)


def _eased(trigger: Trigger, old: Policy, new: Policy) -> bool:
    before, now = old.triggers.get(trigger, Tuning()), new.triggers.get(trigger, Tuning())
    return now.level in ("off", "notice") or (now.threshold or 0) > (before.threshold or _USUAL_THRESHOLD)


def _needs_a_person(state: AssignmentState, wall: Wall, policy: Policy) -> bool:
    """Otherwise a person was asked only because the agent did not get past what a detector found."""
    detected = wall.basis in (Basis.FINDING, Basis.DONE_CHECKS)
    # Without its question, a driven run that can make no more attempts would end as failed.
    drive = state.drive
    spent = drive.attempts - drive.budget_from >= policy.max_attempts or drive.spent >= policy.max_time
    return wall.stage is Stage.RULING or wall.agent_asked or bool(wall.hazards) or spent or not detected


def _put_in_force(state: AssignmentState, policy: Policy) -> None:
    if policy != state.policy:
        state.switched |= policy.mode is not state.policy.mode
        state.brief, state.unsaved.summary = state.brief.but(policy=policy), True
