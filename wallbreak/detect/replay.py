"""Past runs through the detectors, called in the order in which a live agent's edge calls them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from wallbreak.detect.text.bounds import step_within
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding
from wallbreak.protocol.runs import Run
from wallbreak.protocol.steps import Step


class Moment(NamedTuple):
    """What the detectors made of one step, or of the stop. A tuple and not a model, since every step makes one."""

    step: int
    """Counted from 0. The stop comes last, so its number is the number of steps."""
    digest: Digest | None = None
    """Its id is the step's number. None at the stop."""
    message: Digest | None = None
    """What a person said before the step."""
    findings: tuple[Finding, ...] = ()
    eligible: bool = False
    """The strict profile fires here, or would have if an earlier wall of its own had not restarted its counts."""


class Replayed(NamedTuple):
    run: Run
    moments: tuple[Moment, ...]
    """One for each step of `run`, and after a run's last part one for its stop."""


def replay(runs: Iterable[Run], detection: Detection) -> Iterator[Replayed]:
    """Judge each run, or each part of one. Nothing is kept between parts but the detectors' own bounded state."""
    unfinished: dict[str, _Judge] = {}
    for run in runs:
        judge = unfinished.pop(run.id) if run.first else _Judge(run.task, detection)
        moments = judge.steps(run)
        if run.more:
            unfinished[run.id] = judge
        else:
            moments.append(judge.stop(run.first + len(run.steps), run.final))
        yield Replayed(run=run, moments=tuple(moments))


class _Judge:
    """One watch serves both profiles: they differ only in levels, and in the loop walls that each digest records."""

    def __init__(self, task: str, detection: Detection) -> None:
        self._watch = Watch(task, detection)
        self._off = {trigger for trigger, tuning in detection.triggers.items() if tuning.level == "off"}

    def steps(self, run: Run) -> list[Moment]:
        numbered = [
            step if step.id == str(number) else step.but(id=str(number))
            for number, step in enumerate(map(step_within, run.steps), run.first)
        ]
        return [
            self._step(number, step, ran=number not in run.unanswered)
            for number, step in enumerate(self._watch.read_ahead(numbered), run.first)
        ]

    def _step(self, number: int, step: Step, *, ran: bool) -> Moment:
        watch = self._watch
        message = watch.message(f"{number}-message", step.user, step.at) if step.user else None
        found = (watch.add(message) if message else []) + watch.before(step)
        digest = watch.digest(step)
        # A call with no result would pass for one that succeeded in silence.
        if ran:
            found += watch.add(digest)
        eligible = bool(found) or (ran and not self._off.issuperset(digest.raised_strictly))
        return Moment(number, digest, message, tuple(found), eligible)

    def stop(self, number: int, final: str | None) -> Moment:
        found = [] if final is None else self._watch.at_stop(final)
        return Moment(step=number, findings=tuple(found), eligible=bool(found))
