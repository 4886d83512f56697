"""The two inverses that Wallbreak ships, for one file and for an attempt: what each would do, and doing it."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from wallbreak.errors import WallbreakError
from wallbreak.protocol.messages import Inverted
from wallbreak.protocol.undo import FILE, TREE, Fate, FileAction, FileUndo, Footprint, LeftOut, UndoEntry, net
from wallbreak.protocol.wording import rollbacks
from wallbreak.snapshots.contents import shown
from wallbreak.snapshots.files import FileBackups, FileState, state_of
from wallbreak.snapshots.recording import FolderState, Recording, Stretch
from wallbreak.snapshots.restoring import Planner, UndoPlan
from wallbreak.snapshots.set_aside import SetAside
from wallbreak.snapshots.survey import parents
from wallbreak.snapshots.worktree import WorkTree


def is_here(home: Path, entry: UndoEntry) -> bool:
    """Whether this home has the entry's backup or snapshots, whatever the machine is called by now."""
    args: dict[str, Any] = entry.undo.args
    if entry.undo.inverse == FILE:
        return any(FileBackups(home).has(FileState(**args.get(side, {}))) for side in ("before", "after"))
    if entry.undo.inverse != TREE:
        return False
    tree = WorkTree(Path(args["folder"]), home)
    return (Recording(tree, args["recording"]).file if "recording" in args else tree.state).exists()


def preview(home: Path, entries: Iterable[UndoEntry]) -> list[UndoEntry]:
    """The entries, given in a rollback's order, each with what undoing it would do to the files as they are now.

    One whose files are on another machine keeps the footprint that was noted when it was made.
    """
    planners: dict[Path, Planner] = {}
    files: dict[str, FileState] = {}

    def footprint(entry: UndoEntry) -> Footprint | None:
        if entry.undo.inverse == FILE:
            path, before, after = _file_args(entry)
            now, files[str(path)] = files.get(str(path)) or state_of(path), before
            return _of_file(path, FileBackups(home).action(path, before, now if entry.forced else after or now, now))
        recording = _recording(home, entry)
        recording.close_as_found()
        planner = planners.setdefault(recording.tree.folder, Planner(recording.tree))
        found = footprint_of(recording.stretches, planner, force=entry.forced)
        warning = [rollbacks.will_ask(entry.summary, found)] if _asks_first(entry, recording, found) else []
        return found.but(stays=(*warning, *found.stays))

    previewed = []
    for entry in entries:
        try:
            previewed.append(entry.but(footprint=footprint(entry)) if is_here(home, entry) else _as_noted(entry))
        except (WallbreakError, OSError) as error:
            previewed.append(entry.but(footprint=Footprint(stays=(rollbacks.cannot_undo(str(error)),))))
    return previewed


def _as_noted(entry: UndoEntry) -> UndoEntry:
    if entry.undo.inverse != FILE or entry.footprint:
        return entry
    path, before, after = _file_args(entry)
    action = (
        FileAction.REMOVE if before.absent else FileAction.RECREATE if after and after.absent else FileAction.RESTORE
    )
    return entry.but(footprint=_of_file(path, action))


def invert(home: Path, entry: UndoEntry) -> Inverted:
    """Undoes the entry, unless what it did is unknown or a later change is in the way: a person is then asked."""
    assignment, _, name = (entry.rollback or entry.id).partition(":")
    aside = SetAside(home, assignment, name)
    result = (_invert_file if entry.undo.inverse == FILE else _invert_attempt)(home, entry, aside)
    if result.footprint and aside.used:
        return result.but(footprint=result.footprint.but(set_aside=str(aside.folder)))
    return result


def footprint_of(stretches: Sequence[Stretch], planner: Planner, *, force: bool = False) -> Footprint:
    return net(_footprint(planner.plan(stretch, force=force, written={})) for stretch in reversed(stretches))


def _invert_file(home: Path, entry: UndoEntry, aside: SetAside) -> Inverted:
    path, before, after = _file_args(entry)
    if entry.fate is Fate.UNKNOWN:
        if state_of(path).same_as(before):
            return Inverted(entry=entry.id, fate=Fate.VOID)
        return Inverted(entry=entry.id, fate=Fate.UNKNOWN, error=rollbacks.write_unseen(shown(str(path))))
    action = FileBackups(home).restore(path, before, after or before, aside, force=entry.forced)
    if action is FileAction.CONFLICT:
        return Inverted(entry=entry.id, fate=entry.fate, error=rollbacks.conflict([shown(str(path))]))
    return Inverted(entry=entry.id, fate=Fate.UNDONE, footprint=_of_file(path, action))


