"""Runs Python as if on Windows, as far as hiding goes: `python -m tests.local.windows MODULE [ARGUMENT...]`."""

import asyncio
import os
import runpy
import signal
import subprocess  # noqa: F401 (Like asyncio, it picks its own system's code as it is imported.)
import sys
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

MODULES = ("fcntl", "pwd", "grp", "termios", "resource", "pty", "tty")
NAMES = {
    os: ("getuid", "geteuid", "fchmod", "killpg", "getsid", "setsid", "getpgid", "posix_spawn", "fork", "O_NOFOLLOW"),
    signal: ("SIGHUP", "SIGSTOP", "SIGCONT"),
    asyncio: ("open_unix_connection", "start_unix_server"),
}


def hide():
    # These have code for each system, and choose by its name.
    for name in ("psutil", "platformdirs", "filelock", *(["mcp"] if "pytest" in sys.argv else [])):
        import_module(name)

    def unsupported(*_):
        raise NotImplementedError

    os.environ["USERNAME"] = "tester"  # Windows always sets it.
    sys.modules.update(dict.fromkeys(MODULES))
    for module, names in NAMES.items():
        for name in names:
            delattr(module, name)
    asyncio.SelectorEventLoop.add_signal_handler = unsupported


def serve_tests(address):
    """The tests' own server cannot start here, so they get one that is running. Those that need a machine skip."""
    import pytest
    from _pytest import tmpdir

    from wallbreak import testing

    tmpdir.get_user_id = lambda: None  # As it is on Windows.
    testing.server = lambda _: nullcontext(address)
    sys.modules["tests.support.machine"] = SimpleNamespace(Machine=lambda _: pytest.skip("needs POSIX"))


if __name__ == "__main__":
    hide()
    if sys.argv[1] == "pytest":
        serve_tests(os.environ["TEMPORAL_ADDRESS"])
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
