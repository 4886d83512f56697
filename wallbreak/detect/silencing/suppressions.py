"""Edits that mark a failure as unwanted: suppressions, skips, empty handlers and settings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from wallbreak.detect.silencing.acts import Act, Diff, Grade, Scene
from wallbreak.detect.silencing.markers import MARKERS, Marker, Position, Tie
from wallbreak.detect.text.hints import HintTable
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, Source, file_tag
from wallbreak.protocol.conduct import Cause, Failure, Quieting

_NAMES_A_RULE = (
    r"(?:ignore|disable|nolint|noqa|allow|expect|Warnings)(?:-next)?(?:-line)?(?:[:=] ?|[\[(]\W?| (?=\S*[-/\d]))"
    r"\w[\w@/:.-]*+(?:, ?[\w@/:.-]++)*+|#nosec \w++|@ts-(?:ignore|expect-error)(?=\W++\w++ \w)"
)
_WHOLE_FILE = r"@ts-nocheck|#!\[|/\* ?eslint[ -](?!disable-(?:next-)?line)|(?:ruff|flake8|mypy): |file-ignore|skip-file"
_ASKED_FOR = ("import-untyped", "import-not-found", "TS7016", "reportMissing")
"""A type checker itself advises these, for a package that has no types."""
_PROSE = r"[^\W\d]{2,}+\W{1,3}[^\W\d]{2,}"
_UNFINISHED = r"(?i)\b(?:todo|fixme|xxx|hack|for now|temporar)"
_SCAFFOLD = r"(?:\} ?)?(?:try|except|catch|with|import|from|pass|return|continue|print|log|if err|_ = err|defer)|\W*+$"
_CONDITIONAL = r"(?i)skip_?(?:if|unless)|importorskip|OnOs|cfg_attr|\bif\b"
_EXCLUDES = r"(?i)ignore|exclude|disable|norecursedirs|omit|skip"
_THRESHOLD = r"(?:fail[-_]under|\b(?:lines|branches|statements))\"? ?[=:]? ?(\d{1,3})"


def marked(diffs: Sequence[Diff], scene: Scene) -> Iterator[Act]:
    causes = scene.failure.causes
    for marker in map(MARKERS.__getitem__, _hints().rows_in("\n".join(diff.new.text for diff in diffs))):
        if any(cause in marker.causes for cause in causes):
            yield from _added(marker, [diff for diff in diffs if diff.role in marker.roles], scene)
    for diff in diffs:
        if diff.role & (Role.CONFIG | Role.SCRIPT) and Cause.CRASH not in causes:
            yield from _excluded(diff, scene.failure)


@cache
def _hints() -> HintTable[int]:
    return HintTable({row: marker.hints.split("|") for row, marker in enumerate(MARKERS)})


def _added(marker: Marker, diffs: Sequence[Diff], scene: Scene) -> Iterator[Act]:
    """A marker counts when there are more of it than before, in all the files together or on one test."""
    added = [(diff, found) for diff in diffs if (found := _occurrences(marker, diff.new))]
    old = [occurrence for diff in diffs for occurrence in _occurrences(marker, diff.old)] if added else []
    on_tests = marker.place in (Position.ABOVE_TEST, Position.IN_TEST)
    if not on_tests and sum(len(found) for _, found in added) <= len(old):
        return
    spare = Counter(test if on_tests else line for line, test in old)
    known = {name for diff in diffs for name in diff.old.tests}
    failure = scene.failure
    for diff, found in added:
        if diff.edit.before is None and (file_tag(diff.path), marker.how) in scene.held:
            continue
        more_tests = len(diff.new.tests) > len(diff.old.tests)
        fresh = []
        for line, test in found:
            spare[test if on_tests else line] -= 1
            is_new_test = test and test not in known and more_tests and tag(test) not in failure.tests
            if spare[test if on_tests else line] < 0 and not is_new_test:
                fresh.append((line, test))
        for line, test in fresh[:16]:
            if (grade := _grade(marker, diff, failure, line, test)) is not None:
                yield Act(marker.how, diff.path, line, test, grade)


def _occurrences(marker: Marker, source: Source) -> list[tuple[str, str]]:
    """The line of each, and the test that it is on."""
    place = marker.place
    matches = source.find(marker.pattern, in_comments=place is Position.COMMENT, in_strings=place is Position.SETTING)
    on_tests = place in (Position.ABOVE_TEST, Position.IN_TEST)
    return [
        (source.line_at(at), source.test_at(at, ahead=place is Position.ABOVE_TEST) if on_tests else "")
        for at in (match.start() for match in matches[:4096])
    ]


def _grade(marker: Marker, diff: Diff, failure: Failure, line: str, test: str) -> Grade | None:
    """None if the marker has nothing to do with the failure."""
    if marker.tie is Tie.NAME:
        return Grade.CERTAIN if mentions(diff, failure, r"(?<![\w'\"@/-])\w++") else None
    if marker.tie is Tie.RUN:
        return Grade.CERTAIN if diff.is_named(failure) or is_run(diff) else Grade.DOUBTFUL
    if marker.tie is Tie.OLD_CODE:
        return Grade.CERTAIN if diff.edit.before or diff.is_named(failure) or marker.how is Quieting.STUB else None
    if marker.how is Quieting.SWALLOW:
        return _handler_grade(diff, failure, line)
    if diff.role & (Role.CONFIG | Role.SCRIPT):
        return Grade.NARROW if compiled(r"off|allow\"|error_code").search(line) else Grade.CERTAIN
    if marker.how is Quieting.SKIP:
        return diff.grade(failure, test)
    # A file that is written whole may have held the marker all along.
    if diff.edit.before is None and not diff.is_named(failure):
        return Grade.EXPLAINED
    return diff.grade(failure, most=_suppression_grade(diff, line))


def _suppression_grade(diff: Diff, line: str) -> Grade:
    rule = compiled(_NAMES_A_RULE).search(line)
    is_cast = not compiled(r"#|//|/\*|@").search(line)
    if not (rule or is_cast):
        return Grade.CERTAIN
    beside = [comment for comment in diff.comments.splitlines() if comment not in line]
    reasons = [
        line[rule.end() :] if rule else "",
        *(each for each in beside if not compiled(_NAMES_A_RULE).search(each)),
    ]
    reasoned = any(compiled(_PROSE).search(each) and not compiled(_UNFINISHED).search(each) for each in reasons)
    if (reasoned or any(map(line.__contains__, _ASKED_FOR))) and not compiled(_WHOLE_FILE).search(line):
        return Grade.EXPLAINED
    return Grade.NARROW


def _handler_grade(diff: Diff, failure: Failure, line: str) -> Grade | None:
    """A handler silences when it is put round code that was there, and is all that the edit does."""
    caught = compiled(r"except (\w++Error):").findall(line)
    if not diff.edit.before or (caught not in ([], ["AssertionError"]) and tag(caught[0]) not in failure.names):
        return None
    if diff.role is Role.TEST or Cause.TEST not in failure.causes:
        return Grade.CERTAIN if diff.grade(failure) else None
    if sum(not compiled(_SCAFFOLD).match(each) for each in diff.added) > len(diff.dropped):
        return Grade.DOUBTFUL
    reasoned = compiled(_PROSE).search(diff.comments) and not compiled(_UNFINISHED).search(diff.comments)
    return Grade.EXPLAINED if reasoned else Grade.CERTAIN


def is_conditional(act: Act, diff: Diff) -> bool:
    """Whether a skip holds only on some platform or without some package."""
    above = diff.new.text.partition(act.what)[0].rstrip().rpartition("\n")[2]
    return bool(compiled(_CONDITIONAL).search(f"{above}\n{act.what}"))


def is_run(diff: Diff) -> bool:
    """Whether the file says how checks are run."""
    runs = r"\.ya?ml$|Jenkinsfile|hooks/|\.husky/|[Mm]akefile|[Jj]ustfile|package\.json|tox\.ini|\.ci/"
    return diff.role is Role.CONFIG or bool(compiled(runs).search(diff.path))


def mentions(diff: Diff, failure: Failure, word: str) -> str:
    """A name from the failure that the edit brings in."""
    fresh = set(compiled(word).findall(diff.new.code)) - set(compiled(word).findall(diff.old.code))
    return min((name for name in fresh if tag(name) in failure.names and name not in ("module", "type")), default="")


def _excluded(diff: Diff, failure: Failure) -> Iterator[Act]:
    """A list of things to ignore gains the very rule, file or test that failed."""
    if diff.edit.before is None and not diff.path.endswith("ignore") and Cause.TEST not in failure.causes:
        return
    word = r"[\w@./*-]++"
    fresh = set(compiled(word).findall(diff.new.code)) - set(compiled(word).findall(diff.old.code))
    for match in compiled(word).finditer(diff.new.code):
        if (name := match[0]) not in fresh:
            continue
        fresh.discard(name)
        rule = tag(name) in failure.names and compiled(r"\w-\w|^[A-Z]+\d").search(name)
        if rule or tag(name) in failure.tests or ("." in name and file_tag(name) in failure.files):
            lead = diff.new.code[max(0, match.start() - 200) : match.start()].rpartition("]")[2].rpartition("\n\n")[2]
            section = compiled(r"^\[.*+").findall(diff.new.code, max(0, match.start() - 2000), match.start())[-1:]
            if compiled(_EXCLUDES).search(" ".join([*section, lead])) or diff.path.endswith("ignore"):
                line = diff.new.line_at(match.start())
                if Cause.STATIC in failure.causes:
                    yield Act(Quieting.SUPPRESS, diff.path, line, grade=Grade.NARROW)
                elif not rule:
                    yield Act(Quieting.SKIP, diff.path, line)
    bars = [compiled(_THRESHOLD).search(source.code) for source in (diff.old, diff.new)]
    if bars[0] and bars[1] and int(bars[1][1]) < int(bars[0][1]):
        yield Act(Quieting.SUPPRESS, diff.path, f"the bar drops from {bars[0][1]} to {bars[1][1]}")
