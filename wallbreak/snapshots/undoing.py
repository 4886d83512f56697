"""The two inverses that Wallbreak ships, for one file and for an attempt: what each would do, and doing it."""

from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from wallbreak.errors import WallbreakError
from wallbreak.protocol.messages import Inverted
from wallbreak.protocol.undo import FILE, TREE, Action, Fate, FileUndo, Footprint, LeftOut, UndoEntry
from wallbreak.protocol.wording import rollbacks
from wallbreak.snapshots.files import FileBackups, FileState, state_of
from wallbreak.snapshots.recording import Moment, Recording, Stretch
from wallbreak.snapshots.restoring import Plan, Planner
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
        return footprint_of(recording.stretches, planner, force=entry.forced)

    previewed = []
    for entry in entries:
        try:
            previewed.append(entry.but(footprint=footprint(entry)) if is_here(home, entry) else entry)
        except (WallbreakError, OSError) as error:
            previewed.append(entry.but(footprint=Footprint(stays=(rollbacks.cannot_undo(str(error)),))))
    return previewed


def invert(home: Path, entry: UndoEntry) -> Inverted:
    """Undoes the entry, unless what it did is unknown or a later change is in the way: a person is then asked."""
    assignment, _, name = (entry.rollback or entry.id).partition(":")
    aside = SetAside(home, assignment, name)
    result = (_invert_file if entry.undo.inverse == FILE else _invert_attempt)(home, entry, aside)
    if result.footprint and aside.used:
        return result.but(footprint=result.footprint.but(set_aside=str(aside.folder)))
    return result


def footprint_of(stretches: Sequence[Stretch], planner: Planner, *, force: bool = False) -> Footprint:
    return _net([planner.plan(stretch, force=force, written={}) for stretch in reversed(stretches)])


def _invert_file(home: Path, entry: UndoEntry, aside: SetAside) -> Inverted:
    path, before, after = _file_args(entry)
    if entry.fate is Fate.UNKNOWN:
        if state_of(path).same_as(before):
            return Inverted(entry=entry.id, fate=Fate.VOID)
        return Inverted(entry=entry.id, fate=Fate.UNKNOWN, error=rollbacks.write_unseen(_shown(str(path))))
    action = FileBackups(home).restore(path, before, after or before, aside, force=entry.forced)
    if action is Action.CONFLICT:
        return Inverted(entry=entry.id, fate=entry.fate, error=rollbacks.conflict([_shown(str(path))]))
    return Inverted(entry=entry.id, fate=Fate.UNDONE, footprint=_of_file(path, action))


def _invert_attempt(home: Path, entry: UndoEntry, aside: SetAside) -> Inverted:
    recording = _recording(home, entry)
    tree, stretches = recording.tree, recording.stretches
    if entry.fate is Fate.UNKNOWN or recording.open:
        recording.close_as_found()
        recording.save()  # A person's yes then covers the changes that they were shown, and no later ones.

    def plan(planner: Planner, index: int) -> Plan:
        written = aside.written(f"{recording.name}/{index}")
        return planner.plan(stretches[index], force=entry.forced, written=written)

    planner, newest_first = Planner(tree), range(len(stretches))[::-1]
    plans = [plan(planner, index) for index in newest_first]
    footprint = Footprint.model_validate(recording.report) if recording.report else _net(plans)
    if entry.fate is Fate.UNKNOWN and not (stretches or recording.report):
        return Inverted(entry=entry.id, fate=Fate.VOID)
    if entry.fate is Fate.UNKNOWN and footprint.files and any(stretch.uncertain for stretch in stretches):
        return Inverted(entry=entry.id, fate=Fate.UNKNOWN, error=rollbacks.end_unseen(footprint), footprint=footprint)
    if conflicts := [file.path for file in _net(plans).files if file.action is Action.CONFLICT]:
        return Inverted(entry=entry.id, fate=entry.fate, error=rollbacks.conflict(conflicts), footprint=_net(plans))
    if stretches and not any(stretch.before for stretch in stretches):
        return Inverted(entry=entry.id, fate=Fate.SKIPPED, footprint=footprint)
    recording.report = footprint.model_dump(mode="json")
    recording.save()
    for index, planned in zip(newest_first, plans, strict=True):
        planned.carry_out(tree, aside, f"{recording.name}/{index}")
        stretches.pop()
        recording.save()
    return Inverted(entry=entry.id, fate=Fate.UNDONE, footprint=footprint)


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
    after = args.get("after") or Moment.take(tree, args["before"]).tree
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


def _net(plans: Sequence[Plan]) -> Footprint:
    """The sum of plans that are carried out one after the other."""
    files: dict[str, FileUndo] = {}
    for plan in plans:
        for path, action in plan.actions.items():
            earlier = files.pop(path).action if path in files else None
            if net := _NET.get((earlier, action), earlier if earlier is Action.CONFLICT else action):
                files[path] = FileUndo(path=_shown(path), action=net, to=_shown(plan.moves.get(path, "")))
    stays = [sentence for plan in reversed(plans) for sentence in (*plan.stretch.stays, *plan.stays)]
    stays += [rollbacks.restashed(message) for plan in plans for message in plan.stretch.unstashed.values()]
    return Footprint(
        files=tuple(files[path] for path in sorted(files)),
        stays=tuple(map(_shown, dict.fromkeys(stays))),
        left_out=reduce(LeftOut.then, (_left_out(plan.stretch) for plan in reversed(plans)), LeftOut()),
    )


def _left_out(stretch: Stretch) -> LeftOut:
    kinds = stretch.left_out | {"uncompared": ["", *stretch.uncompared]}
    return LeftOut(**{kind: tuple(map(_shown, paths)) for kind, paths in kinds.items()})


_NET: dict[tuple[Action | None, Action], Action | None] = {
    (Action.RECREATE, Action.REMOVE): None,
    (Action.RECREATE, Action.RESTORE): Action.RECREATE,
    (Action.REMOVE, Action.RECREATE): Action.RESTORE,
    (Action.MERGE, Action.RESTORE): Action.MERGE,
}
"""Two actions on one file, where together they are not simply the second."""


def _file_args(entry: UndoEntry) -> tuple[Path, FileState, FileState | None]:
    args: dict[str, Any] = entry.undo.args
    return Path(args["path"]), FileState(**args["before"]), FileState(**args["after"]) if "after" in args else None


def _of_file(path: Path, action: Action | None) -> Footprint:
    return Footprint(files=(FileUndo(path=_shown(str(path)), action=action),) if action else ())


def _shown(text: str) -> str:
    """A name on disk need not be valid UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="replace")
