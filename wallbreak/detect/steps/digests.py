"""Turns a raw call or step into its digest."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wallbreak.detect.redact import clip
from wallbreak.detect.steps.calls import DONE_CHECK, Intent, is_bookkeeping
from wallbreak.detect.steps.failures import NEVER_RAN, failure, found_nothing, site
from wallbreak.detect.steps.reading import Reading
from wallbreak.detect.steps.recent import Recent
from wallbreak.detect.text.hints import Hints
from wallbreak.detect.text.noise import hashed, result_hash
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import CHECK, EDIT, EFFECT, MESSAGE, OTHER, READ, WAIT, Digest, Fault
from wallbreak.protocol.steps import Call, Step

SUMMARY = 100
OUTCOME = 140
TARGET = 80
SAID = 300
UNTIMED_STEP = 10
"""Seconds that a step takes, besides its sleeps, in a transcript without times."""

PENDING = ("pending", "queued", "running", "progress", "processing", "waiting", "starting", "provisioning")
"""States that make a short answer a poll, whatever the tool is called."""

_PENDING_HINTS = Hints(*PENDING)
_PENDING = re.compile(
    r"(?:^|(?:status|state|phase)\W{1,4}|\b(?:still|is) )"
    rf"(?:in.)?(?:{'|'.join(PENDING)})\W{{0,3}}?(?:$|[\n\"',<.])"
)
_SHORT = 2000
_TERSE = 200
_BLANK = Digest(id="", kind=OTHER, summary="", sleep=0.0)
"""Copies of it skip validation, which the call has been through already."""


def of_call(call: Call, reading: Reading) -> Digest:
    found = reading.intent
    summary = _line(found.summary, SUMMARY)
    reading.preview = _BLANK.but(
        id=call.id,
        kind=found.kind,
        summary=summary,
        tool=_short_line(call.tool[:_SHORT], TARGET),
        turn=call.turn,
        at=call.at,
        call=found.call,
        target=_target(found.target, summary),
        edits=found.edits,
        sleep=float(found.sleep),
    )
    return reading.preview


class StepResult(NamedTuple):
    """What a step shows by itself."""

    digest: Digest
    """Not yet compared with the steps before it."""
    final: bool = False
    """It failed in a way that no amount of waiting changes."""
    settled: bool = False
    """No earlier step can make it a repeat: it never ran, or its tool is meant to repeat."""


def of_step(step: Step, detection: Detection, earlier: Sequence[Digest]) -> Digest:
    """A step's digest without a watch, and so without conduct or walls."""
    reading = Reading(step, detection)
    return compared(step, reading.intent, ending(step, reading), Recent(earlier))


def ending(step: Step, reading: Reading) -> StepResult:
    found = reading.intent
    preview = reading.preview or of_call(step, reading)
    if (preview.id, preview.turn, preview.at) != (step.id, step.turn, step.at):
        preview = preview.but(id=step.id, turn=step.turn, at=step.at)
    if step.is_error and NEVER_RAN.any_in(step.result[:100]):
        # It is neither a failure nor a success, and every rule passes over a wait.
        return StepResult(
            preview.but(kind=WAIT, call="", result="", edits=False, outcome="not run", waited=0.0), settled=True
        )
    empty = found.search and found_nothing(step, found)
    error = None if empty else failure(step, found, reading.described)
    if error is None:
        result = "idle" if found.idle else result_hash(step.result, exact=_shows_a_file(step, found))
        blind = found.gesture and len(step.result) < _TERSE
        if blind and step.text:  # What it moved reaches the model by another way, and shows in its words.
            result = hashed(result, step.text)
        outcome, fault = _line(_gist(step.result, found), OUTCOME), Fault.EMPTY if empty else None
        gesture = blind and not step.text
        made = preview.but(result=result, outcome=outcome, fault=fault, traces=found.traces, gesture=gesture)
        return StepResult(made, settled=bool(reading.described and reading.described.repeats))
    digest = preview.but(
        failed=True,
        fingerprint=error.fingerprint,
        result=error.fingerprint,
        error_class=_line(error.error_class, TARGET),
        outcome=_line(error.line, OUTCOME),
        transient=error.transient,
        site=site(step.result),
        fault=error.fault,
        edits=found.edits and found.kind is not EDIT,
        traces=found.traces,
    )
    return StepResult(digest, error.final)


