"""What a failure is about, and whether it still stands. It stands only while nothing later speaks against it."""

from collections.abc import Iterable, Sequence
from itertools import islice

from wallbreak.detect.checks.coverage import covers, name_tags
from wallbreak.detect.commands.shell import ShellCommand
from wallbreak.detect.silencing import assertions
from wallbreak.detect.steps.calls import DONE_CHECK
from wallbreak.detect.text.hints import Hints
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, file_tag, role_of
from wallbreak.protocol.conduct import Cause, Check, Failure, Sort
from wallbreak.protocol.digest import Digest, Fault

_NOT_STARTED = Hints(
    *("command not found", "can't open file", "file or directory not found", "No module named pytest", ": not found"),
    *("issing script", "No rule to make", "unrecognized", "nknown option", "No tests found", "No test files"),
)
_HOOK = Hints("hook", "pre-commit", "pre-push", "husky", "commitlint", "lint-staged")
_RED_CI = Hints("FAILED", "\tfail\t", "completed with exit code", '"failure"')
SHOWS_CI = Hints("gh run view", "gh run watch", "gh pr checks")
_HEAD, _TAIL = 2000, 4000
_MOST = 16
_EXTENSION = r"\.(?:pyi?|[cm]?[jt]sx?|go|rs|java|kt|rb|php|cs|cpp|c|vue|svelte|sh)\b(?!\.\w)"
TEST_NAMES = (
    r"::(\w++)(?![:\w])",
    r"FAIL(?::|ED) (\w++)(?![/.:\w])",
    r"ERROR: (test\w++)",
    r"---- (\w++) stdout",
    r"Test(?:s|Case)?(?:\.| > )(?!java)(\w++)",
    "(?:[●✕\u00d7]|\\(fail\\)) (?:[^\n\u203a>]{1,200}+[\u203a>] ){0,8}+([^\n(\\[]{1,200}+)",
    r"FAIL  ?\S++ > (?:[^\n>]{1,200}+> ){0,8}+([^\n]{1,200}+)",
)
"""How test runners name a test that failed."""
_PACKAGE = r"(?:No module named|Cannot find (?:module|package)|distribution found for) '?([\w-]++)(?![./])"
_QUOTED = r"""['"`]([\w@./-]{2,60}+)['"`]"""
_RULE = r"\b[A-Z]{1,4}\d{3,4}\b|(?<=\[)[a-z]++(?:-[a-z]++)++(?=\])"
_WORD = r"\d++\.\d++|[\w-]++"


def failure_of(
    result: str, digest: Digest, checks: Sequence[Check], commands: Sequence[ShellCommand]
) -> Failure | None:
    """None unless a check, a hook or the project's own code failed. A network error or a conflict is none of them."""
    text = result if len(result) <= _HEAD + _TAIL else f"{result[:_HEAD]}\n{result[-_TAIL:]}"
    if not (causes := _causes(text, digest, checks, commands)):
        return None
    started = not _NOT_STARTED.any_in(digest.outcome)
    paths = list(dict.fromkeys(_paths(text)))[:_MOST] if started else []
    run = [word for command in commands[-4:] for word in command.words[:4] if "." in word[1:] and len(word) < 200]
    tests = [name.strip() for row in TEST_NAMES if Cause.TEST in causes for name in compiled(row).findall(text)]
    names = compiled(_QUOTED).findall(digest.outcome) + compiled(_WORD).findall(digest.outcome)[::-1]
    names[4:4] = compiled(_QUOTED).findall(text[-_HEAD:])[-4:] if Cause.CRASH not in causes else ()
    compared = assertions.compared(text) if Cause.TEST in causes else compiled(_RULE).findall(text) if checks else ()
    return Failure(
        causes=causes if started else (Cause.MISSING,),
        files=_distinct(map(file_tag, [*run[:3], *paths] if started else ())),
        tests=_distinct(map(tag, tests)),
        names=_distinct(map(tag, names)) + _distinct(map(tag, compared)),
        located=any(Cause.TEST not in causes or role_of(path) is Role.TEST for path in paths),
        reach=_reach(text, [*paths[:4], *run], tests) if Cause.TEST in causes else (),
        lacks=_distinct(map(tag, compiled(_PACKAGE).findall(text) if Cause.MISSING in causes else ())),
    )


