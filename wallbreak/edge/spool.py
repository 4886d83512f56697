"""Messages that wait on disk while Temporal is out of reach. They keep their ids, so each is still applied once."""

import asyncio
import bisect
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from pydantic import ValidationError

from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import private_folder, try_lock
from wallbreak.logs import log
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.messages import Batch, Envelope, Report
from wallbreak.protocol.model import Value

BATCH = 100
_BATCH_BYTES = 400_000
_FEW = 16
_REFUSED = ".refused"


class Header(Value):
    """A spool file's first line. Each further line is an `Envelope`."""

    sender: str
    agent: str
    assignment: str
    brief: Brief | None


def next_batch(header: Header, envelopes: Sequence[Envelope]) -> Batch:
    """The first of the envelopes, as many as one call should carry."""
    size, count = 0, 0
    for envelope in envelopes[:BATCH]:
        # A few steps cannot be too many, and measuring one costs as much as sending it.
        small = len(envelopes) <= _FEW and isinstance(envelope.message, Report)
        size += 0 if small else len(envelope.model_dump_json())
        if count and size > _BATCH_BYTES:
            break
        count += 1
    return Batch(sender=header.sender, agent=header.agent, envelopes=tuple(envelopes[:count]))


class Spool:
    """One edge's file. The edge holds a lock on it, so an unlocked file is one whose edge has gone."""

    def __init__(self, connection: Connection, header: Header) -> None:
        self._connection = connection
        self.header = header
        self._file: IO[bytes] | None = None
        self._path = Path()
        self._last = 0
        self.trouble = ""
        """Why the latest write failed, if it did."""

    def keep(self, envelopes: Sequence[Envelope]) -> None:
        """Writes the envelopes that are not on disk yet, as late: nobody waits for their verdicts any more."""
        first = bisect.bisect_right(envelopes, self._last, key=lambda envelope: envelope.number)
        if not (new := [envelope.but(expires=0) for envelope in envelopes[first:]]):
            return
        try:
            file = self._file or self._create()
            for envelope in new:
                _write(file, b"\n" + envelope.model_dump_json().encode())
            os.fsync(file.fileno())
            self._last, self.trouble = new[-1].number, ""
        except (OSError, WallbreakError) as error:
            if not self.trouble:
                log(assignment=self.header.assignment).warning("cannot spool; steps wait in memory", error=str(error))
            self.trouble = str(error)

    def set_aside(self, envelopes: Sequence[Envelope]) -> None:
        """Keeps what a worker has refused, for a newer one."""
        self.keep(envelopes)
        if self._file:
            self.release()
            _set_aside(self._path)

    def holds(self, envelope: Envelope) -> bool:
        return envelope.number <= self._last

    def clear(self) -> None:
        if self._file:
            self.release()
            _remove(self._path)
        self.trouble = ""

    def release(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _create(self) -> IO[bytes]:
        folder = private_folder(self._connection.settings.home, "spool", self._connection.key)
        self._path = folder / f"{_prefix(self.header.assignment)}-{self.header.sender}.jsonl"
        file = self._path.open("wb", buffering=0)
        try:
            try_lock(file)
            _write(file, self.header.model_dump_json().encode())
        except OSError:
            file.close()
            _remove(self._path)
            raise
        self._file = file
        return file


def _write(file: IO[bytes], data: bytes) -> None:
    """A disk that fills up takes a part without an error. Only the next write raises."""
    while data:
        data = data[file.write(data) :]


async def drain(connection: Connection, assignment: str | None = None) -> None:
    """Delivers what edges that have gone left behind, for one assignment or for all."""
    for path, file in _orphans(connection, assignment):
        try:
            header = Header.model_validate_json(file.readline())
            channel = Channel(connection, header.assignment, lambda header=header: header.brief)  # type: ignore[misc]
            envelopes = list(_envelopes(file))
            while envelopes:
                batch = next_batch(header, envelopes)
                await channel.send(batch)
                del envelopes[: len(batch.envelopes)]
            file.close()
            _remove(path)
        except (ValidationError, UsageError) as error:
            file.close()
            log().error("a spool file cannot be delivered", kept=str(_set_aside(path)), error=str(error)[:300])


async def wait_until_delivered(connection: Connection, assignment: str, seconds: float) -> bool:
    """Whether this home has come to hold none of the assignment's messages. An edge that still runs sends its own."""
    deadline = time.monotonic() + seconds
    while True:
        await drain(connection, assignment)
        delivered = not any(_folder(connection).glob(f"{_prefix(assignment)}-*.jsonl"))
        if delivered or time.monotonic() > deadline:
            return delivered
        await asyncio.sleep(0.1)


def retry_refused(connection: Connection) -> None:
    """Offers refused files again. A worker that starts may be a newer release than the one that refused them."""
    for path in _folder(connection).glob(f"*{_REFUSED}"):
        with suppress(OSError):
            path.replace(path.with_suffix(".jsonl"))


def _remove(path: Path) -> None:
    """Windows removes no open file, so this comes after the lock has gone. Whoever takes it meanwhile sends repeats."""
    with suppress(OSError):
        path.unlink()


def _set_aside(path: Path) -> Path:
    with suppress(OSError):
        return path.replace(path.with_suffix(_REFUSED))
    return path


def _folder(connection: Connection) -> Path:
    return connection.settings.home / "spool" / connection.key


def _envelopes(file: IO[bytes]) -> Iterator[Envelope]:
    for line in file:
        try:
            yield Envelope.model_validate_json(line)
        except ValidationError as error:
            # A line that a crash or a full disk cut off was never acknowledged. Any other must not be dropped.
            if error.errors()[0]["type"] != "json_invalid":
                raise


def _orphans(connection: Connection, assignment: str | None) -> Iterator[tuple[Path, IO[bytes]]]:
    paths = []
    for path in _folder(connection).glob(f"{_prefix(assignment)}-*.jsonl" if assignment else "*.jsonl"):
        with suppress(FileNotFoundError):
            paths.append((path.stat().st_mtime, path))
    for _, path in sorted(paths):
        try:
            file = path.open("rb")
        except FileNotFoundError:
            continue
        with file:
            # A file is empty until its edge has locked it.
            if os.fstat(file.fileno()).st_size and try_lock(file) and path.exists():
                yield path, file


def _prefix(assignment: str) -> str:
    return hashlib.sha256(assignment.encode()).hexdigest()[:16]
