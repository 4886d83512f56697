"""Changes that people make to the policy of work that is under way, and the policy that results."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import reduce
from typing import Any

from pydantic import Field, JsonValue

from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import CarriedPolicy, Mode, Policy

_NEWS = 5


class PolicyChange(Value):
    """Settings that hold for an assignment and its parts, for a project, or else for the whole fleet."""

    id: str
    settings: dict[str, JsonValue]
    """In the shape of wallbreak.toml. A table changes only the keys that it has."""
    assignment: str = ""
    project: str = ""
    by: str
    reason: str = ""
    at: float = 0
    """By Temporal's clock. Where two changes set the same key, the later wins."""
    taken_back_by: str = ""
    taken_back_at: float | None = None
    revision: int = 0
    """Given by the store. It is higher than that of any change that was made or taken back before."""

    @property
    def stands(self) -> bool:
        return self.taken_back_at is None

    def covers(self, lineage: tuple[str, ...], project: str) -> bool:
        return self.assignment in ("", *lineage) and self.project in ("", project)

    @property
    def scope(self) -> str:
        return self.assignment or (f"the project {self.project}" if self.project else "the fleet")

    @property
    def text(self) -> str:
        return ", ".join(_lines(self.settings))


class Overrides(Value):
    """All the changes that cover one assignment, merged. They travel whole, so only the highest revision matters."""

    revision: int = 0
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    news: tuple[PolicyChange, ...] = ()
    """The few that were last made or taken back, for the journal."""

    @classmethod
    def of(cls, changes: Iterable[PolicyChange]) -> "Overrides":
        recorded = sorted(changes, key=lambda change: change.revision)
        standing = sorted((change for change in recorded if change.stands), key=lambda change: change.at)
        return cls(
            revision=recorded[-1].revision if recorded else 0,
            settings=reduce(merged, (change.settings for change in standing), dict[str, Any]()),
            news=tuple(recorded[-_NEWS:]),
        )


class Changed(Value):
    """What an assignment's policy is made from, once that differs from the one that it was started with."""

    own: CarriedPolicy
    overrides: Overrides = Overrides()

    def policy(self) -> Policy:
        settings = {name: value for name, value in self.overrides.settings.items() if name not in self.own.pinned}
        return Policy.model_validate(merged(self.own.model_dump(mode="json"), settings), extra="ignore")


class Group(StrEnum):
    ENFORCED = "enforced"
    OBSERVED = "observed"


class Draw(Value):
    """An assignment's place in a roll-out."""

    group: Group
    share: float
    """The share that was being enforced when it was drawn."""

    @classmethod
    def of(cls, id: str, policy: Policy) -> "Draw | None":
        """None if the policy has no roll-out. A larger share enforces on all that a smaller one did."""
        if policy.mode is not Mode.ENFORCE or policy.enforce_share == 1:
            return None
        lot = int.from_bytes(hashlib.sha256(id.encode()).digest()[:6]) / 2**48
        return cls(group=Group.ENFORCED if lot < policy.enforce_share else Group.OBSERVED, share=policy.enforce_share)


class Applied(Value):
    """A change that has been recorded and delivered."""

    change: PolicyChange
    reached: int = 0
    """How many open assignments it covers."""


def merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = (name for name in over if isinstance(over[name], dict) and isinstance(under.get(name), dict))
    return under | over | {name: merged(under[name], over[name]) for name in both}


def _lines(table: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _lines(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name} = {json.dumps(value, ensure_ascii=False)}"
