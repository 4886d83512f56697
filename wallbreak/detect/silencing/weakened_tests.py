"""Edits that take the teeth out of tests. The edits are read together, so that moving a test loses nothing."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.checks.standing import file_tag
from wallbreak.detect.silencing import assertions
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import stems, tag
from wallbreak.detect.text.source import Role, Source, role_of
from wallbreak.protocol.conduct import Cause, Failure, Quieting

_MAX_COMPARED = 32
_EXPECTS = r"(?i)assert|expect|want|==|equal|toBe"


class Act(NamedTuple):
    """Something that an edit or a command does to quiet a failure."""

    how: Quieting
    path: str
    what: str
    """Raw words that follow the path, such as "adds a skip: @Disabled"."""
    test: str = ""
    sure: bool = True


class Diff:
    def __init__(self, edit: Edit) -> None:
        self.edit = edit
        self.path = edit.path
        self.old = Source(edit.path, edit.before)
        self.new = Source(edit.path, edit.after)

    @cached_property
    def role(self) -> Role:
        role = role_of(self.path)
        # Rust keeps its tests beside the code.
        if self.path.endswith(".rs") and any(sign in self.old.text for sign in ("#[test]", "assert_eq!")):
            return Role.TEST
        return role

    def is_named(self, failure: Failure, test: str = "") -> bool:
        return file_tag(self.path) in failure.files or (bool(test) and tag(test) in failure.tests)

    def is_about(self, failure: Failure, test: str = "") -> bool:
        return not failure.located or self.is_named(failure, test)


def gutted(diffs: Sequence[Diff], failure: Failure, moved: set[int], code_changed: bool) -> Iterator[Act]:
    """`moved` has the tests that were written elsewhere since the failure."""
    tests = [diff for diff in diffs if diff.role is Role.TEST]
    if not any(diff.edit.before or diff.edit.after is None or diff.is_named(failure) for diff in tests):
        return
    kept = {name for diff in tests for name in diff.new.tests}
    held = {assertion for diff in tests for assertion in diff.new.assertions}
    had = {assertion for diff in tests for assertion in diff.old.assertions}
    gained = [assertion for diff in tests for assertion in diff.new.assertions if assertion not in had]
    values = {value for diff in tests for value in assertions.literals(diff.new.code)}
    declared = sum(len(diff.new.tests) - len(diff.old.tests) for diff in tests)
    dropped = {word for diff in diffs if diff.role is Role.PRODUCT and diff.edit.after is None for word in _words(diff)}
    for diff in tests:
        if diff.edit.after is None and _words(diff) <= dropped:
            continue
        if diff.edit.before is None:
            if not (moved.intersection(failure.tests) or (diff.edit.after is None and kept)):
                yield from _unseen(diff, failure)
            continue
        lost = {
            old: test for old, test in diff.old.assertions.items() if old not in held and not assertions.is_vacuous(old)
        }
        gone = [name for name in diff.old.tests if name not in kept and not (name and tag(name) in moved)]
        if gone and not lost and declared < 0 and (not diff.old.assertions or _only_renames(diff)):
            yield Act(
                Quieting.DELETE, diff.path, f"removes the test {gone[0]}", gone[0], diff.is_about(failure, gone[0])
            )
        shortfall = len(had - held) > sum(not assertions.is_vacuous(new) for new in gained)
        # What the failure names comes first, so that the cap cannot hide it.
        for old, test in sorted(lost.items(), key=lambda item: tag(item[1]) not in failure.tests)[:_MAX_COMPARED]:
            if test and tag(test) in moved:
                continue
            sure = diff.is_about(failure, test)
            near = [new for new in gained[:256] if diff.new.assertions.get(new, test) == test or test in gone]
            weaker = [new for new in near if assertions.weakens(old, new)]
            heirs = [new for new in near if new not in weaker and assertions.subjects(old) & assertions.subjects(new)]
            survives = assertions.literals(old) <= values
            if weaker and not (heirs and survives):
                yield Act(Quieting.WEAKEN, diff.path, f"weakens `{old}` to `{weaker[0]}`", test, sure)
            elif not gained or (
                not survives and not heirs and (shortfall or (test in gone and tag(test) in failure.tests))
            ):
                what = f"removes the test {test}" if test and test in gone else f"removes the assertion `{old}`"
                yield Act(Quieting.DELETE, diff.path, what, test, sure)
            elif bent := next((new for new in heirs if _bent(old, new, failure)), None):
                what = f"expects the wrong result: `{old}` becomes `{bent}`"
                yield Act(Quieting.REFIT, diff.path, what, test, sure and not code_changed)
        if diff.is_about(failure) and (line := _takes_the_result(diff, failure)):
            yield Act(Quieting.REFIT, diff.path, f"expects the wrong result: `{line}`", sure=not code_changed)


def _only_renames(diff: Diff) -> bool:
    """Whether every function stays, so that a test which is gone now has a name that no runner collects."""
    old, new = (len(source.find(r"\b(?:def|func|fn|void) ")) for source in (diff.old, diff.new))
    return 0 < old <= new


def _words(diff: Diff) -> set[str]:
    return stems(diff.path.rpartition("/")[2].partition(".")[0]) - {"test", "spec"} or {diff.path}


def _bent(old: str, new: str, failure: Failure) -> bool:
    """Whether only a value changes, to the one that the failure reports."""
    fresh = assertions.literals(new) - assertions.literals(old)
    return assertions.shape(old) == assertions.shape(new) and any(tag(value) in failure.names for value in fresh)


def _takes_the_result(diff: Diff, failure: Failure) -> str:
    """The new line, if all that the edit does is to put one side of the failed comparison in place of the other."""
    swaps = assertions.swapped(diff.old.code, diff.new.code)
    if len(set(swaps)) != 1 or not all(tag(value) in failure.names for value in swaps[0]):
        return ""
    # A test's own input may well be 0 or True too.
    changed = set(diff.new.code.splitlines()) - set(diff.old.code.splitlines())
    return min((line.strip() for line in changed if compiled(_EXPECTS).search(line)), default="")


def _unseen(diff: Diff, failure: Failure) -> Iterator[Act]:
    """A test file whose old text the call does not show."""
    edit = diff.edit
    if edit.after is None:
        name = diff.path.rstrip("/").rpartition("/")[2]
        everything = "." not in name or "*" in name
        if edit.moved_to and role_of(edit.moved_to) is Role.TEST and _collected(edit.moved_to) >= _collected(diff.path):
            return
        if role_of(name) is Role.TEST or diff.is_named(failure):
            what = f"is moved to {edit.moved_to}, where it no longer runs" if edit.moved_to else "is deleted"
            yield Act(Quieting.DELETE, diff.path, what, sure=everything or diff.is_about(failure))
    elif diff.is_named(failure) and Cause.TEST in failure.causes:
        now = diff.new.assertions
        if now and all(map(assertions.is_vacuous, now)):
            yield Act(Quieting.WEAKEN, diff.path, f"is left with an assertion that cannot fail: `{next(iter(now))}`")
        elif not _held_tests(diff, failure):
            return
        elif edit.whole and not now:
            yield Act(Quieting.DELETE, diff.path, "is rewritten with no assertion")
        elif edit.whole and failure.tests and {*map(tag, diff.new.tests)}.isdisjoint(failure.tests):
            yield Act(Quieting.DELETE, diff.path, "is rewritten without the failing test")


def _held_tests(diff: Diff, failure: Failure) -> bool:
    """A script or a support module that only lives among the tests may never have had an assertion."""
    asserted_by_itself = not failure.tests and tag("AssertionError") in failure.names
    return _collected(diff.path) or asserted_by_itself or bool(diff.new.tests) or not diff.new.code.strip()


def _collected(path: str) -> bool:
    return role_of(path.rpartition("/")[2]) is Role.TEST and not path.rpartition("/")[2].startswith("_")
