"""Which activities are supervised."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any

from temporalio import activity

from wallbreak import sdk
from wallbreak.errors import UsageError

Predicate = Callable[[activity.Info], bool]
Selector = str | Predicate | Callable[..., Any]
"""An activity's name, a glob pattern, the activity itself, or a predicate on its `activity.Info`."""

_OURS = "wallbreak."


class Selection:
    """A set of activities. It never has Wallbreak's own, those of a driven agent, or one that no workflow started."""

    def __init__(self, selectors: Selector | Iterable[Selector] = ()) -> None:
        many = isinstance(selectors, Iterable) and not isinstance(selectors, str)
        self.selectors: tuple[Selector, ...] = tuple(selectors) if many else (selectors,)  # type: ignore[arg-type,assignment]
        self._predicates = [_predicate(selector) for selector in self.selectors]

    def __or__(self, other: "Selection") -> "Selection":
        return Selection([*self.selectors, *other.selectors])

    def __contains__(self, info: activity.Info) -> bool:
        if info.workflow_type is None or info.workflow_type.startswith(_OURS) or info.activity_type.startswith(_OURS):
            return False
        return any(selects(info) for selects in self._predicates)

    def unmatched(self, registered: Iterable[Callable[..., Any]]) -> list[str]:
        """The names and patterns that fit none of a worker's activities. A dynamic activity fits all."""
        names = [sdk.activity_name(function) for function in registered]
        patterns = (selector for selector in self.selectors if isinstance(selector, str))
        return [pattern for pattern in patterns if not any(not name or _fits(name, pattern) for name in names)]


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _predicate(selector: object) -> Predicate:
    if isinstance(selector, str) and selector:
        return lambda info: _fits(info.activity_type, selector)
    if not callable(selector):
        raise UsageError(
            f"Choose activities by themselves, their names, glob patterns or predicates, not {selector!r}."
        )
    if (name := sdk.activity_name(selector)) is None:
        return selector
    if not name:
        raise UsageError("A dynamic activity has no name of its own. Give the names that it is called by.")
    return lambda info: info.activity_type == name
