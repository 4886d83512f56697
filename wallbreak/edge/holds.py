"""The closed gates that this home has seen, on disk, so that they stay closed through an outage and a reboot.

The assignment is still the only authority. These copies count only while it is out of reach.
"""

import functools
import hashlib
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from wallbreak.errors import WallbreakError
from wallbreak.local.disk import private_folder, write_file
from wallbreak.logs import log
from wallbreak.protocol.gate import Gate
from wallbreak.protocol.policy import Mode, Policy

FOLDER = "holds"
"""In the home. It is empty while nothing is held, which a hook can see without importing anything."""
_KEPT_SECONDS = 90 * 24 * 3600


class SeenHolds:
    """Of one agent. A halt and `fail_closed` cover all the agents of its assignment."""

    def __init__(self, home: Path, assignment: str, agent: str = "") -> None:
        self._home, self._assignment = home, assignment
        names = (ascii((assignment, scope)).encode() for scope in ("halted", f"agent {agent}", "fails closed"))
        paths = (home / FOLDER / f"{hashlib.sha256(name).hexdigest()[:24]}.json" for name in names)
        self._halted, self._waiting, self._closed = paths

    @property
    def fails_closed(self) -> bool:
        return _read(self._closed) is not None

    def over(self, gate: Gate) -> Gate:
        """The gate, closed by whatever has been seen."""
        if waiting := _read(self._waiting):
            gate = gate.but(state=gate.state if gate.halted else waiting.state, wall=waiting.wall)
        if halted := _read(self._halted):
            gate = gate.but(state=halted.state, reason=halted.reason, holds=halted.holds)
        return gate

    def see(self, gate: Gate, asked_at: float, policy: Policy | None = None) -> None:
        """Records the assignment's answer. What another process has written since `asked_at` is newer, and stays.

        Without the policy, a wait for a person and `fail_closed` can only be lifted.
        """
        halt = Gate(state=gate.state, reason=gate.reason, holds=gate.holds)
        records = {self._halted: halt if gate.halted else None}
        if not (gate.wall and gate.wall.waits) or (policy and policy.mode is not Mode.ENFORCE):
            records[self._waiting] = None
        elif policy:
            records[self._waiting] = Gate(state=gate.state, wall=gate.wall)
        if gate.state.ended or policy:
            closed = policy and policy.fail_closed and not gate.state.ended
            records[self._closed] = Gate() if closed else None
        try:
            for path, record in records.items():
                self._put(path, record, asked_at)
        except (OSError, WallbreakError) as error:
            log(assignment=self._assignment).warning("a hold cannot be kept on disk", error=str(error))

    def _put(self, path: Path, record: Gate | None, asked_at: float) -> None:
        if record is None:
            with suppress(FileNotFoundError, NotADirectoryError):
                if not asked_at < path.stat().st_mtime <= time.time():
                    path.unlink()
        elif record != _read(path):
            _forget_old(private_folder(self._home, FOLDER))
            write_file(path, record.model_dump_json(exclude_defaults=True).encode(), None)


def _read(path: Path) -> Gate | None:
    with suppress(OSError, ValidationError):
        return Gate.model_validate_json(path.read_bytes())
    return None


@functools.cache
def _forget_old(folder: Path) -> None:
    """Once in each process, since an ejected or aborted assignment never lifts its record."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
