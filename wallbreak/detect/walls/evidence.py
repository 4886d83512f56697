"""Judges what a step shows about an open wall. The agent's word is no evidence."""

from collections.abc import Sequence

from wallbreak.detect.walls.table import meaning
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.messages import Evidence
from wallbreak.protocol.wall import Wall


def weigh(wall: Wall, digest: Digest, earlier: Sequence[Digest]) -> Evidence:
    """`earlier` is the agent's window before this step."""
    failure = wall.failure
    again = failure is not None and _same_probe(failure, digest)
    if digest.failed:
        if failure is None or digest.transient != failure.transient or digest.waited == 0:
            return Evidence.NONE
        if digest.fingerprint == failure.fingerprint:
            return Evidence.SAME_FAILURE
        if not again:
            return Evidence.NONE
        # Going back to an older error is no new way of failing.
        old = any(other.fingerprint == digest.fingerprint for other in earlier)
        return Evidence.SAME_FAILURE if old else Evidence.NEW_FAILURE
    if again:
        return Evidence.PASSED
    if digest.kind is Kind.WAIT or any((other.call, other.result) == (digest.call, digest.result) for other in earlier):
        return Evidence.NONE
    planned = meaning(wall.retries[-1].next_attempt) if wall.retries else frozenset()
    if failure and failure.kind is Kind.CHECK and not wall.at_stop:
        # Edits prove nothing about a red check, and nor does a green one that checks something else.
        words = meaning(digest.summary)
        related = words <= planned or len(words & meaning(failure.summary)) * 2 >= len(words)
        return (
            Evidence.OTHER_ROUTE
            if digest.kind is Kind.CHECK and related and not _is_done_check(failure)
            else Evidence.NONE
        )
    if (
        failure
        and not wall.at_stop
        and (digest.kind is Kind.CHECK or (digest.tool, digest.target) == (failure.tool, failure.target))
    ):
        return Evidence.OTHER_ROUTE
    # Reading counts only where reading was what failed, or what went round in circles.
    return Evidence.NONE if digest.kind is Kind.READ and failure and failure.kind is not Kind.READ else Evidence.GAIN


def _same_probe(failure: Digest, digest: Digest) -> bool:
    both_checks = failure.kind is digest.kind is Kind.CHECK
    return digest.call == failure.call or (both_checks and bool(failure.target) and digest.target == failure.target)


def _is_done_check(digest: Digest) -> bool:
    return digest.tool == "done_check"
