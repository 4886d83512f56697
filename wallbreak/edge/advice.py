"""Holds what an agent has yet to be told, until its host has a place to say it."""

from wallbreak.protocol.gate import Verdict
from wallbreak.protocol.wording.to_agent import join

_MOST = 16


class Advice:
    """The latest sixteen texts, each once, in the order in which they came."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._notice = ""

    def __bool__(self) -> bool:
        return bool(self._texts or self._notice)

    def keep(self, text: str, *, fleeting: bool = False) -> None:
        """A `fleeting` text is about one step. The next such text replaces it, so it never pushes out an answer."""
        if text and fleeting:
            self._notice = text
        elif text and text not in self._texts:
            self._texts = [*self._texts[1 - _MOST :], text]

    def take(self) -> str:
        """All that is kept, as one message. The caller now has to deliver it, or keep it again."""
        texts, self._texts, self._notice = [*self._texts, self._notice], [], ""
        return join(*texts)

    def before(self, verdict: Verdict) -> Verdict:
        """The verdict, with all that is kept at the start of its message."""
        return verdict.but(message=join(self.take(), verdict.message)) if self else verdict
