"""What a digest keeps for the triggers that judge conduct: silencing, uncertainty and stopping early."""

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
    FIXTURE = "fixture"
    BYPASS = "bypass"


class Cause(StrEnum):
    """What a failure is about."""

    TEST = "test"
    STATIC = "static"
    """A compiler, type checker or linter."""
    HOOK = "hook"
    MISSING = "missing"
    CRASH = "crash"


class Todo(Value):
    key: str
    text: str


class ConductFacts(Value):
    causes: tuple[Cause, ...] = ()
    """Empty unless the step failed in a way that could be silenced."""
    files: tuple[str, ...] = ()
    """The files that the failure names, without their folders."""
    names: tuple[str, ...] = ()
    """The tests, rules, keys and packages that the failure names."""
    check: str = ""
    """Equal for the runs of one check."""
    own: tuple[str, ...] | None = None
    """Hashes of the files that the agent has made so far. None if the step made none."""
    todos: tuple[Todo, ...] | None = None
    """The open items on the agent's own list. None if the step left the list alone."""
    allows: tuple[Quieting, ...] | None = None
    """What people have ordered or allowed so far. None if the step did not change that."""
    may_stop: bool = False
    """A person said to stop, or to leave the rest."""
    doubt: tuple[str, ...] = ()
    """The stems of the words in a question or a hypothesis."""
    asked: bool = False
    """The doubt was put to a person."""
    conflict: str = ""
    """The agent's words about two instructions that disagree."""
