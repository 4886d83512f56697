"""How long recall takes as the store grows, beside a bare full-text query on the same store.

Embedding 100,000 lessons would take half an hour, so the stored vectors are synthetic: the real vector of the real
error or goal that a lesson was made from, blended with another real one and with noise. Queries go through the model.
"""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from sqlalchemy import select, text, update

from benchmarks.recall.quality import settings
from benchmarks.recall.queries import Error, Query, lesson_of
from wallbreak.protocol.lessons import Lesson, identified, one_line
from wallbreak.protocol.records import RecallQuery
from wallbreak.settings import Settings
from wallbreak.store import Store, tables
from wallbreak.store.database import Database, is_sqlite
from wallbreak.store.embedder import Embedder, Vectors
from wallbreak.store.terms import gist, terms
from wallbreak.store.vectors import PostgresVectors, SqliteVectors

PROJECTS = 20
_STEP = 2000
_BARE = {
    True: ("SELECT rowid FROM lesson_terms WHERE lesson_terms MATCH :q ORDER BY rank LIMIT 3", '"', " OR "),
    False: (
        "SELECT number FROM lessons WHERE lexemes @@ CAST(:q AS tsquery) "
        "ORDER BY ts_rank(lexemes, CAST(:q AS tsquery)) DESC LIMIT 3",
        "'",
        " | ",
    ),
}


def measure(found: list[Error], queries: list[Query], sizes: list[int], url: str) -> bool:
    """Print the table, and say whether the target is met at the last size."""
    asked = [query.asked.but(project="project-0") for query in queries if terms(query.asked.text)]
    met = True
    with tempfile.TemporaryDirectory() as home:
        alone = settings(Path(home), url)
        with closing(_Filler(alone, found)) as filler:
            print(f"\n{f'{len(asked)} queries, in ms':<34}{'lessons':>9}{'p50':>8}{'p95':>8}{'CPU p95':>9}")
            for size in sizes:
                filler.fill(size)
                bare = _time("bare full-text query", size, filler.bare_query, asked)
                met = True
                scopes = {f"one of {PROJECTS} projects": alone, "all projects": alone.but(shared_projects=("*",))}
                for scope, chosen in scopes.items():
                    with closing(Store(chosen)) as store:
                        started = time.perf_counter()
                        if missing := store.warm():
                            raise SystemExit(f"This benchmark needs recall by meaning, but {missing}")
                        warming = f"  (warm: {time.perf_counter() - started:.1f} s)"
                        met &= _time(f"recall, {scope}", size, store.recall, asked, warming) <= max(5 * bare, 100)
    return met


def _time(
    name: str, size: int, call: Callable[[RecallQuery], object], asked: list[RecallQuery], note: str = ""
) -> float:
    times, busy = [], []
    for query in asked:
        started, used = time.perf_counter(), time.process_time()
        call(query)
        times.append(1000 * (time.perf_counter() - started))
        busy.append(1000 * (time.process_time() - used))
    p95, cpu = (statistics.quantiles(each, n=20)[-1] for each in (times, busy))
    print(f"{name:<34}{size:>9,}{statistics.median(times):>8.1f}{p95:>8.1f}{cpu:>9.1f}{note}", flush=True)
    return p95


class _Filler:
    """Makes lessons out of the runs' errors, calls and goals, shuffled together."""

    def __init__(self, chosen: Settings, found: list[Error]) -> None:
        self._model = chosen.embedding_model
        self._store, self._database = Store(chosen), Database(chosen)
        if self._store.lessons(limit=1):
            raise SystemExit("Give this benchmark an empty database.")
        self._errors = list({error.digest.outcome: error for error in found}.values())
        embedder = Embedder(self._model, download=True)
        texts = sorted({each for error in self._errors for each in (error.digest.outcome, one_line(error.task))})
        self._real = dict(zip(texts, embedder.embed([gist(each) for each in texts]), strict=True))
        kind = SqliteVectors if self._database.file else PostgresVectors
        self._stored = kind(self._database, self._model, embedder.dimensions).stored
        self._random, self._noise = random.Random(0), np.random.default_rng(0)
        self._size = 0

    def close(self) -> None:
        self._store.close()
        self._database.close()

    def fill(self, size: int) -> None:
        while self._size < size:
            made = [self._lesson(number) for number in range(self._size, min(size, self._size + _STEP))]
            self._size += self._store.learn([lesson for lesson, _ in made])
            views = {lesson.id: vectors for lesson, vectors in made}
            with self._database.write() as connection:
                waiting = tables.lessons.c.embedded_by == ""
                rows = connection.execute(select(tables.lessons.c.number, tables.lessons.c.id).where(waiting)).all()
                new = [
                    {"lesson": number, "model": self._model, "vector": self._stored(vector)}
                    for number, id in rows
                    for vector in views[id]
                ]
                connection.execute(tables.vectors.insert(), new)
                connection.execute(update(tables.lessons).where(waiting).values(embedded_by=self._model))

    def bare_query(self, query: RecallQuery) -> object:
        with self._database.read() as connection:
            statement, quote, either = _BARE[is_sqlite(connection)]
            any_term = either.join(f"{quote}{term}{quote}" for term in terms(query.text))
            return connection.execute(text(statement), {"q": any_term}).all()

    def _lesson(self, number: int) -> tuple[Lesson, list[Vectors]]:
        error, other = self._random.sample(self._errors, 2)
        name = f"part{self._random.randrange(50_000)}"
        lesson = lesson_of(error).but(
            problem=f"{error.digest.outcome} in {name}",
            fix=f"{other.digest.summary} for {name}",
            fingerprint=f"{error.digest.fingerprint}-{number}",
            project=f"project-{number % PROJECTS}",
        )
        pairs = ((error.digest.outcome, other.digest.outcome), (one_line(error.task), one_line(other.task)))
        blends = [self._real[own] + 0.4 * self._real[mixed] for own, mixed in pairs]
        blends = [blend + self._noise.normal(0, 0.02, blend.shape).astype(np.float32) for blend in blends]
        return identified(lesson), [blend / np.linalg.norm(blend) for blend in blends]
