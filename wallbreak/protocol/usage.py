"""Reads a call's usage in the shape that its provider, framework or coding client gives it."""

from collections.abc import Mapping
from typing import Any

from wallbreak.protocol.spend import Usage

_HOLDERS = ("usage", "usage_metadata", "usageMetadata", "additional_kwargs.usage_metadata")
"""The last is where LangChain puts it in a message that has been a dictionary."""
_MODELS = (
    "model",
    "model_name",
    "model_version",
    "modelVersion",
    "response_metadata.model_name",
    "response_metadata.model",
)
_PROVIDERS = ("provider_name", "response_metadata.model_provider")

# Of each row, the first that is there counts.
_INPUT = ("prompt_tokens", "input_tokens", "inputTokens", "prompt_token_count", "promptTokenCount", "input")
_OUTPUT = (
    "completion_tokens",
    "output_tokens",
    "outputTokens",
    "candidates_token_count",
    "candidatesTokenCount",
    "output",
)
_READ = (
    "cache_read_tokens",
    "cached_input_tokens",
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "input_token_details.cache_read",
    "cached_content_token_count",
    "cachedContentTokenCount",
    "cached_tokens",
    "cached",
)
_WRITTEN = (
    "cache_write_tokens",
    "cache_write_input_tokens",
    "input_tokens_details.cache_write_tokens",
    "input_token_details.cache_creation",
)
_FOR_AN_HOUR = ("cache_creation.ephemeral_1h_input_tokens", "input_token_details.ephemeral_1h_input_tokens")
# Anthropic and Bedrock leave the cache out of the input, and Gemini leaves thoughts and its own tools out.
_READ_BESIDES = ("cache_read_input_tokens", "cacheReadInputTokens", "cache.read")
_WRITTEN_BESIDES = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cache.write")
_INPUT_BESIDES = ("tool_use_prompt_token_count", "toolUsePromptTokenCount", "tool")
_OUTPUT_BESIDES = ("thoughts_token_count", "thoughtsTokenCount", "thoughts")


def read(given: Any, model: str = "", provider: str = "") -> Usage | None:
    """From a model's response or its counts, as an object or a dictionary. None if it has no counts."""
    if isinstance(given, Usage):
        return given.but(model=model or given.model, provider=provider or given.provider)
    counts = next((found for name in _HOLDERS if (found := _at(given, name)) is not None), given)
    prompt, output = _count(counts, _INPUT), _count(counts, _OUTPUT) + _count(counts, _OUTPUT_BESIDES)
    cached, written = _count(counts, _READ_BESIDES), _count(counts, _WRITTEN_BESIDES)
    # LiteLLM passes Anthropic's names on beside OpenAI's, whose prompt already has the cache.
    if _at(counts, "prompt_tokens") is None and _count(counts, ("totalTokens",)) != prompt + output:
        prompt += cached + written
    prompt += _count(counts, _INPUT_BESIDES)
    if not prompt + output:
        return None
    for_an_hour = _count(counts, _FOR_AN_HOUR)
    by_lifetime = for_an_hour + _count(counts, ("input_token_details.ephemeral_5m_input_tokens",))
    return Usage(
        model=model or _name(given, _MODELS),
        provider=provider or _name(given, _PROVIDERS),
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=cached or _count(counts, _READ),
        cache_write_tokens=max(written or _count(counts, _WRITTEN), by_lifetime),
        cache_write_1h_tokens=for_an_hour,
    )


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _count(counts: Any, paths: tuple[str, ...]) -> int:
    return next((found for path in paths if type(found := _at(counts, path)) is int and 0 < found < 2**53), 0)


def _name(given: Any, paths: tuple[str, ...]) -> str:
    return next((found[:200] for path in paths if isinstance(found := _at(given, path), str) and found), "")
