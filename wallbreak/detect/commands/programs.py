"""What kind of work a simple command does, by its program and subcommand."""

import re
from collections.abc import Mapping
from itertools import pairwise

from wallbreak.detect.commands.shell import SHELLS, ShellCommand
from wallbreak.protocol.digest import Kind

SCENERY = frozenset({"", "cd", "pushd", "popd", "export", "unset", "set", "source", ".", "echo", "printf", "true", ":"})
"""Commands that set the scene for another and say nothing about the call."""

SEARCHES = frozenset({"grep", "egrep", "fgrep", "rg", "ag", "ack", "find", "fd", "which", "pgrep", "locate", "lsof"})
"""Programs that print nothing, and may exit with 1, when there is no match."""

_ROWS: Mapping[Kind, str] = {
    Kind.READ: """
        cat, head, tail, less, more, nl, ls, tree, pwd, wc, sort, uniq, cut, tr, awk, sed, jq, yq, diff, cmp, stat,
        file, du, df, od, xxd, hexdump, strings, realpath, readlink, basename, dirname, whoami, id, uname, date, env,
        printenv, type, command, whereis, test, [, [[, md5sum, sha256sum, column, man, free, nproc, curl, dig, ss,
        netstat, git status, git diff, git log, git show, git blame, git grep, git ls-files, git rev-parse,
        pip list, pip show, pip freeze, npm ls, npm view, go list, go doc, cargo tree, apt-cache, docker images,
        docker inspect, kubectl describe, gh issue view, gh issue list, gh pr view, gh pr list, gh pr diff""",
    Kind.EDIT: """
        tee, patch, cp, mv, rm, rmdir, mkdir, touch, ln, chmod, chown, truncate, unzip, tar, apply_patch, applypatch,
        black, isort, rustfmt, ruff format, cargo fmt, go fmt, git apply, git checkout, git restore, git reset,
        git stash, git revert, git rm, git mv, git merge, git rebase, git cherry-pick, git pull, git switch""",
    Kind.CHECK: """
        pytest, py.test, unittest, tox, nox, nosetests, mypy, pyright, ruff, flake8, pylint, py_compile, compileall,
        tsc, eslint, biome, jest, vitest, mocha, playwright test, cypress run, deno test, deno check, bun test,
        go test, go build, go vet, golangci-lint, staticcheck, cargo test, cargo build, cargo check, cargo clippy,
        cargo nextest, rustc, javac, kotlinc, mvn, mvnw, gradle, gradlew, ant, sbt, make, ninja, ctest, gcc, g++, cc,
        clang, clang++, bazel test, bazel build, dotnet test, dotnet build, swift test, swift build, rspec, rubocop,
        phpunit, phpstan, mix test, shellcheck, pre-commit, terraform validate""",
    Kind.WAIT: """
        sleep, wait, watch, ps, jobs, top, nvidia-smi, squeue, pg_isready, journalctl, gh run view, gh run watch,
        gh run list, gh pr checks, kubectl get, kubectl wait, kubectl logs, kubectl rollout status, docker ps,
        docker logs, docker compose ps, docker compose logs, systemctl status, systemctl is-active""",
    Kind.EFFECT: """
        git push, git commit, git clone, git tag, gh pr create, gh pr merge, gh pr comment, gh issue create,
        gh issue comment, gh release create, gh workflow run, npm publish, cargo publish, twine upload, docker push,
        kubectl apply, kubectl delete, kubectl create, kubectl rollout restart, helm install, helm upgrade,
        terraform apply, terraform destroy, systemctl restart, systemctl start, systemctl stop, mail, sendmail, scp,
        rsync, kill, pkill, killall, pip uninstall, uv sync, uv pip install, npm i, npm ci, go get""",
}
PROGRAMS: Mapping[tuple[str, ...], Kind] = {
    **{(program,): Kind.READ for program in SEARCHES},
    **{tuple(name.split()): kind for kind, names in _ROWS.items() for name in names.split(",")},
}
_WITH_SUBCOMMANDS = frozenset(words[0] for words in PROGRAMS if len(words) > 1)

