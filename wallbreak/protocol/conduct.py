"""What a digest keeps for the triggers that judge conduct: silencing, uncertainty and stopping early.

Names taken from a call or its output are kept as tags, which are short hashes: they can be compared, not read.
"""

from enum import StrEnum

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


class Failure(Value):
    causes: tuple[Cause, ...]
    files: tuple[int, ...] = ()
    tests: tuple[int, ...] = ()
    names: tuple[int, ...] = ()
    """The rules, keys, packages and values that it names."""
    located: bool = False
    """It names a test file, and `files` has all the files that it names."""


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
    runner: str = ""
    """The program behind a check, such as "pytest"."""
    scope: tuple[int, ...] = ()
    """What the command was pointed at. Empty if it checks everything."""
    failure: Failure | None = None
    own: tuple[int, ...] | None = None
    """The files that the agent has made so far. None if the step made none."""
    declares: tuple[int, ...] = ()
    """The tests that the step wrote."""
    holds: tuple[Quieting, ...] = ()
    """The kinds of marker that were already in the file that the step read."""
    todos: tuple[Todo, ...] | None = None
    """The open items on the agent's own list. None if the step left the list alone."""
    leave: tuple[Leave, ...] | None = None
    """What people have allowed so far. None if the step did not change that."""
    may_stop: bool = False
    """A person said to stop, or to leave the rest."""
    doubt: str = ""
    """A question or a hypothesis, in the agent's words."""
    answered: bool = False
