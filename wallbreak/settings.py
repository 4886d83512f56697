"""Settings, from the environment, the project's files and the home's own file, in that order."""

import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple

import platformdirs
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from wallbreak.errors import UsageError, explain
from wallbreak.protocol.brief import Id
from wallbreak.protocol.live_policy import merged
from wallbreak.protocol.policy import Policy

FILE = "wallbreak.toml"
_PYPROJECT = "pyproject.toml"
_PREFIX = "WALLBREAK_"
_OUR_TABLES = re.compile(r"^[ \t]*\[[ \t]*tool\.wallbreak(?![\w-]).*\n?(?:(?![ \t]*\[).*\n?)*", re.MULTILINE)
_MAY_FAIL_CLOSED = re.compile(r"^[^#\n]*fail_closed(?![ \t]*=[ \t]*false)", re.MULTILINE)
_SALVAGED_LINES = 300
_STATEMENT_LINES = 50


def home() -> Path:
    """Where all local state lives."""
    return Path(os.environ.get("WALLBREAK_HOME") or platformdirs.user_data_dir("wallbreak")).expanduser().absolute()


class Settings(Policy):
    """The default policy, and where things are. `load` gives those that the user has set."""

    home: Path = Field(default_factory=home)
    project: str = ""
    lane: str = ""
    priors: tuple[str, ...] = ()
    """Files, relative to the project, that a coding agent must quote at a wall, such as AGENTS.md."""
    task_queue: Id = "wallbreak"
    data_converter: str = ""
    """The "module:attribute" of a Temporal `DataConverter`, for a payload codec. Every process needs the same."""
    store: str = ""
    """A database URL. Empty means a SQLite file in the home."""
    store_timeout: float = Field(default=10, gt=0)
    """Seconds to wait for the store's lock or server before it counts as out of reach."""
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    """For recall by meaning: a Hugging Face model with ONNX weights, a folder that holds one, or "none"."""
    shared_projects: tuple[str, ...] = ()
    """Projects that recall one another's lessons. A * at the end of a name stands for any ending."""
    recall_filters: tuple[Literal["lane", "surface", "error_class"], ...] = ()
    """What a lesson must share with the wall. By default, sharing these only ranks it higher."""
    wall_log: str = ""
    """A folder, relative to the project, that gets a Markdown log of each wall as it closes."""
    timeout: float = Field(default=1, gt=0)
    """Seconds that an agent's call waits for Temporal before it counts as out of reach."""
    rest_after: float = Field(default=3600, ge=0)
    """Seconds of quiet after which the local server, its worker and the gateway stop until needed. 0 is never."""
    keep_files_days: float = Field(default=90, gt=0)
    """Days after which snapshots, backups and set-aside files are deleted. No rollback can use them after that."""
    notify: dict[str, SecretStr | tuple[SecretStr, ...]] = Field(default_factory=dict)
    """Apprise URLs for each lane or person, and for "default". They hold secrets, so they are no part of a policy."""
    digest_window: float = Field(default=60, gt=0, le=3600)
    """Seconds in which one place gets at most three notifications. More questions than that come as one digest."""
    console_url: str = Field(default="http://127.0.0.1:8484", pattern=r"^(https?://\S+)?$")
    """Where people reach the console, for the links in notifications. Empty leaves the links out."""
    inverses: dict[str, str] = Field(default_factory=dict)
    """Names of inverses, each with its "module:attribute"."""
    reviewer: str = ""
    """A model that gives second opinions: a pydantic-ai model's name, a server's URL, or "command:" and a command."""
    reviewer_timeout: float = Field(default=30, gt=0, allow_inf_nan=False)
    """Seconds for one answer. A coding agent's hook allows at most 15."""
    reviewer_calls: int = Field(default=100, ge=1)
    """How often one assignment may ask the reviewer."""

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.model_fields})

    @property
    def store_url(self) -> str:
        return self.store or f"sqlite:///{self.home / 'wallbreak.db'}"


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_nested_delimiter="__")


class Salvaged(NamedTuple):
    settings: Settings
    problem: str
    """The first thing that was left out and why, for the person. Empty if nothing was."""


