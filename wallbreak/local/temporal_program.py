"""The `temporal` program: where to get it, and how to run it as a server."""

import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from wallbreak.errors import Unavailable
from wallbreak.local.disk import locked

LOOPBACK = "127.0.0.1"

_DYNAMIC_CONFIG = (
    # By default an activity takes 100 ms to be handed out, and no timer fires in under 1 s.
    "history.transferProcessorMaxPollRPS=500",
    'history.timerProcessorMaxTimeShift="10ms"',
    # One machine gains nothing from four partitions of each task queue.
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
)

# Below the ports that Linux and macOS give to outgoing connections, which could take one while its server is down.
_PORTS = range(20_000, 32_000)

_FETCH_SECONDS = 900

# The SDK downloads only on the way to starting a server.
_SDK_DOWNLOAD = """
import asyncio, sys
from temporalio.testing import WorkflowEnvironment

async def fetch():
    server = await WorkflowEnvironment.start_local(download_dest_dir=sys.argv[1])
    await server.shutdown()

asyncio.run(fetch())
"""


def find_program(home: Path) -> Path:
    """The installed `temporal` program. If there is none, it is fetched once and kept under `home`."""
    if installed := shutil.which("temporal") or shutil.which("temporal", path=Path(sys.executable).parent):
        return Path(installed).absolute()
    program = home.absolute() / "programs" / "temporal"
    if not program.exists():
        with locked(home, "programs", "fetch"):
            if not program.exists():
                _fetch(program)
    return program


def _fetch(program: Path) -> None:
    """Link `program` to a new copy. The link is made last, so an interrupted fetch is never taken for a whole one."""
    folder = program.with_name("fetched")
    sources = [("the Temporal SDK's download", [sys.executable, "-c", _SDK_DOWNLOAD, str(folder)], "temporal*")]
    if micromamba := shutil.which("micromamba"):
        create = [micromamba, "create", "--yes", "--quiet", "--prefix", str(folder), "--override-channels"]
        sources.insert(0, ("conda-forge", [*create, "--channel", "conda-forge", "temporalio-cli"], "bin/temporal"))
    failures = []
    for source, command, pattern in sources:
        shutil.rmtree(folder, ignore_errors=True)
        if source != "conda-forge":  # micromamba refuses a folder that exists; the SDK needs one.
            folder.mkdir()
        failure = failure_of(command, _FETCH_SECONDS)
        if not failure and (fetched := next(folder.glob(pattern), None)):
            program.unlink(missing_ok=True)
            program.symlink_to(fetched.relative_to(program.parent))
            return
        failures.append(f"\n  {source}: {failure or 'it gave no program'}")
    raise Unavailable(
        "The `temporal` program is not installed and could not be fetched. Put it on PATH (`brew install temporal`, "
        "or see https://docs.temporal.io/cli), or set TEMPORAL_ADDRESS to a running server." + "".join(failures)
    )


def failure_of(command: list[str], seconds: float, env: dict[str, str] | None = None) -> str:
    """Runs a command. Returns why it failed, in one line, or nothing if it worked."""
    try:
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return f"not finished after {seconds} s"
    except OSError as error:
        return str(error)
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2].strip()
    return (last_line or f"exit code {done.returncode}") if done.returncode else ""


def server_command(program: Path, port: int, db: Path, ui_port: int | None) -> list[str]:
    """A server on loopback that keeps its state in `db`. With no `ui_port` it has no web UI."""
    command = [os.fspath(program), "server", "start-dev", "--ip", LOOPBACK, "--port", str(port)]
    command += ["--db-filename", os.fspath(db), "--sqlite-pragma", "journal_mode=WAL", "--log-level", "error"]
    command += ["--headless"] if ui_port is None else ["--ui-ip", LOOPBACK, "--ui-port", str(ui_port)]
    for setting in _DYNAMIC_CONFIG:
        command += ["--dynamic-config-value", setting]
    return command


def is_free(port: int) -> bool:
    """Whether a server could listen on this loopback port now."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Connections that are closing do not count.
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """A loopback port that nothing listens on."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        if is_free(port):
            return port
    raise Unavailable(f"Cannot listen on {LOOPBACK}. Check that this process may use the loopback network.")
