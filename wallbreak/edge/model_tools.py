"""What a model is offered and told alike over MCP and by an adapter."""

from pydantic import ConfigDict, Field

from wallbreak.protocol.model import Value

ABOUT_RECALL = "Look up what got past an error like this one before."
HANDED_OFF = "The handoff is recorded with your stop. End your turn now, and say what is left."


class Recall(Value):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(min_length=1, description="The error, or a question.")
