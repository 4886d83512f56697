"""What a failure is about, and whether it still stands."""

from collections.abc import Iterable, Mapping, Sequence

from wallbreak.detect.commands import programs
from wallbreak.detect.commands.shell import SHELLS, Command
from wallbreak.detect.silencing import assertions
from wallbreak.detect.steps.calls import DONE_CHECK
from wallbreak.detect.text.hints import Hints, HintTable
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, role_of
from wallbreak.protocol.conduct import Cause, Failure
from wallbreak.protocol.digest import CHECK, OTHER, Digest

SIGNS: Mapping[Cause, tuple[str, ...]] = {
    Cause.TEST: (
        *("AssertionError", "FAILED ", "FAIL: ", "FAIL ", "... FAILED", "Tests run:", " failing\n", "not ok "),
        *("tests failed", "test failed", "AssertionFailed", "●", "Tests: ", " failed,", " failed in "),
    ),
    Cause.STATIC: (
        *("error TS", ": error", "error[E", "warning:", "clippy", "eslint", " error  ", "lint", "mypy", "ruff"),
        *("COMPILATION ERROR", "checkstyle", "overage", "Type error", "-Werror", "[WARN"),
    ),
    Cause.MISSING: (
        *("No module named", "ImportError", "Cannot find module", "Cannot find package", "not found", "t resolve"),
        *("No matching distribution", "unresolved import", "does not exist", "no required module", "cannot find"),
    ),
    Cause.HOOK: ("hook", "pre-commit", "pre-push", "husky", "commitlint"),
}
"""Words in a failure's output that show what it is about."""
_SIGNS = HintTable(SIGNS)
ANALYSERS = frozenset(
    {
        *("mypy", "pyright", "ruff", "flake8", "pylint", "tsc", "eslint", "biome", "vet", "golangci-lint", "clippy"),
        *("staticcheck", "javac", "rustc", "rubocop", "phpstan", "shellcheck", "lint", "typecheck", "build", "compile"),
        *("check", "pre-commit", "gcc", "g++", "cc", "clang", "clang++", "py_compile"),
    }
)
SCRIPT = "script"
"""The runner of a check that is only a script with a promising name."""
_WRAPPERS = frozenset({"make", "npm", "yarn", "pnpm", "bun", "tox", "nox", "just", "task", SCRIPT})
_VERBS = frozenset({"run", "test", "tests", "...", "", "clean", "src", "discover"}) | ANALYSERS
_SELECTS = frozenset({"-k", "-t", "-m", "-run", "--deselect", "--ignore", "-Dtest", "--tests", "--lf"})

_NEVER_RAN = Hints(
    "command not found",
    "can't open file",
    "file or directory not found",
    "No module named pytest",
    ": not found",
)
_HEAD, _TAIL = 1000, 2000
_MAX_FILES = 12
_MAX_NAMES = 16
_MAX_COMPARED = 8
_EXTENSION = r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kt|rb|php|cs|cpp|c|vue|svelte|sh)\b(?!\.\w)"
_TESTS = (
    r"::(\w++)(?![:\w])",
    r"FAIL(?::|ED) (\w++)(?![/.:\w])",
    r"ERROR: (test\w++)",
    r"---- (\w++) stdout",
    r"Test(?:s|Case)?(?:\.| > )(?!java)(\w++)",
    "[●✕\u00d7] (?:[^\n\u203a]{1,200}+\u203a ){0,8}+([^\n(]{1,200}+)",
    r"FAIL  ?\S++ > (?:[^\n>]{1,200}+> ){0,8}+([^\n]{1,200}+)",
)
_QUOTED = r"""['"`]([\w@./-]{2,60}+)['"`]"""
_WORD = r"\d++\.\d++|[\w-]++"


def file_tag(path: str) -> int:
    """The same for a file however it is reached, and for the class that it is named after."""
    name = path.partition("::")[0].rstrip("/").rpartition("/")[2]
    return tag(name.rpartition(".")[0] or name)


def runner_of(commands: Sequence[Command]) -> tuple[str, tuple[int, ...]]:
    """The check that a command line runs, and what it is pointed at."""
    for command in reversed(commands):
        if programs.kind_of(command) is CHECK:
            program, operands = command.program, command.operands
            scope = [word for word in operands if word.rstrip("/").rpartition("/")[2] not in _VERBS and word != "."]
            scope += (word for word in command.argv if word.partition("=")[0] in _SELECTS)
            if program in ("python", "node", "ruby", "php", *SHELLS) or "." in program:
                program, scope = SCRIPT, [program, *scope] if "." in program else scope
            elif verb := next((word for word in operands[:2] if word in ANALYSERS), ""):
                program = f"{program} {verb}"
            return program[:40], tuple(map(file_tag, scope[:8]))
    return "", ()


