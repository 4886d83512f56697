"""Turns a raw call or step into its digest."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import attrgetter

from wallbreak.detect.calls import DONE_CHECK, Intent, intent, is_bookkeeping
from wallbreak.detect.failures import failure, found_nothing, site
from wallbreak.detect.noise import result_hash
from wallbreak.detect.redact import clip
from wallbreak.protocol.detection import Detection, Tool
from wallbreak.protocol.digest import Digest, Fault, Kind
from wallbreak.protocol.steps import Call, Step

SUMMARY = 100
OUTCOME = 140
TARGET = 80
MESSAGE = 300
UNTIMED_STEP = 10
"""Seconds that a step takes, besides its sleeps, in a transcript without times."""

PENDING = ("pending", "queued", "running", "progress", "processing", "waiting", "starting", "provisioning")
"""States that make a short answer a poll, whatever the tool is called."""

_RESULT, _CALL = attrgetter("result"), attrgetter("call")
_PENDING = re.compile(
    r"(?:^|(?:status|state|phase)\W{1,4}|\b(?:still|is) )"
    rf"(?:in.)?(?:{'|'.join(PENDING)})\W{{0,3}}?(?:$|[\n\"',<.])"
)


def of_call(call: Call, detection: Detection) -> Digest:
    found = intent(call, _described(call.tool, detection))
    summary = _line(found.summary, SUMMARY)
    return Digest(
        id=call.id,
        kind=found.kind,
        summary=summary,
        tool=_line(call.tool, TARGET),
        turn=call.turn,
        at=call.at,
        call=found.call,
        target=_target(found.target, summary),
        edits=found.edits,
        sleep=found.sleep,
    )


def of_step(step: Step, detection: Detection, earlier: Sequence[Digest]) -> Digest:
    described = _described(step.tool, detection)
    found = intent(step, described)
    empty = found_nothing(step, found)
    error = None if empty else failure(step, found, described)
    fingerprint = error.fingerprint if error else ""
    result = fingerprint or result_hash(step.result, exact=_shows_a_file(step, found))
    transient = bool(error and error.transient)
    waiting = transient or (not (error and error.final) and _polls(step, found, error is not None, earlier))
    summary = _line(found.summary, SUMMARY)
    return Digest(
        id=step.id,
        kind=found.kind,
        summary=summary,
        tool=_line(step.tool, TARGET),
        turn=step.turn,
        at=step.at,
        call=found.call,
        target=_target(found.target, summary),
        failed=error is not None,
        fingerprint=fingerprint,
        error_class=clip(error.error_class, TARGET) if error else "",
        outcome=_line(error.line if error else _gist(step.result, found), OUTCOME),
        result=result,
        transient=transient,
        traces=found.traces,
        site=site(step.result) if error else "",
        fault=error.fault if error else Fault.EMPTY if empty else None,
        edits=found.edits and not (error and found.kind is Kind.EDIT),
        sleep=found.sleep,
        waited=_waited(step, found, result, fingerprint, earlier) if waiting else None,
        stale=not waiting and _stale(step, found, result, fingerprint, earlier),
    )


def of_message(id: str, text: str, at: float | None) -> Digest:
    return Digest(id=id, kind=Kind.MESSAGE, summary=_line(text, MESSAGE), at=at)


def _described(tool: str, detection: Detection) -> Tool | None:
    tools = detection.tools
    if not tools or tool == DONE_CHECK:
        return None
    return tools.get(tool) or next((tools[pattern] for pattern in tools if fnmatchcase(tool, pattern)), None)


def _line(text: str, limit: int) -> str:
    if len(text) > 2 * limit and (end := text.find("\n", 2 * limit, 6000)) > 0:
        text = text[:end]  # Redaction is slow on a whole file, and safe on whole lines.
    return _short_line(text, limit) if len(text) <= 2000 else _short_line.__wrapped__(text, limit)


@lru_cache(maxsize=256)
def _short_line(text: str, limit: int) -> str:
    """Cached, because a call is read before it runs and again after, and redaction is the dearest part."""
    return " ".join(clip(text, limit).split())


def _target(text: str, redacted: str = "") -> str:
    """Long paths differ at their ends, so it is the start that gives way."""
    text = text.removeprefix("./")
    whole = text if text in redacted else _line(text, 1000)
    return whole if len(whole) <= TARGET else f"…{whole[1 - TARGET :]}"


def _gist(result: str, found: Intent) -> str:
    """A check ends with its verdict; anything else starts with what matters."""
    if found.kind is Kind.CHECK and "PRIVATE KEY" not in result:
        before, _, last = result[-4000:].rstrip().rpartition("\n")
        if before:
            return last
    return result[:6000].lstrip().partition("\n")[0]


def _shows_a_file(step: Step, found: Intent) -> bool:
    return found.kind in (Kind.READ, Kind.EDIT) and len(step.result) > 400


def _stale(step: Step, found: Intent, result: str, fingerprint: str, earlier: Sequence[Digest]) -> bool:
    """A success says something new after a new change, even in the same words. A failure does not."""
    if is_bookkeeping(step.tool) and not fingerprint:
        return False
    if result not in map(_RESULT, earlier) and found.call not in map(_CALL, earlier):
        return False
    changes = found.kind in (Kind.EDIT, Kind.EFFECT)
    # Short answers such as "ok" are alike without being about the same thing.
    telling = _shows_a_file(step, found) and step.result.count("\n", 0, 4000) > 4
    dated = not telling and (found.shell or found.kind is not Kind.EDIT)
    for digest in reversed(earlier):
        if digest.kind is Kind.MESSAGE:
            break
        if digest.result == result and (fingerprint or telling or digest.call == found.call):
            return True
        if not fingerprint and not digest.failed:
            if changes and digest.call == found.call:
                return True
            if dated and (digest.edits or digest.kind is Kind.EFFECT) and not digest.stale:
                break
    return False


def _polls(step: Step, found: Intent, failed: bool, earlier: Sequence[Digest]) -> bool:
    if step.tool == DONE_CHECK or found.edits:
        return False
    # A command such as `pg_isready` says "not yet" by failing. A tool that fails has failed.
    if found.sleep or (found.kind is Kind.WAIT and (found.shell or not failed)):
        return True
    if earlier and earlier[-1].kind is Kind.WAIT and earlier[-1].sleep and found.kind is not Kind.EFFECT:
        return True
    brief = len(step.result) < (120 if found.shell and found.kind is Kind.OTHER else 600)
    if not brief or found.kind not in (Kind.READ, Kind.WAIT, Kind.OTHER):
        return False
    text = step.result.lower()
    return any(map(text.__contains__, PENDING)) and bool(_PENDING.search(text))


def _waited(step: Step, found: Intent, result: str, fingerprint: str, earlier: Sequence[Digest]) -> float:
    """Each wait carries on the total of the one before, so that a wait may outlast the window."""
    untimed = UNTIMED_STEP + found.sleep
    work = (step.tool, _target(found.target))
    since_news = None
    for digest in reversed(earlier):
        if digest.kind is Kind.MESSAGE:
            break
        elapsed = untimed if step.at is None or digest.at is None else round(max(0.001, step.at - digest.at), 3)
        same_call = digest.call == found.call
        if digest.result == result and (fingerprint or same_call):
            return 0 if digest.waited is None else since_news or round(digest.waited + elapsed, 3)
        if same_call and not (fingerprint and digest.transient):
            break
        if not since_news and _is_news(digest) and (not fingerprint or (digest.tool, digest.target) == work):
            since_news = elapsed
        untimed += UNTIMED_STEP + digest.sleep
    return 0


def _is_news(digest: Digest) -> bool:
    """An agent that learns or does something between polls has not spent that time waiting."""
    return not (digest.failed or digest.stale or digest.waited or is_bookkeeping(digest.tool))
