"""Past runs through the detectors, called in the order in which a live agent's edge calls them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from wallbreak.detect import prices
from wallbreak.detect.text.bounds import step_within
from wallbreak.detect.walls import consent
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding, Level, Remark
from wallbreak.protocol.questions import Consent
from wallbreak.protocol.runs import Run, Stop
from wallbreak.protocol.spend import NOTHING, Spend
from wallbreak.protocol.steps import Step


class JudgedStep(NamedTuple):
    """What the detectors made of one step and of the stops just before it, or of the run's end.

    A tuple and not a model, since every step makes one.
    """

    step: int
    """Counted from 0. The end comes last, so its number is the number of steps."""
    digest: Digest | None = None
    """Its id is the step's number. None at the end."""
    message: Digest | None = None
    """The last thing that a person said since the step before."""
    findings: tuple[Finding, ...] = ()
    eligible: bool = False
    """The strict profile fires here, or would have if an earlier wall of its own had not restarted its counts."""
    receipts: tuple[tuple[Remark, ...], ...] = ()
    """One for each stop. Most are empty."""


_NO_STOP = JudgedStep(0)


class Replayed(NamedTuple):
    run: Run
    moments: tuple[JudgedStep, ...]
    """One for each step of `run`, and after a run's last part one for its end."""
    spent: Spend = NOTHING
    """The tokens and cost of the run so far, where its transcript has them."""
    after_wall: Spend = NOTHING
    """The part of that after the step with its first wall."""


def replay(
    runs: Iterable[Run], detection: Detection, watch: Callable[[str, Detection], Watch] = Watch
) -> Iterator[Replayed]:
    """Judge each run, or each part of one. Nothing is kept between parts but the detectors' own bounded state."""
    unfinished: dict[str, _Judge] = {}
    for run in runs:
        judge = unfinished.pop(run.id) if run.first else _Judge(watch(run.task, detection), detection)
        moments = judge.steps(run)
        if run.more:
            unfinished[run.id] = judge
        else:
            moments.append(judge.end(run))
        judge.count(run, moments)
        yield Replayed(run, tuple(moments), judge.spent, judge.after_wall)


class _Judge:
    """One watch serves both profiles: they differ only in levels, and in the loop walls that each digest records."""

    def __init__(self, watch: Watch, detection: Detection) -> None:
        self._watch = watch
        self._off = {trigger for trigger, tuning in detection.triggers.items() if tuning.level == "off"}
        self._stops: deque[Stop] = deque()
        self._last_words = ""
        self._first_wall: int | None = None
        self.spent = self.after_wall = NOTHING

    def count(self, run: Run, moments: list[JudgedStep]) -> None:
        if self._first_wall is None:
            walled = (it.step for it in moments for finding in it.findings if finding.level is Level.WALL)
            self._first_wall = next(walled, None)
        for step, usage in run.usage:
            self.spent += (spend := prices.price(usage))
            if self._first_wall is not None and step > self._first_wall:
                self.after_wall += spend

    def steps(self, run: Run) -> list[JudgedStep]:
        self._stops += run.stops
        numbered = [
            step if step.id == str(number) else step.but(id=str(number))
            for number, step in enumerate(map(step_within, run.steps), run.first)
        ]
        return [
            self._step(number, step, ran=number not in run.unanswered)
            for number, step in enumerate(self._watch.read_ahead(numbered), run.first)
        ]

    def end(self, run: Run) -> JudgedStep:
        number = run.first + len(run.steps)
        if run.final is not None:
            self._stops.append(Stop(step=number, text=run.final, user=run.user))
        return self._stopped(number)

    def _step(self, number: int, step: Step, *, ran: bool) -> JudgedStep:
        watch = self._watch
        stopped = self._stopped(number) if self._stops and self._stops[0].step <= number else _NO_STOP
        message = self._hear(f"{number}-message", step.user, step.at) if step.user else stopped.message
        self._last_words = ""
        found = [*stopped.findings, *watch.before(step)]
        digest = watch.digest(step)
        # A call with no result would pass for one that succeeded in silence.
        if ran:
            found += watch.add(digest)
        eligible = bool(found) or stopped.eligible or (ran and not self._off.issuperset(digest.raised_strictly))
        return JudgedStep(number, digest, message, tuple(found), eligible, stopped.receipts)

    def _stopped(self, number: int) -> JudgedStep:
        """Judges the stops that came before this step."""
        found: list[Finding] = []
        receipts: list[tuple[Remark, ...]] = []
        message = None
        while self._stops and self._stops[0].step <= number:
            stop = self._stops.popleft()
            if stop.user:
                message = self._hear(f"{number}-message-{len(receipts)}", stop.user, None)
            found += self._watch.at_stop(stop.text)
            receipts.append(self._watch.receipt(stop.text))
            self._last_words = stop.text
        return JudgedStep(number, None, message, tuple(found), bool(found), tuple(receipts))

    def _hear(self, id: str, text: str, at: float | None) -> Digest:
        agrees = self._last_words and consent.read(text) is Consent.YES
        message = self._watch.message(id, text, at, self._last_words if agrees else "")
        self._watch.add(message)
        return message
