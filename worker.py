"""Serves the release pipeline, with Wallbreak embedded. Given a version, it makes that release and then stops."""

import argparse
import asyncio
import logging
import signal
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker

import wallbreak
from activities import agents, repository, site
from activities.release import Release
from wallbreak import telemetry
from workflows.release import TASK_QUEUE, ReleaseWorkflow

INVERSES = {
    "untag": wallbreak.Inverse(repository.untag, happened=repository.was_tagged),
    "withdraw": wallbreak.Inverse(site.withdraw, happened=site.is_published),
}


def worker(client: Client, task_queue: str = TASK_QUEUE) -> Worker:
    options: dict[str, Any] = {**client.config(), "plugins": [PydanticAIPlugin()]}
    checked: list[Any] = [repository.find_commit, repository.create_tag, site.archive_is_published]
    return Worker(
        Client(**options),
        task_queue=task_queue,
        workflows=[ReleaseWorkflow],
        activities=[*checked, agents.writer, site.notes_cover_changes],
        plugins=[AgentPlugin(agents.packager), wallbreak.WallbreakPlugin(supervise=checked, inverses=INVERSES)],
        max_heartbeat_throttle_interval=timedelta(seconds=1),  # So that a halt reaches an agent within a second.
    )


async def serve(release: Release | None) -> None:
    if task := asyncio.current_task():
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    client = await wallbreak.connect()
    async with worker(client):
        print(f"Serving the task queue {TASK_QUEUE} on {client.service_client.config.target_host}", flush=True)
        if release is None:
            await asyncio.Future()
        else:
            outcome = await client.execute_workflow(
                ReleaseWorkflow.run,
                release,
                id=f"release-{Path(release.repo).name}-{release.version}",
                task_queue=TASK_QUEUE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,  # The same command again picks it up.
            )
            print(outcome)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", nargs="?", help="such as 1.2.0")
    parser.add_argument("--repo", type=Path, default=Path(), help="the repository to tag (default: this folder)")
    parser.add_argument("--site", type=Path, default=Path("site"), help="the folder to publish to (default: ./site)")
    given = parser.parse_args()
    release = (
        None if given.version is None else Release(str(given.repo.resolve()), given.version, str(given.site.resolve()))
    )
    telemetry.configure_logs()
    telemetry.configure_export()  # As the OTEL_* variables say.
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # A done check that fails is routine here.
    try:
        asyncio.run(serve(release))
    except asyncio.CancelledError:
        sys.exit(0 if release is None else "Interrupted. The same command takes the release up again.")
    except wallbreak.WallbreakError as error:
        sys.exit(str(error))
    except WorkflowFailureError as error:
        sys.exit(str(error.cause.__cause__ or error.cause))


if __name__ == "__main__":
    main()
