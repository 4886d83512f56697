"""What an assignment is, as set by whoever starts it."""

from typing import Annotated, Self

from pydantic import Field, JsonValue, StringConstraints, model_validator

from wallbreak.protocol.live_policy import Changed
from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import CarriedPolicy, Policy

MAX_GOAL = 20_000
MAX_PARTNERS = 256
STEM = 140
"""The id of a delegated part starts with so many characters of its delegator's."""

Id = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@+=-]{0,159}$")]
"""Has no colon, which separates an assignment's id from the ids of its parts."""


class Activity(Value):
    """One of the user's own Temporal activities."""

    name: str
    task_queue: str
    args: tuple[JsonValue, ...] = ()
    """Given to it on every run, after the prompt if it is the agent."""
    heartbeat_timeout: float | None = Field(default=None, gt=0)
    """Set it if the activity heartbeats. It can then be halted midway, and a dead worker is noticed sooner."""


class Brief(Value):
    id: Id
    goal: str = Field(max_length=MAX_GOAL)
    project: str = ""
    folder: str = ""
    lane: str = ""
    surface: str = "python"
    priors: tuple[str, ...] = Field(default=(), max_length=32)
    """Files that the agent must consult at a wall. A relative path starts at `folder`."""
    done: tuple[str | Activity, ...] = Field(default=(), max_length=32)
    """Shell commands, which pass by exiting 0, and activities, which pass unless they raise or return False."""
    driven: bool = False
    """A launcher runs the agent as a command."""
    agent: Activity | None = None
    """Runs the agent instead of a launcher: it takes the prompt and returns what the agent said."""
    partners: tuple[Id, ...] = Field(default=(), max_length=MAX_PARTNERS)
    depends_on: tuple[Id, ...] = Field(default=(), max_length=MAX_PARTNERS)
    delegator: str = ""
    """The assignment that offered this one a part of its work."""
    depth: int = 0
    """How many delegations lie above it."""
    workflow_id: str = ""
    """The user's Temporal workflow that it belongs to."""
    policy: CarriedPolicy = Field(default_factory=Policy)
    """The one in force."""
    changed: Changed | None = None
    above: tuple[str, ...] = ()
    """The assignments that it was delegated from, the first one first."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.id in self.depends_on:
            raise ValueError(f"{self.id} cannot depend on itself")
        if self.agent and any(isinstance(check, str) for check in self.done):
            raise ValueError("commands never run on a shared worker: make each done check an activity")
        if not self.attempts and any(isinstance(check, Activity) for check in self.done):
            raise ValueError("only a driven assignment can run an activity as a done check: give a command")
        return self

    @property
    def attempts(self) -> bool:
        """Whether the assignment itself runs its agent."""
        return self.driven or self.agent is not None

    @property
    def lineage(self) -> tuple[str, ...]:
        """Its id, after those of the assignments that it was delegated from. 0.1.0 kept only the nearest."""
        return (*(self.above or filter(None, [self.delegator])), self.id)

    @property
    def policy_revision(self) -> int:
        """Of the latest live change that it has had."""
        return self.changed.overrides.revision if self.changed else 0

    @property
    def policy_version(self) -> str:
        """Differs whenever the policy in force does."""
        return f"{self.policy_revision} {self.policy.mode}" if self.changed else ""

    def handed_down(self, part: "Brief") -> "Brief":
        """The brief of a delegated part, with all that it takes from this one."""
        same = {name: getattr(self, name) for name in ("project", "folder", "priors", "policy", "changed")}
        return part.but(**same, above=self.lineage, depth=self.depth + 1)

    def owner(self, lane: str = "") -> str:
        """Who answers for a lane, by default the assignment's own."""
        return self.policy.lane_owners.get(lane or self.lane) or self.policy.operator
