"""The undo log's entries, and the state of a rollback."""

from collections.abc import Iterable
from enum import StrEnum
from functools import reduce

from pydantic import Field, JsonValue

from wallbreak.protocol.model import State, Value

MAX_ENTRIES = 500
MAX_ARGS = 1024
"""Bytes of JSON in one entry's arguments. With MAX_ENTRIES, this keeps the log inside one Temporal payload."""

MAX_LISTED = 100
"""Files that one entry lists in an assignment's state. `rollback --dry-run` reads the rest from the machine."""
MAX_STAYS = 20
"""Sentences about what stays, and left-out paths of each kind, that an entry keeps."""
MAX_FOOTPRINTS = 100_000
"""Characters that the footprints of one log take. Past that, the oldest keep only their counts."""

FILE = "wallbreak.file"
TREE = "wallbreak.tree"
"""The inverses that Wallbreak ships."""


class Undo(Value):
    """How to take a call back: the name of an inverse that the operator registered, and its arguments."""

    inverse: str = Field(min_length=1, max_length=100)
    args: dict[str, JsonValue] = Field(default_factory=dict)
    queue: str = ""
    """Set when only one machine can run the inverse."""


class Fate(StrEnum):
    PENDING = "pending"
    HAPPENED = "happened"
    UNKNOWN = "unknown"
    VOID = "void"
    """The call had no effect."""
    UNDONE = "undone"
    SKIPPED = "skipped"


class FileAction(StrEnum):
    """What a rollback does to one file."""

    RESTORE = "restore"
    REMOVE = "remove"
    RECREATE = "recreate"
    MERGE = "merge"
    """The change is taken out, and someone's later change to the same file stays."""
    MOVE_BACK = "move_back"
    CONFLICT = "conflict"
    """A later change is in the way, so the rollback stops and asks."""


_NET: dict[tuple[FileAction | None, FileAction], FileAction | None] = {
    (FileAction.RECREATE, FileAction.REMOVE): None,
    (FileAction.RECREATE, FileAction.RESTORE): FileAction.RECREATE,
    (FileAction.REMOVE, FileAction.RECREATE): FileAction.RESTORE,
    (FileAction.MERGE, FileAction.RESTORE): FileAction.MERGE,
}
"""Two actions on one file, where together they are not simply the second."""


class FileUndo(Value):
    path: str
    action: FileAction
    to: str = ""
    """Where it is moved back to."""


class LeftOut(Value):
    """What happened to files that no snapshot holds, being ignored or very large. A folder stands for all in it."""

    created: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    uncompared: tuple[str, ...] = ()
    """Folders that nobody looked into, such as caches. "" stands for everything outside the run's folder."""

    def then(self, later: "LeftOut") -> "LeftOut":
        """The sum of this and what came later. A later change to something that this created is no news."""
        ours = tuple(f"{path}/" for path in self.created)

        def both(paths: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(sorted({*paths, *(path for path in more if not f"{path}/".startswith(ours))}))

        return LeftOut(
            created=tuple(path for path in both(self.created, later.created) if path not in later.deleted),
            changed=both(self.changed, later.changed),
            deleted=both(self.deleted, later.deleted),
            uncompared=tuple(sorted({*self.uncompared, *later.uncompared})),
        )

    def cut(self) -> "LeftOut":
        return self.but(**{kind: paths[:MAX_STAYS] for kind, paths in self})


class Footprint(Value):
    """What undoing one entry does to files, and what it leaves."""

    files: tuple[FileUndo, ...] = ()
    unlisted: int = 0
    """How many more files there are."""
    stays: tuple[str, ...] = ()
    """A sentence for each other thing that is not taken back, such as a commit."""
    left_out: LeftOut = Field(default_factory=LeftOut)
    set_aside: str = ""
    """The folder that holds whatever was removed or overwritten."""

    @property
    def size(self) -> int:
        texts = (*self.stays, *(path for _, paths in self.left_out for path in paths))
        return sum(len(file.path) + len(file.to) + 40 for file in self.files) + sum(map(len, texts))

    def after(self, newer: "Footprint") -> "Footprint":
        """The net effect of undoing something newer, and then this."""
        files = {file.path: file for file in newer.files}
        for file in self.files:
            first = files.pop(file.path).action if file.path in files else None
            if action := _NET.get((first, file.action), first if first is FileAction.CONFLICT else file.action):
                files[file.path] = file.but(action=action)
        return Footprint(
            files=tuple(files[path] for path in sorted(files)),
            unlisted=self.unlisted + newer.unlisted,
            stays=tuple(dict.fromkeys((*self.stays, *newer.stays))),
            left_out=self.left_out.then(newer.left_out),
        )

    def cut(self, listed: int = MAX_LISTED) -> "Footprint":
        return self.but(files=self.files[:listed], unlisted=self.unlisted + len(self.files[listed:]))


def net(newest_first: Iterable[Footprint | None]) -> Footprint:
    """Each file once, with what becomes of it in the end."""
    return reduce(lambda newer, older: older.after(newer), filter(None, newest_first), Footprint())


class UndoEntry(Value):
    id: str
    """Also the inverse's idempotency key."""
    summary: str
    undo: Undo
    fate: Fate = Fate.PENDING
    at: float
    attempt: bool = False
    """It stands for a driven attempt, which is settled by its launcher and can be frozen."""
    footprint: Footprint | None = None
    """What undoing it would do or, once it is undone, did. Only Wallbreak's own inverses have one."""
    forced: bool = False
    """A person has said to undo it anyway, so later changes that are in the way are set aside."""
    rollback: str = ""
    """The id of the last rollback that took it up."""

    @property
    def owed(self) -> bool:
        """Whether a rollback has to deal with it."""
        return self.fate in (Fate.PENDING, Fate.HAPPENED, Fate.UNKNOWN)


class Rollback(State):
    id: str
    by: str
    reason: str
    started_at: float
    traceparent: str = ""
    """The parent of its inverses' spans."""
    breaks: list[str] = Field(default_factory=list)
    """The BREAKs that wait for it."""
    undone: list[str] = Field(default_factory=list)
    skipped: list[str] = Field(default_factory=list)
    stays: list[str] = Field(default_factory=list)
    """What its inverses could not take back."""
    left_out: LeftOut = Field(default_factory=LeftOut)
    set_aside: str = ""
    """The folder that holds whatever it removed or overwrote."""
    question: str = ""
    running: str = ""
    """The entry whose inverse is running."""
