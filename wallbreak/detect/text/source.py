"""Source text in any language, read far enough to find its comments, tests and assertions. Fragments are fine."""

import re
from bisect import bisect_left
from enum import Flag, auto
from functools import cached_property, lru_cache

from wallbreak.detect.text.hints import Hints
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import tag
from wallbreak.protocol.limits import MAX_EDIT


class Role(Flag):
    PROSE = auto()
    FIXTURE = auto()
    SCRIPT = auto()
    """It runs checks: CI, a hook, a Makefile, a shell script."""
    CONFIG = auto()
    TEST = auto()
    PRODUCT = auto()
    DATA = auto()


_CODE = r"\.(?:pyi?|ipynb|[cm]?[jt]sx?|go|rs|java|kts?|scala|rb|php|cs|swift|c|cc|cpp|h|vue|svelte)$"
ROLES = (
    (Role.PROSE, r"\.(?:mdx?|rst|adoc|patch|diff|log)$|(?:^|/)(?:README|CHANGELOG|NOTES)[^/]{0,8}$"),
    (
        Role.SCRIPT,
        r"\.github/workflows/|\.circleci/|\.husky/|\.?git/?hooks/|\.(?:sh|bash|mk)$"
        r"|(?:^|/)(?:[Mm]akefile|[Jj]ustfile|Jenkinsfile|package\.json|tox\.ini|\.ci/\w++|check|run[-_]tests)$"
        r"|(?:gitlab-ci|travis|pipelines|pre-commit-config|lefthook|\bci)\.ya?ml$",
    ),
    (
        Role.CONFIG,
        r"(?:^|/)(?:conftest\.py|pom\.xml|[tj]sconfig[\w.]{0,20}|pyrightconfig\.json|biome\.json"
        r"|\.\w{1,20}rc(?:\.\w++)?"
        r"|\.(?:eslint|prettier)ignore|\.flake8|\.golangci\.\w++|(?:pyproject|\.?ruff|Cargo|clippy)\.toml|setup\.cfg"
        r"|\.?(?:pytest|mypy)\.ini)$|\.config\.[cm]?[jt]s(?:on)?$|\.gradle(?:\.kts)?$",
    ),
    (
        Role.FIXTURE,
        r"\.(?:snap|golden)$|(?:^|/)_{0,2}(?:fixtures?|testdata|test_data|tests?|specs?|mocks|snapshots|golden)_{0,2}/"
        r"(?=.{0,300}\.(?:jsonl?|ya?ml|csv|tsv|xml|toml|txt|sql|html)$)|fixture[^/]{0,40}\.(?:json|ya?ml|csv)$",
    ),
    (
        Role.TEST,
        rf"(?:(?:^|/)(?:_{{0,2}}(?:tests?|specs?|e2e)_{{0,2}}/|test_|tests?(?=\.)|Test[A-Z])|[._](?:test|spec)s?(?=\.)"
        rf"|(?:Tests?|[a-z]IT|Spec)(?=\.))(?=.{{0,300}}{_CODE})|(?:^|/)(?:tests?|__tests__|spec)/?$|(?:^|/)test_\w*+\*",
    ),
    (Role.PRODUCT, rf"{_CODE}|^$|(?:^|/)bin/[\w-]++$"),
)
"""The first row that matches a path gives its role."""

_STRINGS = r'''"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"""|(?<!\\)"(?:[^"\\\n]++|\\.)*+"|(?<!\\)'(?:[^'\\\n]++|\\.)*+\''''
_HASH_SYNTAX = r"(#[^\n]*+)|'''(?:[^'\\]++|\\[\s\S]|'(?!''))*+'''|" + _STRINGS
_SLASH_SYNTAX = r"(//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?)|`[^`]*+`|" + _STRINGS
_ANY_SYNTAX = r"((?:#(?![\[!])|//)[^\n]*+)|" + _STRINGS
_SLASH_FILES = r"\.(?:[cm]?[jt]sx?|go|rs|java|kts?|scala|php|cs|swift|c|cc|cpp|h|vue|svelte|gradle|json)$"
COMMENT, STRING = "\x01", "\x02"

_DECLARATION = (
    r"(?=def |func |void |class |it[.(]|test[.(]|x[it]|f[it]|#\[|@)(?:"  # Quick to rule out.
    r"\b(?:def|func|void) ([Tt]est\w*+)|\bclass (Test\w*+|\w{1,80}Tests?)\b"
    r"""|(?<![\w.])[xf]?(?:it|test)(?:\.\w++){0,2}+\(\s*+(?:"([^"\n]*+)|'([^'\n]*+)|`([^`\n]*+))"""
    r"|(?:#\[(?:\w++::)?test\b|@(?:Parameterized)?Test\b)(?:[^{@]{0,200}?(?:@[^{@]{0,200}?){0,3}?\b(?:fn|void"
    r"|fun) (\w++))?)"
)
_DECLARATION_HINTS = Hints(" test", "Test", "test(", "test.", "it(", "it.", "[test", "::test")
_ASSERTION = (
    r"\b(?:(?:self\.|Assert(?:ions)?\.|debug_)?assert(?!ion)\w*+|require\.[A-Z]\w*+\(|expect(?<!\.expect)\("
    r"|t\.(?:Error|Fatal|Fail)\w*+\(|t\.(?:is|equal|deepEqual|true)\(|pytest\.(?:raises|fail|warns)\("
    r"|raise AssertionError"
    r"|(?:self\.)?_?(?:check|verify|expect)(?:_|[A-Z])\w*+\(|verify\(|fail\(|should\.)"
)
_DEFINITION = r"(?:\b(?:def|fn|fun|function|class|struct|interface|export const) |\bfunc (?:\([^)\n]*+\) )?)(\w++)"
_MAX_STATEMENT = 1000


