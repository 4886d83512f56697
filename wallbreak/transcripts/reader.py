"""What the reader of a format provides, and the bookkeeping that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from wallbreak.protocol.runs import Run
from wallbreak.transcripts.content import Json
from wallbreak.transcripts.metering import Meter
from wallbreak.transcripts.recorder import RunRecorder

OPEN_AGENTS = 64
"""Agents followed at once in one file. Beyond that, the one that has been silent longest is taken to have ended."""


class Reader(ABC):
    """Reads one file of one format: it is fed the records in order, and gives the runs that they tell of."""

    format: str

    def __init__(self) -> None:
        self.place = ""
        """Where the record being fed lies. It is the id of a run that has no other."""
        self.meter = Meter()
        self._ready: list[Run] = []
        self._open: dict[str, RunRecorder] = {}

    @staticmethod
    @abstractmethod
    def recognises(record: Json) -> bool:
        """Whether a file that has this among its first records is in this format."""

    @abstractmethod
    def feed(self, record: Json) -> None:
        """Take the next record. One of an unknown kind is ignored; a malformed one raises whatever it trips over."""

    def drain(self) -> list[Run]:
        """The runs and parts that are ready."""
        ready = self._ready.copy()
        self._ready.clear()
        return ready

    def close(self) -> Iterator[Run]:
        """The file, or an array in it, has ended."""
        self.end_agents()
        yield from self.drain()

    def agent(self, key: str = "", id: object = None) -> RunRecorder:
        """The recorder of an agent whose run spans records. `id` counts only the first time."""
        recorder = self._open.pop(key, None) or RunRecorder(self._unused(id), self.format, self._ready.append)
        self._open[key] = recorder
        if len(self._open) > OPEN_AGENTS:
            self.end_agent(next(other for other in self._open if other))
        return recorder

    def continue_session(self, id: object) -> None:
        """A session's header. Unless that session is the open one, every open run has ended."""
        if self.agent(id=id).id != id:
            self.end_agents()
            self.agent(id=id)

    def end_agent(self, key: str) -> None:
        if (recorder := self._open.pop(key, None)) and not recorder.is_empty:
            recorder.end()

    def end_agents(self) -> None:
        for key in sorted(self._open, key=bool):
            self.end_agent(key)

    @contextmanager
    def whole_run(self, id: object = None) -> Iterator[RunRecorder]:
        """The recorder of a run that one record holds. If the record is malformed, none of the run is emitted."""
        parts: list[Run] = []
        recorder = RunRecorder(self._unused(id), self.format, parts.append)
        yield recorder
        recorder.end()
        self._ready += parts

    def take_run(self, id: object, items: Iterable[Json], take: Callable[[RunRecorder, Json], None]) -> None:
        """Records a `whole_run` by giving each of its items to `take`."""
        with self.whole_run(id) as run:
            for item in items:
                take(run, item)

    def _unused(self, id: object) -> str:
        """The parts of runs that overlap are told apart by their ids."""
        name = str(id or self.place)
        while any(recorder.id == name for recorder in self._open.values()):
            name += "+"
        return name
