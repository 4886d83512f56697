"""The console's inbox and list with 10,000 assignments stored, against the same pages with 1,000.

Both stores have the same fifty agents at work, twenty of them waiting: what grows with the months is the history.
Each ended assignment has a wall and an answered question. Pages go through the whole app, guard and templates
included, with no socket. Name two empty Postgres databases as arguments to measure those instead of SQLite.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path

import httpx

from wallbreak.console import Access, create_app
from wallbreak.edge.connection import Connection
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.questions import Answer, Decision, Question, Topic
from wallbreak.protocol.records import Records, Status, Summary
from wallbreak.protocol.wall import Outcome, Row, Wall
from wallbreak.settings import Settings
from wallbreak.store import Store

SIZES = (1_000, 10_000)
AT_WORK, WAITING = 50, 20
ROUNDS = 60
LIMIT = 2
TOKEN = "a-token-for-the-benchmark"

# Each page, with what it must show and how many times.
PAGES = {
    "/": ("<article", WAITING),
    "/assignments": ('<li id="row-', 50),
    "/assignments?state=done": ('<li id="row-', 50),
    "/api/inbox": ('"asked_at"', WAITING),
    "/api/assignments": ('"started_at"', 50),
}
GROWING = {"/assignments?q=job-77": ('<li id="row-', None), "/trends?period=quarter": ("Walls by trigger", 1)}
"""These read more as more is stored. They are shown, and held to no limit."""


def records(numbers: range, now: float) -> Records:
    summaries, walls, questions = [], [], []
    for number in numbers:
        id, at = f"job-{number}", now - 600 * (number + 1)
        state = Status.WAITING if number < WAITING else Status.RUNNING if number < AT_WORK else Status.DONE
        brief = Brief(id=id, goal=f"Make the tests of module {number} pass", project=f"project-{number % 10}")
        summaries.append(Summary(id=id, revision=1, brief=brief, state=state, started_at=at - 500, updated_at=at))
        table = tuple(Row(tried=f"pytest -q, try {n}", result="assert 10.0 == 10.01") for n in range(3))
        wall = Wall(
            id=f"{id}:w1", assignment=id, trigger=Trigger.REPEATED_ERROR, evidence="3 failed", table=table, opened_at=at
        )
        question = Question(
            id=f"{id}:q1", assignment=id, topic=Topic.ESCALATION, about=wall.id, to="owner", text="Which?", asked_at=at
        )
        if state is not Status.WAITING:
            wall = wall.closed(Outcome.RESOLVED, at + 60, "It passes.")
            question = question.but(answer=Answer(decision=Decision.GUIDE, text="Go on.", by="owner"), closed_at=at)
        walls.append(wall)
        questions.append(question)
    return Records(summaries=tuple(summaries), walls=tuple(walls), questions=tuple(questions))


def console(home: Path, url: str, size: int) -> httpx.AsyncClient:
    settings = Settings().but(home=home, store=url)
    with closing(Store(settings)) as store:
        for start in range(0, size, 500):
            store.save(records(range(start, start + 500), time.time()))
    app = create_app(Connection(settings), Access(TOKEN))
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url="http://localhost", headers={"Authorization": f"Bearer {TOKEN}"}
    )


async def medians(clients: list[httpx.AsyncClient], path: str, sign: str, count: int | None) -> list[float]:
    """Milliseconds for each size, taken in turns."""
    times: list[list[float]] = [[] for _ in clients]
    for _ in range(ROUNDS):
        for client, taken in zip(clients, times, strict=True):
            start = time.perf_counter()
            response = await client.get(path)
            taken.append(1000 * (time.perf_counter() - start))
            shown = response.raise_for_status().text.count(sign)
            if not shown or count not in (None, shown):
                raise SystemExit(f"{path} shows {shown} of {sign}, not {count or 'some'}.")
    return [statistics.median(taken) for taken in times]


async def measure(urls: list[str]) -> int:
    worst = 0.0
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clients = [
            await stack.enter_async_context(console(folder / str(size), url, size))
            for size, url in zip(SIZES, urls, strict=True)
        ]
        print(f"{'median of ' + str(ROUNDS):26}{SIZES[0]:>10,}{SIZES[1]:>10,}   ratio")
        for path, (sign, count) in (PAGES | GROWING).items():
            small, large = await medians(clients, path, sign, count)
            print(
                f"{path:26}{small:7.1f} ms{large:7.1f} ms{large / small:8.2f}{'' if path in PAGES else '  (no limit)'}"
            )
            worst = max(worst, large / small) if path in PAGES else worst
    print(f"The inbox and the list take at most {worst:.2f} times as long. The limit is {LIMIT}.")
    return int(worst > LIMIT)


def main() -> int:
    if len(sys.argv) not in (1, 3):
        raise SystemExit("Name two empty databases, or none.")
    return asyncio.run(measure(sys.argv[1:] or ["", ""]))


if __name__ == "__main__":
    sys.exit(main())
