"""Records what a launcher's commands do to the folder, and leaves out what happens while they are frozen."""

import threading
import uuid
from collections.abc import Iterator
from enum import Enum, auto
from itertools import pairwise

from wallbreak.activities.faults import Faults
from wallbreak.detect.changes.excerpts import excerpt
from wallbreak.detect.redact import clip
from wallbreak.protocol.findings import Remark, RemarkKind
from wallbreak.protocol.steps import Change
from wallbreak.protocol.undo import Footprint, LeftOut
from wallbreak.protocol.wording import rollbacks
from wallbreak.snapshots import contents, undoing
from wallbreak.snapshots.contents import shown
from wallbreak.snapshots.listing import TooLarge
from wallbreak.snapshots.recording import FolderState, Recording, Stretch
from wallbreak.snapshots.restoring import Planner
from wallbreak.snapshots.worktree import WorkTree


class Underway(Enum):
    NOTHING = auto()
    AGENT = auto()
    CHECKS = auto()


class Recorder:
    """An attempt's recording takes in the done checks after it, and those before it that belong to no other attempt.

    Every method blocks. A failure to record goes to `faults` and into the recording, and stops nothing.
    """

    def __init__(self, tree: WorkTree, faults: Faults) -> None:
        self.recording = Recording(tree, uuid.uuid4().hex[:16])
        self._tree, self._faults = tree, faults
        self._lock = threading.Lock()
        self._round = 0
        self._has_attempt = False
        self._earlier = 0
        """How many of the recording's stretches are from earlier rounds."""
        self._running, self._frozen = Underway.NOTHING, False
        self._start: FolderState | None = None
        self._was_frozen = False
        self._left_out = LeftOut()
        self._of_checks: set[str] = set()
        """Left-out files and top folders that the done checks write, such as reports of coverage."""
        self._snapshots: list[tuple[str, bool]] = []
        """Oldest first, each with whether the commands had been frozen since the one before it."""

    def run(self, round: int, running: Underway) -> str:
        """Notes what is about to run, or that nothing is. Returns the latest snapshot."""
        with self._lock:
            if round != self._round:
                self._turn(Underway.NOTHING, frozen=self._frozen)
                if self._has_attempt:
                    self.recording = Recording(self._tree, uuid.uuid4().hex[:16])
                self._round, self._has_attempt = round, False
                self._earlier = len(self.recording.stretches)
            self._turn(running, frozen=self._frozen)
            return self._latest

    def freeze(self, frozen: bool) -> None:
        """Call it after the commands have been frozen, and before they are thawed."""
        with self._lock:
            self._turn(self._running, frozen=frozen)

    def admit(self) -> None:
        """Gives the recording to this round's attempt, and keeps it on disk from now on."""
        with self._lock:
            self._has_attempt = True
            self._save()

    def footprint(self) -> Footprint:
        """What undoing the recording would do."""
        with self._lock:
            return undoing.footprint_of(self.recording.stretches, Planner(self._tree))

    def files_changed(self) -> list[str]:
        """The files that this round has changed so far."""
        with self._lock:
            stretches = (stretch for stretch in self.recording.stretches[self._earlier :] if stretch.before)
            return sorted({path for one in stretches for path in self._tree.changed(one.before, one.after)})

    def diff(self) -> str:
        """A few lines of what this round has changed so far."""
        with self._lock:
            stretches = (stretch for stretch in self.recording.stretches[self._earlier :] if stretch.before)
            return excerpt(change for one in stretches for change in self._tree.changes(one.before, one.after))

    def losses(self) -> list[Remark]:
        """The ignored files that were there before the run, and that the agent has deleted or changed."""
        kinds = {"deleted": self._left_out.deleted, "changed": self._left_out.changed}
        return [
            Remark(kind=RemarkKind.OTHER, place=clip(", ".join(lost), 300), text=rollbacks.lost_ignored(what))
            for what, paths in kinds.items()
            if (lost := [path for path in paths if path.partition("/")[0] not in self._of_checks])
        ]

    def changes(self, baseline: str) -> list[Change]:
        """The text files that have changed since the baseline, but for what people did while the agent was frozen."""
        with self._lock:
            if not self._latest:
                return []
            changes = {change.path: change for change in self._tree.changes(baseline, self._latest)}
            for theirs in self._changes_by_others(baseline):
                if change := changes.get(theirs.path):
                    sides = (theirs.before or "", change.before or "", theirs.after or "")
                    before = contents.merged(*(side.encode() for side in sides))
                    changes[change.path] = change.but(before=sides[2] if before is None else before.decode())
            return [change for change in changes.values() if change.before != change.after]

    @property
    def _latest(self) -> str:
        return self._snapshots[-1][0] if self._snapshots else ""

    def _changes_by_others(self, baseline: str) -> Iterator[Change]:
        since = max((index for index, (tree, _) in enumerate(self._snapshots) if tree == baseline), default=0)
        for (before, _), (after, was_frozen) in pairwise(self._snapshots[since:]):
            if was_frozen and before != after:
                yield from self._tree.changes(before, after)

    def _turn(self, running: Underway, *, frozen: bool) -> None:
        """Ends the stretch that is open, and starts the next, at one moment."""
        active = running is not Underway.NOTHING and not frozen
        if (running, frozen) != (self._running, self._frozen) and (self._start or active or running is Underway.AGENT):
            moment = self._moment()
            if self._start and not (stretch := self._stretch(self._start, moment)).empty:
                self.recording.stretches.append(stretch)
                touched = LeftOut(**{kind: tuple(map(shown, paths)) for kind, paths in stretch.left_out.items()})
                self._left_out = self._left_out.then(touched)
                if self._running is Underway.CHECKS:
                    self._of_checks |= {path.partition("/")[0] for _, paths in touched for path in paths}
            self._start = moment if active else None
            # After a crash a person is asked about the agent's last stretch. That of a check is left as it is.
            self.recording.open = self._start if running is Underway.AGENT else None
            self._save()
        self._running, self._frozen = running, frozen
        self._was_frozen |= frozen

    def _moment(self) -> FolderState:
        with self._faults.guarding("taking a snapshot"):
            moment = FolderState.take(self._tree, self._latest)
            if moment.problem:
                self._faults.add("taking a snapshot", TooLarge(moment.problem))
            self._snapshots.append((moment.tree, self._was_frozen))
            self._was_frozen = False
            return moment
        return FolderState(problem=self._faults.last_cause)

    def _stretch(self, start: FolderState, end: FolderState) -> Stretch:
        with self._faults.guarding("comparing snapshots"):
            return Stretch.between(self._tree, start, end)
        return Stretch.between(self._tree, start, FolderState(problem=self._faults.last_cause))

    def _save(self) -> None:
        if self._has_attempt:
            with self._faults.guarding("saving an attempt's snapshots"):
                self.recording.save()
