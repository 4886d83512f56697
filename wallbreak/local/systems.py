"""What each operating system can run. Windows has the client, the plugin, the adapters, a worker and `audit`."""

from importlib.util import find_spec

from wallbreak.errors import UsageError

POSIX = find_spec("fcntl") is not None


def require_posix(what: str, instead: str = "") -> None:
    if not POSIX:
        raise UsageError(f"{what} needs Linux, macOS or WSL. {instead}".strip())
