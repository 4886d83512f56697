"""Recall by meaning: keeps each lesson's vectors, and compares a query with them. Without a model it does nothing."""

import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, delete, select, update

from wallbreak.errors import WallbreakError
from wallbreak.local.daemon import is_daemon
from wallbreak.protocol.lessons import Lesson
from wallbreak.store import tables
from wallbreak.store.database import Database
from wallbreak.store.model_runner import ModelAway
from wallbreak.store.tables import lessons, vectors
from wallbreak.store.terms import gist

if TYPE_CHECKING:
    from wallbreak.store.embedder import Embedder
    from wallbreak.store.vectors import PostgresVectors, SqliteVectors

OFF = "none"
_BATCH = 32
_LONGEST = 600
_RETRY_DOWNLOAD = 600


class _Ready(NamedTuple):
    embedder: "Embedder"
    search: "SqliteVectors | PostgresVectors"


class Meaning:
    def __init__(self, database: Database, model: str) -> None:
        self._database = database
        self._model = model
        self._ready: _Ready | None = None
        self._retry_at: float | None = None
        """Set by `warm`. Only then does work go on in the background, which a short-lived process would cut off."""
        self._loading = threading.Lock()
        self._working = threading.Lock()
        self._background: threading.Thread | None = None
        self._closed = threading.Event()

    def load(self, *, download: bool) -> str:
        """Load the model. Returns what is missing and how to get it, or nothing."""
        if self._model == OFF:
            return 'it is turned off (embedding_model = "none")'
        with self._loading:
            return "" if self._ready else self._load(download)

    def warm(self) -> str:
        """Load, catch up, and keep up from now on. Returns what is missing instead of raising."""
        self._retry_at = time.monotonic() + _RETRY_DOWNLOAD
        try:
            problem = self.load(download=True)
            self.catch_up()
        except WallbreakError as error:
            self._retry_at = time.monotonic()
            return str(error)
        return problem

    def catch_up(self, most: int | None = None) -> None:
        """Embed the lessons that have no vectors, newest first. With `most`, wait for no other thread that does."""
        ready = self._ready
        if not ready or not self._working.acquire(blocking=most is None):
            return
        try:
            with suppress(ModelAway):  # The next recall finds what is left, and has it embedded.
                while not self._closed.is_set() and self._embed(ready, most or _BATCH) and most is None:
                    pass
            if not self._closed.is_set():
                ready.search.open()
            if most is None:
                ready.search.refresh(self._closed)
        finally:
            self._working.release()

    def adopt(self) -> None:
        """Drop the vectors of other models, so that this one embeds their lessons."""
        with self._database.write(alone=True) as connection:
            connection.execute(delete(vectors).where(vectors.c.model != self._model))
            connection.execute(update(lessons).where(lessons.c.embedded_by != self._model).values(embedded_by=""))

    def compare(
        self, connection: Connection, text: str, scope: ColumnElement[bool], also: Collection[int]
    ) -> dict[int, float]:
        """The cosine of the text with the nearest lessons in scope and with those named, by their numbers."""
        ready = self._ready
        if not ready:
            if self._retry_at is not None and time.monotonic() > self._retry_at:
                self._in_background()
            return {}
        if connection.scalar(select(lessons.c.number).where(scope).limit(1)) is None:
            return {}
        try:
            vector = ready.embedder.embed([gist(text)[:_LONGEST]])[0]
        except ModelAway:
            return {}
        nearest = ready.search.nearest(connection, vector, scope)
        if self._retry_at is not None and (ready.search.behind or connection.scalar(self._unembedded().limit(1))):
            self._in_background()
        return ready.search.cosines(connection, vector, {*nearest, *also})

    def close(self) -> None:
        """Waits for a batch under way, but not for a download."""
        self._closed.set()
        with self._working:
            self._ready = None

    def _load(self, download: bool) -> str:
        if sys.modules.get("usearch") and "onnxruntime" not in sys.modules and not is_daemon():
            return "loading onnxruntime after usearch can crash the process. Import onnxruntime first"
        try:
            if not (find_spec("usearch") and find_spec("fastembed")):
                raise ImportError
            from wallbreak.store.embedder import Embedder
            from wallbreak.store.vectors import PostgresVectors, SqliteVectors
        except ImportError:
            return "it needs: pip install 'wallbreak[embeddings]'"
        try:
            embedder = Embedder(self._model, download=download)
        except Exception as error:  # The hub, its HTTP client, the tokenizer and ONNX Runtime share no base class.
            if isinstance(error, FileNotFoundError) and not download:
                return f"the model {self._model} is not on this machine yet. `wallbreak store warm` fetches it"
            cause = str(error).strip().partition("\n")[0]
            return f"the model {self._model} could not be loaded: {cause}"
        kind = SqliteVectors if self._database.file else PostgresVectors
        search = kind(self._database, self._model, embedder.dimensions)
        problem = search.prepare()
        if not problem:
            self._ready = _Ready(embedder, search)
        return problem

    def _unembedded(self) -> Select[int]:
        """Lessons that another model embedded are left alone: two workers would undo each other's work."""
        return select(lessons.c.number).where(lessons.c.embedded_by == "")

    def _embed(self, ready: _Ready, most: int) -> bool:
        with self._database.read() as connection:
            waiting = self._unembedded().add_columns(lessons.c.body).order_by(lessons.c.number.desc())
            rows = connection.execute(waiting.limit(most)).all()
        if not rows:
            return False
        made = {row.number: ready.embedder.embed(views(tables.decode(Lesson, row.body))) for row in rows}
        # Meanwhile a lesson may have been forgotten, edited, or embedded by another process.
        claim = update(lessons).where(lessons.c.number.in_(made), lessons.c.embedded_by == "")
        with self._database.write(alone=True) as connection:
            claimed = connection.scalars(claim.values(embedded_by=self._model).returning(lessons.c.number)).all()
            new = [
                {"lesson": number, "model": self._model, "vector": ready.search.stored(vector)}
                for number in claimed
                for vector in made[number]
            ]
            if new:
                connection.execute(vectors.insert(), new)
        return True

    def _in_background(self) -> None:
        if not (self._closed.is_set() or (self._background and self._background.is_alive())):
            self._background = threading.Thread(target=self.warm, name="wallbreak-embeddings", daemon=True)
            self._background.start()


def views(lesson: Lesson) -> list[str]:
    """The texts that stand for a lesson. A query is like the story of its wall, or like its goal."""
    story = ". ".join(filter(None, (lesson.problem, lesson.assumption, lesson.fix)))
    texts = (gist(text)[:_LONGEST] for text in (story, lesson.goal))
    return list(dict.fromkeys(filter(None, texts)))
