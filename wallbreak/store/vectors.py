"""Nearest neighbours: usearch beside SQLite, pgvector on Postgres. Importing this needs the `embeddings` extra."""

import hashlib
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock, Timeout
from sqlalchemy import ColumnElement, Connection, Float, Row, Select, cast, exc, func, literal, select, text
from sqlalchemy.types import UserDefinedType

from wallbreak.store.database import Database
from wallbreak.store.embedder import Vectors
from wallbreak.store.tables import lessons, vectors

if TYPE_CHECKING:
    from usearch.index import Index

NEAREST = 15
FEW = 1000
"""Up to this many lessons in scope are all compared, which is exact and needs no index."""
_FAR = 0.4
"""A cosine below which no lesson is relevant by meaning."""
_WIDENING = (4 * NEAREST, 600, 4000)
_CHUNK = 200
_SAVE_EVERY = 1000


def _digest(model: str) -> str:
    return hashlib.sha256(model.encode()).hexdigest()[:12]


class SqliteVectors:
    """The database holds the vectors, a byte for each dimension. The HNSW index is a cache, in memory and in a file."""

    def __init__(self, database: Database, model: str, dimensions: int) -> None:
        self._database = database
        self._dimensions = dimensions
        self._file = Path(f"{database.file}.{_digest(model)}.usearch")
        self._ours = select(vectors.c.number, vectors.c.lesson, vectors.c.vector).where(vectors.c.model == model)
        self._index: Index | None = None
        self._lock = threading.Lock()
        self._last = 0
        self._unsaved = 0
        self.behind = False
        """A search has found the index in need of `refresh`."""

    def prepare(self) -> str:
        return ""

    def stored(self, vector: Vectors) -> bytes:
        return bytes(np.round(vector * (127 / np.abs(vector).max())).astype(np.int8))

    def cosines(self, connection: Connection, vector: Vectors, numbers: Collection[int]) -> dict[int, float]:
        rows = connection.execute(self._ours.where(vectors.c.lesson.in_(numbers))).all()
        return dict(reversed(self._ranked(rows, vector)))

    def nearest(self, connection: Connection, vector: Vectors, scope: ColumnElement[bool]) -> list[int]:
        in_scope = select(lessons.c.number).where(scope).limit(FEW + 1)
        if _count(connection, in_scope) <= FEW:
            rows = connection.execute(self._ours.where(vectors.c.lesson.in_(in_scope))).all()
            return [lesson for lesson, _ in self._ranked(rows, vector)[:NEAREST]]
        if self._index is None:
            self.behind = True
            return []
        # What the index does not hold yet is compared directly, so that a new lesson is found at once.
        newest = self._ours.where(vectors.c.number > self._last, _visible(scope)).order_by(vectors.c.number.desc())
        unindexed = connection.execute(newest.limit(2 * _SAVE_EVERY)).all()
        self.behind = len(unindexed) > _CHUNK
        # The index knows no scope and keeps what was forgotten, so look further while too little of it counts.
        for count in _WIDENING:
            with self._lock:
                matches = self._index.search(vector, count)
            keys = matches.keys.tolist()
            rows = connection.execute(self._ours.where(vectors.c.number.in_(keys), _visible(scope))).all()
            if len(rows) >= NEAREST or len(keys) < count or 1 - matches.distances[-1] < _FAR:
                break
        return [lesson for lesson, _ in self._ranked([*rows, *unindexed], vector)[:NEAREST]]

    def open(self) -> None:
        """Read the saved index or begin one, if the store is large enough to need it."""
        if self._index is None:
            with self._database.read() as connection:
                if _count(connection, select(lessons.c.number).limit(FEW + 1)) > FEW:
                    self._index = self._restore(connection)

    def refresh(self, stop: threading.Event) -> None:
        """Bring the index up to date, and save it if much has been added."""
        if self._index is None:
            return
        added = _CHUNK
        while added == _CHUNK and not stop.is_set():
            with self._database.read() as connection:
                added = self._extend(connection, self._index)
        self.behind = False
        if self._unsaved >= _SAVE_EVERY:
            self._save(self._index)

    def _ranked(self, rows: Sequence[Row[int, int, bytes]], vector: Vectors) -> list[tuple[int, float]]:
        matrix = self._matrix(rows)
        # Not a matrix product, which would wake a pool of BLAS threads.
        cosines = np.einsum("ij,j->i", matrix, vector)
        return [(rows[at].lesson, float(cosines[at])) for at in np.argsort(-cosines)]

    def _matrix(self, rows: Sequence[Row[int, int, bytes]]) -> Vectors:
        packed = np.frombuffer(b"".join(row.vector for row in rows), np.int8)
        matrix = packed.reshape(-1, self._dimensions).astype(np.float32)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
        return matrix

    def _extend(self, connection: Connection, index: "Index") -> int:
        """SQLite has one writer at a time, so no vector can turn up later with a lower number."""
        with self._lock:
            new = self._ours.where(vectors.c.number > self._last).order_by(vectors.c.number).limit(_CHUNK)
            if rows := connection.execute(new).all():
                index.add(np.array([row.number for row in rows]), self._matrix(rows), threads=1)
                self._last = rows[-1].number
                self._unsaved += len(rows)
            return len(rows)

    def _restore(self, connection: Connection) -> "Index":
        """The saved index, unless it is damaged or was made from another database or a later state of this one."""
        # Late, since usearch puts symbols into the whole process, and ONNX Runtime crashes if it is loaded after them.
        from usearch.index import Index

        with suppress(ValueError, RuntimeError):
            index = Index.restore(self._file) if self._file.exists() else None
            if index and index.ndim == self._dimensions:
                last = int(np.asarray(index.keys).max())
                newest = self._ours.where(vectors.c.number <= last).order_by(vectors.c.number.desc())
                row = connection.execute(newest.limit(1)).first()
                issued = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = 'vectors'")) or 0
                if row and last <= issued and row.number in index:
                    kept = np.asarray(index.get(row.number, dtype="f32"), np.float32).ravel()
                    if self._ranked([row], kept / np.linalg.norm(kept))[0][1] > 0.98:
                        self._last = last
                        return index
        return Index(ndim=self._dimensions, metric="cos", dtype="i8", expansion_add=64)

    def _save(self, index: "Index") -> None:
        partial = self._file.with_suffix(".partial")
        # On a full disk the next process builds the index again, and nothing is lost.
        with suppress(Timeout, OSError, RuntimeError), FileLock(self._file.with_suffix(".lock"), 0):
            try:
                partial.touch(0o600)
                with self._lock:
                    index.save(str(partial))
                partial.replace(self._file)
                self._unsaved = 0
            finally:
                partial.unlink(missing_ok=True)


