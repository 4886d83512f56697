"""The two agents and their tools. The packager runs in the workflow, and the writer inside one activity."""

import asyncio
import os
from datetime import timedelta
from pathlib import Path

from pydantic_ai import Agent, RunContext
from pydantic_ai.durable_exec.temporal import TemporalDurability
from pydantic_ai.exceptions import ToolFailed
from temporalio import activity

import wallbreak
from activities import repository, scripts, site
from activities.release import Release
from wallbreak.integrations.pydantic_ai import Wallbreak as WallbreakInActivity
from wallbreak.integrations.temporal.pydantic_ai import Wallbreak

MODEL = "RELEASE_MODEL"
"""The variable that names a pydantic-ai model. Without it, the agents follow their scripts."""


async def list_channels() -> str:
    """Lists the channels, and what each is for."""
    return "\n".join(f"{name}: {purpose}" for name, purpose in site.CHANNELS.items())


async def publish_archive(ctx: RunContext[Release], channel: str) -> str:
    """Builds the source archive from the release's tag, and publishes it to a channel."""
    if channel not in site.CHANNELS:
        raise ToolFailed(f"Error: the site has no channel named {channel!r}")
    return await _publish(site.archive_path(ctx.deps, channel), await repository.archive(ctx.deps))


async def list_changes(ctx: RunContext[Release]) -> str:
    """Lists the commits since the release before, each with its id."""
    return "\n".join(await repository.changes(ctx.deps))


async def publish_notes(ctx: RunContext[Release], markdown: str) -> str:
    """Publishes the release notes, in the place of any earlier version of them."""
    return await _publish(site.notes_path(ctx.deps), markdown.encode())


async def _publish(path: Path, content: bytes) -> str:
    try:
        await site.publish(path, content)
    except (OSError, wallbreak.Refused) as error:
        raise ToolFailed(f"{type(error).__name__}: {error}") from error
    return f"Published {path}"


packager = Agent(
    os.environ.get(MODEL) or scripts.model(scripts.packager),
    name="packager",
    deps_type=Release,
    tools=[list_channels, publish_archive],
    capabilities=[Wallbreak(), TemporalDurability(activity_config={"start_to_close_timeout": timedelta(minutes=5)})],
)


@activity.defn
async def writer(prompt: str, release: Release) -> str:
    """One attempt at the notes."""
    job = await wallbreak.current_assignment()
    agent = Agent(
        os.environ.get(MODEL) or scripts.model(scripts.writer),
        deps_type=Release,
        instructions=prompt,
        tools=[list_changes, publish_notes],
        capabilities=[WallbreakInActivity(job)],
    )
    beating = asyncio.create_task(_heartbeat())
    try:
        return (await agent.run(job.brief.goal, deps=release)).output
    finally:
        beating.cancel()


async def _heartbeat() -> None:
    """A pause or a BREAK reaches a running attempt in the answer to a heartbeat."""
    while True:
        activity.heartbeat()
        await asyncio.sleep(1)
