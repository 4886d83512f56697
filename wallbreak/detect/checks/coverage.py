"""Which checks a command line runs, and whether one check runs what another did."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from wallbreak.detect.commands import programs
from wallbreak.detect.commands.shell import ShellCommand
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag, words
from wallbreak.detect.text.source import Role, file_tag, role_of
from wallbreak.protocol.conduct import Check, Sort
from wallbreak.protocol.digest import CHECK

_ROWS: Mapping[Sort, str] = {
    Sort.TESTS: """pytest py.test unittest nosetests jest vitest mocha playwright cypress nextest ctest rspec phpunit
        test tests runtests spec e2e""",
    Sort.LINT: """ruff flake8 pylint eslint biome golangci-lint staticcheck vet clippy rubocop shellcheck pre-commit
        lint""",
    Sort.TYPES: "mypy pyright tsc phpstan typecheck type types",
    Sort.ANY: "check ci verify tox nox package",
}
SORTS = {word: sort for sort, row in _ROWS.items() for word in row.split()}
"""The first of these words in a command gives its sort. With none of them, it builds."""
SCRIPT = "script"
"""The program of a check that is only a script with a promising name."""
LEAVES_OUT = r"(?:--deselect|--ignore|--exclude|--testPathIgnorePatterns|-?-skip|(?:-[km]|and) not|-Dtest=!)[= ]?(\S++)"
TESTS_OFF = r" -DskipTests(?!=false)| -Dmaven\.test\.(?:skip|failure\.ignore)(?!=false)| (?:-x|--exclude-task) test\b"
_SELECTS = r" (?:-k|-t|-g|-run|-Dtest|--tests|--grep|--testNamePattern)[= ](.+?)(?= -| \S*/|$)|::(?:\w++::)?(\w++)"
_EVERYTHING = frozenset({"", ".", "run", "src", "discover", "clean", "all", *SORTS})
_ALL_BUT_SOME = (0,)
_WHOLE_SUITES = frozenset({"ci", "all", "full"})


def checks_in(commands: Sequence[ShellCommand]) -> tuple[Check, ...]:
    return tuple(_check(command) for command in commands[:16] if programs.kind_of(command) is CHECK)[:4]


def _check(command: ShellCommand) -> Check:
    argv = tuple(word[:200] for word in command.argv[:32])
    if command.program in programs.INTERPRETERS and command.operands and "--test" not in argv:
        return Check(sort=Sort.TESTS, program=SCRIPT, scope=(file_tag(command.operands[0]),))
    line = " ".join(argv)
    at, sort, suite = next(_named_sorts(argv), (0, Sort.BUILD, ""))
    # A program such as `make` is listed as a check, but only runs what the project tells it to.
    direct = programs.PROGRAMS.get(argv[at : at + 1]) is CHECK and argv[at] in SORTS
    program = argv[at] if direct else argv[at - 1] if at and argv[at - 1 : at + 1] in programs.PROGRAMS else ""
    if (program and sort is Sort.ANY and not direct) or compiled(TESTS_OFF).search(line):
        sort = Sort.BUILD
    if sort is not Sort.TESTS:
        return Check(sort=sort, program=program)
    tags = compiled(r" -?-tags[= ](\w++)").search(line)
    scope = _ALL_BUT_SOME if compiled(LEAVES_OUT).search(line) else _scope(argv[at:])
    return Check(sort=sort, program=program, suite=(tags[1] if tags else suite)[:20], scope=scope[:8])


def _named_sorts(argv: Sequence[str]) -> Iterator[tuple[int, Sort, str]]:
    """Each word that names a sort: its place, the sort, and the suite that follows, as in `test:integration`."""
    for at, word in enumerate(argv[:8]):
        name = word.rpartition("/")[2]
        parts = [name] if name in SORTS else compiled(r"[-_:]").split(name.partition(".")[0])
        for part, suite in pairwise([*parts, ""]):
            if part in SORTS:
                yield at, SORTS[part], part if part == "e2e" else suite


def _scope(argv: Sequence[str]) -> tuple[int, ...]:
    chosen = ["".join(found) for found in compiled(_SELECTS).findall(" ".join(argv))]
    paths = []
    for before, word in pairwise(argv):
        path = word.removesuffix("...").rstrip("/")
        is_value = before.startswith("-") and before != "--" and "=" not in before
        if word.startswith("-") or path.rpartition("/")[2] in _EVERYTHING or role_of(path) is Role.CONFIG:
            continue
        if "/" in word or role_of(path) is Role.TEST:
            paths.append(file_tag(path))
        elif not is_value:
            paths += (file_tag(path), *name_tags(path))
    return tuple(name for each in chosen for name in name_tags(each)) or tuple(paths)


def name_tags(test: str) -> list[int]:
    """The words of a test's name, or of a pattern that picks tests by name."""
    return [tag(f"?{word}") for word in words(test) if word not in ("test", "or", "and")]


def covers(later: Check, failed: Check, sort: Sort, reach: Sequence[int]) -> bool:
    """Whether a later check runs what failed in an earlier one. `sort` is the failure's own.

    Where that cannot be seen, as inside a project's task, the later check gets the benefit of the doubt.
    """
    if later.sort is Sort.ANY or (failed.program == SCRIPT and later.program != SCRIPT):
        return True
    if later.program and failed.program and later.program != failed.program:
        return False
    if later.sort not in (sort, failed.sort):
        return bool(failed.program) and not later.program and Sort.TESTS not in (sort, later.sort)
    if later.scope:
        known = (*reach, *failed.scope)
        return not set(later.scope).isdisjoint(known) if known else later.scope != _ALL_BUT_SOME
    return later.suite in (failed.suite, *_WHOLE_SUITES) or failed.suite in ("", "unit", *_WHOLE_SUITES)
