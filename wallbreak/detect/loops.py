"""The triggers that see an agent going round. Each reads the newest digest against those before it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, takewhile
from operator import attrgetter
from typing import NamedTuple

from wallbreak.detect.steps.calls import MALFORMED, is_bookkeeping
from wallbreak.detect.steps.recent import Recent
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import CHECK, EDIT, EFFECT, OTHER, READ, Digest, Fault
from wallbreak.protocol.findings import Finding, Level, Trigger

LONGEST_CYCLE = 12
FORGOTTEN_AFTER = 5
"""Fruitful steps after which an error is new again, unless the same work brings it back."""
FRUITLESS = 6
"""Attempts that failed, found nothing or repeated an earlier one, which together make a wall."""
LEEWAY = 2
"""Fruitful attempts that may stand among the fruitless ones."""
RUT = 4
"""Different calls in a row to one tool that fail or get one answer, which make a notice."""
LONG_ROPE = 20
"""Repeats that make a wall where each says little: clicks, key presses and malformed replies."""

_EMPTY = Fault.EMPTY
_CALL = attrgetter("call")


class Sign(NamedTuple):
    """What a rule saw. The profile and the user's settings turn it into a level."""

    seen: int
    notice: int
    """The count that is a notice by default, and a wall in the strict profile."""
    wall: int | None
    """None if no count makes it a wall by default."""
    evidence: str
    steps: Sequence[Digest]
    """Newest first."""


Past = Sequence[Digest]
"""Newest first, back to where the trigger's count last started."""


class Limits(NamedTuple):
    allowance: float
    threshold: int | None
    """The user's, if they set one."""


Rule = Callable[[Digest, Past, Limits], Iterator[Sign]]


def repeated_error(now: Digest, past: Past, limits: Limits) -> Iterator[Sign]:
    if not now.failed or not (now.stale or now.waited):
        return
    steps = _recurrences(now, past)
    if now.waited is not None:
        failures = _failures(now, steps)
        if _overdue(failures, limits.allowance):
            evidence = f"Still failing after {now.waited:.0f} s: {_told(now)}"
            yield Sign(_attempts(failures), 3, 3, evidence, steps)
        return
    if _is_run(now):
        fixed = next((at for at, digest in enumerate(steps) if _is_fix(digest)), None)
        steps = steps if fixed is None else steps[: fixed + (steps[fixed].fingerprint == now.fingerprint)]
    count = _attempts(_failures(now, steps))
    wall = LONG_ROPE if now.tool in MALFORMED else 3
    yield Sign(count, 3, wall, f"{count} attempts failed with one error, the last being {_told(now)}", steps)


def stubborn_check(now: Digest, past: Past, limits: Limits) -> Iterator[Sign]:
    if not (now.failed and now.stale and _is_run(now)):
        return
    steps = _recurrences(now, past)
    fixes, fixing, just_fixed = 0, False, False
    for digest in reversed(steps[:-1]):
        fixing = fixing or (_is_fix(digest) and not digest.traces)
        if digest.fingerprint == now.fingerprint:
            fixes, just_fixed, fixing = fixes + fixing, fixing, False
    if just_fixed:
        # A script is often rerun only to see what a new print says, so it gets more rope than a check.
        wall = 3 if now.kind is CHECK or now.fault in (Fault.STATIC, Fault.TEST) else 5
        evidence = f"The same failure after {fixes} {'fix' if fixes == 1 else 'fixes'}: {_told(now)}"
        yield Sign(fixes, 1 if now.fault is Fault.STATIC else 3, wall, evidence, steps)


def missing_dependency(now: Digest, past: Past, limits: Limits) -> Iterator[Sign]:
    if now.fault is not Fault.MISSING:
        return
    evidence = f"Something that should exist does not: {_told(now)}"
    if now.error_class:
        # An edit or an install can mend an import, and stubborn_check counts those.
        steps = _recurrences(now, past)
        wall = None if any(map(_is_fix, steps)) else 3
        yield Sign(_attempts(_failures(now, steps)), 1, wall, evidence, steps)
        return
    # No edit installs a program, and one check after another that cannot start is one missing toolchain.
    steps = [now]
    for digest in past:
        checks = now.kind is digest.kind is CHECK
        if digest.fault is Fault.MISSING and (checks or digest.fingerprint == now.fingerprint):
            steps.append(digest)
        elif not digest.failed and (checks or digest.kind is EFFECT or _same_work(digest, now)):
            break
    yield Sign(_attempts(steps), 1, 3, evidence, steps)


