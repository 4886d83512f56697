"""One agent's detector. The live client and `wallbreak audit` both run this."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from wallbreak.detect import facts, loops
from wallbreak.detect.conduct import Conduct, shortlist
from wallbreak.detect.steps import digests
from wallbreak.detect.steps.reading import Reading
from wallbreak.detect.steps.recent import Recent
from wallbreak.detect.stopping import handoff
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding, Level, Remark, Trigger
from wallbreak.protocol.steps import Call, Change, Step
from wallbreak.protocol.window import RECENT

_BATCH = 24
"""Steps read ahead at once. The shell parser's cache has room for them."""


class Watch:
    """Knows only what is in its digests, so any process can make an equal one from `Window.digests()`.

    `add` is the only method that changes what it knows. Add each digest before making the next: a digest records how
    long its wait has lasted and which walls it raises, and both depend on the steps before it.
    """

    def __init__(self, goal: str, detection: Detection, window: Iterable[Digest] = (), instructions: str = "") -> None:
        """`instructions` is the text of the project's AGENTS.md and CLAUDE.md. What it orders is not refused."""
        self._detection = detection
        self._strict = detection.profile == "strict"
        self._conduct = Conduct(goal, self._strict, instructions)
        known = list(window)
        for digest in known:
            self._conduct.add(digest)
        self._recent = Recent(known[-RECENT:])
        # What one method has worked out, kept for the method that usually follows it.
        self._reading: Reading | None = None
        self._ahead: tuple[Step, digests.StepResult, dict[str, Any]] | None = None
        self._judged: tuple[Digest, loops.Signs] | None = None

    def preview(self, call: Call) -> Digest:
        """The digest of a call that has not run."""
        return digests.of_call(call, self._read(call))

    def before(self, call: Call) -> list[Finding]:
        """What is wrong with a call that is about to run."""
        return self._tuned(self._conduct.before(call, self._read(call)))

    def doubt(self, call: Call) -> Finding | None:
        """How a call may quiet a failure, even if that is too slight for `before` to say."""
        return self._conduct.call(call, self._read(call)).doubt

    def changed(self, changes: Sequence[Change]) -> list[Finding]:
        """What is wrong with a working tree's changes."""
        return self._tuned(self._conduct.changed(changes).findings)

    def digest(self, step: Step) -> Digest:
        """All that is kept of a step: redacted and small."""
        reading, self._reading = self._read(step), None
        ahead, self._ahead = self._ahead, None
        if ahead and ahead[0] is step:
            _, ending, shown = ahead
        else:
            ending = digests.ending(step, reading)
            shown = facts.shown(step, reading, ending.digest)
        digest = self._conduct.mark(step, reading, digests.compared(step, reading.intent, ending, self._recent), shown)
        signs = loops.judge(digest, self._recent, self._detection)
        if signs is not loops.NOTHING:
            digest = digest.but(raised=loops.walls(signs.default), raised_strictly=loops.walls(signs.strict))
        self._judged = digest, signs
        return digest

    def read_ahead(self, steps: Sequence[Step]) -> Iterator[Step]:
        """The same steps, each ready to be judged. It changes no result.

        What needs no history is done for a batch, one stage at a time, which keeps a stage in the processor's cache.
        """
        for start in range(0, len(steps), _BATCH):
            batch = steps[start : start + _BATCH]
            readings = [Reading(step, self._detection) for step in batch]
            for step, reading in zip(batch, readings, strict=True):
                digests.of_call(step, reading)
            endings = list(map(digests.ending, batch, readings))
            shown = list(map(facts.shown, batch, readings, [ending.digest for ending in endings]))
            for reading, ahead in zip(readings, zip(batch, endings, shown, strict=True), strict=True):
                self._reading, self._ahead = reading, ahead
                yield ahead[0]

    def message(self, id: str, text: str, at: float | None, approves: str = "") -> Digest:
        """A person's message. Adding it starts every count again.

        If it is a yes, `approves` is what it answers: a wall's evidence, a plan, or the agent's question.
        """
        return self._conduct.heard(text, approves, digests.of_message(id, text, at))

    def add(self, digest: Digest) -> list[Finding]:
        """Remembers a step, and returns what it shows."""
        judged, self._judged = self._judged, None
        signs = judged[1] if judged and judged[0] is digest else loops.judge(digest, self._recent, self._detection)
        self._recent.add(digest)
        found = self._conduct.add(digest)
        if signs is not loops.NOTHING:
            found[:0] = [sign.finding() for sign in (signs.strict if self._strict else signs.default)]
        return self._tuned(found)

    def at_stop(self, message: str | None, *, waiting: bool = False) -> list[Finding]:
        """What is wrong with stopping now. `waiting` says that a sub-agent, a job or a timer will wake the agent."""
        return self._tuned(self._conduct.at_stop(message, waiting).findings)

    def asks(self, message: str | None) -> bool:
        """Whether a stop waits for a person's answer. An offer that follows finished work does not."""
        return handoff.asks_person(message or "", offers=self._conduct.has_work_left())

    def would_refuse(self, plan: str) -> bool:
        """Whether the plan, in an agent's words, is to silence a failure in a way that nobody has allowed."""
        return self._conduct.would_refuse(plan)

    def receipt(
        self, message: str | None = None, changes: Sequence[Change] = (), *, waiting: bool = False
    ) -> tuple[Remark, ...]:
        """What a person should know of work that was let through: a few lines, and usually none.

        `message` is the agent's last one, if it is stopping. `changes` are a working tree's, if there is one.
        """
        remarks: list[Remark] = []
        if not self._is_off(Trigger.PARTIAL_STOP):
            remarks += self._conduct.at_stop(message, waiting).remarks
        if not self._is_off(Trigger.SILENCING):
            remarks += (*self._conduct.remarks(), *self._conduct.changed(changes).remarks)
        return shortlist(remarks)

    def _is_off(self, trigger: Trigger) -> bool:
        return trigger in self._detection.triggers and self._detection.triggers[trigger].level == "off"

    def _read(self, call: Call) -> Reading:
        reading = self._reading
        if reading is None or not reading.is_of(call):
            reading = self._reading = Reading(call, self._detection)
        return reading

    def _tuned(self, findings: Sequence[Finding]) -> list[Finding]:
        """With the user's levels, walls first."""
        if not findings:
            return []
        tuned = []
        for finding in findings:
            tuning = self._detection.triggers.get(finding.trigger)
            if tuning is None or tuning.level is None:
                tuned.append(finding)
            elif tuning.level != "off":
                tuned.append(finding.but(level=Level(tuning.level)))
        return sorted(tuned, key=lambda finding: finding.level is not Level.WALL)
