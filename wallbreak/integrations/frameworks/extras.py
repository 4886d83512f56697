"""Says which extra brings a framework that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from wallbreak.errors import UsageError


class MissingExtra(UsageError, ImportError):
    code = "missing_extra"


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Goes around the imports of a framework."""
    try:
        yield
    except MissingExtra:
        raise
    except ImportError as error:
        fix = f"pip install 'wallbreak[{extra}]'"
        raise MissingExtra(f"The {extra} adapter cannot load its framework ({error}). Run: {fix}") from error
