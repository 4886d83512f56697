"""Which activities are supervised."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any

from temporalio import activity

from wallbreak.errors import UsageError

Predicate = Callable[[activity.Info], bool]
Selector = str | Predicate | Callable[..., Any]
"""An activity's name, a glob pattern, the activity itself, or a predicate on its `activity.Info`."""

_OURS = "wallbreak."


class Selection:
    def __init__(self, selectors: Selector | Iterable[Selector] = ()) -> None:
        many = isinstance(selectors, Iterable) and not isinstance(selectors, str)
        self.selectors: tuple[Selector, ...] = tuple(selectors) if many else (selectors,)  # type: ignore[arg-type,assignment]
        self._predicates = [_predicate(selector) for selector in self.selectors]

    def __contains__(self, info: activity.Info) -> bool:
        """An activity that no workflow started has no companion. Wallbreak's own, and its agents', have no need."""
        if info.workflow_type is None or info.workflow_type.startswith(_OURS) or info.activity_type.startswith(_OURS):
            return False
        return any(selects(info) for selects in self._predicates)

    def unmatched(self, registered: Iterable[Callable[..., Any]]) -> list[str]:
        """The names and patterns that fit none of a worker's activities. A dynamic activity fits all."""
        names = [activity._Definition.must_from_callable(function).name for function in registered]
        patterns = (selector for selector in self.selectors if isinstance(selector, str))
        return [pattern for pattern in patterns if not any(name is None or _fits(name, pattern) for name in names)]


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _predicate(selector: object) -> Predicate:
    if isinstance(selector, str) and selector:
        return lambda info: _fits(info.activity_type, selector)
    if not callable(selector):
        raise UsageError(f"supervise takes activities, their names, glob patterns and predicates, not {selector!r}.")
    if (definition := activity._Definition.from_callable(selector)) is None:
        return selector
    if (name := definition.name) is None:
        raise UsageError("A dynamic activity has no name of its own. Supervise the names that it is called by.")
    return lambda info: info.activity_type == name
