"""An assignment's records on their way to the store."""

from pydantic import Field

from wallbreak.protocol.model import State
from wallbreak.protocol.questions import Question
from wallbreak.protocol.records import Entry, Incident, Records, Summary
from wallbreak.protocol.wall import Wall

_ENTRIES_A_WRITE = 100
_WALLS_A_WRITE = 10
_OTHERS_A_WRITE = 20


class Unsaved(State):
    walls: dict[str, Wall] = Field(default_factory=dict)
    questions: dict[str, Question] = Field(default_factory=dict)
    entries: list[Entry] = Field(default_factory=list)
    incidents: list[Incident] = Field(default_factory=list)
    summary: bool = False
    steps_due_at: float | None = None
    """When healthy steps, which are worth no write of their own, will have waited long enough."""
    writing: Records = Field(default_factory=Records)
    """The write that is under way, so that a reader misses nothing between the two places."""
    backlog: Records = Field(default_factory=Records)
    """What the store has not taken, without the summary, which is always made afresh."""
    retry_at: float | None = None
    """When the backlog is tried again. None if no write has failed."""

    @property
    def any(self) -> bool:
        """Whether something waits for its first try."""
        return bool(self.summary or self.walls or self.questions or self.entries or self.incidents)

    @property
    def piled_up(self) -> bool:
        return len(self.entries) >= _ENTRIES_A_WRITE or len(self.walls) >= _WALLS_A_WRITE

    def take(self, summary: Summary) -> Records:
        """The next write. The rest waits, so that no write outgrows a payload."""
        self.writing = Records(
            summaries=(summary,),
            walls=tuple(self.walls.pop(id) for id in list(self.walls)[:_WALLS_A_WRITE]),
            questions=tuple(self.questions.pop(id) for id in list(self.questions)[:_OTHERS_A_WRITE]),
            entries=tuple(self.entries[:_ENTRIES_A_WRITE]),
            incidents=tuple(self.incidents[:_OTHERS_A_WRITE]),
        )
        del self.entries[:_ENTRIES_A_WRITE], self.incidents[:_OTHERS_A_WRITE]
        self.summary, self.steps_due_at = False, None
        return self.writing

    def clear_backlog(self) -> None:
        self.backlog, self.retry_at = Records(), None

    def put_back(self, retry_at: float) -> None:
        """Adds the write that was under way to the backlog."""
        self.backlog, self.writing, self.retry_at = self.backlog.followed_by(self.writing), Records(), retry_at
