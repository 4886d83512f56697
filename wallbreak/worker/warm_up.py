"""What a worker does before it polls. On a busy machine, a workflow task that did it would run out of time."""

import asyncio

from pydantic import BaseModel

from wallbreak.protocol.model import State, Value


async def warm_up() -> None:
    await asyncio.to_thread(_build, Value, State)


def _build(*models: type[BaseModel]) -> None:
    """Models put off building their schemas until they are used, so that commands start quickly."""
    for model in models:
        model.model_rebuild(raise_errors=False)
        _build(*model.__subclasses__())
