"""One attempt of an activity, read as an agent's call."""

import json
import time
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_jsonable_python
from temporalio import activity

from wallbreak.detect.text.noise import hashed, result_hash
from wallbreak.protocol.digest import Digest
from wallbreak.workflows.verbs import Move

MICRO = 1_000_000


class ActivityAttempt:
    """Its times are the server's, in microseconds, so that they compare across workers."""

    def __init__(self, info: activity.Info, tool: str, args: Any, move: Move | None, number: int | None = None) -> None:
        self.info = info
        self.move = move
        """The model's call that it carries out. None if the workflow's code has chosen it."""
        self.tool = tool
        self.args = args
        self.number = number or info.attempt
        self.scheduled = int(info.scheduled_time.timestamp() * MICRO)
        # A workflow may use one activity id again, though never at the same moment.
        self.id = f"{hashed(info.workflow_run_id or '', info.activity_id, str(self.scheduled))}.{self.number}"
        self._checkpoint: Sequence[Any] = info.heartbeat_details
        self._entered = self._beat = time.monotonic()
        self._longest_silence = 0.0

    @property
    def previous(self) -> "ActivityAttempt":
        """It ended at the checkpoint from which this one starts."""
        return ActivityAttempt(self.info, self.tool, self.args, self.move, self.number - 1)

    @property
    def now(self) -> int:
        """Never later than the server's own clock."""
        return int((self.info.started_time.timestamp() + time.monotonic() - self._entered) * MICRO)

    def scheduled_before(self, seconds: float) -> bool:
        return self.scheduled < seconds * MICRO

    def heartbeat(self, details: Sequence[Any]) -> None:
        now = time.monotonic()
        self._longest_silence, self._beat = max(self._longest_silence, now - self._beat), now
        self._checkpoint = details

    @property
    def overran(self) -> bool:
        """Whether it has passed one of its time limits. Temporal does not stop an activity that has."""
        now, whole, between = time.monotonic(), self.info.start_to_close_timeout, self.info.heartbeat_timeout
        silence = max(self._longest_silence, now - self._beat)
        return bool(
            (whole and now - self._entered > whole.total_seconds()) or (between and silence > between.total_seconds())
        )

    def timeout_text(self) -> str:
        """A checkpoint that has moved makes it a new error, so that long work which resumes is left alone."""
        text = f"TimeoutError: {self.tool} timed out"
        if not self._checkpoint:
            return text
        plain = to_jsonable_python(self._checkpoint, serialize_unknown=True, bytes_mode="hex")
        return f"{text} at checkpoint {int(result_hash(json.dumps(plain), exact=False), 16) % 1_000_000}"

    def turn(self, recent: Sequence[Digest]) -> int | str:
        """Calls of one turn count as one try. A turn is named for the time at which its first call ended.

        An activity that was scheduled before then could not have learnt from that call. It joins the turn, unless it
        has by now been tried more often than any of the turn's members.
        """
        if self.move:
            return f"{self.move.turn}.{self.number}"
        last = next((digest.turn for digest in reversed(recent) if digest.tool == self.tool), None)
        tries = (digest.id.rpartition(".")[2] for digest in recent if digest.turn == last)
        if (
            isinstance(last, int)
            and self.scheduled < last
            and any(n.isdigit() and int(n) >= self.number for n in tries)
        ):
            return last
        return self.now