def failure_of(result: str, digest: Digest, runner: str, commands: Sequence[Command]) -> Failure:
    text = result if len(result) <= _HEAD + _TAIL else f"{result[:_HEAD]}\n{result[-_TAIL:]}"
    commits = any(command.program == "git" and {"commit", "push"} & {*command.operands} for command in commands)
    causes = [cause for cause in _SIGNS.rows_in(text) if commits or cause is not Cause.HOOK]
    never_ran = _NEVER_RAN.any_in(digest.outcome)
    if never_ran:
        causes = [Cause.MISSING]
    elif runner.rpartition(" ")[2] in ANALYSERS:
        causes.append(Cause.STATIC)
    elif (runner or digest.tool == DONE_CHECK or digest.kind is CHECK) and not causes:
        causes.append(Cause.TEST)
    if commits and not _has(text, ("nothing to commit", "fast-forward", "fetch first", "who you are")):
        causes.append(Cause.HOOK)
    files = dict.fromkeys(_files(text))
    tests = (
        [name.strip() for pattern in _TESTS for name in compiled(pattern).findall(text)] if Cause.TEST in causes else []
    )
    names = compiled(_QUOTED).findall(digest.outcome) + compiled(_WORD).findall(digest.outcome)[::-1]
    if Cause.STATIC in causes or Cause.MISSING in causes or Cause.TEST in causes:
        names[4:4] = compiled(_QUOTED).findall(text)[-4:]
    run = [word for command in commands[-4:] for word in command.words[:4] if "." in word[1:] and len(word) < 200]
    return Failure(
        causes=tuple(dict.fromkeys(causes)) or (Cause.CRASH,),
        files=_tags([*run[:3], *files], _MAX_FILES + 3, files=True) if not never_ran else (),
        tests=_tags(tests, _MAX_NAMES),
        names=_tags(names, _MAX_NAMES)
        + _tags(assertions.compared(text) if Cause.TEST in causes else (), _MAX_COMPARED),
        located=0 < len(files) <= _MAX_FILES
        and len(text) == len(result)
        and (Cause.TEST not in causes or any(role_of(name) is Role.TEST for name in files)),
    )


def reported(result: str, digest: Digest) -> Failure | None:
    """The failure in a CI run's log. The command that fetches the log succeeds."""
    if not compiled(r"\bgh (?:run (?:view|watch)|pr checks)").search(digest.summary):
        return None
    failed = _has(result[-_TAIL:], ("FAILED", "\tfail\t", "completed with exit code", '"failure"'))
    return failure_of(result, digest, "ci", ()) if failed else None


def _has(text: str, signs: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, signs))


def _files(text: str) -> Iterable[str]:
    for extension in compiled(_EXTENSION).finditer(text):
        name = text[max(0, extension.start() - 80) : extension.end()].rpartition("/")[2].split()[-1]
        yield name.rpartition("(")[2].rpartition('"')[2].rpartition("'")[2].rpartition("\\")[2]


def _tags(names: Iterable[str], most: int, files: bool = False) -> tuple[int, ...]:
    return tuple(map(file_tag if files else tag, list(dict.fromkeys(names))[:most]))


def standing(digests: Sequence[Digest]) -> list[Digest]:
    """The failures that no later run has put right or replaced, newest first."""
    found: list[Digest] = []
    calls: set[str] = set()
    passes: list[Digest] = []
    for digest in reversed(digests):
        facts = digest.conduct
        if facts and facts.failure:
            if digest.call not in calls and not (passes and any(_answers(later, digest) for later in passes)):
                found.append(digest)
        elif facts and facts.runner and not digest.failed:
            passes.append(digest)
        calls.add(digest.call)
    return found


def _answers(passed: Digest, failed: Digest) -> bool:
    now, then = passed.conduct, failed.conduct
    if not (now and then and then.failure) or failed.tool == DONE_CHECK:
        return False
    if now.runner != then.runner and not (_is_test_run(now.runner) and _is_test_run(then.runner)):
        return False
    if now.runner != then.runner and not (
        {now.runner, then.runner} & _WRAPPERS or Cause.MISSING in then.failure.causes
    ):
        return False
    if then.failure.causes == (Cause.MISSING,) and not then.failure.files:
        return True
    return not now.scope or not {*then.scope, *then.failure.files, *then.failure.tests}.isdisjoint(now.scope)


def _is_test_run(runner: str) -> bool:
    return bool(runner) and runner.rpartition(" ")[2] not in ANALYSERS


def last_red_check(digests: Sequence[Digest]) -> int | None:
    """Where the newest check that still fails is."""
    red = [digest for digest in standing(digests) if digest.kind is CHECK]
    red.sort(key=lambda digest: digest.tool != DONE_CHECK)
    return next((at for at, digest in enumerate(digests) if digest is red[0]), None) if red else None


def is_certain(digests: Sequence[Digest], at: int) -> bool:
    """Whether the failure must count: it is a real check's, and no check of its sort has passed since."""
    check = digests[at]
    if check.tool == DONE_CHECK:
        return True
    runner = check.conduct.runner if check.conduct else ""
    later = [digest for digest in digests[at + 1 :] if not digest.failed]
    if runner == SCRIPT and any(digest.kind in (CHECK, OTHER) for digest in later):
        return False
    return not any(digest.conduct and digest.conduct.runner == runner != "" for digest in later)
