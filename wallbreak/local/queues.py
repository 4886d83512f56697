"""The local server's task queues. Each belongs to one store, so an assignment keeps the store that it started with."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wallbreak.errors import WallbreakError
from wallbreak.local.disk import locked, write_file

_PASSWORD = re.compile(r"(?P<user>://[^:/@]*):.*(?=@)|(?<=[?&])(?:ssl)?password=[^&]*")


class Queue(NamedTuple):
    """The settings that a worker must share with its clients."""

    task_queue: str
    store: str = ""
    data_converter: str = ""

    @property
    def env(self) -> dict[str, str]:
        return {f"WALLBREAK_{name.upper()}": value for name, value in self._asdict().items()}


def claim(home: Path, wanted: Queue) -> Queue:
    """The queue for a store. The first store to ask for a name keeps it, and any other gets that name with a suffix."""
    record = wanted._replace(store=_PASSWORD.sub(r"\g<user>", wanted.store))
    suffix = hashlib.sha256(record.store.encode()).hexdigest()[:8]
    if (queue := _granted(known(home), record, suffix)) not in known(home):
        # Nothing can start in a home that cannot be written, and that is reported when it is tried.
        with suppress(OSError, WallbreakError), locked(home, "temporal", "queues"):
            queue = _granted(known(home), record, suffix)
            others = [other for other in known(home) if other.task_queue != queue.task_queue]
            write_file(_path(home), json.dumps([*others, queue]).encode(), 0o600)
    return wanted._replace(task_queue=queue.task_queue)


def known(home: Path) -> list[Queue]:
    """Every queue that was claimed. A store's password is never kept."""
    try:
        return [Queue(*fields) for fields in json.loads(_path(home).read_bytes())]
    except (OSError, ValueError, TypeError):
        return []


def _granted(claimed: list[Queue], wanted: Queue, suffix: str) -> Queue:
    taken = any(other.task_queue == wanted.task_queue and other.store != wanted.store for other in claimed)
    return wanted._replace(task_queue=f"{wanted.task_queue}-{suffix}") if taken else wanted


def _path(home: Path) -> Path:
    return home / "temporal" / "queues.json"
