"""Settings, from the environment, the project's files and the home's own file, in that order."""

import os
import tomllib
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any, Literal

import platformdirs
from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from wallbreak.errors import UsageError, explain
from wallbreak.protocol.brief import Id
from wallbreak.protocol.policy import Policy

FILE = "wallbreak.toml"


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
    notify: dict[str, SecretStr | tuple[SecretStr, ...]] = Field(default_factory=dict)
    """Apprise URLs for each lane or person, and for "default". They hold secrets, so they are no part of a policy."""
    digest_window: float = Field(default=60, gt=0, le=3600)
    """Seconds in which one place gets at most three notifications. More questions than that come as one digest."""
    console_url: str = Field(default="http://127.0.0.1:8484", pattern=r"^(https?://\S+)?$")
    """Where people reach the console, for the links in notifications. Empty leaves the links out."""
    inverses: dict[str, str] = Field(default_factory=dict)
    """Names of inverses, each with its "module:attribute"."""

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.model_fields})

    @property
    def store_url(self) -> str:
        return self.store or f"sqlite:///{self.home / 'wallbreak.db'}"


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix="WALLBREAK_", env_nested_delimiter="__")


def load(folder: Path | None = None, environ: Mapping[str, str] | None = None) -> Settings:
    """The settings in force in a folder and an environment, by default this process's."""
    environ = os.environ if environ is None else environ
    variables = EnvSettingsSource(_Variables)
    variables.env_vars = {name.lower(): value for name, value in environ.items() if value}
    root = _project_root((folder or Path.cwd()).absolute())
    files = {
        home() / FILE: _read(home() / FILE),
        root / "pyproject.toml": _read(root / "pyproject.toml").get("tool", {}).get("wallbreak", {}),
        root / FILE: _read(root / FILE),
    }
    try:
        settings = Settings.model_validate(reduce(_merged, [*files.values(), variables()], {"project": str(root)}))
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0]) if error.errors()[0]["loc"] else ""
        sources = [str(path) for path, table in files.items() if name in table]
        sources += [variable for variable in environ if variable.upper().startswith(f"WALLBREAK_{name.upper()}")]
        raise UsageError(f"Bad setting{f' in {sources[-1]}' if sources else ''}: {explain(error)}") from None
    except SettingsError as error:
        raise UsageError(f"Bad setting: {error}. Write a list or a table in a variable as JSON.") from None
    return settings.but(home=settings.home.expanduser().absolute())


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = (name for name in over if isinstance(over[name], dict) and isinstance(under.get(name), dict))
    return under | over | {name: _merged(under[name], over[name]) for name in both}


def _project_root(folder: Path) -> Path:
    for candidate in (folder, *folder.parents):
        if any((candidate / name).exists() for name in (FILE, ".git")):
            return candidate
        if "wallbreak" in _read(candidate / "pyproject.toml").get("tool", {}):
            return candidate
    return folder


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None
