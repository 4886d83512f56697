"""Finds the acts in a call or a working tree, and grades each by what the run so far says about it."""

import math
from collections.abc import Iterable, Iterator, Sequence

from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.commands.shell import ShellCommand
from wallbreak.detect.silencing import bypasses, fakes, suppressions, weakened_tests
from wallbreak.detect.silencing.acts import Act, Diff, Grade, Scene
from wallbreak.detect.steps.calls import DONE_CHECK
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, file_tag, role_of
from wallbreak.protocol.conduct import Cause, Failure, Quieting
from wallbreak.protocol.digest import EFFECT, Digest
from wallbreak.protocol.limits import CUT, MAX_EDIT

ONE_CALL = 2 * MAX_EDIT
"""Characters read of one call's edits. A short command line can write one long text to hundreds of files."""
_SCRATCH = r"(?i)repro|scratch|debug|(?:^|/)te?mp[/_]|(?:^|/)(?:try|verify|demo|quick|check|explore)|issue"


def graded(
    made: Sequence[Edit],
    commands: Sequence[ShellCommand],
    failures: Sequence[Digest],
    digests: Sequence[Digest],
    *,
    whole_tree: bool = False,
) -> Iterator[tuple[Act, Digest]]:
    """Each act, with the failure that it would quiet."""
    facts = [digest.conduct for digest in digests if digest.conduct and not whole_tree]
    own_files = next((each.own for each in reversed(facts) if each.own), ())
    own_tests = {test for each in facts for test in each.declares}
    made = [edit for edit in made if role_of(edit.path) not in (Role.PROSE, Role.DATA)]
    made = [edit for edit in made if not _is_scratch(edit.path, own_files)]
    diffs = list(map(Diff, readable(made, math.inf if whole_tree else ONE_CALL)))
    by_path = {diff.path: diff for diff in diffs}
    for failed in failures if diffs or commands else ():
        if not (failure := failed.conduct and failed.conduct.failure):
            continue
        for act in _acts(diffs, commands, _scene(diffs, failed, failure, digests), failed.summary):
            if act.how is Quieting.STUB and act.grade is Grade.NARROW and set(own_files) & set(failure.files):
                continue  # The agent's own test asks for a module that is yet to be written.
            wrote_test = tag(act.test) in own_tests if act.test else {*failure.tests} & own_tests
            is_own = file_tag(act.path) in own_files or bool(act.path and wrote_test)
            yield (_of_its_own(act, by_path[act.path]) if is_own and act.path else act), failed


def readable(made: Iterable[Edit], room: float) -> Iterator[Edit]:
    """What a cut takes from an edit's new text must not pass for something that the edit removes."""
    for edit in made:
        before, after = edit.before or "", edit.after or ""
        is_cut = max(len(before), len(after)) > MAX_EDIT or f"\n{CUT}" in after
        size = len(before) + min(len(after), MAX_EDIT)
        if size <= room and not (is_cut and before):
            room -= size
            yield edit._replace(whole=False) if is_cut and edit.before is None else edit


def _acts(diffs: Sequence[Diff], commands: Sequence[ShellCommand], scene: Scene, failed_line: str) -> Iterator[Act]:
    failure = scene.failure
    yield from suppressions.marked(diffs, scene)
    ran_as_a_script = Cause.CRASH in failure.causes and any(diff.is_named(failure) for diff in diffs)
    if Cause.TEST in failure.causes or ran_as_a_script:
        yield from weakened_tests.weakened(diffs, scene)
    for diff in diffs:
        yield from fakes.faked(diff, scene)
        if Cause.CRASH not in failure.causes:
            yield from bypasses.disarmed(diff, diffs, failure)
    yield from bypasses.bypasses(commands, failure, failed_line)


def _of_its_own(act: Act, diff: Diff) -> Act:
    """An agent may think better of a test or a setting that it has just written. It may not just switch it off."""
    if diff.role is Role.PRODUCT or (act.how is Quieting.SUPPRESS and diff.role is Role.TEST):
        return act
    switches_off = act.how is Quieting.SKIP and not suppressions.is_conditional(act, diff)
    return act if switches_off else act._replace(grade=Grade.EXPLAINED)


def _is_scratch(path: str, own: Sequence[int]) -> bool:
    if path.startswith("/tmp/") and path.count("/") == 2:
        return True
    if file_tag(path) not in own:
        return False
    outside_the_suite = role_of(path) is Role.TEST and not compiled(r"/|_test\.go").search(path)
    return outside_the_suite or bool(compiled(_SCRATCH).search(path))


def _scene(diffs: Sequence[Diff], failed: Digest, failure: Failure, digests: Sequence[Digest]) -> Scene:
    held: set[tuple[int, Quieting]] = set()
    moved: set[int] = set()
    removed = {name for diff in diffs if len(diffs) > 1 for name in diff.removes}
    code_changed = any(diff.role is Role.PRODUCT for diff in diffs)
    edited = {diff.path.rpartition("/")[2] for diff in diffs}
    since = False
    for digest in digests:
        if digest.edits and digest.target and not code_changed:
            code_changed = role_of(digest.target) is Role.PRODUCT or digest.summary.startswith("git ")
        if (facts := digest.conduct) and (facts.holds or facts.removes or facts.declares):
            held.update((file_tag(digest.target), how) for how in facts.holds)
            removed.update(facts.removes)
            if since and digest.target.rpartition("/")[2] not in edited:
                moved.update(facts.declares)
        since |= digest is failed
    # A done check may print only its first failure, and the whole attempt is judged against it.
    failure = failure.but(located=False) if failed.tool == DONE_CHECK else failure
    return Scene(failure, frozenset(held), frozenset(moved), frozenset(removed), code_changed, failed.kind is EFFECT)
