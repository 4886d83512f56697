"""The part of a policy that tunes the detectors."""

from typing import Literal

from pydantic import ConfigDict, Field

from wallbreak.protocol.model import Value


class Detection(Value):
    model_config = ConfigDict(extra="forbid")

    profile: Literal["default", "strict"] = "default"
    allowance: float = Field(600, ge=0)
    """Seconds for which polling and transient failures are only waiting."""
