"""Hands questions to the notify workflows, and delivers what those send back."""

import asyncio
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import SecretStr

from wallbreak import settings as configuration
from wallbreak.activities import apprise_sender
from wallbreak.activities.definitions import heartbeating
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable
from wallbreak.logs import log
from wallbreak.protocol import notifications
from wallbreak.protocol.notifications import Delivered, Delivery, Outbox, Place
from wallbreak.protocol.questions import Question
from wallbreak.protocol.records import Records
from wallbreak.protocol.wording import notifications as wording
from wallbreak.settings import Settings
from wallbreak.store import Store
from wallbreak.telemetry import meters
from wallbreak.workflows import wire

R = TypeVar("R")
_OURS = {"console_url", "digest_window"}


class _Routing(NamedTuple):
    urls: dict[Place, SecretStr]
    settings: Settings


class Notifier:
    def __init__(self, connection: Connection, store: Store, threads: Executor) -> None:
        """`threads` are its own, so that a service that hangs takes none from the store."""
        self._connection = connection
        self._store = store
        self._threads = threads

    async def post(self, records: Records) -> None:
        """Returns once Temporal has the open questions of a write. Doing it again notifies nobody again."""
        if not (asked := [question for question in records.questions if notifications.worth_sending(question)]):
            return
        client, queue = await self._connection.client(), self._connection.settings.task_queue
        for place, post in (await asyncio.to_thread(self._sort, asked, records)).items():
            project = f":{hashlib.sha256(place.project.encode()).hexdigest()[:12]}" if place.project else ""
            await client.start_workflow(
                wire.NOTIFY,
                wire.pack(Outbox(place=place, window=post.window)),
                id=f"wallbreak-notify:{queue}:{place.route}:{place.position + 1}{project}",
                task_queue=queue,
                task_timeout=wire.TASK_TIMEOUT,
                start_signal=wire.NEWS,
                start_signal_args=[wire.pack(post)],
            )

    async def deliver(self, delivery: Delivery) -> Delivered:
        async with heartbeating():
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._deliver, delivery)

    def _sort(self, asked: Sequence[Question], records: Records) -> dict[Place, wire.Post]:
        """A write's questions are all of one assignment."""
        summary = next(iter(records.summaries), None) or _read(lambda: self._store.assignment(asked[0].assignment))
        urls, settings = self._routing(summary.brief.project if summary else "")
        by_place = defaultdict(list)
        for question in asked:
            routes = notifications.routes(question, {place.route for place in urls})
            once_each = {url: place for place, url in urls.items() if place.route in routes}
            for place in once_each.values():
                by_place[place].append(notifications.trimmed(question))
        return {place: wire.Post(questions=each, window=settings.digest_window) for place, each in by_place.items()}

    def _deliver(self, delivery: Delivery) -> Delivered:
        if not (questions := self._unanswered(delivery.questions)):
            return Delivered(moot=True)
        place = delivery.place
        urls, settings = self._routing(place.project)
        # A route that was only in a project's settings is the worker's own once that has restarted with it.
        url = urls.get(place) or urls.get(place.but(project=""))
        problem = (
            apprise_sender.send(url, wording.message(questions, settings.console_url)) if url else wording.NO_ROUTE
        )
        outcome = "failed" if problem else "sent"
        meters.record(meters.NOTIFIED, {"wallbreak.route": place.route, "wallbreak.outcome": outcome})
        line = log(route=place.route, questions=[question.id for question in questions[: notifications.WORDED]])
        if problem:
            line.warning("notification failed", cause=problem)
        else:
            line.info("notification sent")
        return Delivered(problem=problem)

    def _unanswered(self, questions: Sequence[Question]) -> list[Question]:
        """With the text that a full outbox has left out. If the store cannot say, all of them."""
        stored = _read(lambda: [self._store.question(question.id) or question for question in questions]) or questions
        pairs = zip(questions, stored, strict=True)
        return [one.but(text=notifications.trimmed(kept).text) for one, kept in pairs if kept.closed_at is None]

    def _routing(self, project: str) -> _Routing:
        """The worker's routes, under those that hold in the project's folder now, if that is on this machine."""
        settings = self._connection.settings
        routes = shared = _routes(settings)
        if os.path.isabs(project) and os.path.isdir(project):  # noqa: PTH112, PTH117 (These raise no OSError.)
            own, problem = configuration.salvage(Path(project))
            if problem:
                log().warning("some of a project's settings are left out", project=project, cause=problem)
            routes = shared | _routes(own)
            settings = settings.but(**{name: getattr(own, name) for name in own.model_fields_set & _OURS})
        places = {
            Place(route=route, position=position, project="" if shared.get(route) == urls else project): url
            for route, urls in routes.items()
            for position, url in enumerate(urls)
        }
        return _Routing(places, settings)


def _routes(settings: Settings) -> dict[str, tuple[SecretStr, ...]]:
    """In lower case, as the names in variables are read."""
    return {name.lower(): urls if isinstance(urls, tuple) else (urls,) for name, urls in settings.notify.items()}


def _read(from_store: Callable[[], R]) -> R | None:
    with suppress(Unavailable):
        return from_store()
    return None
