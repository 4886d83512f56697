"""`wallbreak audit --review`: finds what the reviewer would be asked, says what that takes, and keeps its answers."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256

import typer

from wallbreak import transcripts
from wallbreak.cli.output import console, line
from wallbreak.detect.replay import replay
from wallbreak.detect.watch import Watch
from wallbreak.errors import Unavailable, UsageError
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.opinions import Opinion, Reviews
from wallbreak.protocol.wording import spending
from wallbreak.reviewer import models
from wallbreak.reviewer.past import ReviewedWatch
from wallbreak.reviewer.prompts import Query
from wallbreak.settings import FILE, Settings
from wallbreak.transcripts import TranscriptFile
from wallbreak.transcripts.sources import STDIN

_AT_ONCE = 4
_SECONDS = 120
"""For one answer. No agent is waiting."""
_PATIENCE = 8
"""Void opinions in a row, after which the rest are not asked for."""


def reviewed(
    settings: Settings, sources: Sequence[TranscriptFile], detection: Detection, *, agreed: bool
) -> Callable[[str, Detection], Watch]:
    """Gets the opinions that the sources need, and returns the maker of watches that use them."""
    if not settings.reviewer:
        raise UsageError(f"--review needs a reviewer. Set `reviewer` in {settings.home / FILE}.")
    if any(source.path == STDIN or source.path.is_fifo() for source in sources):
        raise UsageError("--review reads each transcript twice, so it cannot read a pipe. Name a file.")
    cache, needed = _Cache(settings), dict[Query, None]()
    for source in sources:  # The audit itself reports what cannot be read.
        runs = transcripts.read(source, lambda _: None)
        for _ in replay(runs, detection, partial(ReviewedWatch, opinion=needed.setdefault)):
            pass
    new = [query for query in needed if cache.get(query) is None]
    tokens = sum(len(query.prompt) for query in new) // 4
    estimate = f"{len(new)} calls to {models.name(settings.reviewer)}, with about {tokens:,} tokens of prompts"
    _say(f"The review takes {estimate}. {len(needed) - len(new)} answers are kept from earlier audits.")
    if new and not agreed:
        if not sys.stdin.isatty():
            raise UsageError("Nothing was sent. Add --yes to go ahead.")
        typer.confirm("Send them?", abort=True, err=True)
    if new:
        asyncio.run(_ask(settings.reviewer, new, cache))
    return partial(ReviewedWatch, opinion=cache.get)


class _Cache:
    """A file for each opinion that is not void, so an interrupted audit loses none."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.home / "reviews" / sha256(settings.reviewer.encode()).hexdigest()[:16]

    def get(self, query: Query) -> Opinion | None:
        with suppress(OSError, ValueError):
            return Opinion.model_validate_json((self._folder / query.key).read_bytes())
        return None

    def put(self, query: Query, opinion: Opinion) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._folder / query.key).write_text(opinion.model_dump_json(), encoding="utf-8")


async def _ask(reviewer: str, queries: list[Query], cache: _Cache) -> None:
    waiting, given = iter(queries), list[Opinion]()

    async def work() -> None:
        while sum(bool(it.void) for it in given[-_PATIENCE:]) < _PATIENCE and (query := next(waiting, None)):
            given.append(opinion := await models.opinion(reviewer, query, _SECONDS))
            if not opinion.void:
                cache.put(query, opinion)

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
    total = sum(map(Reviews.of, given), Reviews())
    spent = f" It used {spending.spent(total.spent.but(seconds=0))}." if total.spent.tokens else ""
    _say(f"The reviewer objected in {total.objections} of {total.calls} calls.{spent}")
    if total.void == total.calls:
        raise Unavailable(f"{given[-1]}. Without --review, the rules alone are used.")
    if void := [it for it in given if it.void]:
        _say(f"The rules' verdict stands in {len(queries) - total.calls + len(void)} places. {void[-1]}")


def _say(text: str) -> None:
    console(stderr=True).print(line(text), soft_wrap=True)
