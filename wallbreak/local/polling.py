"""Waiting for something that gives no notice, such as another process's start or end."""

import time
from collections.abc import Iterator

_PAUSE = 0.02


def polls(seconds: float) -> Iterator[float]:
    """Yields the seconds left at each moment to look again. The last look is taken after the time has run out."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        yield left
        time.sleep(_PAUSE)
    yield 0
