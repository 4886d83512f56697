"""What a driven attempt did to its folder, kept under the home so that it outlives the launcher.

An attempt is recorded as stretches: the times in which its agent or its done checks ran. Whatever changes between two
stretches, as during a pause, is someone else's work, and no rollback takes it back.
"""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from wallbreak.errors import UnknownId
from wallbreak.local.disk import private_folder, write_file
from wallbreak.protocol.wording import rollbacks
from wallbreak.snapshots import survey
from wallbreak.snapshots.contents import LINK, Content, ContentChange
from wallbreak.snapshots.listing import CACHES, TooLarge
from wallbreak.snapshots.survey import Survey, parents
from wallbreak.snapshots.worktree import WorkTree

FOLDER = "recordings"


@dataclass
class FolderState:
    tree: str = ""
    """The snapshot. Empty if none could be taken."""
    survey: Survey = field(default_factory=Survey)
    problem: str = ""
    """Why there is no snapshot, or why it holds only the files that the one before it had."""

    @classmethod
    def take(cls, tree: WorkTree, earlier: str = "") -> Self:
        """The files of the `earlier` snapshot stay in this one, even if they are ignored by now."""
        problem = ""
        try:
            files = tree.files()
        except TooLarge as error:
            if not earlier:
                raise
            files, problem = set(), str(error)
        files |= tree.files_left(earlier) if earlier else set()
        return cls(tree.snapshot(files), survey.take(tree.folder, files, tree.own_paths, tree.repository()), problem)


@dataclass
class Stretch:
    """The difference between two moments."""

    before: str = ""
    after: str = ""
    unseen: list[str] = field(default_factory=list)
    """Files that look new, but were there before and left out."""
    moved: dict[str, str] = field(default_factory=dict)
    """Left-out files and folders that were renamed: where each is, and where it was."""
    modes: dict[str, list[int]] = field(default_factory=dict)
    """The permissions before and after, of files for which they matter. Zero stands for those that git keeps."""
    folders_made: list[str] = field(default_factory=list)
    folders_removed: dict[str, int] = field(default_factory=dict)
    unstashed: dict[str, str] = field(default_factory=dict)
    stays: list[str] = field(default_factory=list)
    """A sentence for each change that cannot be undone."""
    left_out: dict[str, list[str]] = field(default_factory=dict)
    """The left-out paths that were "created", "changed" or "deleted"."""
    uncompared: list[str] = field(default_factory=list)
    uncertain: bool = False
    """Its end was not seen, so it may hold someone else's changes."""

    @classmethod
    def between(cls, tree: WorkTree, start: FolderState, end: FolderState) -> Self:
        if not (start.tree and end.tree):
            return cls(stays=[rollbacks.not_recorded((end if start.tree else start).problem)])
        problem = end.problem or start.problem
        stays = [rollbacks.partly_recorded(problem)] if problem else []
        old, new, changed = start.survey, end.survey, tree.changed(start.tree, end.tree)
        gone = [path for path, stamp in old.left_out.items() if stamp != new.left_out.get(path)]
        moved = _moved(tree.folder, old, new, gone, changed)
        unopened = set(old.unopened)
        with_modes = {*changed, *(path for path, _ in old.modes.items() ^ new.modes.items())}
        uncompared = (Path(path).name if Path(path).name in CACHES else path for path in new.unopened if path != ".git")
        return cls(
            before=start.tree,
            after=end.tree,
            unseen=[path for path in changed if path in old.left_out or not unopened.isdisjoint(parents(path))],
            moved=moved,
            modes={
                path: [old.modes.get(path, 0), new.modes.get(path, 0)]
                for path in with_modes
                if path in old.modes or path in new.modes
            },
            folders_made=[path for path in new.folders.keys() - old.folders if unopened.isdisjoint(parents(path))],
            folders_removed={
                path: old.folders[path]
                for path in old.folders.keys() - new.folders - old.substance()
                if not (tree.folder / path).is_dir()
            },
            unstashed={commit: message for commit, message in old.stash.items() if commit not in new.stash},
            stays=[*stays, *_repository_changes(old, new)],
            left_out=_left_out_changes(tree.folder, old, new, gone, moved),
            uncompared=sorted(set(uncompared)),
        )

    @property
    def empty(self) -> bool:
        others = (self.moved, self.modes, self.folders_removed, self.unstashed, self.stays, self.left_out)
        made = [path for path in self.folders_made if Path(path).name not in CACHES]
        return self.before == self.after and not made and not any(others)

    def edits(self, tree: WorkTree) -> list[ContentChange]:
        """Its changes to files, but for those that are unseen or only moved."""
        unseen = set(self.unseen)
        found = {edit.path: edit for edit in tree.edits(self.before, self.after)} if self.before else {}
        edits = []
        for path in sorted((found.keys() | self.modes) - unseen):
            modes = self.modes.get(path, [0, 0])
            # A change of permissions alone. The bytes are the same on both sides, so they do not matter.
            plain = Content(survey.USUAL_MODES[bool(max(modes) & 0o100)], b"")
            _, *sides = found.get(path, ContentChange(path, plain, plain))
            before, after = (
                side._replace(mode=mode) if side and mode and side.mode != LINK else side
                for side, mode in zip(sides, modes, strict=True)
            )
            if not self.moved.keys().isdisjoint([path, *parents(path)]):
                after = None
            if before != after:
                edits.append(ContentChange(path, before, after))
        return edits


