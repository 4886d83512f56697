"""Wallbreak's own failures. They go to the operator, and never count against the agent."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.messages import OwnFault
from wallbreak.protocol.questions import Topic
from wallbreak.protocol.records import FaultTally
from wallbreak.protocol.rules import walls
from wallbreak.protocol.wall import Outcome, Stage
from wallbreak.protocol.wording import for_record, to_person

MAX_STAGES = 12
OTHER = "other stages"
"""Takes the faults of every stage past that limit."""


def record(state: AssignmentState, fault: OwnFault, name: str = "") -> Verdict:
    """Counts the fault. Only the first of each stage goes to the journal and the inbox."""
    stage, cause = fault.stage[:100], fault.cause[:500]
    if stage not in state.faults and len(state.faults) >= MAX_STAGES:
        stage, cause = OTHER, f"{stage}: {cause}"
    before = state.faults.get(stage)
    state.faults[stage] = FaultTally(stage=stage, cause=cause, count=before.count + 1 if before else 1, at=state.now)
    if before is None:
        text = to_person.own_fault(stage, cause)
        state.journal("fault", text)
        state.ask(Topic.NOTICE, state.policy.operator, text)
        state.unsaved.summary = True
    if fault.missed_step and (wall := state.gate(name).wall) and wall.stage is Stage.RETRY:
        walls.close(state, wall, Outcome.UNRESOLVED, for_record.UNJUDGED)
    return ALLOWED
