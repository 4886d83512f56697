"""The receipt: what a person is told, when a turn or an assignment ends, of doubtful work that was let through."""

from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.findings import Remark, RemarkKind
from wallbreak.protocol.gate import Verdict
from wallbreak.protocol.rules import walls
from wallbreak.protocol.wording import to_person

MAX_LINES = 8


def weigh(state: AssignmentState, name: str, remarks: tuple[Remark, ...]) -> None:
    """Call it before the remarks' step or stop can close a wall."""
    if any(remark.kind in (RemarkKind.SUPPRESSION, RemarkKind.TEST_CHANGE) for remark in remarks):
        walls.doubt(state, name)


def at_stop(state: AssignmentState, name: str, remarks: tuple[Remark, ...], verdict: Verdict) -> Verdict:
    """Adds the receipt to the verdict on a stop. A stop that is sent back has none, since the work goes on."""
    if not verdict:
        return verdict
    if name:
        state.sub_remarks = _merged(state.sub_remarks, remarks)
        _keep(state, _merged(state.receipt, remarks))
    else:
        remarks = renew(state, remarks)
    return verdict.but(receipt=to_person.receipt(remarks)) if remarks else verdict


def renew(state: AssignmentState, remarks: tuple[Remark, ...]) -> tuple[Remark, ...]:
    """Makes these the receipt, with what sub-agents have left since the last one. Earlier lines stay in the journal."""
    _keep(state, _merged(remarks, state.sub_remarks))
    state.sub_remarks = ()
    return state.receipt


def _keep(state: AssignmentState, receipt: tuple[Remark, ...]) -> None:
    # A driven assignment's journal has each run of its checks already.
    known = (*state.receipt, *(it for it in receipt if state.brief.attempts and it.kind is RemarkKind.RED_CHECK))
    if new := [str(remark) for remark in receipt if remark not in known]:
        state.journal("receipt", "\n".join(new))
    state.unsaved.summary |= receipt != state.receipt
    state.receipt = receipt


def _merged(first: tuple[Remark, ...], second: tuple[Remark, ...]) -> tuple[Remark, ...]:
    return tuple(dict.fromkeys((*first, *second)))[:MAX_LINES]
