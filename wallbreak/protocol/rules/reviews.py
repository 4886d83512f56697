"""Keeps the reviewer's opinions. They move no wall and no hold: the edge has put what follows into its findings."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.messages import OwnFault
from wallbreak.protocol.opinions import ASKING, Opinion, Reviews
from wallbreak.protocol.rules import faults, walls


def record(state: AssignmentState, name: str, opinion: Opinion) -> Verdict:
    state.reviews += Reviews.of(opinion)
    state.unsaved.summary = True
    if wall := state.agent(name).wall:
        walls.put(state, wall.but(opinions=(*wall.opinions, opinion)[-walls.KEPT :]))
    if opinion.void:
        return faults.record(state, OwnFault(stage=ASKING, cause=opinion.void))
    state.journal("review", str(opinion), by=name)
    return ALLOWED
