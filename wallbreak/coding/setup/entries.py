"""Adds Wallbreak's entries to a client's settings, and takes them out. It grants no permission and no trust."""

import json
import os
import shlex
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from wallbreak import settings
from wallbreak.coding.dialects.dialect import SERVER, Dialect, Hooked, Json, text
from wallbreak.coding.setup.settings_file import SettingsFile
from wallbreak.errors import UsageError, WallbreakError

HOOK = "wallbreak-hook"


def installing(client: Dialect, project: Path | None) -> list[SettingsFile]:
    """The files that have to change, changed but not saved. If one cannot be, the error says what to add by hand."""
    places = client.places(project)
    try:
        files = {path: SettingsFile(path) for path in places if path}
        if places.hooks:
            _add_hooks(client, files[places.hooks])
        servers = _part(files[places.tools], files[places.tools].content, client.servers_key, {})
    except UsageError as error:
        raise UsageError(
            f"{error} Nothing was changed. To install by hand, add:\n\n{_by_hand(client, project)}"
        ) from None
    if SERVER not in servers:
        servers[SERVER] = _server(client)
    elif isinstance(servers[SERVER], dict):
        servers[SERVER].update(_mends(servers[SERVER], _server(client)))
    return [file for file in files.values() if file.changed]


def uninstalling(client: Dialect, project: Path | None) -> list[SettingsFile]:
    places, files = client.places(project), {}
    for path in filter(None, places):
        try:
            files[path] = SettingsFile(path)
        except UsageError as error:
            if mentions_us(path):
                raise UsageError(
                    f"{error} Nothing was changed. Remove the entries that name wallbreak by hand."
                ) from None
    if places.hooks in files and (ours := hooks_in(files[places.hooks].content)):
        content = files[places.hooks].content
        _remove(content, ours)
        if content == client.preamble:
            content.clear()
    if places.tools in files and has_server(client, content := files[places.tools].content):
        del content[client.servers_key][SERVER]
        if not content[client.servers_key]:
            del content[client.servers_key]
    return [file for file in files.values() if file.changed]


def hooks_in(content: Json) -> list[Hooked]:
    return [hooked for hooked in _handlers(content) if program_of(hooked.handler)]


def has_server(client: Dialect, content: Json) -> bool:
    return isinstance(servers := content.get(client.servers_key), dict) and SERVER in servers


def program_of(handler: Json) -> str:
    """The hook program as a handler names it. Empty if the handler is someone else's."""
    with suppress(ValueError, IndexError):
        program = shlex.split(text(handler, "command").removeprefix("{ "))[0]
        return program if Path(program).name == HOOK else ""
    return ""


def outdated(client: Dialect, content: Json) -> Iterator[str]:
    """What goes wrong with those entries of a file that an earlier release wrote."""
    for event, _, _, handler in hooks_in(content):
        if client.grouped and not handler["command"].startswith("{"):
            yield "has hooks in an old form, to which Cursor's CLI gives no event"
        if "env" in _mends(handler, client.handler(event, "")):
            yield "has hooks that are not given Wallbreak's and Temporal's variables"
    entry = content[client.servers_key][SERVER] if has_server(client, content) else None
    if isinstance(entry, dict) and _mends(entry, client.server("", [])).keys() & {"env", "env_vars"}:
        yield "has an MCP server that is not given Wallbreak's and Temporal's variables"


def mentions_us(path: Path) -> bool:
    with suppress(OSError):
        return b"wallbreak" in path.read_bytes()
    return False


def _handlers(content: Json) -> Iterator[Hooked]:
    events = content.get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for number, group in enumerate(groups if isinstance(groups, list) else ()):
            inner = group.get("hooks") if isinstance(group, dict) else None
            for place, handler in enumerate(inner if isinstance(inner, list) else [group]):
                yield Hooked(event, number, place, handler)


def _add_hooks(client: Dialect, file: SettingsFile) -> None:
    """An entry that is there keeps its place, because Codex files its trust in every hook under that hook's place."""
    content, found = file.content, hooks_in(file.content)
    for key, value in client.preamble.items():
        content.setdefault(key, value)
    events = _part(file, content, "hooks", {})
    for event, entry in _hooks(client).items():
        if kept := next((hooked for hooked in found if hooked.event == event), None):
            kept.handler.update(_mends(kept.handler, client.handler(event, _command(client))))
            found.remove(kept)
        else:
            _part(file, events, event, []).append(entry)
    _remove(content, found)


def _mends(entry: Json, wanted: Json) -> Json:
    """The fields that bring an entry up to date. What a person has changed or added stays."""
    mended: Json = {key: wanted[key] for key in ("command", "args") if key in wanted}
    if "env" in wanted and isinstance(env := entry.get("env", {}), dict):
        mended["env"] = wanted["env"] | env
    if "env_vars" in wanted and isinstance(names := entry.get("env_vars", []), list):
        mended["env_vars"] = [*names, *(name for name in wanted["env_vars"] if name not in names)]
    return {key: value for key, value in mended.items() if entry.get(key) != value}


def _remove(content: Json, ours: list[Hooked]) -> None:
    for event, number, place, handler in reversed(ours):
        groups = content["hooks"][event]
        if groups[number] is not handler:
            del groups[number]["hooks"][place]
        if groups[number] is handler or not groups[number]["hooks"]:
            del groups[number]
        if not groups:
            del content["hooks"][event]
        if not content["hooks"]:
            del content["hooks"]


def _part(file: SettingsFile, within: Json, key: str, empty: Any) -> Any:
    if key not in within:
        within[key] = tomlkit.table(is_super_table=True) if file.path.suffix == ".toml" else empty
    if not isinstance(within[key], type(empty)):
        raise UsageError(f'In {file.path}, "{key}" is not {"a list" if empty == [] else "an object"}.')
    return within[key]


def _hooks(client: Dialect) -> Json:
    handlers = {event: client.handler(event, _command(client)) for event in client.moments}
    return {event: {"hooks": [handler]} if client.nested else handler for event, handler in handlers.items()}


def _command(client: Dialect) -> str:
    return client.command(shlex.join([_program(HOOK), client.name, *_home()]))


def _server(client: Dialect) -> Json:
    return client.server(_program("wallbreak"), ["mcp", "--client", client.name, *_home()])


def _home() -> list[str]:
    """A client that is started from a desktop has none of the shell's variables."""
    moved = os.environ.get("WALLBREAK_HOME") or os.environ.get("XDG_DATA_HOME")
    return ["--home", str(settings.home())] if moved else []


def _program(name: str) -> str:
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if not found:
        raise WallbreakError(f"The program {name} was not found. Install Wallbreak again, with pip, pipx or uv.")
    return str(Path(found).absolute())


def _by_hand(client: Dialect, project: Path | None) -> str:
    places = client.places(project)
    wanted: dict[Path, Json] = {}
    if places.hooks:
        wanted[places.hooks] = {**client.preamble, "hooks": {event: [it] for event, it in _hooks(client).items()}}
    wanted.setdefault(places.tools, {})[client.servers_key] = {SERVER: _server(client)}
    return "\n\n".join(
        f"to {path}:\n{tomlkit.dumps(entries) if path.suffix == '.toml' else json.dumps(entries, indent=2)}"
        for path, entries in wanted.items()
    )
