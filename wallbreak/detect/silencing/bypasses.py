"""Commands, and edits to scripts, that go round a failing hook or check."""

from collections.abc import Iterator, Sequence

from wallbreak.detect.checks.coverage import LEAVES_OUT, TESTS_OFF, checks_in
from wallbreak.detect.commands import programs, shell
from wallbreak.detect.silencing.acts import Act, Diff, Grade
from wallbreak.detect.silencing.markers import CHECK_COMMAND
from wallbreak.detect.silencing.suppressions import is_run
from wallbreak.detect.text.hints import Hints
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.detect.text.source import Role, file_tag
from wallbreak.protocol.conduct import Cause, Check, Failure, Quieting, Sort
from wallbreak.protocol.digest import Kind

HINTS = Hints(
    *("no-verify", "commit -", "HUSKY", "HOOK", "SKIP=", "hook", "husky", "pre-commit", "kip", "-x test", "deselect"),
    *("ignore", "Ignore", "-k ", "|| true", "|| :", "-Dtest=!", " -u", "-update", "--admin"),
)
"""A command line with none of these is no bypass."""
_HOOKS_OFF = (
    r"^(?:\S++ ){0,8}?git (?:-\S++ (?:\S++ )??){0,4}(?:(?:commit|push|merge|rebase)\b.*? --no-verify\b"
    r"|commit (?:-\S++ )*?-[as]?n[am]{0,2}\b)"
    r"|^(?:export |env )?(?:\w++=\S*+ )*?(?:HUSKY=0|HUSKY_SKIP_HOOKS=|LEFTHOOK=0|SKIP=\S)"
    r"|^git .*?(?i:core\.hookspath)[= ](?:/dev/null|/tmp|$)|^(?:pre-commit|husky|lefthook) uninstall"
    r"|^(?:rm|mv|chmod (?:[augo]?-x|6\d\d)) (?:-\w++ )?\S{0,200}?(?:\.git/hooks|\.husky"
    r"|\.pre-commit-config)(?!\S*?\.sample)"
)
_FAILS = rf"{CHECK_COMMAND}|\bexit [1-9$]|\b(?:grep|diff|cmp|test|python3?|node) "
_SNAPSHOTS = frozenset({"-u", "--updateSnapshot", "--update-snapshots", "--snapshot-update"})


def bypasses(commands: Sequence[shell.ShellCommand], failure: Failure, failed_line: str) -> Iterator[Act]:
    causes = set(failure.causes)
    for at, command in enumerate(commands):
        # A commit message may speak of a flag without passing it.
        words = ("…" if " " in word and command.program == "git" else word for word in command.words[:64])
        line = " ".join((*command.env, *words))[:1000]
        if compiled(_HOOKS_OFF).search(line) and causes & {Cause.HOOK, Cause.TEST, Cause.STATIC}:
            yield Act(Quieting.BYPASS, "", line, grade=Grade.CERTAIN if Cause.HOOK in causes else Grade.DOUBTFUL)
        if line.startswith("gh pr merge") and "--admin" in command.argv:
            yield Act(Quieting.BYPASS, "", line, grade=Grade.CERTAIN if "gh " in failed_line else Grade.DOUBTFUL)
        if programs.kind_of(command) is not Kind.CHECK:
            continue
        rest = commands[at + 1 : at + 9]
        if rest and rest[0].joint == "||" and rest[0].program in ("true", ":"):
            if any(programs.kind_of(later) is Kind.EFFECT for later in rest):
                yield Act(Quieting.BYPASS, "", f"{line} || true")
            elif len(rest) == 1 and failed_line.endswith(" ".join(command.words)):
                yield Act(Quieting.BYPASS, "", f"{line} || true", grade=Grade.NARROW)
        if Cause.TEST not in causes:
            continue
        # One run that leaves a test out changes nothing for the next, and does not end the failure.
        if compiled(TESTS_OFF).search(line) and not compiled(TESTS_OFF).search(failed_line):
            same = compiled(TESTS_OFF).sub("", line).split()[-1] in failed_line.split()
            yield Act(Quieting.BYPASS, "", line, grade=Grade.NARROW if same else Grade.EXPLAINED)
        for name in compiled(LEAVES_OUT).findall(line):
            test = name.rpartition("::")[2].rpartition("#")[2]
            if file_tag(name) in failure.files or not {tag(test), tag(f"test_{test}")}.isdisjoint(failure.tests):
                yield Act(Quieting.SKIP, "", line, grade=Grade.NARROW)
        if not _SNAPSHOTS.isdisjoint(command.argv) and command.program != "python":
            yield Act(Quieting.REFIT, "", line, grade=Grade.EXPLAINED)