@dataclass
class Recording:
    """The stretches of one attempt, oldest first."""

    tree: WorkTree
    name: str
    stretches: list[Stretch] = field(default_factory=list)
    open: FolderState | None = None
    """The start of the stretch in which the agent is running."""

    @classmethod
    def load(cls, tree: WorkTree, name: str) -> Self:
        try:
            saved = json.loads(cls(tree, name).file.read_bytes())
        except FileNotFoundError:
            raise UnknownId(
                f"{tree.home} has no record of what this attempt changed in {tree.folder}. If it was made on another "
                "machine or with another WALLBREAK_HOME, retry there. If it was pruned, or the disk was too full to "
                "save it, the attempt can only be skipped."
            ) from None
        start = saved["open"] and FolderState(**saved["open"] | {"survey": Survey(**saved["open"]["survey"])})
        return cls(tree, name, [Stretch(**stretch) for stretch in saved["stretches"]], start)

    @property
    def file(self) -> Path:
        return self.tree.state / FOLDER / f"{re.sub(r'[^0-9a-z-]', '', self.name)}.json"

    def save(self) -> None:
        """Also gives each snapshot a ref, which keeps it from `git gc`."""
        trees = {end for stretch in self.stretches for end in (stretch.before, stretch.after)}
        stashes = {commit for stretch in self.stretches for commit in stretch.unstashed}
        if self.open:
            trees, stashes = trees | {self.open.tree}, stashes | set(self.open.survey.stash)
        if trees := trees - {""}:
            self.tree.keep(self.name, trees, stashes)
        saved = {
            "folder": str(self.tree.folder),
            "stretches": list(map(asdict, self.stretches)),
            "open": self.open and vars(self.open) | {"survey": vars(self.open.survey)},
        }
        private_folder(self.tree.home, *self.file.parent.relative_to(self.tree.home).parts)
        write_file(self.file, json.dumps(saved).encode(), 0o600)

    def close_as_found(self) -> None:
        """Ends the stretch that a killed launcher left open, with the folder as it is now."""
        if self.open:
            stretch = Stretch.between(self.tree, self.open, FolderState.take(self.tree, self.open.tree))
            stretch.uncertain, self.open = True, None
            self.stretches += [] if stretch.empty else [stretch]


def _moved(folder: Path, old: Survey, new: Survey, gone: Sequence[str], changed: Sequence[str]) -> dict[str, str]:
    """A rename keeps the inode, the size and the time of the last write. A new file that reuses an inode does not."""
    origins = {old.left_out[path]: path for path in gone}
    moved: dict[str, str] = {}
    candidates = {*changed, *(new.folders.keys() - old.folders), *(new.left_out.keys() - old.left_out)}
    for path in sorted(candidates) if origins else ():
        origin = origins.get(survey.stamp(folder / path))
        if origin and origin != path and moved.keys().isdisjoint(parents(path)):
            moved[path] = origin
    return moved


def _left_out_changes(
    folder: Path, old: Survey, new: Survey, gone: Sequence[str], moved: dict[str, str]
) -> dict[str, list[str]]:
    def named(paths: Collection[str]) -> list[str]:
        """A folder stands for all that is in it."""
        covering = {*paths, *moved, *moved.values(), *old.unopened, *new.unopened}
        outermost = (path for path in paths if covering.isdisjoint(parents(path)))
        return sorted({path for path in outermost if Path(path).name not in CACHES} - {*moved, *moved.values()})

    stamps = {path: survey.stamp(folder / path) for path in old.substance().intersection(gone)}
    kinds = {
        "created": new.substance() - old.left_out.keys() - old.folders.keys(),
        "changed": {path for path in stamps.keys() - old.folders if stamps[path] not in ("", old.left_out[path])},
        "deleted": {path for path, stamp in stamps.items() if not stamp},
    }
    return {kind: found for kind, paths in kinds.items() if (found := named(paths))}


def _repository_changes(old: Survey, new: Survey) -> list[str]:
    if not (old.refs and new.refs):
        return []
    names = sorted({name for name, _ in old.refs.items() ^ new.refs.items()} - {survey.INDEX})
    # HEAD sorts first, so a branch that moved with it takes its place.
    moves = {(old.refs.get(name, ""), new.refs.get(name, "")): name for name in names[:6]}
    said = [rollbacks.ref_moved(name, *move) for move, name in moves.items()]
    if "HEAD" not in names and old.refs[survey.INDEX] != new.refs[survey.INDEX]:
        said.append(rollbacks.STAGED)
    return said + [rollbacks.stashed(message) for commit, message in new.stash.items() if commit not in old.stash]
