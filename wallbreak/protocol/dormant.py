"""A dormant companion: one whose workflow has never run, because it has had nothing to decide or to wait for.

Its state is in the store, where edges apply the same rules to it. It never has a wall, a hold, a question or an undo
log: whatever would give it one goes to its workflow, which starts from that state.
"""

from wallbreak.protocol import machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.records import Records, Saved

_ORDINARY = (m.Open, m.Ask, m.Report, m.Spent, m.Heard, m.Collect, m.Write, m.Finish, m.HostClosed)
_BY_THE_CLOCK = 10**11
"""A workflow's revisions are milliseconds of the clock. A dormant companion's count from one, and so rank lower."""
UNREAD = m.OwnFault(
    stage="starting a companion's workflow",
    cause="The store was out of reach, so the count lacks any earlier steps.",
    missed_step=True,
)


def is_dormant(state: AssignmentState) -> bool:
    """For a state that was read from the store."""
    return state.revision < _BY_THE_CLOCK


def receive(state: AssignmentState, batch: m.Batch, now: float) -> tuple[m.BatchReply, Records] | None:
    """The reply and the write that a batch comes to. None if it takes the workflow, and the state is then spoilt."""
    if not all(isinstance(envelope.message, _ORDINARY) for envelope in batch.envelopes):
        return None
    reply = machine.receive(state, batch, now)
    if needs_workflow(state):
        return None
    state.revision += 1
    whole = Saved(id=state.id, revision=state.revision, state=state.model_dump(mode="json", exclude={"unsaved"}))
    return reply, Records(summaries=(state.summary(),), saved=(whole,), entries=tuple(state.unsaved.entries))


def needs_workflow(state: AssignmentState) -> bool:
    unsaved = state.unsaved
    return bool(state.holds or state.undo or state.effects or unsaved.walls or unsaved.questions or unsaved.incidents)