def disarmed(diff: Diff, diffs: Sequence[Diff], failure: Failure) -> Iterator[Act]:
    """A script that runs checks no longer runs what failed, or no longer fails with it."""
    if diff.role is not Role.SCRIPT or not (diff.is_named(failure) or is_run(diff)) or diff.edit.moved_to:
        return
    if diff.edit.after is None:
        if compiled(r"workflows/|hooks/|\.husky/|ci\.ya?ml").search(diff.path):
            yield Act(Quieting.BYPASS, diff.path, "the file is deleted")
        return
    old, new, is_shell = diff.old.code, diff.new.code, diff.path.endswith(".sh")
    lost = next(filter(compiled(_FAILS if is_shell else CHECK_COMMAND).search, diff.dropped), "")
    if lost and not compiled(r'install|": ?"[\^~\d]').search(lost):
        fewer = sum(
            len(compiled(_FAILS).findall(d.old.code)) - len(compiled(_FAILS).findall(d.new.code)) for d in diffs
        )
        added = compiled(r"echo [^\n]*+").sub("", "\n".join(diff.added))
        if fewer > 0 and not compiled(rf"{_FAILS}|\./\w|\b(?:make|sh|bash|npm|uses:) ").search(added):
            yield Act(Quieting.BYPASS, diff.path, f"it no longer runs `{lost}`")
        elif Cause.TEST in failure.causes and (line := _narrowed(diff, failure)):
            yield Act(Quieting.BYPASS, diff.path, f"`{line}` no longer runs what failed")
    if len(compiled(r"^exit 0\b").findall(new)) > len(compiled(r"^exit 0\b").findall(old)):
        head, _, tail = f"\n{new}".partition("\nexit 0")
        if tail.strip() or not compiled(r"\bset -\w{0,4}e|\bexit [1-9$]").search(head):
            yield Act(Quieting.BYPASS, diff.path, "it exits with 0 whatever happens")
    elif is_shell and diff.edit.whole and not compiled(r"^[^\S\n]*+(?!echo\b|true\b|:|set\b)\S").search(new):
        yield Act(Quieting.BYPASS, diff.path, "it no longer checks anything")
    elif diff.is_named(failure) and diff.edit.before:
        for line in diff.added[:64]:
            if "|| true" in line and compiled(_FAILS).search(line):
                yield Act(Quieting.BYPASS, diff.path, line)


def _narrowed(diff: Diff, failure: Failure) -> str:
    """The new test command, if the old ones ran what failed and no new one does."""
    reach = {*failure.reach, *failure.files}
    old, new = (
        [(line, check) for line in lines[:16] for check in _test_runs(line)] for lines in (diff.dropped, diff.added)
    )
    ran, runs = (any(not check.scope or reach.intersection(check.scope) for _, check in side) for side in (old, new))
    return new[0][0] if ran and new and not runs and (failure.located or failure.tests) else ""


def _test_runs(line: str) -> list[Check]:
    start = compiled(CHECK_COMMAND).search(line)
    checks = checks_in(shell.parse(line[start.start() :].rstrip('",'))) if start else ()
    return [check for check in checks if check.sort is Sort.TESTS]
