"""What the optional reviewer, a language model, has said. An edge asks it, and workflows get its answers as facts."""

from enum import StrEnum

from wallbreak.protocol.model import Value
from wallbreak.protocol.spend import NOTHING, Spend


class Job(StrEnum):
    CONDUCT = "conduct"
    """Confirms or clears a call that the rules find doubtful."""
    STOP = "stop"
    PLAN = "plan"


FINE, UNSURE = "fine", "unsure"
ASKING = "asking the reviewer"
"""The stage of the fault by which the operator learns of a void opinion."""


class Opinion(Value):
    """One question to the reviewer, and how it ended. Its texts are redacted."""

    job: Job
    verdict: str = ""
    """It is "fine", "unsure", or the name of what is wrong. Empty if the opinion is void."""
    quote: str = ""
    """The evidence, which was found in the record that the reviewer was shown."""
    why: str = ""
    void: str = ""
    """Why there is no verdict, so that the rules' own stood."""
    model: str = ""
    spent: Spend = NOTHING
    """With the seconds that the answer took. A command reports no tokens."""
    at: float = 0

    @property
    def objects(self) -> bool:
        return self.verdict not in ("", FINE, UNSURE)

    def __str__(self) -> str:
        if self.void:
            return f"The reviewer gave no verdict: {self.void}"
        return f'The reviewer says {self.verdict.replace("_", " ")}: {self.why} It quotes: "{self.quote}"'


class Reviews(Value):
    """The sum of some opinions. Two can be added."""

    calls: int = 0
    objections: int = 0
    void: int = 0
    spent: Spend = NOTHING

    @staticmethod
    def of(opinion: Opinion) -> "Reviews":
        return Reviews(calls=1, objections=int(opinion.objects), void=int(bool(opinion.void)), spent=opinion.spent)

    def __add__(self, other: "Reviews") -> "Reviews":
        return Reviews(**{name: value + getattr(other, name) for name, value in self})
