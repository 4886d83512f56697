"""Names an agent's run, its calls and Wallbreak's own messages, so that each is known again when it comes back."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from wallbreak.edge import briefs
from wallbreak.protocol.brief import Id
from wallbreak.protocol.model import Value
from wallbreak.protocol.spend import Usage

_SIGNATURE = "Wallbreak"
_ID = TypeAdapter[str](Id)


class SupervisedRun(Value):
    """One conversation's agent."""

    id: str
    """The id of its assignment."""
    goal: str = ""
    """Counts only if the assignment has yet to start."""
    spread: bool = False
    """Its verbs may land on different workers, so each has to leave nothing queued."""
    inner: bool = False
    """Another agent's tool has started it, so no person writes its prompts."""
    agent: str = ""
    """Its name as a sub-agent, if it shares its assignment with the agent that started it."""
    depth: int = 0
    """How many inner runs and handoffs it is below the first agent."""
    usage: tuple[Usage, ...] = ()
    """For a run that is `spread`: what its model has used, which travels with a verb that it makes anyway."""

    @property
    def key(self) -> str:
        return f"{self.id} {self.agent}"

    def placed(self) -> "SupervisedRun":
        """This run, knowing whether it starts inside another agent's tool."""
        if (outer := _OUTER.get()) is None:
            return self
        run, call = outer
        agent = f"inner {call or briefs.new_id()}"[:100] if run.id == self.id else ""
        return self.but(inner=True, agent=agent, depth=run.depth + 1)


_OUTER = ContextVar[tuple[SupervisedRun, str] | None]("wallbreak.outer", default=None)


@contextmanager
def inside(run: SupervisedRun, call: str = "") -> Iterator[None]:
    """Goes around a run's tools, which may start other agents. Without a `call`, each of those gets a new name."""
    before = _OUTER.get()
    _OUTER.set((run, call))
    try:
        yield
    finally:
        _OUTER.set(before)  # A token would not do: a run that is given up is collected in another context.


def assignment_id(conversation: str | None) -> str:
    """The framework's name for a conversation if that will do as an id, and otherwise one made from it."""
    if not conversation:
        return briefs.new_id() + briefs.new_id()
    try:
        return _ID.validate_python(conversation)
    except ValidationError:
        return uuid.uuid5(uuid.NAMESPACE_OID, ascii(conversation)).hex[:16]


def call_id(given: str | None, execution: str | None = None) -> str:
    """An id for one execution of a call. Some models reuse their ids, and a framework may run a call twice."""
    return f"{given or 'call'}.{uuid.uuid5(uuid.NAMESPACE_OID, execution).hex[:8] if execution else briefs.new_id()}"


def signed(message: str) -> str:
    """The message under Wallbreak's name. It goes in the user's role, where it must never pass for a person's."""
    return message if not message or is_signed(message) else f"{_SIGNATURE}: {message}"


def is_signed(message: str) -> bool:
    return message.startswith((f"{_SIGNATURE}: ", f"{_SIGNATURE} wall (", f"{_SIGNATURE} notice ("))


def words(answer: Any) -> str:
    """What a final answer says. For a structured one that is its texts, one to a line."""
    try:
        return "\n".join(_texts(to_jsonable_python(answer, fallback=lambda _: None, bytes_mode="hex")))
    except ValueError:  # It refers to itself, or is not valid Unicode.
        return answer if isinstance(answer, str) else ""


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