def _invert_attempt(home: Path, entry: UndoEntry, aside: SetAside) -> Inverted:
    recording = _recording(home, entry)
    if entry.fate is Fate.UNKNOWN or recording.open:
        recording.close_as_found()
        recording.save()  # A person's yes then covers the changes that they were shown, and no later ones.
    stretches, planner = recording.stretches, Planner(recording.tree)
    # An earlier try may have crashed midway.
    progress = aside.progress(recording.name) or {"left": len(stretches)}
    plans = {
        index: planner.plan(stretches[index], force=entry.forced, written=aside.written(f"{recording.name}/{index}"))
        for index in reversed(range(progress["left"]))
    }
    footprint = net(map(_footprint, plans.values()))
    if entry.fate is Fate.UNKNOWN and not stretches:
        return Inverted(entry=entry.id, fate=Fate.VOID)
    if _asks_first(entry, recording, footprint):
        return Inverted(entry=entry.id, fate=Fate.UNKNOWN, error=rollbacks.end_unseen(footprint), footprint=footprint)
    if conflicts := [file.path for file in footprint.files if file.action is FileAction.CONFLICT]:
        return Inverted(entry=entry.id, fate=entry.fate, error=rollbacks.conflict(conflicts), footprint=footprint)
    if stretches and not any(stretch.before for stretch in stretches):
        return Inverted(entry=entry.id, fate=Fate.SKIPPED, footprint=footprint)
    report = progress.get("report") or footprint.model_dump(mode="json")
    for index, plan in plans.items():
        aside.save_progress(recording.name, {"left": index + 1, "report": report})
        plan.carry_out(recording.tree, aside, f"{recording.name}/{index}")
    aside.save_progress(recording.name, {"left": 0, "report": report})
    return Inverted(entry=entry.id, fate=Fate.UNDONE, footprint=Footprint.model_validate(report))


def _asks_first(entry: UndoEntry, recording: Recording, footprint: Footprint) -> bool:
    unseen = any(stretch.uncertain for stretch in recording.stretches)
    return entry.fate is not Fate.HAPPENED and unseen and bool(footprint.files)


def close_as_found(home: Path, entry: UndoEntry) -> Footprint:
    """Ends the record of an attempt whose launcher was killed, so that it takes in no later change."""
    recording = _recording(home, entry)
    recording.close_as_found()
    recording.save()
    return footprint_of(recording.stretches, Planner(recording.tree))


def _recording(home: Path, entry: UndoEntry) -> Recording:
    args: dict[str, Any] = entry.undo.args
    tree = WorkTree(Path(args["folder"]), home)
    name = args.get("recording") or f"{args['before']}-{int(entry.at)}"
    if "recording" in args or Recording(tree, name).file.exists():
        return Recording.load(tree, name)
    # An entry of 0.1.0 has only its snapshots. A file that looks new but is older than the attempt was left out then.
    after = args.get("after") or FolderState.take(tree, args["before"]).tree
    added = [edit.path for edit in tree.edits(args["before"], after) if edit.before is None]
    stretch = Stretch(
        before=args["before"],
        after=after,
        unseen=[path for path in added if _is_older(tree.folder / path, entry.at - 1)],
        folders_made=[*{parent for path in added for parent in parents(path)}],
        uncertain=entry.fate is not Fate.HAPPENED,
    )
    return Recording(tree, name, [] if stretch.empty else [stretch])


def _is_older(file: Path, time: float) -> bool:
    return file.exists() and file.lstat().st_mtime < time


def _footprint(plan: UndoPlan) -> Footprint:
    stretch, moves = plan.stretch, plan.moves
    stays = (*stretch.stays, *plan.stays, *itertools.starmap(rollbacks.restashed, stretch.unstashed.items()))
    left_out = stretch.left_out | {"uncompared": ["", *stretch.uncompared]}
    return Footprint(
        files=tuple(
            FileUndo(path=shown(path), action=action, to=shown(moves.get(path, "")))
            for path, action in plan.actions.items()
        ),
        stays=tuple(map(shown, stays)),
        left_out=LeftOut(**{kind: tuple(map(shown, paths)) for kind, paths in left_out.items()}),
    )


def _file_args(entry: UndoEntry) -> tuple[Path, FileState, FileState | None]:
    args: dict[str, Any] = entry.undo.args
    return Path(args["path"]), FileState(**args["before"]), FileState(**args["after"]) if "after" in args else None


def _of_file(path: Path, action: FileAction | None) -> Footprint:
    return Footprint(files=(FileUndo(path=shown(str(path)), action=action),) if action else ())
