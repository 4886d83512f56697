"""What the plugin adds to one host worker, and what runs beside it."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker, WorkerConfig

from wallbreak import settings as configuration
from wallbreak.activities.inverses import Inverses
from wallbreak.edge import briefs
from wallbreak.edge.connection import Connection
from wallbreak.embedded.companions import Companions
from wallbreak.embedded.interceptor import Supervisor
from wallbreak.embedded.selection import Selection
from wallbreak.embedded.verbs import Verbs
from wallbreak.logs import log
from wallbreak.protocol.policy import Policy
from wallbreak.settings import Settings
from wallbreak.worker import workers

_SERVED_HERE = 5
"""The default `timeout` where the plugin serves. That worker is alive if the host is, so slowness is no outage."""


@dataclasses.dataclass(frozen=True)
class Options:
    """The plugin's arguments."""

    selection: Selection
    policy: Policy | dict[str, Any] | None
    priors: Sequence[Path | str]
    inverses: Inverses
    serve: bool
    settings: Settings | None

    def __or__(self, later: "Options") -> "Options":
        """For a plugin on the client and another on the worker."""
        return Options(
            Selection([*self.selection.selectors, *later.selection.selectors]),
            later.policy or self.policy,
            later.priors or self.priors,
            {**self.inverses, **later.inverses},
            self.serve and later.serve,
            later.settings or self.settings,
        )

    def resolved(self) -> tuple[Settings, Policy]:
        """Raises `UsageError` for whatever would keep a companion from starting."""
        settings = self.settings or configuration.load()
        if self.serve and "timeout" not in settings.model_fields_set:
            settings = settings.but(timeout=_SERVED_HERE)
        return settings, briefs.brief(settings, "any", priors=self.priors, policy=self.policy).policy


class Hosting(Supervisor):
    """A worker has one, among its interceptors, however many of its plugins are Wallbreak's."""

    def __init__(self, options: Options, client: Client) -> None:
        settings, policy = options.resolved()
        connection = Connection(settings, _without_plugins(client))
        super().__init__(options.selection, Companions(connection, policy, options.priors))
        self.options = options
        self._verbs = Verbs(self.companions).all()
        self._running = False

    @classmethod
    def install(cls, options: Options, config: WorkerConfig) -> None:
        if earlier := cls.of(config):
            options = earlier.options | options
            config["activities"] = earlier._hosts_own(config)
        hosting = cls(options, config["client"])
        config["interceptors"] = [*(it for it in config.get("interceptors", ()) if it is not earlier), hosting]
        if config.get("activities") and not config.get("workflows"):
            return  # The verbs are for workflows.
        if not config.get("activities") and config.get("no_remote_activities") is not True:
            config["no_remote_activities"] = _Lazily(lambda: not hosting._hosts_own(config))  # type: ignore[typeddict-item]
        config["activities"] = [*config.get("activities", ()), *hosting._verbs]

    @classmethod
    def of(cls, config: WorkerConfig) -> "Hosting | None":
        return next((it for it in config.get("interceptors", ()) if isinstance(it, cls)), None)

    async def run(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        if self._running:
            await next(worker)
            return
        self._running = True
        if registered := self._hosts_own(worker.config(active_config=True)):
            for pattern in self.selection.unmatched(registered):
                log().warning("no activity of this worker fits", supervise=pattern, task_queue=worker.task_queue)
        connection, options = self.companions.connection, self.options
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(
                    (workers.serving if options.serve else workers.undoing)(connection, options.inverses)
                )
            except Exception:
                # Leaving `async with worker` waits for a shutdown, and a worker that never ran never has one.
                await asyncio.gather(worker.shutdown(), next(worker), return_exceptions=True)
                raise
            try:
                await next(worker)
            finally:
                used = bool(self.companions.pool)
                await self.companions.pool.close()
            if options.serve and used:
                await workers.flush(connection)

    def _hosts_own(self, config: WorkerConfig) -> list[Callable[..., Any]]:
        return [function for function in config.get("activities", ()) if function not in self._verbs]


class _Lazily:
    """A flag that is worked out when the worker reads it, after every plugin has had its turn.

    The verbs must not make a worker without activities poll for them, because it would take and fail those of another
    worker on its task queue. But a later plugin may yet give it some.
    """

    def __init__(self, decide: Callable[[], bool]) -> None:
        self._decide = decide

    def __bool__(self) -> bool:
        return self._decide()


def _without_plugins(client: Client) -> Client:
    """A worker runs its client's plugins, this one included. Their converter and interceptors are kept."""
    config = client.config(active_config=True)
    config["plugins"] = []
    return Client(**config)
