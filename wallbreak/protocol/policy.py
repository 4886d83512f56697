"""How an assignment is supervised. `live_policy` changes that while it runs."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from wallbreak.protocol.detection import Detection
from wallbreak.protocol.model import lenient
from wallbreak.protocol.spend import NO_BUDGET, Budget

GATE_TRUST = 1.0
"""Seconds for which an edge trusts its copy of the gate. Never scaled: edges and ACKs must agree on it."""


class Mode(StrEnum):
    OBSERVE = "observe"
    ADVISE = "advise"
    ENFORCE = "enforce"


class Spread(StrEnum):
    """Who hears of a BREAK."""

    SILENT = "silent"
    LOUD = "loud"
    CASCADE = "cascade"


class Policy(Detection):
    """Times are in seconds."""

    mode: Mode = Mode.ENFORCE
    enforce_share: float = Field(default=1, ge=0, le=1)
    """In `enforce` mode, the share of assignments that are enforced. The rest are observed, for comparison."""
    pinned: tuple[str, ...] = ()
    """Settings that no live change alters."""
    fail_closed: bool = False

    failure_threshold: int = Field(default=3, ge=3, le=10)
    retry_steps: int = Field(default=20, ge=1)
    on_wall: Literal["retry", "ask"] = "retry"
    escalation_timeout: float = Field(default=1800, gt=0)
    tracked: tuple[str, ...] = ()
    """Triggers and error classes whose walls always leave a postmortem."""
    recurrence: int = Field(default=2, ge=2)
    """A wall is recurrent from this occurrence on."""

    operator: str = "operator"
    governance_owner: str = ""
    lane_owners: dict[str, str] = Field(default_factory=dict)

    budget: Budget = NO_BUDGET
    max_attempts: int = Field(default=20, ge=1)
    max_time: float = Field(default=24 * 3600, gt=0)
    attempt_timeout: float = Field(default=4 * 3600, gt=0)
    check_timeout: float = Field(default=1800, gt=0)
    idle_timeout: float = Field(default=3600, gt=0)

    recovery_timeout: float = Field(default=60, ge=10, le=300)
    break_signal: Spread = Spread.LOUD
    max_hops: int = Field(default=64, ge=1, le=256)
    announce_escalations: bool = True
    on_missing_ack: Literal["ask", "rollback"] = "ask"
    on_workflow_failure: Literal["ask", "rollback", "keep"] = "ask"
    """What becomes of the undo log when the user's workflow closes without completing."""
    settle_timeout: float = Field(default=600, gt=0)
    """An undoable call that has not reported back after this long has an unknown outcome."""
    inverse_timeout: float = Field(default=300, gt=0)

    history_limit: int = Field(default=1500, ge=20, le=4000)
    """Events after which a run continues as new. Replaying a run must take less than a workflow task may."""
    time_scale: float = Field(default=1, gt=0, le=1)
    """For tests: shortens the timers of escalation, idleness, BREAK and rollback by this factor."""


CarriedPolicy = Annotated[Policy, lenient(Policy)]
"""A policy in a history or in the store."""
