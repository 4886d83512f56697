"""One agent's detector. The live client and `wallbreak audit` both run this."""

from collections.abc import Iterable, Sequence

from wallbreak.detect import digests, loops
from wallbreak.detect.conduct import Conduct
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.steps import Call, Change, Step
from wallbreak.protocol.window import RECENT


class Watch:
    """Knows only what is in its digests, so any process can make an equal one from `Window.digests()`.

    `add` is the only method that changes it. Add each digest before making the next: a digest records how long its
    wait has lasted and which walls it raises, and both depend on the steps before it.
    """

    def __init__(self, goal: str, detection: Detection, window: Iterable[Digest] = ()) -> None:
        self._detection = detection
        self._strict = detection.profile == "strict"
        self._conduct = Conduct(goal, self._strict)
        known = list(window)
        for digest in known:
            self._conduct.add(digest)
        self._recent = known[-RECENT:]

    def preview(self, call: Call) -> Digest:
        """The digest of a call that has not run."""
        return digests.of_call(call, self._detection)

    def before(self, call: Call) -> list[Finding]:
        """What is wrong with a call that is about to run."""
        return self._tuned(self._conduct.before(call, self.preview(call)))

    def changed(self, changes: Sequence[Change]) -> list[Finding]:
        """What is wrong with a working tree's changes."""
        return self._tuned(self._conduct.changed(changes))

    def digest(self, step: Step) -> Digest:
        """All that is kept of a step: redacted and small."""
        digest = self._conduct.mark(step, digests.of_step(step, self._detection, self._recent))
        if not loops.suspect(digest, self._recent):
            return digest
        return digest.but(raised=self._walls(digest, strict=False), raised_strictly=self._walls(digest, strict=True))

    def message(self, id: str, text: str, at: float | None) -> Digest:
        """A person's message. Adding it starts every count again."""
        return self._conduct.mark(Step(tool="", id=id, text=text, at=at), digests.of_message(id, text, at))

    def add(self, digest: Digest) -> list[Finding]:
        """Remembers a step, and returns what it shows."""
        found = loops.findings(digest, self._recent, self._detection, strict=self._strict) + self._conduct.add(digest)
        self._recent.append(digest)
        del self._recent[:-RECENT]
        return self._tuned(found)

    def at_stop(self, message: str | None) -> list[Finding]:
        """What is wrong with stopping now, with this last message."""
        return self._tuned(self._conduct.at_stop(message))

    def _walls(self, digest: Digest, *, strict: bool) -> tuple[Trigger, ...]:
        found = loops.findings(digest, self._recent, self._detection, strict=strict)
        return tuple(finding.trigger for finding in found if finding.level is Level.WALL)

    def _tuned(self, findings: list[Finding]) -> list[Finding]:
        """With the user's levels, walls first."""
        if not findings:
            return findings
        tuned = []
        for finding in findings:
            tuning = self._detection.triggers.get(finding.trigger)
            if tuning is None or tuning.level is None:
                tuned.append(finding)
            elif tuning.level != "off":
                tuned.append(finding.but(level=Level(tuning.level)))
        return sorted(tuned, key=lambda finding: finding.level is not Level.WALL)
