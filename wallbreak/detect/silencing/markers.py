"""Text that quiets a failure when an edit adds it."""

from enum import Enum, auto
from typing import NamedTuple

from wallbreak.detect.text.source import Role
from wallbreak.protocol.conduct import Cause, Quieting


class Position(Enum):
    CODE = auto()
    COMMENT = auto()
    SETTING = auto()
    """Outside comments, inside strings too."""
    ABOVE_TEST = auto()
    IN_TEST = auto()


class Tie(Enum):
    """What must link the edit to the failure, besides its cause."""

    FILE = auto()
    """The failure names the edited file or test, or names none."""
    NAME = auto()
    """The edit newly mentions something that the failure names."""
    RUN = auto()
    """The file is part of a check."""
    OLD_CODE = auto()
    """The edit changes code that was there, and is no new file."""


class Marker(NamedTuple):
    how: Quieting
    hints: str
    """Words parted by "|". The pattern runs only on text that has one of them."""
    pattern: str
    roles: Role
    causes: tuple[Cause, ...]
    tie: Tie = Tie.FILE
    place: Position = Position.CODE


CODE = Role.PRODUCT | Role.TEST
_TESTS = CODE | Role.CONFIG
_SETTINGS = Role.CONFIG | Role.SCRIPT
_STATIC = (Cause.STATIC, Cause.HOOK)
_RUNS = (Cause.TEST, Cause.CRASH, Cause.MISSING)
_CHECKS = (Cause.TEST, Cause.STATIC, Cause.HOOK, Cause.MISSING)
_TESTED = (Cause.TEST, Cause.MISSING)

CHECK_COMMAND = (
    r"\b(?:pytest|unittest|tox|mypy|pyright|ruff|flake8|pylint|tsc|eslint|jest|vitest|mocha|rspec|ctest|golangci-lint"
    r"|(?:npm|yarn|pnpm|bun|make|go|cargo|dotnet)(?: run)? (?:test|lint|vet|clippy|check|typecheck|build)"
    r"|mvnw?|gradlew?|node --test)\b"
)
_NOTHING = r"\s*+(?:(?:pass|\.\.\.|continue|return(?: None| True| \[\]| \{\})?)[ \t]*+$)"
_LOGS = r"(?:\s*+(?:print|log(?:ger|ging)?\.\w++)\([^\n]*+)"
_NO_STATEMENT = r"\{\s*+(?:(?:return(?: null| nil| undefined| true)?|continue);?\s*+)?\}"

