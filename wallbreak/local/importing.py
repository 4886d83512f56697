"""Imports what a setting names."""

from pkgutil import resolve_name
from typing import Any

from wallbreak.errors import UsageError


def imported(setting: str, location: str) -> Any:
    """The object at a "module:attribute"."""
    try:
        return resolve_name(location)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"Bad setting: {setting} = {location!r} cannot be imported: {error}.") from None
