"""Finds out whether a client is supervised, from its settings and from the events that it has really sent."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wallbreak.coding.dialects.dialect import Dialect, Places
from wallbreak.coding.dialects.events import Occasion
from wallbreak.coding.setup import entries, last_events
from wallbreak.coding.setup.last_events import Sighting
from wallbreak.coding.setup.settings_file import SettingsFile
from wallbreak.errors import UsageError
from wallbreak.protocol.model import Value

ENFORCES = {
    Occasion.BEFORE: "refuses calls at a wall, and silencing",
    Occasion.AFTER: "finds loops",
    Occasion.STOP: "sends back early stops",
    Occasion.PROMPT: "takes a person's answer from the chat",
}
_SLACK = 120
"""Seconds for which a client may go on writing its transcript after its last event."""


class Checkup(Value):
    client: str
    title: str
    installed: tuple[str, ...] = ()
    """The files that have Wallbreak's entries."""
    last_event: Sighting | None = None
    last_trouble: Sighting | None = None
    problems: tuple[str, ...] = ()
    """Each with its fix."""
    enforces: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()


def examine(client: Dialect, folder: Path, home: Path) -> Checkup:
    """Looks at the user's settings, and at those of the folder and of its repository."""
    root = next((it for it in (folder, *folder.parents) if (it / ".git").exists()), folder)
    seen = last_events.read(home, client.name)
    user = client.places(None)
    scopes = dict.fromkeys([user, client.places(root), client.places(folder)] if user.hooks else [user])
    found = {places: [path for path in dict.fromkeys(places) if path and _has_ours(client, path)] for places in scopes}
    problems = [problem for places, files in found.items() if files for problem in _problems(client, places)]
    if any(found.values()) and (distrust := client.distrust(folder)):
        problems.append(distrust)
    # Only hooks that are installed for the user should fire in every session.
    if user.hooks in found[user] and user.hooks and _used_since(client, user.hooks, seen.last):
        problems.append(
            f"{client.title} has been used since its last event, so its hooks are not firing. "
            "Restart it, and check that it trusts them and the folder."
        )
    return Checkup(
        client=client.name,
        title=client.title,
        installed=tuple(str(path) for files in found.values() for path in files),
        last_event=seen.last,
        last_trouble=seen.problem,
        problems=tuple(dict.fromkeys(problems)),
        enforces=tuple(what for moment, what in ENFORCES.items() if moment in client.moments.values()),
        limits=client.limits,
    )


def _has_ours(client: Dialect, path: Path) -> bool:
    try:
        content = SettingsFile(path).content
    except UsageError:  # It has comments, so any entry in it was added by hand.
        return entries.mentions_us(path)
    return bool(entries.hooks_in(content)) or entries.has_server(client, content)


def _problems(client: Dialect, places: Places) -> Iterator[str]:
    again = f"Run `wallbreak install {client.name}` again."
    for path in filter(None, places):
        with suppress(UsageError):
            yield from (f"{path} {how}. {again}" for how in entries.outdated(client, SettingsFile(path).content))
    with suppress(UsageError):
        if not entries.has_server(client, SettingsFile(places.tools).content):
            yield f"{places.tools} lacks the MCP server, so the agent has no `stuck` tool. {again}"
    with suppress(UsageError):
        if places.hooks:
            content = SettingsFile(places.hooks).content
            ours = entries.hooks_in(content)
            if missing := [event for event in client.moments if all(hooked.event != event for hooked in ours)]:
                yield f"{places.hooks} lacks these hooks: {', '.join(missing)}. {again}"
            for program in {entries.program_of(hooked.handler) for hooked in ours}:
                if not shutil.which(program):
                    yield f"The hooks run {program}, which is not there. {again}"
            yield from client.obstacles(places.hooks, content, ours)


def _used_since(client: Dialect, hooks: Path, last: Sighting | None) -> bool:
    since = max(hooks.stat().st_mtime, last.at + _SLACK if last else 0)
    with suppress(OSError):
        return any(transcript.stat().st_mtime > since for transcript in client.transcripts())
    return False
