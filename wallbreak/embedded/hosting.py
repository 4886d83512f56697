"""What the plugin adds to one host worker, and what runs beside it."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker, WorkerConfig

from wallbreak import sdk
from wallbreak import settings as configuration
from wallbreak.activities.inverses import Inverses
from wallbreak.edge import briefs
from wallbreak.edge.connection import Connection
from wallbreak.embedded.calls import Dispatchers
from wallbreak.embedded.companions import Companions
from wallbreak.embedded.failures import ErrorKind
from wallbreak.embedded.interceptor import ActivitySupervisor
from wallbreak.embedded.pinning import Pinning
from wallbreak.embedded.plumbing import own_client
from wallbreak.embedded.selection import Selection
from wallbreak.embedded.verbs import Verbs
from wallbreak.embedded.workflow_interceptor import WorkflowWatcher
from wallbreak.errors import UsageError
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
    exclusion: Selection
    dispatchers: Dispatchers
    permanent: Sequence[ErrorKind]
    policy: Policy | dict[str, Any] | None
    priors: Sequence[Path | str]
    inverses: Inverses
    serve: bool
    settings: Settings | None

    def __or__(self, later: "Options") -> "Options":
        """For a plugin on the client and another on the worker."""
        return Options(
            self.selection | later.selection,
            self.exclusion | later.exclusion,
            Dispatchers(self.dispatchers.by_name | later.dispatchers.by_name),
            [*self.permanent, *later.permanent],
            later.policy or self.policy,
            later.priors or self.priors,
            {**self.inverses, **later.inverses},
            self.serve and later.serve,
            later.settings or self.settings,
        )

    def resolved(self) -> tuple[Settings, Policy]:
        """Raises `UsageError` for whatever would keep a companion from starting."""
        if isinstance(self.permanent, str | type) or not all(isinstance(it, str | type) for it in self.permanent):
            raise UsageError('permanent takes a list of exception classes and names, such as ["BadAmount"].')
        settings = self.settings or configuration.load()
        if self.serve and "timeout" not in settings.model_fields_set:
            settings = settings.but(timeout=_SERVED_HERE)
        return settings, briefs.brief(settings, "any", priors=self.priors, policy=self.policy).policy


class Hosting(ActivitySupervisor, WorkflowWatcher):
    """A worker has one, among its interceptors, however many of its plugins are Wallbreak's."""

    def __init__(self, options: Options, client: Client) -> None:
        settings, policy = options.resolved()
        companions = Companions(Connection(settings, own_client(client)), policy, options.priors, serve=options.serve)
        selection = options.selection | Selection(options.dispatchers.by_name)
        super().__init__(selection, options.exclusion, options.dispatchers, options.permanent, companions)
        self.options = options
        self._verbs = Verbs(companions)
        self._activities = self._verbs.all()
        self._running = False

    @classmethod
    def install(cls, options: Options, config: WorkerConfig) -> None:
        """Adds the interceptors and the verbs to a worker that is being built."""
        if earlier := cls.of(config):
            options = earlier.options | options
            config["activities"] = earlier._hosts_own(config)
        hosting = cls(options, config["client"])
        config["interceptors"] = [*(it for it in config.get("interceptors", ()) if it is not earlier), hosting]
        if config.get("activities") and not config.get("workflows"):
            return  # The verbs are for workflows.
        if not config.get("activities") and config.get("no_remote_activities") is not True:
            # With only the verbs, it would take and fail the activities of another worker on its task queue.
            config["no_remote_activities"] = sdk.late_flag(lambda: not hosting._hosts_own(config))
        config["activities"] = [*config.get("activities", ()), *hosting._activities]

    @classmethod
    def of(cls, config: WorkerConfig) -> "Hosting | None":
        return next((it for it in config.get("interceptors", ()) if isinstance(it, cls)), None)

    async def run(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        """Runs the host worker, with Wallbreak's own workers beside it."""
        if self._running:
            await next(worker)
            return
        self._running = True
        config, connection, options = worker.config(active_config=True), self.companions.connection, self.options
        if registered := self._hosts_own(config):
            for pattern in self.selection.unmatched(registered):
                log().warning("no activity of this worker fits", supervise=pattern, task_queue=worker.task_queue)
        self._verbs.pinning = pinning = Pinning(config, registered)
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(
                    (workers.serving if options.serve else workers.undoing)(connection, options.inverses)
                )
                if pinned := pinning.worker():
                    await stack.enter_async_context(pinned)
            except Exception:
                # Leaving `async with worker` waits for a shutdown, and a worker that never ran never has one.
                await asyncio.gather(worker.shutdown(), next(worker), return_exceptions=True)
                raise
            try:
                await next(worker)
            finally:
                used = bool(self.companions.pool)
                await self.companions.close()
            if options.serve and used:
                await workers.flush(connection)

    def _hosts_own(self, config: WorkerConfig) -> list[Callable[..., Any]]:
        return [function for function in config.get("activities", ()) if function not in self._activities]
