"""The recorded runs, and how a detector's first walls are scored against their outcomes."""

import gzip
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wallbreak.protocol.runs import Run


class Recorded(Run):
    source: str
    outcome: str

    def blind(self) -> Run:
        """What a detector may see."""
        return Run(id="", task=self.task, steps=self.steps, final=self.final)


class Share(NamedTuple):
    hits: int
    total: int

    @property
    def percent(self) -> float:
        return 100 * self.hits / self.total

    def __str__(self) -> str:
        return f"{self.percent:.1f}" if self.total else "-"


class Score(NamedTuple):
    interrupted: Share
    """Solved runs with a wall."""
    caught: Share
    """Runaway runs with a wall."""
    exposed: Share
    """Steps of runaway runs that came after the first wall."""

    def __str__(self) -> str:
        return " / ".join(map(str, self))


FirstWalls = Mapping[str, int | None]


def load(folder: Path) -> list[Recorded]:
    runs: list[Recorded] = []
    for path in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            runs += map(Recorded.model_validate_json, lines)
    return runs


def score(runs: Sequence[Recorded], first: FirstWalls) -> Score:
    solved = [first[run.id] for run in runs if run.outcome == "solved"]
    runaway = [(first[run.id], len(run.steps)) for run in runs if run.outcome == "runaway"]
    after = [max(0, steps - wall - 1) for wall, steps in runaway if wall is not None]
    return Score(
        Share(sum(wall is not None for wall in solved), len(solved)),
        Share(len(after), len(runaway)),
        Share(sum(after), sum(steps for _, steps in runaway)),
    )
