"""What a person is told about a rollback: before it, when it stops, and after it."""

from collections.abc import Sequence

from wallbreak.protocol.undo import FileAction, Footprint, Rollback, UndoEntry, net

UNSETTLED = "its call has not reported back, and may still be running"
OUTCOME_UNKNOWN = "what its call did is unknown"
STAGED = "What was staged in git's index stays staged."

_ACTIONS = {
    FileAction.RESTORE: "restore {path}",
    FileAction.REMOVE: "remove {path}",
    FileAction.RECREATE: "recreate {path}",
    FileAction.MERGE: "restore {path}, keeping a later change to it",
    FileAction.MOVE_BACK: "move {path} back to {to}",
    FileAction.CONFLICT: "ask about {path}, where a later change is in the way",
}


def file_lines(footprint: Footprint) -> list[str]:
    more = [f"and {footprint.unlisted:,} more files"] if footprint.unlisted else []
    return [_ACTIONS[file.action].format(path=file.path, to=file.to) for file in footprint.files] + more


def lines(footprint: Footprint | None) -> list[str]:
    """One for each file, and one for each thing that stays."""
    return [*file_lines(footprint), *stays(footprint)] if footprint else []


def stays(it: Footprint | Rollback) -> list[str]:
    """A sentence for each kind of thing that is not taken back."""
    kinds = {"were deleted": it.left_out.deleted, "were changed": it.left_out.changed, "are new": it.left_out.created}
    said = [
        f"Ignored or very large files that {what} stay so: {_some(paths)}." for what, paths in kinds.items() if paths
    ]
    places = [f"{folder}/" if folder else "anything outside the run's folder" for folder in it.left_out.uncompared]
    return [*it.stays, *said, *([f"Not compared: {_some(places)}."] if places else [])]


def summed(newest_first: Sequence[UndoEntry]) -> list[str]:
    """The lines of several entries together: each file once, with its net change, and each caveat once."""
    return lines(net(entry.footprint for entry in newest_first))


def stalled(job: Rollback, entry: UndoEntry, why: str, left: Sequence[str]) -> str:
    return (
        f"The rollback stopped at {entry.summary}: {why.rstrip('.')}.\n"
        f"Undone: {_few(job.undone)}. Left, newest first: {_few(left)}.\n"
        "Retry it, undo it anyway, or skip it?"
    )


def report(job: Rollback) -> str:
    """It claims nothing about what no inverse has looked at."""
    said = [f"Undone: {_few(job.undone)}."]
    said += [f"Not undone: {_few(job.skipped)}."] if job.skipped else []
    said += stays(job)
    if job.set_aside:
        command = f"wallbreak rollback {job.id.partition(':')[0]} --bring-back"
        said.append(f"What it removed or overwrote is in {job.set_aside}, and `{command}` puts it back.")
    return "\n".join(said)


def end_unseen(footprint: Footprint) -> str:
    return (
        "its launcher was killed, so some of the changes since may be someone else's, and a retry cannot tell. "
        f"Undoing it (--undo) sets each file aside first, and would {_few(file_lines(footprint))}"
    )


def will_ask(summary: str, footprint: Footprint) -> str:
    paths = _some([file.path for file in footprint.files])
    return (
        f"If the launcher of {summary} was killed, you are asked first, since these may be your own changes: {paths}."
    )


def lost_ignored(what: str) -> str:
    return f"{what} by the agent; no rollback can restore what git ignores"


def write_unseen(path: str) -> str:
    return f"{path} has changed, but the write never reported back. Undoing it sets the file aside first"


def conflict(paths: Sequence[str]) -> str:
    return (
        f"later changes are in the way in {_few(paths, ', ')}, so none of it was undone. "
        "Undoing it anyway sets those files aside first"
    )


def cannot_undo(why: str) -> str:
    return f"It cannot be undone: {why}"


def not_recorded(why: str) -> str:
    return f"Changes stay, because no snapshot could be taken: {why}"


def partly_recorded(why: str) -> str:
    return f"New files stay, because they were not snapshotted: {why}"


def not_moved_back(path: str, origin: str) -> str:
    return f"{path} stays where it is. It was {origin}, and that place is taken."


def ref_moved(name: str, before: str, after: str) -> str:
    name = name.removeprefix("refs/heads/").removeprefix("refs/")
    if before and after:
        return f"Commits stay: {name} moved from {before[:10]} to {after[:10]}."
    return f"Commits stay: {name} is new, at {after[:10]}." if after else f"{name} stays deleted. It was {before[:10]}."


def stashed(message: str) -> str:
    return f'The new stash "{message}" stays.'


def restashed(commit: str, message: str) -> str:
    return f'The stash "{message}" ({commit[:10]}), which was popped or dropped, goes back on the list.'


def _some(items: Sequence[str]) -> str:
    """For a list that may have been cut already, so that its length says nothing."""
    return ", ".join(items[:10]) + (" and others" if items[10:] else "")


def _few(items: Sequence[str], separator: str = "; ") -> str:
    more = f" and {len(items) - 20:,} more" if len(items) > 20 else ""
    return (separator.join(items[:20]) or "nothing") + more
