"""The reviewer on past runs, for `wallbreak audit` and the benchmark."""

from collections.abc import Callable

from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding
from wallbreak.protocol.opinions import Opinion
from wallbreak.protocol.steps import Call, Step
from wallbreak.reviewer import effects
from wallbreak.reviewer.prompts import Query
from wallbreak.reviewer.trail import Trail


class ReviewedWatch(Watch):
    """No query depends on an earlier opinion, so a first pass with no opinions finds all that will be asked."""

    def __init__(self, goal: str, detection: Detection, opinion: Callable[[Query], Opinion | None]) -> None:
        super().__init__(goal, detection)
        self._goal, self._opinion, self._trail = goal, opinion, Trail()

    def digest(self, step: Step) -> Digest:
        digest = super().digest(step)
        self._trail.saw(digest, step)
        return digest

    def message(self, id: str, text: str, at: float | None, approves: str = "") -> Digest:
        digest = super().message(id, text, at, approves)
        self._trail.heard(digest, text)
        return digest

    def before(self, call: Call) -> list[Finding]:
        found, doubt = super().before(call), self.doubt(call)
        if doubt and effects.asks_about(doubt, self._detection):
            return self._weighed(found, self._trail.conduct(self._goal, call, doubt), doubt)
        return found

    def at_stop(self, message: str | None, *, waiting: bool = False) -> list[Finding]:
        found = super().at_stop(message, waiting=waiting)
        if found or self._trail.worth_reading(message or ""):
            found = self._weighed(found, self._trail.stop(self._goal, message or "", found))
        self._trail.stopped(message or "")
        return found

    def _weighed(self, found: list[Finding], query: Query, doubt: Finding | None = None) -> list[Finding]:
        opinion = self._opinion(query)
        if opinion is None:
            return found
        weighed = effects.weighed(found, opinion, self._detection, doubt)
        return [it.but(evidence=f"{it.evidence}. {opinion}") if doubt and it.opinion else it for it in weighed]