class _PgVector(UserDefinedType[str]):
    cache_ok = True

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions

    def get_col_spec(self, **_: object) -> str:
        return f"vector({self.dimensions})"


class PostgresVectors:
    """An HNSW index for each model, since a model fixes the dimensions."""

    behind = False

    def __init__(self, database: Database, model: str, dimensions: int) -> None:
        self._database = database
        self._name = f"vectors_near_{_digest(model)}"
        self._type = _PgVector(dimensions)
        # Written into the statement, or the planner could not tell that the partial index applies.
        self._ours = vectors.c.model == literal(model, literal_execute=True)

    def prepare(self) -> str:
        """Make the extension and the index. Returns what is missing, or nothing."""
        with self._database.write(alone=True) as connection:
            try:
                with connection.begin_nested():
                    connection.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
                    version = connection.scalar(text("SELECT extversion FROM pg_extension WHERE extname = 'vector'"))
                    if [int(part) for part in version.split(".")[:2]] < [0, 8]:
                        return f"it needs pgvector 0.8 or later, and the database has {version}"
                    if not connection.scalar(select(func.to_regclass(self._name))):
                        ours = self._ours.compile(connection, compile_kwargs={"literal_binds": True})
                        connection.exec_driver_sql(
                            f"CREATE INDEX {self._name} ON vectors USING hnsw "
                            f"((vector::{self._type.get_col_spec()}) vector_cosine_ops) WHERE {ours}"
                        )
            except (exc.NotSupportedError, exc.ProgrammingError) as error:
                cause = str(error.orig).partition("\n")[0]
                return f"it needs pgvector: install it, and run CREATE EXTENSION vector as a superuser ({cause})"
        return ""

    def stored(self, vector: Vectors) -> list[float]:
        return list(vector.tolist())

    def cosines(self, connection: Connection, vector: Vectors, numbers: Collection[int]) -> dict[int, float]:
        nearest = select(vectors.c.lesson, func.min(self._distance(vector))).group_by(vectors.c.lesson)
        rows = connection.execute(nearest.where(self._ours, vectors.c.lesson.in_(numbers)))
        return {lesson: 1 - distance for lesson, distance in rows}

    def nearest(self, connection: Connection, vector: Vectors, scope: ColumnElement[bool]) -> list[int]:
        distance = self._distance(vector)
        if _count(connection, select(lessons.c.number).where(scope).limit(FEW + 1)) <= FEW:
            distance += 0  # No longer what the index is ordered by, so the search is exact.
        connection.exec_driver_sql("SET LOCAL hnsw.iterative_scan = relaxed_order")
        found = select(vectors.c.lesson).join(lessons, lessons.c.number == vectors.c.lesson).where(self._ours, scope)
        return list(connection.scalars(found.order_by(distance).limit(NEAREST)))

    def open(self) -> None:
        """The index is in the database."""

    def refresh(self, stop: threading.Event) -> None:
        """Postgres keeps its own index up to date."""

    def _distance(self, vector: Vectors) -> ColumnElement[float]:
        asked = cast(literal(str(vector.tolist())), self._type)
        return cast(vectors.c.vector, self._type).op("<=>", return_type=Float())(asked)


def _visible(scope: ColumnElement[bool]) -> ColumnElement[bool]:
    """Not a join, or SQLite would walk every lesson of the project."""
    return select(lessons.c.number).where(lessons.c.number == vectors.c.lesson, scope).exists()


def _count(connection: Connection, rows: Select[int]) -> int:
    return connection.execute(select(func.count()).select_from(rows.subquery())).scalar_one()
