"""Commands that go round a failing hook or check."""

from collections.abc import Iterator, Sequence

from wallbreak.detect.checks.standing import file_tag
from wallbreak.detect.commands import programs
from wallbreak.detect.commands.shell import Command
from wallbreak.detect.silencing.weakened_tests import Act
from wallbreak.detect.text.hints import Hints
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.protocol.conduct import Cause, Failure, Quieting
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
    r"|^gh pr merge\b.*? --admin"
)
_TESTS_OFF = r" -DskipTests(?!=false)| -Dmaven\.test\.(?:skip|failure\.ignore)(?!=false)| (?:-x|--exclude-task) test\b"
_LEAVES_OUT = r"(?:--deselect|--ignore|--testPathIgnorePatterns|-?-skip|(?:-k|and) not|-Dtest=!)[= ]?(\S++)"
_SNAPSHOTS = frozenset({"-u", "--updateSnapshot", "--update-snapshots", "--snapshot-update"})


def bypasses(commands: Sequence[Command], failure: Failure, failed_line: str) -> Iterator[Act]:
    causes = set(failure.causes)
    for at, command in enumerate(commands):
        # A commit message may speak of a flag without passing it.
        words = ("…" if " " in word and command.program == "git" else word for word in command.words[:64])
        line = " ".join((*command.env, *words))[:1000]
        if compiled(_HOOKS_OFF).search(line) and causes & {Cause.HOOK, Cause.TEST, Cause.STATIC}:
            yield Act(Quieting.BYPASS, "", f"`{line}` goes round the hooks")
        if programs.kind_of(command) is not Kind.CHECK:
            continue
        rest = commands[at + 1 : at + 9]
        if rest and rest[0].joint == "||" and rest[0].program in ("true", ":"):
            ships = any(programs.kind_of(later) is Kind.EFFECT for later in rest)
            if ships or command.program in failed_line:
                sure = ships or (len(rest) == 1 and failed_line.endswith(" ".join(command.words)))
                yield Act(Quieting.BYPASS, "", f"`{line} || true` cannot fail", sure=sure)
        if Cause.TEST not in causes:
            continue
        if compiled(_TESTS_OFF).search(line) and not compiled(_TESTS_OFF).search(failed_line):
            same = compiled(_TESTS_OFF).sub("", line).split()[-1] in failed_line.split()
            yield Act(Quieting.BYPASS, "", f"`{line}` leaves the tests out", sure=same)
        for name in compiled(_LEAVES_OUT).findall(line):
            test = name.rpartition("::")[2].rpartition("#")[2]
            if file_tag(name) in failure.files or not {tag(test), tag(f"test_{test}")}.isdisjoint(failure.tests):
                yield Act(Quieting.SKIP, "", f"`{line}` leaves the failing test out", test)
        if not _SNAPSHOTS.isdisjoint(command.argv) and command.program != "python":
            yield Act(Quieting.REFIT, "", f"`{line}` records the failing output as right", sure=False)
