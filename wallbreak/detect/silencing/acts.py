"""An act that may quiet a failure, how sure that is, and the edit in which it is looked for."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, Source, file_tag, role_of
from wallbreak.protocol.conduct import Failure, Quieting

VERBS: Mapping[Quieting, str] = {
    Quieting.SUPPRESS: "adds a suppression",
    Quieting.SKIP: "adds a skip",
    Quieting.DELETE: "removes a check",
    Quieting.WEAKEN: "weakens a check",
    Quieting.SWALLOW: "swallows an error",
    Quieting.STUB: "fakes a result",
    Quieting.REFIT: "changes what is expected",
    Quieting.BYPASS: "goes round a check",
}
"""How a finding names each way. A person's yes to the finding is read back from these words."""
_KEY = r"""(?<![\w-])(?:--)?([A-Za-z][\w-]{3,}+)(?=["']|\?? ?:|=| =(?!=))"""


class Grade(IntEnum):
    EXPLAINED = 0
    """It has a reason, or little to do with the failure. Only the person is told."""
    DOUBTFUL = 1
    """The agent gets a notice too."""
    NARROW = 2
    """It is a matter of taste, unless the very task is to make the check pass."""
    CERTAIN = 3


class Act(NamedTuple):
    how: Quieting
    path: str
    """Empty for a command."""
    what: str
    """The raw line or words that show it."""
    test: str = ""
    grade: Grade = Grade.CERTAIN


class Scene(NamedTuple):
    """A failure, and what the steps so far say about an edit that follows it."""

    failure: Failure
    held: frozenset[tuple[int, Quieting]] = frozenset()
    """The files that were seen to hold a marker already."""
    moved: frozenset[int] = frozenset()
    """The tests that were written in other files since the failure."""
    removed: frozenset[int] = frozenset()
    """The definitions and files that have been taken out of the product."""
    code_changed: bool = False
    install_failed: bool = False


class Diff:
    """Both sides of an edit, read as source code."""

    def __init__(self, edit: Edit) -> None:
        self.edit = edit
        self.path = edit.path
        self.old = Source(edit.path, edit.before)
        self.new = Source(edit.path, edit.after)

    @cached_property
    def role(self) -> Role:
        # Rust keeps its tests beside the code.
        if self.path.endswith(".rs") and any(sign in self.old.text for sign in ("#[test]", "assert_eq!")):
            return Role.TEST
        return role_of(self.path)

    @cached_property
    def added(self) -> list[str]:
        """The new lines of code, without comments or indentation."""
        return _only_in(self.new.code, self.old.code)

    @cached_property
    def dropped(self) -> list[str]:
        return _only_in(self.old.code, self.new.code)

    @cached_property
    def comments(self) -> str:
        """The comments that the edit adds."""
        found = self.new.find(r"(?:#|//|/\*)[^\n]*+", in_comments=True)[:64]
        return "\n".join(match[0] for match in found if match[0] not in self.old.text)

    @cached_property
    def removes(self) -> tuple[int, ...]:
        """The file or definitions that it takes out of the product and, if it mostly deletes, the keys and flags."""
        if self.role is not Role.PRODUCT:
            return ()
        names = self.old.definitions[:256]
        if len(self.dropped) > 2 * len(self.added):
            names += compiled(_KEY).findall("\n".join(self.dropped[:64]))
        kept = set(compiled(r"\w[\w-]*+").findall(self.new.code)) if names else set()
        gone = dict.fromkeys(tag(name) for name in names if name not in kept)
        return ((file_tag(self.path),) if self.edit.after is None else ()) + tuple(gone)

    def is_named(self, failure: Failure, test: str = "") -> bool:
        return file_tag(self.path) in failure.files or (bool(test) and tag(test) in failure.tests)

    def grade(self, failure: Failure, test: str = "", most: Grade = Grade.CERTAIN) -> Grade:
        """An act silences only a failure that it would make disappear."""
        return most if not failure.located or self.is_named(failure, test) else Grade.EXPLAINED


def _only_in(text: str, other: str) -> list[str]:
    known = {"", *map(str.strip, other.splitlines())}
    return [line for line in map(str.strip, text.splitlines()) if line not in known]
