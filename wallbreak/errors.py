"""Errors that a user can act on. Each message names the cause and the fix; each code is stable."""


class WallbreakError(Exception):
    code = "error"


class UsageError(WallbreakError, ValueError):
    """A bad argument, setting or input."""

    code = "usage"


class UnknownId(UsageError):
    code = "unknown_id"


class Unavailable(WallbreakError):
    """Temporal, its worker or the store is out of reach."""

    code = "unavailable"
