"""Releases a Git repository: tags it, has one agent publish its archive, and has another publish its notes."""

from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from wallbreak import Status, Stuck, Undo
from wallbreak import workflow as wb

with workflow.unsafe.imports_passed_through():
    from activities.agents import packager
    from activities.release import Release

TASK_QUEUE = "releases"


@workflow.defn
class ReleaseWorkflow:
    @workflow.run
    async def run(self, release: Release) -> str:
        commit = await _with_help("find_commit", release)
        async with wb.undoable(
            "tag", Undo(inverse="untag", args={"repo": release.repo, "tag": release.tag, "commit": commit})
        ):
            await _with_help("create_tag", release, commit)

        # The usual way: the agent's loop runs here, and each call of its model and its tools is an activity.
        goal = f"Publish the source archive of {release.tag} to the channel that fits its version."
        said = (await packager.run(goal, deps=release)).output
        if not await _with_help("archive_is_published", release):
            raise await _rolled_back(release, f"The archive is not published. The packager said: {said}")

        # For an agent that runs inside one activity: Wallbreak repeats it until a check passes.
        notes = await wb.run_assignment(
            f"Publish release notes for {release.tag} that cover every change and give its commit id.",
            wb.bind("writer", release, heartbeat_timeout=10),
            done=[wb.bind("notes_cover_changes", release)],
            id=f"{wb.assignment_id()}.notes",
            lane="docs",
        )
        if notes.state is not Status.DONE:
            await wb.rollback(notes.reason, id=notes.id)
            raise await _rolled_back(release, f"{notes.id} is {notes.state}: {notes.reason}")
        return f"Released {release.tag} ({commit[:7]}) to {release.site}\n{wb.receipt()}".strip()


async def _rolled_back(release: Release, why: str) -> ApplicationError:
    await wb.rollback(why)
    return ApplicationError(f"{release.tag} was rolled back. {why}", type="ReleaseRolledBack")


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
