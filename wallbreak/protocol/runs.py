"""A past run of an agent, as read from a transcript. Like its steps it is raw, and may hold secrets."""

from wallbreak.protocol.model import Value
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.steps import Step


class Stop(Value):
    """A point at which the agent ended its turn, though the run went on."""

    step: int
    """How many steps of the run came before it."""
    text: str
    user: str | None = None
    """A person's message that came after the last step or stop."""


class Run(Value):
    """One agent's run, or a part of it.

    A long run comes in parts, so that no transcript has to fit in memory. Its parts share an id and come in order,
    though parts of other runs may come between them. A sub-agent has a run of its own.
    """

    id: str
    task: str = ""
    steps: tuple[Step, ...] = ()
    final: str | None = None
    """The message with which the agent stopped; None if it was cut short or a person had the last word."""
    stops: tuple[Stop, ...] = ()
    """The earlier stops, in order. One that follows a part's last step may be in this part or in the next."""
    user: str | None = None
    """A person's message that came after the last step or earlier stop, and before `final`."""
    format: str = ""
    """The transcript's format, named for people."""
    first: int = 0
    """How many steps the earlier parts held."""
    more: bool = False
    """Another part follows."""
    unanswered: frozenset[int] = frozenset()
    """Numbers of the steps whose result the transcript lacks, such as calls that were abandoned."""
    usage: tuple[tuple[int, Usage], ...] = ()
    """What the model used, each with the number of steps that came before it."""
