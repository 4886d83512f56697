"""The Temporal plugin. It only wires parts together."""

from collections.abc import Awaitable, Callable

from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker

from wallbreak import settings as configuration
from wallbreak.activities import workers
from wallbreak.activities.inverses import Inverses
from wallbreak.edge.connection import Connection
from wallbreak.settings import Settings


class WallbreakPlugin(SimplePlugin):
    """Serves Wallbreak's workflows and activities, from a second worker on the host worker's client.

    `inverses` maps names to the functions that a rollback may run here. `serve=False` leaves the serving to others.
    """

    def __init__(
        self, *, inverses: Inverses | None = None, serve: bool = True, settings: Settings | None = None
    ) -> None:
        super().__init__("wallbreak.WallbreakPlugin")
        self._inverses = inverses or {}
        self._serve = serve
        self._settings = settings or configuration.load()

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        connection = Connection(self._settings, _without_plugins(worker.client))
        async with (workers.serving if self._serve else workers.undoing)(connection, self._inverses):
            await next(worker)

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        config["workflows"] = [*config.get("workflows", ()), *workers.WORKFLOWS]
        return super().configure_replayer(config)


def _without_plugins(client: Client) -> Client:
    """A worker runs its client's plugins, this one included. Their converter and interceptors are kept."""
    config = client.config(active_config=True)
    config["plugins"] = []
    return Client(**config)
