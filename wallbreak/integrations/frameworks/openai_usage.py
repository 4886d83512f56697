"""Follows what a run of the OpenAI Agents SDK uses, in a workflow or outside one."""

from typing import Any

from wallbreak.integrations.frameworks import extras
from wallbreak.protocol import usage
from wallbreak.protocol.spend import Usage

with extras.needing("openai-agents"):
    import agents
    from agents.models import get_default_model


class Meter:
    """An agent that runs as a tool calls none of the run's hooks, but adds its requests to the run's usage."""

    def __init__(self, config: Any) -> None:
        self._forced = config.get("model") if isinstance(config, dict) else getattr(config, "model", None)
        self._requests: list[Any] = []
        self._counted = 0
        self._inner_model = ""

    def replied(self, context: Any, agent: agents.Agent[Any], response: agents.ModelResponse) -> list[Usage]:
        self._requests = context.usage.request_usage_entries
        self._counted = len(self._requests)
        return [found] if (found := usage.read(response, self._model(agent))) else []

    def inner(self, asking: agents.Agent[Any] | None = None) -> list[Usage]:
        """What inner agents have used since the last look. `asking` is the one that makes the next request."""
        new, self._counted = self._requests[self._counted :], len(self._requests)
        found = [usage.read(request, self._inner_model) for request in new]
        self._inner_model = self._model(asking) if asking else self._inner_model
        return list(filter(None, found))

    def _model(self, agent: agents.Agent[Any]) -> str:
        model = self._forced or agent.model or get_default_model()
        name = model if isinstance(model, str) else getattr(model, "model", None) or getattr(model, "model_name", "")
        return name.removeprefix("litellm/") if isinstance(name, str) else ""
