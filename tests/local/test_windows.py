"""Windows is only simulated: the modules and functions that it lacks are hidden."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import until
from wallbreak.cli import console
from wallbreak.local import systems
from wallbreak.local.process import run_in_shell

ROOT = Path(__file__).parents[2]
PORTABLE = ["tests/transcripts/test_formats.py", "tests/live/test_client.py", "tests/live/test_link.py"]
PORTABLE += ["tests/embedded/test_verbs.py::test_a_companion_ends_as_its_workflow_did"]


def without_posix(*args, **env):
    command = [sys.executable, "-m", "tests.local.windows", *args]
    return subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.slow
def test_the_portable_parts_pass_their_tests(address):
    done = without_posix("pytest", "-x", "-q", "-p", "no:cacheprovider", *PORTABLE, TEMPORAL_ADDRESS=address)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["audit tests/transcripts/fixtures", "status", "worker --help", "rollback --help", "note --help"]
)
def test_a_portable_command_runs(command):
    done = without_posix("wallbreak", *command.split())
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "install", "pause job"])
def test_the_rest_says_what_it_needs(command):
    done = without_posix("wallbreak", *command.split())
    assert (done.returncode, "needs Linux, macOS or WSL" in done.stderr) == (2, True), done.stderr


async def test_a_check_runs_and_is_cut_off_without_a_guard(tmp_path, monkeypatch):
    monkeypatch.setattr(systems, "POSIX", False)
    failed = await run_in_shell("echo no; exit 3", cwd=tmp_path, timeout=60)
    assert (failed.exit_code, failed.output) == (3, "no\n")
    hung = await run_in_shell("sleep 600 & echo $!; wait", cwd=tmp_path, timeout=1.5)
    assert hung.timed_out
    until(lambda: not psutil.pid_exists(pid := int(hung.output)) or psutil.Process(pid).status() == "zombie")


def test_the_console_opens_a_browser(monkeypatch):
    opened = []
    monkeypatch.setattr(console.webbrowser, "open", opened.append)
    monkeypatch.delattr(os, "uname")
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        console._open("link")
    assert until(lambda: opened) == ["link"]
