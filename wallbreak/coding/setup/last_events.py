"""The last real event from each client: the gateway writes it, and `doctor` reads it."""

from pathlib import Path

from pydantic import ValidationError

from wallbreak.local.disk import private_folder, write_file
from wallbreak.protocol.model import Value


class Sighting(Value):
    event: str
    at: float
    assignment: str = ""


class LastEvents(Value):
    """The last event that one client sent, and the last that could not be handled."""

    last: Sighting | None = None
    problem: Sighting | None = None
    """The last event that could not be handled. `event` says why."""


def read(home: Path, client: str) -> LastEvents:
    try:
        return LastEvents.model_validate_json((home / "hooks" / f"{client}.json").read_bytes())
    except (OSError, ValidationError):
        return LastEvents()


def write(home: Path, client: str, activity: LastEvents) -> None:
    write_file(private_folder(home, "hooks") / f"{client}.json", activity.model_dump_json().encode(), 0o600)
