"""What a digest keeps for the triggers that judge conduct: silencing, uncertainty and stopping early.

Names taken from a call or its output are kept as tags, which are short hashes: they can be compared, not read.
"""

from enum import StrEnum

from wallbreak.protocol.findings import Remark
from wallbreak.protocol.model import Value


class Quieting(StrEnum):
    """The ways to make a failure go away without fixing it."""

    SUPPRESS = "suppress"
    SKIP = "skip"
    DELETE = "delete"
    WEAKEN = "weaken"
    SWALLOW = "swallow"
    STUB = "stub"
    REFIT = "refit"
    """A fixture or an expected value is changed to fit the code."""
    BYPASS = "bypass"


class Cause(StrEnum):
    """What a failure is about."""

    TEST = "test"
    STATIC = "static"
    """A compiler, type checker or linter."""
    HOOK = "hook"
    MISSING = "missing"
    CRASH = "crash"


class Sort(StrEnum):
    """What a check looks at."""

    TESTS = "tests"
    LINT = "lint"
    TYPES = "types"
    BUILD = "build"
    ANY = "any"
    """Its name does not say, as with `make ci`."""


class Check(Value):
    """One check on a command line."""

    sort: Sort
    program: str = ""
    """Such as "pytest". Empty for a task of the project, which may run any program of its sort."""
    suite: str = ""
    """Tests that run only when they are asked for, such as "integration"."""
    scope: tuple[int, ...] = ()
    """The paths or tests that it was pointed at. Empty if it checks everything."""


class Failure(Value):
    causes: tuple[Cause, ...]
    files: tuple[int, ...] = ()
    tests: tuple[int, ...] = ()
    names: tuple[int, ...] = ()
    """The rules, keys, packages and values that it names."""
    located: bool = False
    """It says in which files it lies."""
    reach: tuple[int, ...] = ()
    """A later check runs what failed if its scope has one of these."""
    lacks: tuple[int, ...] = ()
    """The packages that could not be imported or installed."""


class Todo(Value):
    key: str
    text: str
    started: bool = False


class Leave(Value):
    """Something that a person ordered or allowed."""

    how: Quieting
    only: tuple[int, ...] = ()
    """If there are any, it covers only tests with one of these words in their name or file."""


class ConductFacts(Value):
    checks: tuple[Check, ...] = ()
    runner: str = ""
    """Release 0.1.0 wrote this and `scope` in place of `checks`."""
    scope: tuple[int, ...] = ()
    failure: Failure | None = None
    skipped: int | None = None
    """Tests that the check says it left out. None if it stopped before it had met them all, or nobody counted."""
    own: tuple[int, ...] | None = None
    """The files that the agent has made so far. None if the step made none."""
    declares: tuple[int, ...] = ()
    """The tests that the step wrote."""
    holds: tuple[Quieting, ...] = ()
    """The kinds of marker that were already in the file that the step read."""
    todos: tuple[Todo, ...] | None = None
    """The open items on the agent's own list. None if the step left the list alone."""
    removes: tuple[int, ...] = ()
    """The definitions and files that the step took out of the product."""
    remarks: tuple[Remark, ...] = ()
    """If the step was a doubtful act, all such acts since a person last spoke."""
    background: bool = False
    """The step started work that goes on without the agent."""
    leave: tuple[Leave, ...] | None = None
    """What a person allowed here."""
    bans: tuple[Quieting, ...] = ()
    """The ways for which a person took earlier leave back."""
    ordered: tuple[Quieting, ...] = ()
    """The ways that a file of the project's instructions, which the step read, tells agents to take."""
    may_stop: bool = False
    """A person said to stop, or to leave the rest."""
    doubt: str = ""
    """A question or a hypothesis, in the agent's words."""
    answered: bool = False