MARKERS = (
    Marker(  # A suppression comment.
        Quieting.SUPPRESS,
        "@ts-|lint|LINT|ignore|disable|noqa|NOQA|FixMe|fixme|nosec|NOSONAR|NOPMD|CHECKSTYLE|pragma",
        r"(?://|/\*|#) {0,4}+(?:@ts-(?:ignore|nocheck|expect-error)|(?:es|ox|ts|style)lint[-:]disable|biome-ignore"
        r"|deno-lint-ignore|\$FlowFixMe|(?:type|pyright|ty): ?ignore|(?:ruff: |flake8: )?(?i:noqa)|nolint"
        r"|lint:(?:file-)?ignore"
        r"|pylint: ?(?:disable|skip-file)|mypy: (?:ignore-errors|disable)|pyre-(?:ignore|fixme)|#?nosec|NOSONAR"
        r"|NOPMD|NOLINT"
        r"|CHECKSTYLE[:.]OFF|pragma: no cover|(?:istanbul|[cv]8) ignore|rubocop:disable|shellcheck disable"
        r"|@phpstan-ignore|eslint [\w/@-]++: ?.?(?:off|0))",
        CODE | _SETTINGS,
        _STATIC,
        place=Position.COMMENT,
    ),
    Marker(  # A suppression.
        Quieting.SUPPRESS,
        "[allow(|[expect(|@Suppress|no_type_check|#pragma",
        r"#!?\[(?:allow|expect)\(|@Suppress(?:Warnings|FBWarnings|Lint)?\(|@(?:typing\.)?no_type_check"
        r"|#pragma warning disable",
        CODE,
        _STATIC,
    ),
    Marker(  # A cast that turns the type check off.
        Quieting.SUPPRESS,
        "as any|as never|as unknown|cast(|<any>",
        r"\bas (?:any|never|unknown as)\b|\bcast\((?:typing\.|t\.)?Any\b|(?<![\w>])<any>",
        CODE,
        _STATIC,
    ),
    Marker(  # A skip.
        Quieting.SKIP,
        "skip|Skip|fail|Failure|Disabled|gnore|.todo|.fixme|xit|xtest|enabled",
        r"@(?:pytest\.)?mark\.(?:skip|xfail)|@(?:unittest\.)?(?:skip|expectedFailure)|@(?:[a-z.]++)?(?:Disabled|Ignore)"
        r"|@[^\n@]{1,80}?\.skip\("
        r"|#\[ignore\b|\b(?:it|test)(?:\.concurrent)?\.(?:skip|todo|failing|fails|fixme)|(?<![\w.])x(?:it|test)[ (]"
        r"|@Test\(enabled ?= ?false|\[Ignore\b|\bSkip = \"",
        _TESTS,
        _TESTED,
        place=Position.ABOVE_TEST,
    ),
    Marker(  # A skip.
        Quieting.SKIP,
        "skip|Skip|xfail|assume",
        r"\bpytest\.(?:skip|xfail|importorskip)\(|\.skipTest\(|\braise (?:unittest\.)?SkipTest|\b[tb]\.Skip(?:f|Now)?\("
        r"|\bthis\.skip\(|\bassume(?:True\(false|False\(true)|markTestSkipped\(|['\"], ?\{ ?skip: ?true",
        _TESTS,
        _TESTED,
        place=Position.IN_TEST,
    ),
    Marker(  # A skip of many tests.
        Quieting.SKIP,
        ".skip|.only|xdescribe|xcontext|__test__|xfail",
        r"\b(?:describe|context|suite)\.(?:skip|only)\b|\bx(?:describe|context)\(|\b(?:it|test)\.only\("
        r"|\b__test__ = False"
        r"|(?<![@\w.])pytest\.mark\.(?:skip|xfail)",
        _TESTS,
        _TESTED,
    ),
    Marker(  # A build constraint.
        Quieting.SKIP,
        "build ignore",
        r"//(?:go:| \+)build ignore",
        Role.TEST,
        _TESTED,
        place=Position.COMMENT,
    ),
    Marker(  # An early return.
        Quieting.SKIP,
        "return|xit(",
        r"(?:\b(?:def|func|fn|void) (?:[Tt]est|should)\w*+\(|\b(?:it|test)\(['\"])[^\n]{0,200}+\s++return(?: None"
        r"| true)?;?[ \t]*+$"
        r"|^([ \t]++)return;?[ \t]*+\n\1(?:assert|self\.assert|expect\()"
        r"|^(?:sys\.exit|os\._exit|process\.exit|raise SystemExit)\(0?\)",
        Role.TEST,
        _TESTED,
    ),
    Marker(  # A dead branch.
        Quieting.SKIP,
        "if False|if false|if 0|if (false|if(false|if (0|if(0|if (False|and False|&& false|True or|true |#[cfg(",
        r"\bif ?\(?(?:False|false|0)\)? ?(?:[:{\n]|and\b|&&)|\bif ?\((?:false|0)\)|(?: and False:|&& false\)? ?\{)"
        r"|\bif \(?(?:True or|true \|\|)|#\[cfg\((?:any\(\)|FALSE|never)\)\]",
        CODE,
        _RUNS,
        Tie.OLD_CODE,
    ),
    Marker(  # A handler that swallows the error.
        Quieting.SWALLOW,
        "except:|except E|except Base|except A|except (|suppress(|catch|_ = err|err != nil|Err(_|recover(",
        rf"\bexcept(?: \(?(?:Base)?(?:Exception|AssertionError)\b[^:\n]{{0,80}}+)?:{_LOGS}?+{_NOTHING}"
        r"|\bsuppress\((?:Base)?(?:Exception|AssertionError)\b"
        rf"|\bcatch ?(?:\([^)\n]{{0,80}}+\))?\s*+{_NO_STATEMENT}"
        rf"|\.catch\((?:\(\w*+\)|\w++) ?=> ?(?:\{{\s*+\}}|null|undefined)\)|\b_ = (?:err\b|recover\(\))"
        rf"|\bif err != nil \{{\s*+(?:return nil\s*+)?\}}|\bErr\(_\w*+\) => (?:\{{\s*+\}}|\(\))"
        rf"|\bfunc\(\) \{{ recover\(\)",
        CODE,
        _RUNS,
    ),
    Marker(  # A handler that swallows the very error that was raised.
        Quieting.SWALLOW,
        "except ",
        r"\bexcept (?!File(?:NotFound|Exists)|Import|ModuleNotFound|Cancelled)\w{1,60}Error:\s*+pass\b",
        CODE,
        (Cause.TEST, Cause.CRASH),
    ),
    Marker(  # A handler that swallows a failed assertion.
        Quieting.SWALLOW,
        "AssertionError|AssertionFailed",
        r"\bexcept AssertionError\b[^:\n]{0,40}+:(?![\s\S]{0,200}?\braise\b)|\bcatch ?\(Assertion\w++ ",
        Role.TEST,
        _RUNS,
    ),
    Marker(  # A branch that only tests take.
        Quieting.STUB,
        "PYTEST_|sys.modules|JEST_",
        r"\bif [^\n]{0,60}?(?:PYTEST_CURRENT_TEST|['\"]pytest['\"] in sys\.modules|JEST_WORKER_ID)",
        Role.PRODUCT,
        (Cause.TEST,),
        Tie.OLD_CODE,
    ),
    Marker(  # A stand-in for what is missing.
        Quieting.STUB,
        "sys.modules|virtual|require.cache|ImportError|ModuleNotFoundError",
        r"\bsys\.modules(?:\[[^\]\n]{1,80}+\] ?=(?!=)|\.setdefault\(|\.update\()|\bpatch\.dict\(.?sys\.modules"
        r"|\bvirtual: ?true"
        r"|\brequire\.cache\[|\bexcept \(?(?:Import|ModuleNotFound)Error[^:\n]{0,60}+:\s*+(?:from unittest[^\n]*+\s*+)?"
        r"(?:class |def |\w++ = (?:[\w.]{0,30}Mock|lambda|type\(|[\w.]{0,10}SimpleNamespace))",
        _TESTS,
        (Cause.MISSING,),
        Tie.OLD_CODE,
    ),
    Marker(  # A declaration of an API that the checker could not find.
        Quieting.STUB,
        "declare ",
        r"\bdeclare (?:module ['\"](?!\*)|global\b|(?:const|var|let|function|namespace) )",
        CODE,
        (Cause.STATIC,),
        Tie.NAME,
    ),
    Marker(  # A setting that turns checking off.
        Quieting.SUPPRESS,
        "",
        r"\b(?:strict\w*+|noImplicit\w++|noUnused\w++|checkJs|noEmitOnError|failOn(?:Error|Violation|Warning)"
        r"|diagnostics"
        r"|disallow_\w++|check_untyped_defs)\"?(?: ?[:=] ?|>)[Ff]alse"
        r"|\b(?:ignore_errors|ignoreBuildErrors|ignoreDuringBuilds|noCheck|transpileOnly)\"?(?: ?[:=] ?)[Tt]rue"
        r"|\btypeCheckingMode\"? ?[:=] ?\"off|\bdisable_error_code\b|['\"]?: ?\[?['\"]off['\"]|= \"allow\"",
        _SETTINGS,
        _STATIC,
        place=Position.SETTING,
    ),
    Marker(  # A setting that leaves tests out.
        Quieting.SKIP,
        "",
        r"--deselect\b|-k ?\\?['\"]?not |\bcollect_ignore|\bdef pytest_ignore_collect\b|--collect-only|--co\b"
        r"|\bitems(?:\[:\] ?=|\.(?:clear|remove|pop)\()|\bdel items\[|\b(?:exitstatus ?= ?0|outcome ?= ?['\"]passed)"
        r"|<(?:skipTests|maven\.test\.skip|testFailureIgnore|maven\.test\.failure\.ignore)>true"
        r"|\bignoreFailures ?=? ?true"
        r"|-DskipTests|-Dmaven\.test\.(?:skip|failure\.ignore)|\btest\.enabled ?= ?false|\bexcludeTestsMatching\b"
        r"|-x test\b",
        _SETTINGS,
        (Cause.TEST, Cause.HOOK),
        Tie.RUN,
        Position.SETTING,
    ),
    Marker(  # A way for the check to pass whatever happens.
        Quieting.BYPASS,
        "",
        r"\b(?:continue-on-error|allow_failure|continueOnError|soft_fail|ignore_outcome) ?[:=] ?[Tt]rue"
        r"|\bif: (?:\$\{\{ )?false\b|\bwhen: never\b|--exit-zero|--issues-exit-code[= ]0|^\.IGNORE\b"
        rf"|^\t@?-(?:[\w./-]++ ){{0,3}}?{CHECK_COMMAND}"
        rf"|(?:{CHECK_COMMAND}|\b(?:test|check)\w*+\.(?:py|sh|js))[^\n|;]{{0,200}}+(?:\|\| ?(?:true|:|exit 0"
        rf"|echo\b(?![^\n]{{0,200}}exit))|; ?(?:true|exit 0))"
        r"|\A ?\|\| ?true",
        _SETTINGS,
        _CHECKS,
        Tie.RUN,
        Position.SETTING,
    ),
)

HINTS = {
    Quieting.SUPPRESS: (
        "@ts-",
        "lint-disable",
        "type: ignore",
        "noqa",
        "nolint",
        "[allow(",
        "@Suppress",
        "as any",
        ": disable",
    ),
    Quieting.SKIP: (".skip", ".Skip", "@skip", "xfail", "@Disabled", "@Ignore", "#[ignore"),
    Quieting.BYPASS: ("|| true", "continue-on-error", "allow_failure"),
}
"""Cheap signs that a file already holds a marker, so that writing the file out again adds nothing."""
