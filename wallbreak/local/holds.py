"""Finds the closed gates that a home has seen. `edge/holds.py` writes them, and this is light enough for a hook."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

FOLDER = "holds"
HALTED = "halted"
FAILS_CLOSED = "fails closed"


def waiting(agent: str) -> str:
    """The scope of one agent that waits for a person."""
    return f"agent {agent}"


def path(home: Path | str, assignment: str, scope: str) -> Path:
    return Path(home, FOLDER, f"{hashlib.sha256(ascii((assignment, scope)).encode()).hexdigest()[:24]}.json")


def refusal(home: Path | str, assignment: str, agent: str = "") -> str:
    """Why this agent's call may not run while its assignment is out of reach. Empty if it may."""
    for scope in (HALTED, waiting(agent), FAILS_CLOSED):
        with suppress(OSError, ValueError, KeyError):
            return str(json.loads(path(home, assignment, scope).read_bytes())["refusal"])
    return ""
