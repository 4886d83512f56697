"""Releases a Git repository: tags it, then has one agent publish its archive while another publishes its notes."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from wallbreak import Status, Stuck, Undo
from wallbreak import workflow as wb

TASK_QUEUE = "releases"


@dataclass(frozen=True)
class Release:
    repo: str
    version: str
    site: str
    """The folder that is published. It gets packages/CHANNEL/ and notes/."""

    @property
    def tag(self) -> str:
        return f"v{self.version}"


@workflow.defn
class ReleaseWorkflow:
    @workflow.run
    async def run(self, release: Release) -> str:
        commit = await _with_help("find_commit", release)
        async with wb.undoable(
            "tag", Undo(inverse="untag", args={"repo": release.repo, "tag": release.tag, "commit": commit})
        ):
            await _with_help("create_tag", release, commit)

        ours = wb.assignment_id()
        package, notes = f"{ours}.package", f"{ours}.notes"
        ended = await asyncio.gather(
            wb.run_assignment(
                f"Publish the source archive of {release.tag} to the channel that fits its version.",
                wb.bind("packager", release, heartbeat_timeout=10),
                done=[wb.bind("archive_is_published", release)],
                id=package,
                partners=[notes],
                lane="packaging",
            ),
            wb.run_assignment(
                f"Publish release notes for {release.tag} that cover every change and give its commit id.",
                wb.bind("writer", release, heartbeat_timeout=10),
                done=[wb.bind("notes_cover_changes", release)],
                id=notes,
                partners=[package],
                lane="docs",
            ),
        )
        if unfinished := [it for it in ended if it.state is not Status.DONE]:
            why = "; ".join(f"{it.id} is {it.state}: {it.reason}" for it in unfinished)
            for id in (notes, package, ours):
                await workflow.execute_activity(
                    "roll_back", args=[id, why], start_to_close_timeout=timedelta(minutes=1)
                )
            raise ApplicationError(f"{release.tag} was rolled back. {why}", type="ReleaseRolledBack")
        return f"Released {release.tag} ({commit[:7]}) to {release.site}"


async def _with_help(name: str, *args: Any) -> Any:
    """Runs an activity under Temporal's endless retries. If Wallbreak stops those, a person is asked."""
    while True:
        try:
            return await workflow.execute_activity(name, args=args, start_to_close_timeout=timedelta(minutes=1))
        except ActivityError as error:
            if wb.wall_of(error) is None:
                raise
            await wb.stuck(Stuck(need_person=True, question=f"what {name} needs in order to work"))
            resumed = await wb.wait()
            if resumed and resumed.state.ended:
                raise
