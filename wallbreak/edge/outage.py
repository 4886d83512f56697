"""The verdict on a call that its assignment could not be asked about, in every way in.

The closed gates that this home has seen are kept on disk, so that they stay closed through an outage and a reboot. The
assignment is still the only authority: these copies count only while it is out of reach.
"""

import functools
import hashlib
import time
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from wallbreak.edge.connection import Connection
from wallbreak.errors import WallbreakError
from wallbreak.local.disk import private_folder, write_file
from wallbreak.logs import log
from wallbreak.protocol.gate import ALLOWED, Gate, Reason, Verdict, refuse
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.wording import to_agent

NEEDS_ANSWER = refuse(to_agent.FAIL_CLOSED, Reason.OUT_OF_REACH)
FOLDER = "holds"
"""In the home. It is empty while nothing is held, which a hook can see without importing anything."""
_KEPT_SECONDS = 90 * 24 * 3600


def unasked(connection: Connection, assignment: str, agent: str = "", policy: Policy | None = None) -> Verdict:
    """The verdict on a call, for a caller that has no open client. It goes by the holds that this home has seen."""
    seen = SeenHolds(connection.settings.home, assignment, agent)
    return seen.verdict(seen.over(Gate()), policy or connection.settings.policy)


class SeenHolds:
    """The holds that this home has seen on one agent. A halt and `fail_closed` cover its whole assignment."""

    def __init__(self, home: Path, assignment: str, agent: str = "") -> None:
        self._home, self._assignment = home, assignment
        names = (ascii((assignment, scope)).encode() for scope in ("halted", f"agent {agent}", "fails closed"))
        paths = (home / FOLDER / f"{hashlib.sha256(name).hexdigest()[:24]}.json" for name in names)
        self._halted, self._waiting, self._closed = paths

    def verdict(self, gate: Gate, policy: Policy, *, needs_answer: bool = False) -> Verdict:
        """The call goes ahead, unless the gate as last seen is held, or the call may not run unsupervised."""
        if gate.halted:
            return refuse(to_agent.halted(gate), Reason.HALTED)
        if gate.wall and gate.wall.waits and policy.mode is Mode.ENFORCE:
            return refuse(to_agent.waiting(gate.wall), Reason.WAITING)
        return NEEDS_ANSWER if needs_answer or policy.fail_closed or _read(self._closed) else ALLOWED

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
    """Removes old records, once in each process, since an ejected or aborted assignment never lifts its own."""
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()