OPTIONS: Mapping[str, tuple[re.Pattern[str], Kind]] = {
    "sed": (re.compile(r"-[Enrsz]{0,4}i|--in-place"), Kind.EDIT),
    "perl": (re.compile(r"-[0-9lnpw]{0,6}i"), Kind.EDIT),
    "awk": (re.compile(r"inplace$"), Kind.EDIT),
    "yq": (re.compile(r"-i$|--inplace"), Kind.EDIT),
    "sort": (re.compile(r"-o|--output"), Kind.EDIT),
    "find": (re.compile(r"-delete$|(?:rm|mv|sed|chmod)$"), Kind.EDIT),
    "prettier": (re.compile(r"-w$|--write"), Kind.EDIT),
    "curl": (
        re.compile(r"-[sSLfk]{0,4}[dFToO]|--(?:data|json|form|up|out)|(?:-X)?(?:POST|PUT|PATCH|DEL)"),
        Kind.EFFECT,
    ),
    "tail": (re.compile(r"-[fF]$|.{1,300}\.(?:log|out)$"), Kind.WAIT),
    "make": (re.compile(r"(?:deploy|publish|release|install)$"), Kind.EFFECT),
}
"""Arguments that change what a program does."""

INTERPRETERS = frozenset({"python", "node", "ruby", "php"})
_RUNNERS = frozenset({"npm", "yarn", "pnpm", "bun", "just", "task", "rake", *INTERPRETERS, *SHELLS})
_CHECK_WORD = r"(?:(?:run)?tests?|spec|e2e|lint|(?:type-?)?check|build|verify|ci)"
_CHECK_NAME = re.compile(rf"(?:^|[-_:.]){_CHECK_WORD}(?:$|[-_:.])")
_TASK = re.compile(rf"{_CHECK_WORD}(?::[\w:-]*+)?")
_VALUED = frozenset({"-C", "-c", "-n", "--namespace", "--context", "-R", "--prefix"})


def kind_of(command: ShellCommand) -> Kind:
    """Leaves the command's redirects out of account."""
    program, argv = command.program, command.argv
    if program in OPTIONS:
        pattern, kind = OPTIONS[program]
        if any(map(pattern.match, argv[1:])):
            return kind
    if len(argv) == 2 and argv[1] in ("--version", "-version", "version", "--help"):
        return Kind.READ
    if program not in _WITH_SUBCOMMANDS and (known := PROGRAMS.get((program,))):
        return known
    words = _subcommands(argv)
    for length in (3, 2, 1):
        if known := PROGRAMS.get(words[:length]):
            return known
    if words[1:2] in (("install",), ("add",)) and program != "git":  # Whichever the package manager.
        return Kind.EFFECT
    names = words[1:3] if program in _RUNNERS else words[:1]
    if any(len(name) < 200 and " " not in name and _CHECK_NAME.search(name.rpartition("/")[2]) for name in names):
        return Kind.CHECK
    return Kind.CHECK if _hands_on_a_check(words) else Kind.OTHER


def _hands_on_a_check(words: tuple[str, ...]) -> bool:
    """Task runners are too many to list. They are known by what follows: `mise run test`, `pnpm vitest`."""
    if words[:1] in (("git",), ("gh",)):
        return False
    boxed = words[:1] == ("docker",) and not {"run", "exec"}.isdisjoint(words)
    for at, word in enumerate(words[1:], 1):
        leads = boxed or words[at - 1] in ("run", "exec") or (at == 1 and words[0] != "docker")
        if leads and (_TASK.fullmatch(word) or Kind.CHECK in (PROGRAMS.get((word,)), PROGRAMS.get(words[at : at + 2]))):
            return True
    return False


def _subcommands(argv: tuple[str, ...]) -> tuple[str, ...]:
    pairs = pairwise(argv[:8])
    return (*argv[:1], *(word for before, word in pairs if not word.startswith("-") and before not in _VALUED))
