"""The store and the operator's client, as the console's pages and its API both use them."""

import asyncio
import time
from contextlib import suppress
from enum import StrEnum
from functools import cache
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Query, Request
from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.service import RPCError

from wallbreak.activities.health import pollers
from wallbreak.edge.connection import Connection
from wallbreak.edge.operator import Operator
from wallbreak.errors import Unavailable, UnknownId, WallbreakError
from wallbreak.local.dev_server import LocalServer
from wallbreak.protocol.details import Details
from wallbreak.protocol.lessons import Lesson
from wallbreak.protocol.live_policy import PolicyChange
from wallbreak.protocol.wall import Outcome, Wall
from wallbreak.store import Store
from wallbreak.store.overview import Case, Overview, Page
from wallbreak.store.trends import Trends

PATIENCE = 3
"""Seconds for which a page waits for Temporal before it shows the stored record."""


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"


_HOUR, _DAY = 3600, 86400
_INTERVALS = {
    Period.DAY: (24, _HOUR),
    Period.WEEK: (28, 6 * _HOUR),
    Period.MONTH: (30, _DAY),
    Period.QUARTER: (30, 3 * _DAY),
}


class Backend:
    def __init__(self, connection: Connection, temporal_ui: str = "") -> None:
        self.connection = connection
        self.store = Store(connection.settings)
        self.overview = Overview(connection.settings)
        self._temporal_ui = temporal_ui.rstrip("/")
        self.reachable = True
        """Whether Temporal answered when it was last asked."""
        self.no_worker = False
        """Whether Temporal then said that no worker polls. False if it did not say."""
        self._warm_once = cache(self.store.warm_briefly)

    def close(self) -> None:
        self.store.close()
        self.overview.close()

    def operator(self, by: str = "console") -> Operator:
        operator = Operator(by=by, client=self.connection)
        operator.store = self.store
        return operator

    async def watch(self) -> None:
        """Keeps `reachable` and `no_worker` current, for as long as the console runs."""
        while True:
            self.no_worker = await self._probe() and await self._lacks_worker()
            await asyncio.sleep(PATIENCE)

    async def deciding(self, by: str) -> Operator:
        """Fails at once where the decision could not be sent. The local server is started for it instead."""
        if not (self.reachable or self.connection.local or await self._probe()):
            raise Unavailable("Temporal is out of reach, so nothing was sent. Try again when it is back.")
        return self.operator(by)

    async def _probe(self) -> bool:
        connection = self.connection
        try:
            async with asyncio.timeout(PATIENCE):
                if connection.local:  # Connecting would start it.
                    self.reachable = bool(await asyncio.to_thread(LocalServer(connection.settings.home).running))
                else:
                    await (await connection.client()).workflow_service.get_system_info(GetSystemInfoRequest())
                    self.reachable = True
        except (WallbreakError, RPCError, TimeoutError):
            self.reachable = False
        return self.reachable

    async def _lacks_worker(self) -> bool:
        if not self.connection.local:  # The local server's worker starts on demand.
            with suppress(WallbreakError, TimeoutError):
                return not await asyncio.wait_for(pollers(self.connection), PATIENCE)
        return False

    def lessons(self, search: str, page: int) -> Page[Lesson]:
        """Those that have the words, and, if they are few, also those that recall finds by meaning. It blocks."""
        found = self.overview.lessons(search, page)
        if page > 1 or found.more or not search.strip():
            return found
        self._warm_once()
        return found.but(items=tuple({it.id: it for it in (*found.items, *self.store.like(search))}.values()))

    async def details(self, id: str) -> Details:
        operator = self.operator()
        with suppress(TimeoutError):
            return await asyncio.wait_for(operator.show(id), PATIENCE)
        if stored := await asyncio.to_thread(operator.record, id):
            return stored
        raise Unavailable(f"Temporal did not answer about {id}. Are it and `wallbreak worker` running?")

    async def case(self, id: str) -> Case:
        if stored := await asyncio.to_thread(self.overview.case, id):
            return stored
        # A notification's link can be followed before its question has reached the store.
        with suppress(UnknownId):
            for case in cases(await self.details(id.removeprefix("break:").partition(":")[0])):
                if case.question.id == id:
                    return case
        raise UnknownId(f"There is no question {id}.")

    async def prevented(self, *walls: Wall | None) -> dict[str, PolicyChange]:
        """The changes in force that false alarms suggested, by their reason, if any of these walls was one."""
        if any(wall and wall.outcome is Outcome.FALSE_ALARM for wall in walls):
            with suppress(Unavailable):
                return {it.reason: it for it in await self.operator().policy_changes() if it.stands}
        return {}

    def trends(self, period: Period) -> Trends:
        count, width = _INTERVALS[period]
        until = time.time()
        return self.overview.trends(until - count * width, until, count)

    def temporal_ui(self) -> str:
        """Empty if there is none to link to."""
        if self._temporal_ui or not self.connection.local:
            return self._temporal_ui
        running = LocalServer(self.connection.settings.home).running()
        return running.ui_url if running else ""

    async def histories(self) -> str:
        """Where Temporal's UI shows a workflow, up to its id. Empty if that is not known."""
        if ui := self.temporal_ui():
            with suppress(Unavailable, TimeoutError):
                client = await asyncio.wait_for(self.connection.client(), 1)
                return f"{ui}/namespaces/{quote(client.namespace, safe='')}/workflows/"
        return ""


def cases(details: Details) -> list[Case]:
    walls, breaks = {wall.id: wall for wall in details.walls}, {it.id: it for it in details.breaks}
    return [
        Case(question=one, assignment=details, wall=walls.get(one.about), coordination=breaks.get(one.about))
        for one in details.questions
    ]


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


WithBackend = Annotated[Backend, Depends(_backend)]
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
Search = Annotated[str, Query(max_length=200)]