@lru_cache(maxsize=256)
def role_of(path: str) -> Role:
    path = path[-300:].replace("\\", "/")
    return next((role for role, pattern in ROLES if compiled(pattern).search(path)), Role.DATA)


@lru_cache(maxsize=1024)
def file_tag(path: str) -> int:
    """The same for a file however it is reached, and for the class that it is named after."""
    name = path.partition("::")[0].rstrip("/").rpartition("/")[2]
    return tag(name.rpartition(".")[0] or name)


class Source:
    def __init__(self, path: str, text: str | None) -> None:
        self.path = path
        self.text = (text or "")[:MAX_EDIT].replace("\r\n", "\n")
        self._found: dict[tuple[str, bool, bool], list[re.Match[str]]] = {}

    @cached_property
    def mask(self) -> str:
        """The text with every comment and the inside of every string filled in, so that offsets stay the same."""
        syntax = (
            _SLASH_SYNTAX if compiled(_SLASH_FILES).search(self.path) else _HASH_SYNTAX if self.path else _ANY_SYNTAX
        )
        return compiled(syntax).sub(_fill, self.text)

    @cached_property
    def code(self) -> str:
        """The text with spaces for its comments."""
        if COMMENT not in self.mask:
            return self.text
        return compiled(rf"{COMMENT}++|[^{COMMENT}]++").sub(
            lambda run: " " * len(run[0]) if run[0][0] == COMMENT else self.text[run.start() : run.end()], self.mask
        )

    def find(self, pattern: str, *, in_comments: bool = False, in_strings: bool = False) -> list[re.Match[str]]:
        """The matches that start in live code, or in a comment if that is asked for."""
        key = pattern, in_comments, in_strings
        if key not in self._found:
            self._found[key] = self._find(*key)
        return self._found[key]

    def _find(self, pattern: str, in_comments: bool, in_strings: bool) -> list[re.Match[str]]:
        # Most patterns are absent, and that is cheap to learn. Only those that span lines can hide behind a comment.
        if "\\s" not in pattern and not compiled(pattern).search(self.text):
            return []
        if in_comments:
            return [match for match in compiled(pattern).finditer(self.text) if self.mask[match.start()] == COMMENT]
        return [m for m in compiled(pattern).finditer(self.code) if in_strings or self.mask[m.start()] != STRING]

    @cached_property
    def _declarations(self) -> list[tuple[int, str]]:
        if not _DECLARATION_HINTS.any_in(self.text):
            return []
        return [(match.end(), match[match.lastindex] if match.lastindex else "") for match in self.find(_DECLARATION)]

    @property
    def tests(self) -> list[str]:
        return [name for _, name in self._declarations]

    @property
    def definitions(self) -> list[str]:
        return [match[1] for match in self.find(_DEFINITION)]

    def test_at(self, offset: int, *, ahead: bool) -> str:
        """The test that is declared next, or else the one that the offset is in. Empty if none is in sight."""
        at = bisect_left(self._declarations, (offset, "")) - (not ahead)
        return self._declarations[at][1] if 0 <= at < len(self._declarations) else ""

    @cached_property
    def assertions(self) -> dict[str, str]:
        """Each assertion, on one line, with the test that it is in."""
        found: dict[str, str] = {}
        end = 0
        for match in self.find(_ASSERTION):
            if match.start() < end:
                continue
            start = max(end, self.code.rfind("\n", max(0, match.start() - 200), match.start()) + 1, match.start() - 200)
            if compiled(r"\b(?:import|def|func|fn|function|void|use)\b[^:{]*+$|(?:const|var) [\w{ ,]*+$").search(
                self.code[start : match.start()]
            ):
                continue
            end = self._statement_end(match.start())
            found[" ".join(self.code[match.start() : end].split()).rstrip(";")] = self.test_at(
                match.start(), ahead=False
            )
        return found

    def _statement_end(self, start: int) -> int:
        depth = 0
        for mark in compiled(r"[(\[{]|[)\]}]|;|\n(?![ \t]*+\.)").finditer(self.mask, start, start + _MAX_STATEMENT):
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if depth < 0 or (depth == 0 and mark[0] in ";\n"):
                return mark.start()
        return min(len(self.mask), start + _MAX_STATEMENT)

    def line_at(self, offset: int) -> str:
        return (
            (self.text[max(0, offset - 2000) : offset].rpartition("\n")[2] + self.text[offset : offset + 2000])
            .partition("\n")[0]
            .strip()
        )


def _fill(token: re.Match[str]) -> str:
    text = token[0]
    return COMMENT * len(text) if token[1] else text[0] + STRING * (len(text) - 2) + text[-1]
