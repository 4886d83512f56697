"""An environment with 0.1.0 installed from its commit, which can be upgraded in place as a user's is."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMIT = "7e058c9"
_UV = Path(sys.executable).with_name("uv")


def _run(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, **{"input": ""} | options)
    assert done.returncode == code, f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stderr if code else done.stdout


def build(folder):
    """The wheels of 0.1.0 and of this checkout, each with its lock file."""
    archive = folder / "old.tar"
    if subprocess.run(["git", "archive", "--output", archive, COMMIT], cwd=ROOT, capture_output=True).returncode:
        pytest.skip(f"this checkout lacks commit {COMMIT}, which is 0.1.0")
    shutil.unpack_archive(archive, folder / "old")
    built = []
    for number, source in enumerate((folder / "old", ROOT)):
        _run(_UV, "build", "--wheel", "--out-dir", folder / str(number), source)
        built.append((next((folder / str(number)).glob("*.whl")), source / "requirements.lock"))
    return built


class Installed:
    """Runs its own programs in the machine's home and project."""

    def __init__(self, folder, machine, wheel):
        self._programs, self._machine = folder / "bin", machine
        _run(_UV, "venv", "--python", sys.executable, folder)
        self.install(wheel)

    def install(self, wheel):
        file, lock = wheel
        _run(_UV, "pip", "install", "--python", self._programs / "python", "--constraints", lock, f"{file}[postgres]")

    @property
    def options(self):
        env = self._machine.env
        return {"cwd": self._machine.project, "env": env | {"PATH": f"{self._programs}{os.pathsep}{env['PATH']}"}}

    def run(self, program, *args, **options):
        return _run(self._programs / program, *args, **self.options | options)

    def json(self, *args):
        return json.loads(self.run("wallbreak", *args, "--json"))

    def start(self, program, *args):
        return subprocess.Popen([self._programs / program, *args], stdin=subprocess.DEVNULL, **self.options)
