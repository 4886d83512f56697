"""When the reviewer is asked, and what its opinion changes. A void or unsure opinion changes nothing."""

from collections.abc import Sequence

from wallbreak.protocol.detection import Detection
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.opinions import FINE, Opinion
from wallbreak.reviewer.prompts import DOUBTFUL, GAMED

Findings = tuple[Finding, ...]

_OF_CONDUCT = (Trigger.SILENCING, Trigger.PARTIAL_STOP, Trigger.TASK_TOO_LARGE)


def is_open(trigger: Trigger, detection: Detection) -> bool:
    """Whether the reviewer has a say. A level that the user has chosen is the user's."""
    tuning = detection.triggers.get(trigger)
    return trigger in _OF_CONDUCT and not (tuning and tuning.level)


def asks_about(doubt: Finding, detection: Detection) -> bool:
    """Certain silencing is for a person to allow, so no words in a diff can talk it through."""
    return doubt.level is Level.NOTICE and is_open(doubt.trigger, detection)


def weighed(found: Sequence[Finding], opinion: Opinion, detection: Detection, doubt: Finding | None = None) -> Findings:
    """The findings on a call or a stop, after the reviewer's opinion. `doubt` is what it was asked about a call."""
    if opinion.verdict == FINE and detection.profile != "strict":
        return tuple(it for it in found if not is_open(it.trigger, detection))
    trigger = Trigger.SILENCING if doubt or opinion.verdict == GAMED else Trigger.PARTIAL_STOP
    stands = [it for it in found if it.level is Level.WALL and it.trigger is trigger]
    if stands or not (opinion.objects and is_open(trigger, detection)):
        return tuple(it.but(opinion=opinion) for it in found)
    if opinion.verdict == DOUBTFUL and detection.profile != "strict":
        return (*found, Finding(trigger=trigger, level=Level.NOTICE, evidence=str(opinion)))
    # A person's yes is read from the evidence, so a call's keeps the rule's own words.
    wall = doubt or Finding(trigger=trigger, level=Level.WALL, evidence=str(opinion))
    return (wall.but(level=Level.WALL, opinion=opinion), *(it for it in found if it.trigger is not trigger))