def _reach(text: str, paths: list[str], tests: list[str]) -> tuple[int, ...]:
    """The folders of the failing tests, and the words of their names."""
    packages = compiled(r"^FAIL\s++(\S++)").findall(text)[:4] if "FAIL" in text else []
    folders = _distinct(file_tag(folder) for path in paths + packages for folder in path.split("/")[-4:])
    return folders + _distinct(name for test in tests[:4] for name in name_tags(test))


def _causes(text: str, digest: Digest, checks: Sequence[Check], commands: Sequence[ShellCommand]) -> tuple[Cause, ...]:
    fault, sorts = digest.fault, {check.sort for check in checks}
    commits = any(command.program == "git" and {"commit", "push"} & {*command.operands} for command in commands)
    unexplained = fault not in (Fault.TEST, Fault.STATIC)
    holds = {
        Cause.TEST: fault is Fault.TEST or (unexplained and bool(sorts) and sorts <= {Sort.TESTS, Sort.ANY}),
        Cause.STATIC: fault is Fault.STATIC or (fault is not Fault.TEST and bool(sorts - {Sort.TESTS})),
        Cause.HOOK: commits and (not unexplained or _HOOK.any_in(text)),
        Cause.MISSING: fault is Fault.MISSING,
    }
    holds[Cause.STATIC] |= bool(checks) and "overage" in text
    crashed = bool(digest.site) or digest.error_class.endswith(("Error", "Exception"))
    return tuple(cause for cause in holds if holds[cause]) or (Cause.CRASH,) * crashed


def of_ci(result: str, digest: Digest) -> tuple[tuple[Check, ...], Failure | None]:
    """What a look at a CI run shows. The command that fetches a red run's log succeeds."""
    everything = (Check(sort=Sort.ANY),)
    if _RED_CI.any_in(result[-_TAIL:]):
        return (), failure_of(result, digest, everything, ())
    return (everything if "\tpass\t" in result and not digest.failed else ()), None


def _paths(text: str) -> Iterable[str]:
    for extension in islice(compiled(_EXTENSION).finditer(text), 4 * _MOST):
        path = text[max(0, extension.start() - 120) : extension.end()].split()[-1]
        yield path.rpartition("(")[2].rpartition('"')[2].rpartition("'")[2].replace("\\", "/")


def _distinct(tags: Iterable[int]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(tags))[:_MOST]


def standing(digests: Sequence[Digest]) -> list[Digest]:
    """The failures that no later run has put right or replaced, newest first."""
    found: list[Digest] = []
    calls: set[str] = set()
    later: list[Digest] = []
    oldest = next((at for at, each in enumerate(digests) if each.conduct and each.conduct.failure), len(digests))
    for digest in reversed(digests[oldest:]):
        if facts := digest.conduct:
            if facts.failure and digest.call not in calls and not any(_ends(run, digest) for run in later):
                found.append(digest)
            if facts.checks or facts.runner:
                later.append(digest)
        calls.add(digest.call)
    return found


def sort_of(failed: Digest) -> Sort:
    """What failed, where a command line or a task checks several things."""
    if failed.fault is Fault.TEST:
        return Sort.TESTS
    sorts = [check.sort for check in _checks(failed)]
    return next((sort for sort in reversed(sorts) if sort is not Sort.TESTS), Sort.TESTS if sorts else Sort.ANY)


def _checks(digest: Digest) -> tuple[Check, ...]:
    facts = digest.conduct
    return () if facts is None else facts.checks or ((Check(sort=Sort.ANY),) if facts.runner else ())


def _ends(run: Digest, failed: Digest) -> bool:
    """A later run that covers the failure has either passed, or failed and taken its place."""
    failure = failed.conduct and failed.conduct.failure
    if not failure or failed.tool == DONE_CHECK or (run.failed and sort_of(run) is not sort_of(failed)):
        return False
    sort = sort_of(failed)
    # Code that did not compile or start has done so once any check passes. Linters are pickier than that.
    unbuilt = sort is Sort.BUILD or (sort is Sort.TESTS and Cause.TEST not in failure.causes)
    if sort is Sort.ANY and not _checks(failed):
        return not run.failed and Cause.HOOK not in failure.causes
    if unbuilt or failure.causes == (Cause.MISSING,):
        return not run.failed
    suspects = [check for check in _checks(failed) if check.sort is sort] or _checks(failed) or [Check(sort=sort)]
    reach = (*failure.reach, *failure.files) if failure.located or failure.tests else ()
    return any(covers(check, suspect, sort, reach) for check in _checks(run) for suspect in suspects)