def load(folder: Path | None = None, environ: Mapping[str, str] | None = None) -> Settings:
    """The settings in force in a folder and an environment, by default this process's. A bad one is a `UsageError`."""
    settings, problem = salvage(folder, environ)
    if problem:
        raise UsageError(problem)
    return settings


def salvage(folder: Path | None = None, environ: Mapping[str, str] | None = None) -> Salvaged:
    """Like `load`, but it leaves out each bad line or value and keeps the rest. It is for work that is under way.

    A `fail_closed` that cannot be read counts as true.
    """
    environ = os.environ if environ is None else environ
    root = _project_root((folder or Path.cwd()).absolute())
    sources = [_file(home() / FILE), _of_project(root / _PYPROJECT), _of_project(root / FILE)]
    sources += [_variable(name, value) for name, value in environ.items() if name.upper().startswith(_PREFIX) and value]
    problems = [source.problem for source in sources if source.problem]
    while True:
        try:
            settings = Settings.model_validate(reduce(merged, (it.table for it in sources), {"project": str(root)}))
            return Salvaged(settings.but(home=settings.home.expanduser().absolute()), next(iter(problems), ""))
        except ValidationError as error:
            name = str((*error.errors()[0]["loc"], "triggers")[0])  # Only the triggers are checked as a whole.
            source = next(it for it in reversed(sources) if name in it.table)
            problems.append(f"Bad setting in {source.name}: {explain(error)}")
            del source.table[name]
            if name == "fail_closed":
                source.table[name] = True


class _Source(NamedTuple):
    name: str
    table: dict[str, Any]
    problem: str = ""


def _project_root(folder: Path) -> Path:
    for candidate in (folder, *folder.parents):
        if any((candidate / name).exists() for name in (FILE, ".git")) or _file(candidate / _PYPROJECT).name:
            return candidate
    return folder


def _variable(name: str, value: str) -> _Source:
    variables = EnvSettingsSource(_Variables)
    variables.env_vars = {name.lower(): value}
    try:
        return _Source(name, variables())
    except SettingsError:
        return _Source(name, {}, f"Bad setting in {name}: write a list or a table in a variable as JSON.")


def _of_project(path: Path) -> _Source:
    """A cloned project must not choose a command to run, a place to send the user's code, or how much that costs."""
    source = _file(path)
    kept = {name: value for name, value in source.table.items() if not name.startswith("reviewer")}
    if kept == source.table or path == home() / FILE:
        return source
    why = f"Bad setting in {path}: a project cannot set the reviewer. Set it in {home() / FILE}."
    return _Source(source.name, kept, source.problem or why)


def _file(path: Path) -> _Source:
    """It has no name if the file is missing, or is a pyproject.toml that says nothing to Wallbreak."""
    shared, absent = path.name == _PYPROJECT, _Source("", {})
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return absent
    except OSError as error:
        return absent if shared else _Source(str(path), {"fail_closed": True}, f"Cannot read {path}: {error.strerror}")
    try:
        table, problem = tomllib.loads(text), ""
    except ValueError as error:
        # Of a pyproject.toml, only Wallbreak's own tables have to be sound.
        text = "".join(_OUR_TABLES.findall(text)) if shared else text
        table, whole = _sound_lines(text)
        problem = "" if whole else f"Cannot read {path}: {error}"
    if shared and not (isinstance(tools := table.get("tool"), dict) and isinstance(tools.get("wallbreak"), dict)):
        return _Source(str(path), {}, problem) if problem else absent
    table = table["tool"]["wallbreak"] if shared else table
    if problem and _MAY_FAIL_CLOSED.search(text):
        table["fail_closed"] = True
    return _Source(str(path), table, problem)


def _sound_lines(text: str) -> tuple[dict[str, Any], bool]:
    """What the text says without the statements that do not parse, and whether that is all of it."""
    lines, kept, start, whole = text.splitlines(keepends=True), "", 0, True
    while start < min(len(lines), _SALVAGED_LINES):
        for end in range(start + 1, min(len(lines), start + _STATEMENT_LINES) + 1):
            with suppress(ValueError):
                tomllib.loads(statement := "".join(lines[start:end]))
                tomllib.loads(kept + statement)
                kept, start = kept + statement, end
                break
        else:
            start, whole = start + 1, False
    return tomllib.loads(kept), whole and start == len(lines)
