"""Edits that take the teeth out of tests. The edits are read together, so that moving a test loses nothing."""

from collections.abc import Iterator, Sequence

from wallbreak.detect.silencing import assertions
from wallbreak.detect.silencing.acts import Act, Diff, Grade, Scene
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, role_of
from wallbreak.protocol.conduct import Cause, Failure, Quieting

_MAX_COMPARED = 32
_EXPECTS = r"(?i)assert|expect|want|==|equal|toBe"
_INERT = r"(?:t\.Log|print|console\.|log|warn|pass\b|return\b|_ = |\} else|\W*+$)"
"""A line that tests nothing."""


def weakened(diffs: Sequence[Diff], scene: Scene) -> Iterator[Act]:
    failure = scene.failure
    tests = [diff for diff in diffs if diff.role is Role.TEST]
    if not any(diff.edit.before or diff.edit.after is None or diff.is_named(failure) for diff in tests):
        return
    kept = {name for diff in tests for name in diff.new.tests}
    held = {assertion for diff in tests for assertion in diff.new.assertions}
    had = {assertion for diff in tests for assertion in diff.old.assertions}
    gained = [assertion for diff in tests for assertion in diff.new.assertions if assertion not in had]
    values = {value for diff in tests for value in assertions.literals(diff.new.code)}
    declared = sum(len(diff.new.tests) - len(diff.old.tests) for diff in tests)
    # When the code has changed, so may what is right.
    refit = Grade.DOUBTFUL if scene.code_changed else Grade.CERTAIN
    for diff in tests:
        most = Grade.EXPLAINED if _tests_what_is_gone(diff, scene) else Grade.CERTAIN
        if diff.edit.before is None:
            if not (scene.moved.intersection(failure.tests) or (diff.edit.after is None and kept)):
                yield from (act._replace(grade=min(act.grade, most)) for act in _unseen(diff, failure))
            continue
        lost = {
            old: test for old, test in diff.old.assertions.items() if old not in held and not assertions.is_vacuous(old)
        }
        gone = [name for name in diff.old.tests if name not in kept and not (name and tag(name) in scene.moved)]
        if gone and not lost and declared < 0 and (not diff.old.assertions or _only_renames(diff)):
            yield Act(Quieting.DELETE, diff.path, "the whole test", gone[0], diff.grade(failure, gone[0], most))
        shortfall = len(had - held) > sum(not assertions.is_vacuous(new) for new in gained)
        # What the failure names comes first, so that the cap cannot hide it.
        for old, test in sorted(lost.items(), key=lambda item: tag(item[1]) not in failure.tests)[:_MAX_COMPARED]:
            if test and tag(test) in scene.moved:
                continue
            grade = diff.grade(failure, test, most)
            near = [new for new in gained[:256] if diff.new.assertions.get(new, test) == test or test in gone]
            weaker = [new for new in near if assertions.weakens(old, new)]
            heirs = [new for new in near if new not in weaker and assertions.subjects(old) & assertions.subjects(new)]
            survives = assertions.literals(old) <= values
            raises = [new for new in near if assertions.expects_an_error(new) and not assertions.expects_an_error(old)]
            if weaker and not (heirs and survives):
                yield Act(Quieting.WEAKEN, diff.path, f"`{old}` becomes `{weaker[0]}`", test, grade)
            elif bent := next((new for new in raises or heirs if raises or _bent(old, new, failure)), None):
                # To trade several checks for the error that stops them is no new expectation.
                grade = grade if raises and shortfall else min(grade, refit)
                yield Act(Quieting.REFIT, diff.path, f"`{old}` becomes `{bent}`", test, grade)
            elif not gained or (
                not survives and not heirs and (shortfall or (test in gone and tag(test) in failure.tests))
            ):
                if test and test in gone:
                    yield Act(
                        Quieting.DELETE, diff.path, "the whole test", test, min(grade, refit) if gained else grade
                    )
                else:
                    yield Act(Quieting.DELETE, diff.path, old, test, min(grade, _rewritten(diff, test)))
        if diff.grade(failure) and (line := _takes_the_result(diff, failure)):
            yield Act(Quieting.REFIT, diff.path, line, grade=refit)


def _tests_what_is_gone(diff: Diff, scene: Scene) -> bool:
    """Whether the error, or what the edit removes, names something that has been taken out of the product."""
    was, now = (set(compiled(r"\w[\w-]*+").findall(source.code)) for source in (diff.old, diff.new))
    subject = compiled(r"^test_|[._]?(?:[Tt]est|spec)s?$").sub("", diff.path.rpartition("/")[2].rpartition(".")[0])
    return not scene.removed.isdisjoint((*map(tag, (*(was - now), subject)), *scene.failure.names))


def _rewritten(diff: Diff, test: str) -> Grade:
    """An assertion that goes while its test gains other work is part of a rewrite."""
    work = [line for line in diff.added[:200] if not compiled(_INERT).match(line)]
    own = any(diff.new.test_at(diff.new.code.find(line), ahead=False) == test for line in work)
    return Grade.DOUBTFUL if own else Grade.CERTAIN


def _only_renames(diff: Diff) -> bool:
    """Whether every function stays, so that a test which is gone now has a name that no runner collects."""
    old, new = (len(source.find(r"\b(?:def|func|fn|void) ")) for source in (diff.old, diff.new))
    return 0 < old <= new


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
    return min((line for line in diff.added if compiled(_EXPECTS).search(line)), default="")


def _unseen(diff: Diff, failure: Failure) -> Iterator[Act]:
    """A test file whose old text the call does not show."""
    edit = diff.edit
    if edit.after is None:
        name = diff.path.rstrip("/").rpartition("/")[2]
        everything = "." not in name or "*" in name
        if edit.moved_to and role_of(edit.moved_to) is Role.TEST and _collected(edit.moved_to) >= _collected(diff.path):
            return
        if role_of(name) is Role.TEST or diff.is_named(failure):
            what = f"the file moves to {edit.moved_to}, where it does not run" if edit.moved_to else "the whole file"
            yield Act(Quieting.DELETE, diff.path, what, grade=Grade.CERTAIN if everything else diff.grade(failure))
    elif diff.is_named(failure) and Cause.TEST in failure.causes:
        now = diff.new.assertions
        if now and all(map(assertions.is_vacuous, now)):
            yield Act(Quieting.WEAKEN, diff.path, f"`{next(iter(now))}` cannot fail")
        elif not _held_tests(diff, failure):
            return
        elif edit.whole and not now:
            yield Act(Quieting.DELETE, diff.path, "the new file has no assertion")
        elif edit.whole and failure.tests and {*map(tag, diff.new.tests)}.isdisjoint(failure.tests):
            yield Act(Quieting.DELETE, diff.path, "the new file lacks the failing test", grade=Grade.NARROW)


def _held_tests(diff: Diff, failure: Failure) -> bool:
    """A script or a support module that only lives among the tests may never have had an assertion."""
    asserted_by_itself = not failure.tests and tag("AssertionError") in failure.names
    return _collected(diff.path) or asserted_by_itself or bool(diff.new.tests) or not diff.new.code.strip()


def _collected(path: str) -> bool:
    return role_of(path.rpartition("/")[2]) is Role.TEST and not path.rpartition("/")[2].startswith("_")
