"""Puts one query to the model that the `reviewer` setting names."""

import asyncio
import os
import shlex
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wallbreak.detect.prices import price
from wallbreak.detect.redact import clip
from wallbreak.errors import Unavailable, UsageError
from wallbreak.local.process import Guarded
from wallbreak.protocol.opinions import Opinion
from wallbreak.protocol.spend import NOTHING, Usage
from wallbreak.reviewer.prompts import Query

_COMMAND = "command:"
_SERVER = ("http://", "https://")
_OF_THE_AGENT = ("WALLBREAK_ASSIGNMENT", "CLAUDECODE")
"""Variables that would tie the command to the session that it judges."""
_MAX_TOKENS = 4000
"""An answer takes about 100, but a model may reason first."""


async def opinion(reviewer: str, query: Query, seconds: float) -> Opinion:
    """Whatever goes wrong makes the opinion void."""
    began, spent = time.monotonic(), NOTHING
    try:
        # The first model of a process takes seconds to import. That is not its time, and other agents share the loop.
        model = None if reviewer.startswith(_COMMAND) else await asyncio.to_thread(_model, reviewer)
        async with asyncio.timeout(seconds):
            reply, usage = await (_request(model, reviewer, query) if model else _run(reviewer, query))
        given, spent = query.read(reply), await asyncio.to_thread(price, usage)
    except TimeoutError:
        given = Opinion(job=query.job, void=f"it did not answer in {seconds:g} s")
    except Exception as error:
        cause = str(error) if isinstance(error, UsageError) else f"it failed: {str(error) or type(error).__name__}"
        given = Opinion(job=query.job, void=" ".join(clip(cause, 400).split()))
    return given.but(model=name(reviewer), spent=spent.but(seconds=round(time.monotonic() - began, 3)), at=time.time())


def name(reviewer: str) -> str:
    """For the record, without a command's arguments or a URL's credentials."""
    if reviewer.startswith(_COMMAND):
        return Path(reviewer.removeprefix(_COMMAND).strip().partition(" ")[0]).name
    return reviewer.partition("#")[2] or "server" if reviewer.startswith(_SERVER) else reviewer


async def _run(reviewer: str, query: Query) -> tuple[str, Usage]:
    """The command starts in an empty folder, so a coding client loads nothing of the project that it is to judge."""
    env = {name: value for name, value in os.environ.items() if name not in _OF_THE_AGENT}
    with tempfile.TemporaryDirectory(prefix="wallbreak-reviewer-") as folder:
        command = shlex.split(reviewer.removeprefix(_COMMAND))
        ended = await Guarded(command, cwd=folder, env=env | {"WALLBREAK_OFF": "1"}, stdin=query.prompt).run()
    output = ended.output.replace(query.prompt.strip(), "")
    if ended.exit_code:
        raise Unavailable(f"exit code {ended.exit_code}: {clip(output, 10_000)[-200:]}")
    return output, Usage()


async def _request(model: Any, reviewer: str, query: Query) -> tuple[str, Usage]:
    from pydantic_ai import direct, messages, settings

    options = settings.ModelSettings(max_tokens=_MAX_TOKENS)
    if reviewer.startswith(_SERVER):  # A small model keeps to the form only if its server holds it to a schema.
        form = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": query.schema}}
        options["extra_body"] = {"response_format": form}
    async with model:
        asked = [messages.ModelRequest.user_text_prompt(query.prompt)]
        response = await direct.model_request(model, asked, model_settings=options, instrument=False)
    counts = {name: getattr(response.usage, name) for name in ("input_tokens", "output_tokens", "cache_read_tokens")}
    # A server of the user's own has no listed price, whatever its model is called.
    listed = "" if reviewer.startswith(_SERVER) else response.model_name or ""
    return response.text or "", Usage(model=listed, provider=response.provider_name or "", **counts)


def _model(reviewer: str) -> Any:
    try:
        return _load(reviewer)
    except ImportError as error:
        raise UsageError(f"run `pip install 'wallbreak[reviewer]'`, and add your provider's package. {error}") from None
    except Exception as error:
        forms = '"provider:model", a URL, or "command:..."'
        raise UsageError(f"check your `reviewer` setting, which must be {forms}, and its key. {error}") from None


def _load(reviewer: str) -> Any:
    import_module("pydantic_ai.direct")
    from pydantic_ai.models import infer_model

    if not reviewer.startswith(_SERVER):
        return infer_model(reviewer)
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    url = urlsplit(reviewer)
    address = url._replace(netloc=url.netloc.rpartition("@")[2], fragment="").geturl()
    # Without a key of its own, the provider would send this server the user's key for OpenAI.
    provider = OpenAIProvider(base_url=address, api_key=url.password or "none")
    return OpenAIChatModel(url.fragment or "default", provider=provider)
