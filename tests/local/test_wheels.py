import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("system", ["aarch64-apple-darwin", "x86_64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_the_locked_dependencies_without_extras_have_wheels(system):
    uv = shutil.which("uv", path=Path(sys.executable).parent) or pytest.skip("uv is not installed")
    command = [uv, "pip", "compile", "--quiet", "pyproject.toml", "--constraints", "requirements.lock"]
    command += ["--python-platform", system, "--only-binary", ":all:"]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"}
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=env, capture_output=True, text=True)
    if "Failed to fetch" in done.stderr:
        pytest.skip("the package index is out of reach")
    assert done.returncode == 0, done.stderr
