"""The retry: each step is weighed as evidence, until the wall is resolved or the retry has failed."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.findings import Level, Trigger
from wallbreak.protocol.messages import Evidence, Report
from wallbreak.protocol.rules import walls
from wallbreak.protocol.wall import Outcome, Stage, Wall
from wallbreak.protocol.wording import for_record

GAINS = 3
"""New things that must work before another route counts as progress."""
_CALLS = 8
_DIFF = 600


def weigh(state: AssignmentState, wall: Wall, report: Report, *, late: bool) -> None:
    """Lets a step bear on the open wall. A late step can resolve it but never count against the agent."""
    if wall.stage is Stage.RULING:
        return
    digest = report.digest
    evidence = report.evidence if report.wall == wall.id else Evidence.NONE
    wall = _noted(wall, digest).but(steps=wall.steps + (not late), gains=wall.gains + (evidence is Evidence.GAIN))
    free = wall.stage is Stage.RETRY or not walls.enforced(state) or late
    progress = evidence in (Evidence.NEW_FAILURE, Evidence.OTHER_ROUTE) or wall.gains >= GAINS
    if not wall.silenced and (evidence is Evidence.PASSED or (free and progress and not wall.waits)):
        _resolve(state, wall, evidence, digest)
        return
    wall = walls.put(state, wall)
    if late or wall.waits or wall.at_stop:
        return
    again = any(found.level is Level.WALL and found.trigger is wall.trigger for found in report.findings)
    if wall.stage is Stage.RETRY and (evidence is Evidence.SAME_FAILURE or again):
        walls.fail(state, wall, f"{digest.summary}: {digest.outcome}")
    elif wall.steps >= state.policy.retry_steps:
        # An agent that a person has steered elsewhere owes no evidence about the old wall.
        if not walls.enforced(state) or (wall.retries and wall.retries[-1].guided_by and wall.stage is Stage.RETRY):
            walls.close(state, wall, Outcome.UNRESOLVED, for_record.no_evidence(wall.steps))
        elif wall.stage is Stage.RETRY:
            walls.fail(state, wall, for_record.no_evidence(wall.steps))


def _noted(wall: Wall, digest: Digest) -> Wall:
    """The wall with what the step has changed."""
    acted = digest.kind is not Kind.READ
    # A command line that edits and then runs a check has edited, even if the check fails.
    edited = not digest.failed if digest.kind is Kind.EDIT else digest.edits
    changes = digest.call not in wall.calls and (edited or (acted and not digest.failed))
    wall = wall.but(changed=wall.changed or changes, cite="" if edited else wall.cite)
    if acted and wall.stage is Stage.RETRY and wall.retries:
        retry = wall.retries[-1]
        if digest.diff:
            both = f"{retry.diff}\n{digest.diff}".lstrip()
            retry = retry.but(diff=both if len(both) <= _DIFF else digest.diff)
        return wall.but(retries=(*wall.retries[:-1], retry.but(calls=(*retry.calls, digest.summary)[-_CALLS:])))
    return wall.but(unplanned=(*wall.unplanned, digest.summary)[-_CALLS:]) if changes else wall


def _resolve(state: AssignmentState, wall: Wall, evidence: Evidence, digest: Digest) -> None:
    agent = state.agent(wall.agent)
    if evidence is Evidence.PASSED:
        agent.stop_refusals, agent.refused = 0, ""
    # Being busy with other things ends a wall about stopping or silencing, but shows no way past it.
    elif wall.at_stop or wall.trigger is Trigger.SILENCING:
        wall = wall.but(unproven=True)
    walls.close(state, wall, Outcome.RESOLVED, for_record.evidence(evidence, digest))
