"""The Temporal plugin. It only wires parts together."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from wallbreak.activities.inverses import Inverses
from wallbreak.embedded.calls import Dispatcher, Dispatchers
from wallbreak.embedded.failures import ErrorKind
from wallbreak.embedded.hosting import Hosting, Options
from wallbreak.embedded.selection import Selection, Selector
from wallbreak.embedded.workflow_interceptor import WorkflowWatcher
from wallbreak.protocol.policy import Policy
from wallbreak.settings import Settings
from wallbreak.worker import workers


class WallbreakPlugin(SimplePlugin):
    """Supervises a worker's activities, and serves Wallbreak's task queue from a second worker on the same client.

    Give it to a `Worker`, or to the `Client` for all of its workers. The tools of a supervised model need no mention.
    For the calls of workflow code, `supervise` and `exclude` take activities, their names, glob patterns, and
    predicates on `activity.Info`. `dispatchers` says where an activity that runs many tools has the name and the
    arguments, as in `{run_tool: ("name", "args")}`. `permanent` names further errors that no retry can mend.

    `policy` can be a dictionary of the fields that differ from the settings. `priors` are files that `stuck` must
    quote. `inverses` maps names to the functions that a rollback may run here. `serve=False` leaves the serving to
    others.
    """

    def __init__(
        self,
        supervise: Selector | Iterable[Selector] = (),
        *,
        exclude: Selector | Iterable[Selector] = (),
        dispatchers: Mapping[Any, Dispatcher] | None = None,
        permanent: Sequence[ErrorKind] = (),
        policy: Policy | dict[str, Any] | None = None,
        priors: Sequence[Path | str] = (),
        inverses: Inverses | None = None,
        serve: bool = True,
        settings: Settings | None = None,
    ) -> None:
        super().__init__("wallbreak.WallbreakPlugin", workflow_runner=_passing_through)
        chosen = Selection(supervise), Selection(exclude), Dispatchers(dispatchers or {})
        self._options = Options(*chosen, permanent, policy, priors, inverses or {}, serve, settings)

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        Hosting.install(self._options, config)
        return super().configure_worker(config)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        hosting = Hosting.of(worker.config(active_config=True))
        await (hosting.run(worker, next) if hosting else next(worker))

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        config["workflows"] = list(dict.fromkeys([*config.get("workflows", ()), *workers.WORKFLOWS]))
        config["interceptors"] = [*config.get("interceptors", ()), WorkflowWatcher()]
        return super().configure_replayer(config)


def _passing_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """Spares the sandbox from importing Wallbreak again for every run."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return dataclasses.replace(runner, restrictions=runner.restrictions.with_passthrough_modules("wallbreak"))