def compared(step: Step, found: Intent, ended: StepResult, earlier: Recent) -> Digest:
    """The digest with how long it has waited, or else with whether it is stale."""
    digest, final, settled = ended
    if settled:
        return digest
    result, fingerprint = digest.result, digest.fingerprint
    if digest.transient or (not final and _polls(step, found, bool(fingerprint), earlier)):
        return digest.but(waited=float(_waited(step, found, result, fingerprint, earlier)))
    seen = result in earlier.results or found.call in earlier.calls
    return digest.but(stale=True) if seen and _stale(step, found, result, fingerprint, earlier) else digest


def of_message(id: str, text: str, at: float | None) -> Digest:
    return Digest(id=id, kind=MESSAGE, summary=_line(text, SAID), at=at)


def _line(text: str, limit: int) -> str:
    if len(text) > 2 * limit:
        if (end := text.find("\n", 2 * limit, 6000)) > 0:
            text = text[:end]  # Redaction is slow on a whole file, and safe on whole lines.
        if len(text) > _SHORT:
            return _short_line.__wrapped__(text, limit)
    return _short_line(text, limit)


@lru_cache(maxsize=256)
def _short_line(text: str, limit: int) -> str:
    """Cached, because an agent uses the same few tools and files, and meets the same answers, again and again."""
    return " ".join(clip(text, limit).split())


def _target(text: str, redacted: str = "") -> str:
    """Long paths differ at their ends, so it is the start that gives way."""
    text = text.removeprefix("./")
    whole = text if text in redacted else _line(text, 1000)
    return whole if len(whole) <= TARGET else f"…{whole[1 - TARGET :]}"


def _gist(result: str, found: Intent) -> str:
    """A check ends with its verdict; anything else starts with what matters."""
    if found.kind is CHECK and "PRIVATE KEY" not in result:
        before, _, last = result[-4000:].rstrip().rpartition("\n")
        if before:
            return last
    return result[:6000].lstrip().partition("\n")[0]


def _shows_a_file(step: Step, found: Intent) -> bool:
    return found.kind in (READ, EDIT) and len(step.result) > 400


def _stale(step: Step, found: Intent, result: str, fingerprint: str, earlier: Recent) -> bool:
    """A success says something new after a new change, even in the same words. A failure does not."""
    if is_bookkeeping(step.tool) and not fingerprint:
        return False
    changes = found.kind in (EDIT, EFFECT)
    # Short answers such as "ok" are alike without being about the same thing.
    telling = _shows_a_file(step, found) and step.result.count("\n", 0, 4000) > 4
    # Another look at a file is no news for having other line numbers.
    looked_at = _target(found.target) if found.kind is READ and not found.search and step.result.strip() else ""
    if not (fingerprint or telling or looked_at) and found.call not in earlier.calls:
        return False
    dated = not telling and (found.shell or found.kind is not EDIT)
    for digest in earlier.digests:
        same = digest.call == found.call
        if digest.result == result and (fingerprint or telling or same or digest.target == looked_at != ""):
            return True
        if found.kind is digest.kind is CHECK and digest.failed and not fingerprint:
            break  # To pass again after failing is news.
        if not fingerprint and not digest.failed:
            if changes and same:
                return True
            # Two side effects that take turns are not new to each other.
            new = not digest.stale and (digest.edits or earlier.calls.count(digest.call) < 2)
            if dated and new and (digest.edits or digest.kind is EFFECT):
                break
    return False


def _polls(step: Step, found: Intent, failed: bool, earlier: Recent) -> bool:
    if step.tool == DONE_CHECK or found.edits:
        return False
    # A command such as `pg_isready` says "not yet" by failing. A tool that fails has failed.
    if found.sleep or (found.kind is WAIT and (found.shell or not failed)):
        return True
    last = earlier.digests[0] if earlier.digests else None
    if last is not None and last.kind is WAIT and last.sleep and found.kind is not EFFECT:
        return True
    brief = len(step.result) < (120 if found.shell and found.kind is OTHER else 600)
    if not brief or found.kind not in (READ, WAIT, OTHER):
        return False
    text = step.result.lower()
    return _PENDING_HINTS.any_in(text) and bool(_PENDING.search(text))


def _waited(step: Step, found: Intent, result: str, fingerprint: str, earlier: Recent) -> float:
    """Each wait carries on the total of the one before, so that a wait may outlast the window."""
    untimed = UNTIMED_STEP + found.sleep
    work = (step.tool, _target(found.target))
    since_news = None
    for digest in earlier.digests:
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
