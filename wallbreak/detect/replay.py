"""Past runs through the detectors, called in the order in which a live agent's edge calls them."""

from collections.abc import Iterable, Iterator

from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding
from wallbreak.protocol.model import Value
from wallbreak.protocol.runs import Run
from wallbreak.protocol.steps import Step


class Moment(Value):
    """What the detectors made of one step, or of the stop."""

    step: int
    """Counted from 0. The stop comes last, so its number is the number of steps."""
    digest: Digest | None = None
    """Its id is the step's number. None at the stop."""
    message: Digest | None = None
    """What a person said before the step."""
    findings: tuple[Finding, ...] = ()
    eligible: bool = False
    """The strict profile fires here, or would have if an earlier wall of its own had not restarted its counts."""


class Replayed(Value):
    run: Run
    moments: tuple[Moment, ...]
    """One for each step of `run`, and after a run's last part one for its stop."""


def replay(runs: Iterable[Run], detection: Detection) -> Iterator[Replayed]:
    """Judge each run, or each part of one. Nothing is kept between parts but the detectors' own bounded state."""
    unfinished: dict[str, _Judge] = {}
    for run in runs:
        judge = unfinished.pop(run.id) if run.first else _Judge(run.task, detection)
        moments = [
            judge.step(number, step, ran=number not in run.unanswered)
            for number, step in enumerate(run.steps, run.first)
        ]
        if run.more:
            unfinished[run.id] = judge
        else:
            moments.append(judge.stop(run.first + len(run.steps), run.final))
        yield Replayed(run=run, moments=tuple(moments))


class _Judge:
    """One run's watches. The first has the chosen profile and the last is strict; they share each digest."""

    def __init__(self, task: str, detection: Detection) -> None:
        self._watches = [Watch(task, detection)]
        if detection.profile != "strict":
            self._watches.append(Watch(task, detection.but(profile="strict")))

    def step(self, number: int, step: Step, *, ran: bool) -> Moment:
        chosen = self._watches[0]
        if step.id != str(number):
            step = step.but(id=str(number))
        message = chosen.message(f"{number}-message", step.user, step.at) if step.user else None
        found = [[*(watch.add(message) if message else ()), *watch.before(step)] for watch in self._watches]
        digest = chosen.digest(step)
        # A call with no result would pass for one that succeeded in silence.
        if ran:
            for findings, watch in zip(found, self._watches, strict=True):
                findings += watch.add(digest)
        return Moment(step=number, digest=digest, message=message, findings=tuple(found[0]), eligible=any(found))

    def stop(self, number: int, final: str | None) -> Moment:
        if final is None:
            return Moment(step=number)
        found = [watch.at_stop(final) for watch in self._watches]
        return Moment(step=number, findings=tuple(found[0]), eligible=any(found))
