"""Finding the program. The installers are scripts here, so that these tests fetch nothing."""

import sys

import pytest

from wallbreak.errors import Unavailable
from wallbreak.local.temporal_program import find_program

# The folder is micromamba's fifth argument, and the third of `python -c`.
MICROMAMBA = '/bin/mkdir "$5" "$5/bin" && echo conda > "$5/bin/temporal"'
DOWNLOAD = 'echo sdk > "$3/temporal-sdk-python-1"'


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/python"))

    def script(name, body=""):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    return script


def test_path_comes_before_the_virtual_environment(install, tmp_path):
    assert install("venv/temporal") == find_program(tmp_path / "home")
    assert install("path/temporal") == find_program(tmp_path / "home")


def test_conda_forge_is_preferred_and_asked_once(install, tmp_path):
    install("venv/python", DOWNLOAD)
    micromamba = install("path/micromamba", MICROMAMBA)
    assert find_program(tmp_path / "home").read_text() == "conda\n"
    micromamba.unlink()
    assert find_program(tmp_path / "home").read_text() == "conda\n"


def test_the_download_follows_a_fetch_that_broke_off(install, tmp_path):
    install("venv/python", DOWNLOAD)
    install("path/micromamba", MICROMAMBA + "; exit 1")
    assert find_program(tmp_path / "home").read_text() == "sdk\n"


def test_with_no_source_the_error_names_the_fix_and_each_cause(install, tmp_path):
    install("venv/python", "echo offline >&2; exit 1")
    install("path/micromamba", "echo no such package >&2; exit 1")
    with pytest.raises(Unavailable, match=r"(?s)PATH.*TEMPORAL_ADDRESS.*no such package.*offline"):
        find_program(tmp_path / "home")