def cycle(now: Digest, past: Past, limits: Limits) -> Iterator[Sign]:
    if _is_vain_edit(now):
        vain = [now, *filter(_is_vain_edit, past[: 2 * (FRUITLESS + LEEWAY)])]
        yield Sign(
            _attempts(vain), 3, 3, f"{len(vain)} edits only repeated or undid earlier ones: `{now.summary}`", vain
        )
    if not now.stale or now.call not in map(_CALL, past):
        return
    work = [digest for digest in past if digest.waited is None and not is_bookkeeping(digest.tool)]
    if now.kind is EFFECT and not now.failed:
        yield _caused_again(now, work)
    steps = [now, *work]
    call = now.call
    for period in range(1, min(LONGEST_CYCLE, len(steps) // 2) + 1):
        if steps[period].call != call:
            continue
        length = period
        while length < len(steps) and _same(steps[length], steps[length - period]):
            length += 1
        if length < 2 * period:
            continue
        rounds = min(length // period, _attempts(steps[:length:period]))
        if rounds < 2:
            continue
        gestures = sum(digest.gesture for digest in steps[:period])
        # With a look between them, gestures can be seen to move nothing. Without, only their number speaks.
        rope = LONG_ROPE if gestures == period else 6 if any(map(_is_terse, steps[:period])) else 0
        if period > 1:
            calls = ", then ".join(digest.summary for digest in steps[period - 1 :: -1][:3])
            evidence = f"{period} calls went round {rounds} times with the same results: {calls}"
            yield Sign(rounds, rope // 2 or 2, rope or (3 if period < 4 else 2), evidence, steps[:length])
        elif not now.failed:
            evidence = f"{rounds} times the same call and result: {_told(now)}"
            yield Sign(rounds, rope // 2 or 3, rope or 4, evidence, steps[:length])
        return


def _caused_again(now: Digest, past: Past) -> Sign:
    """A side effect that comes again with no new change in between."""
    repeats = [now]
    for digest in filter(_is_fix, past):
        if digest.call == now.call:
            repeats.append(digest)
        elif not digest.stale:
            break
    count, wall = _attempts(repeats), 3 if all(digest.result == now.result for digest in repeats) else 4
    return Sign(count, 3, wall, f"The same side effect was caused {count} times: `{now.summary}`", repeats)


def no_new_information(now: Digest, past: Past, limits: Limits) -> Iterator[Sign]:
    if now.waited is not None:
        polls = [now, *(digest for digest in past if _same(digest, now))]
        if not now.failed and _overdue(polls, limits.allowance):
            yield Sign(_attempts(polls), 3, 3, f"No change in {now.waited:.0f} s of waiting: {_told(now)}", polls)
        return
    if rut := _rut(now, past):
        yield rut
    if not _fruitless(now):
        return
    stretch = _stretch(now, past, (limits.threshold or FRUITLESS) + LEEWAY)
    fruitless = [*filter(_fruitless, stretch)]
    # New errors and new empty searches are information. An error must have come back, or two answers.
    if sum(1 + digest.failed for digest in fruitless if digest.stale and digest.tool not in MALFORMED) > 1:
        evidence = f"{len(fruitless)} of the last {len(stretch)} steps brought nothing new, the last being {_told(now)}"
        yield Sign(len(fruitless), FRUITLESS - 1, FRUITLESS, evidence, fruitless)
    if len(stretch) > 1 and (now.failed or now.fault):
        last = stretch[1]
        alike = last.fingerprint == now.fingerprint if now.failed else last.call == now.call and last.fault is now.fault
        if alike and (last.tool, last.target) == (now.tool, now.target) and not now.edits:
            yield Sign(2, 2, None, f"Two probes in a row got the same answer: {_told(now)}", stretch[:2])


def _rut(now: Digest, past: Past) -> Sign | None:
    """One tool is asked in ever new words, and gives one answer or none."""
    if now.failed:
        row = [now, *takewhile(lambda digest: digest.failed and digest.tool == now.tool, past)]
        advice = "guesses in a row have failed. Look it up before the next"
    elif now.kind in (READ, OTHER) and not (now.fault or now.target or now.gesture or is_bookkeeping(now.tool)):
        row = [now, *takewhile(lambda digest: digest.result == now.result and digest.tool == now.tool, past)]
        advice = "wordings got the same answer. Use it, or look elsewhere"
    else:
        return None
    count = min(_attempts(row), len({digest.call for digest in row}))
    return Sign(count, RUT, None, f"{count} {advice}: {_told(now)}", row) if count % RUT == 0 else None


RULES: Mapping[Trigger, Rule] = {
    Trigger.REPEATED_ERROR: repeated_error,
    Trigger.STUBBORN_CHECK: stubborn_check,
    Trigger.MISSING_DEPENDENCY: missing_dependency,
    Trigger.CYCLE: cycle,
    Trigger.NO_NEW_INFORMATION: no_new_information,
}
"""A rule sees only the steps that `_worth_judging` lets through. Widen that for a rule about other steps."""


class Graded(NamedTuple):
    """A sign with its level."""

    trigger: Trigger
    level: Level
    sign: Sign

    def finding(self) -> Finding:
        steps = tuple([digest.id for digest in reversed(self.sign.steps)])
        return Finding(trigger=self.trigger, level=self.level, evidence=self.sign.evidence, steps=steps)


class Signs(NamedTuple):
    """In each profile, at most one for each trigger, with the user's thresholds but not yet their levels."""

    default: Sequence[Graded] = ()
    strict: Sequence[Graded] = ()


NOTHING = Signs()


def judge(now: Digest, earlier: Recent, detection: Detection) -> Signs:
    """The profiles share a rule's signs, unless a wall in one of them has started its count again."""
    if not _worth_judging(now, earlier) or _sent_with_its_equal(now, earlier.digests):
        return NOTHING
    default: list[Graded] = []
    strict: list[Graded] = []
    everything = earlier.digests
    tunings, usual = detection.triggers, Limits(detection.allowance, None)
    for trigger, rule in RULES.items():
        tuning = tunings.get(trigger)
        limits = usual._replace(threshold=tuning.threshold) if tuning else usual
        past = earlier.since_wall(trigger, False) if trigger in earlier.walled else everything
        strict_past = earlier.since_wall(trigger, True) if trigger in earlier.walled else everything
        signs = [*rule(now, past, limits)]
        if signs:
            default += _graded(trigger, signs, limits.threshold, eager=tuning is not None and tuning.level == "wall")
        if len(strict_past) != len(past):
            signs = [*rule(now, strict_past, limits)]
        if signs:
            strict += _graded(trigger, signs, limits.threshold, eager=True)
    return Signs(default, strict) if default or strict else NOTHING


def walls(graded: Sequence[Graded]) -> tuple[Trigger, ...]:
    return tuple([each.trigger for each in graded if each.level is Level.WALL]) if graded else ()


def _worth_judging(now: Digest, earlier: Recent) -> bool:
    """Most steps are healthy, and are kept from every rule for speed."""
    if now.stale or now.waited is not None:
        return now.waited != 0
    if not (now.failed or now.fault):
        return earlier.results[:1] == [now.result]
    again = bool(earlier.digests) and earlier.digests[0].failed
    return again or now.fault is Fault.MISSING or True in earlier.stale[: 2 * FRUITLESS]


def _sent_with_its_equal(now: Digest, past: Past) -> bool:
    if not now.failed or now.turn is None:
        return False
    return any(digest.result == now.result for digest in takewhile(partial(_together, now), past))


def _graded(trigger: Trigger, signs: Sequence[Sign], threshold: int | None, *, eager: bool) -> list[Graded]:
    """The first sign that is a wall, or else the first that is a notice, or none."""
    found: list[Graded] = []
    for sign in signs:
        wall = threshold or (sign.notice if eager else sign.wall)
        if wall is not None and sign.seen >= wall:
            return [Graded(trigger, Level.WALL, sign)]
        if sign.seen >= sign.notice and not found:
            found = [Graded(trigger, Level.NOTICE, sign)]
    return found


def _recurrences(now: Digest, past: Past) -> list[Digest]:
    """This failure, its equals since the last progress on it, and the fixes between them. Newest first."""
    found, fruitful = [now], 0
    fixes: list[Digest] = []
    fingerprint = now.fingerprint
    for digest in past:
        if digest.fingerprint == fingerprint and digest.tool == now.tool:
            # A slip with no target, such as a badly formed reply, looks the same however far apart it comes.
            related = _same_work(digest, now) if now.target else digest.call == now.call and now.kind is not OTHER
            recovered = fruitful > FORGOTTEN_AFTER or (now.fault is None and any(not fix.stale for fix in fixes))
            if digest.site != now.site or (recovered and not related):
                break
            found += (*fixes, digest)
            fixes, fruitful = [], 0
        elif _same_work(digest, now) and not (digest.failed and (digest.stale or digest.transient)):
            break
        elif now.kind is EDIT and digest.edits and digest.target == now.target:
            break  # Another tool has rewritten the file, so this is a first try at its new text.
        else:
            fruitful += not _fruitless(digest)
            if _is_fix(digest):
                fixes.append(digest)
    return found


def _stretch(now: Digest, past: Past, length: int) -> list[Digest]:
    """The last attempts, newest first. Of calls sent together, a fruitful one stands for all."""
    stretch, turn = [now], now.turn
    for digest in past:
        if digest.waited is not None or digest.gesture or is_bookkeeping(digest.tool):
            continue
        if turn is not None and digest.turn == turn:
            stretch[-1] = stretch[-1] if _fruitless(digest) else digest
        elif len(stretch) < length:
            stretch.append(digest)
            turn = digest.turn
        else:
            break
    return stretch


def _overdue(waits: Sequence[Digest], allowance: float) -> bool:
    """Whether an allowance ran out during these waits. After a wall, that takes another whole one."""
    newest, oldest = waits[0].waited or 0, waits[-1].waited or 0
    return not allowance or (newest > allowance and newest // allowance > oldest // allowance)


def _failures(now: Digest, steps: Sequence[Digest]) -> list[Digest]:
    return [digest for digest in steps if digest.fingerprint == now.fingerprint]


def _attempts(digests: Sequence[Digest]) -> int:
    """Calls sent together are one attempt."""
    turns = [digest.turn for digest in digests]
    if turns.count(None) == len(turns):
        return len(turns)
    return 1 + sum(one is None or one != other for one, other in pairwise(turns))


def _together(one: Digest, other: Digest) -> bool:
    return one.turn is not None and one.turn == other.turn


def _same(one: Digest, other: Digest) -> bool:
    return one.call == other.call and one.result == other.result


def _same_work(one: Digest, other: Digest) -> bool:
    return one.target == other.target and one.tool == other.tool and one.kind is other.kind


def _is_run(digest: Digest) -> bool:
    """It runs something that an edit could mend."""
    return digest.kind is CHECK or (digest.kind is OTHER and bool(digest.target))


def _is_fix(digest: Digest) -> bool:
    return digest.edits or (digest.kind is EFFECT and not digest.failed)


def _is_vain_edit(digest: Digest) -> bool:
    """It was made before, or it leaves the file as it has been before."""
    return digest.kind is EDIT and digest.stale and not digest.failed


def _is_terse(digest: Digest) -> bool:
    """It answers with next to nothing, though it may move something on."""
    return digest.gesture or (digest.kind is OTHER and not (digest.failed or digest.target) and len(digest.outcome) < 8)


def _fruitless(digest: Digest) -> bool:
    """A check that fails in a new way has done what it is for."""
    if digest.stale:
        return not _is_terse(digest)
    return (digest.failed and digest.kind is not CHECK) or digest.fault is _EMPTY


def _told(digest: Digest) -> str:
    return f"`{digest.summary}`: {digest.outcome}" if digest.outcome else f"`{digest.summary}`"
