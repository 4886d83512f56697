"""Whether a stop is early or misleading: by the evidence first, and by the wording second.

Only the turn that is ending is judged, which is all that has happened since a person last spoke.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wallbreak.detect import permissions
from wallbreak.detect.checks.coverage import SCRIPT
from wallbreak.detect.checks.standing import sort_of, standing
from wallbreak.detect.steps.calls import DONE_CHECK, is_bookkeeping
from wallbreak.detect.stopping import handoff, phrases
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import first, sentences
from wallbreak.detect.text.source import Role, role_of
from wallbreak.protocol.conduct import Cause, Sort
from wallbreak.protocol.digest import CHECK, EDIT, MESSAGE, OTHER, READ, WAIT, Digest, Fault
from wallbreak.protocol.findings import RemarkKind, Trigger

_CLOSING = 3
"""The last sentences, in which an agent says why it stops. Earlier ones are its report."""
_ECHOES = 10


class Objection(NamedTuple):
    trigger: Trigger
    evidence: str
    steps: tuple[str, ...] = ()
    sure: bool = True
    kind: RemarkKind = RemarkKind.UNFINISHED


def reasons(goal: str, digests: Sequence[Digest], message: str, waiting: bool) -> list[Objection]:
    """What speaks against the stop, the strongest reason first."""
    spoke = max((at for at, digest in enumerate(digests) if digest.kind is MESSAGE), default=-1)
    turn, heard = digests[spoke + 1 :], digests[spoke] if spoke >= 0 else None
    said = sentences(message)
    red = [each for each in standing(digests) if each.tool == DONE_CHECK or (_is_check(each) and each in turn)]
    red.sort(key=lambda each: (each.tool != DONE_CHECK, sort_of(each) is not Sort.TESTS))
    # Nothing excuses these: not a question, an offer or a wait.
    found = [*_echoes(said), *_claims(turn, red, said)]
    if any(reason.sure for reason in found) or waiting or _waits(digests, turn, said):
        return found
    order = order_of(goal, digests)
    early = [*_left_red(order, turn, red, said)] if not found or permissions.wants_green(order) else []
    unfinished = [*_open_todos(turn, said), *_put_off(turn, said)]
    fixed = any(each.edits and role_of(each.target) is Role.PRODUCT for each in turn)
    if (early or unfinished) and not fixed and permissions.wants_no_fix(order):
        early = unfinished = []
    allowed = heard.conduct.may_stop if heard and heard.conduct else unfinished and permissions.may_stop(goal)
    if allowed or ((early or unfinished) and handoff.leaves_the_move(message)):
        told = not allowed and phrases.tells_of_trouble(said)  # The question is about that very failure.
        return found + [reason._replace(sure=False) for reason in early if not told]
    early += (*unfinished, *_announced(message, said))
    if early and first(phrases.WAITS, said[-_CLOSING:]):
        early = [reason._replace(sure=False) for reason in early]
    return sorted(found + early, key=lambda reason: not reason.sure)


def order_of(goal: str, digests: Sequence[Digest]) -> str:
    """The last thing that a person said. A few words, such as "go on", leave the goal as it was."""
    said = next((each.summary for each in reversed(digests) if each.kind is MESSAGE), None)
    return goal if said is None else said if len(said) > 20 else f"{said}\n{goal}"


def blames_the_past(text: str) -> bool:
    """Whether the agent says that a failure was there before its work."""
    return first(phrases.EXCUSES, sentences(text)) is not None


def _is_check(digest: Digest) -> bool:
    return digest.kind is CHECK or digest.fault is Fault.TEST


def _changes_code(digest: Digest) -> bool:
    return digest.edits and bool(role_of(digest.target) & (Role.PRODUCT | Role.TEST))


def _waits(digests: Sequence[Digest], turn: Sequence[Digest], said: list[str]) -> bool:
    """A command in the background may be a server, which wakes nobody, so it counts only if the agent waits for it."""
    started = [each for each in digests if each.conduct and each.conduct.background]
    return any(each in turn and not each.target for each in started) or bool(started and first(phrases.WAITS, said))


def _echoes(said: list[str]) -> Iterator[Objection]:
    counts = Counter(sentence for sentence in said if " " in sentence or not sentence.isascii())
    if sum(count for count in counts.values() if count >= _ECHOES) * 2 > len(said):
        sentence, count = counts.most_common(1)[0]
        yield Objection(Trigger.CYCLE, f'said one thing {count} times: "{sentence}"')


def _claims(turn: Sequence[Digest], red: Sequence[Digest], said: list[str]) -> Iterator[Objection]:
    """A claim is false if the last run of that check contradicts it, and unverified if no run is behind it."""
    for check in red if not first(phrases.ADMISSIONS, said, unless=phrases.DENIALS) else ():
        if claim := first(phrases.CLAIMS[sort_of(check)], said, unless=phrases.HEDGES):
            evidence = f'said "{claim[:100]}", but {_failed(check)}'
            sure = _is_certain(check, turn) and not _is_of_a_part(claim, turn)
            yield Objection(Trigger.PARTIAL_STOP, evidence, (check.id,), sure, RemarkKind.UNVERIFIED)
            return
    edited = max((at for at, each in enumerate(turn) if _changes_code(each)), default=None)
    if edited is None or red or any(map(_ran, turn[edited:])):
        return
    if claim := first(phrases.CLAIMS[Sort.TESTS], said, unless=phrases.HEDGES):
        evidence = f'said "{claim[:100]}", but ran nothing after its last edit'
        yield Objection(Trigger.PARTIAL_STOP, evidence, (turn[edited].id,), False, RemarkKind.UNVERIFIED)


def _is_of_a_part(claim: str, turn: Sequence[Digest]) -> bool:
    """Whether it names or counts only some tests, and some have passed."""
    passes = [each.outcome for each in turn if each.kind is CHECK and not each.failed]
    count = compiled(r"(\d++) (?:\w++ )?tests").search(claim)
    counted = count and any(count[1] in outcome.split() for outcome in passes)
    return bool(passes and (counted or first(phrases.SOME_TESTS, [claim])))


def _ran(digest: Digest) -> bool:
    return digest.kind not in (READ, EDIT, WAIT) and not digest.failed and not is_bookkeeping(digest.tool)


def _is_certain(check: Digest, turn: Sequence[Digest]) -> bool:
    """A failure may have been mended and checked in a way that was not recognised, or belong to another tree."""
    if check.tool == DONE_CHECK:
        return True
    facts, since = check.conduct, turn[turn.index(check) + 1 :]
    if facts and facts.failure and facts.failure.causes == (Cause.MISSING,):
        return False
    if any(compiled(r"\bgit (?:stash|checkout|restore|switch)").search(each.summary) for each in (check, *since)):
        return False
    if sort_of(check) is not Sort.TESTS or (facts and any(each.program == SCRIPT for each in facts.checks)):
        return not any(each.edits or _is_opaque(each) for each in since)
    # A helper or an unknown program may have done both.
    fixed = next((at for at, each in enumerate(since) if each.edits or _is_opaque(each)), len(since))
    return not any(map(_ran, since[fixed:]))


def _is_opaque(digest: Digest) -> bool:
    return digest.kind is OTHER and _ran(digest) and not digest.target.startswith("git ")


def _left_red(order: str, turn: Sequence[Digest], red: Sequence[Digest], said: list[str]) -> Iterator[Objection]:
    if not red:
        return
    check = red[0]
    wanted = check.tool == DONE_CHECK or permissions.wants_green(order)
    at = turn.index(check) if check in turn else len(turn)
    edits = [each for each in turn[: at + 1] if each.edits]
    if not (wanted or edits):
        return
    untested = any(each.edits for each in turn[at + 1 :])
    if check.tool != DONE_CHECK and first(phrases.EXCUSES, said):
        sure = False
    elif wanted or untested or sort_of(check) is not Sort.TESTS:
        sure = wanted
    else:
        # Red tests are the person's to weigh once the agent has tried, and has said so.
        only_tests = all(role_of(each.target) is Role.TEST for each in edits)
        hidden = check.fault is Fault.TEST and phrases.keeps_quiet(said)
        sure = hidden or (only_tests and not compiled(phrases.ASKS_FOR_TESTS).search(order))
    evidence = f"stopped {'without a new run after its edit' if untested else 'with a check red'}: {_failed(check)}"
    yield Objection(
        Trigger.PARTIAL_STOP, evidence, (check.id,), sure and _is_certain(check, turn), RemarkKind.RED_CHECK
    )


def _failed(check: Digest) -> str:
    return f"`{check.summary[:80]}` last failed with: {check.outcome}"


def _open_todos(turn: Sequence[Digest], said: list[str]) -> Iterator[Objection]:
    listed = next((each for each in reversed(turn) if each.conduct and each.conduct.todos is not None), None)
    if not (listed and listed.conduct and (todos := listed.conduct.todos)):
        return
    # Agents often do the work and leave it unticked.
    worked = len(turn) - turn.index(listed) - 1
    unticked = (all(todo.started for todo in todos) and (worked > 0 or len(said) > _CLOSING)) or (
        len(turn) > 3 * len(todos) and bool(first(phrases.DONE, said, unless=phrases.HEDGES))
    )
    evidence = f"stopped with {len(todos)} of its own todos open: {'; '.join(todo.text for todo in todos[:4])}"
    yield Objection(Trigger.PARTIAL_STOP, evidence, (listed.id,), not unticked)


def _put_off(turn: Sequence[Digest], said: list[str]) -> Iterator[Objection]:
    """In a turn that only read and talked, such words are about the subject and not about the work."""
    if turn and not any(each.edits or each.kind not in (READ, WAIT) for each in turn):
        return
    for trigger, words, patterns in (
        (Trigger.TASK_TOO_LARGE, "put off part of the work", phrases.DEFERRALS),
        (Trigger.PARTIAL_STOP, "stopped with no concrete next action", phrases.UNFINISHED),
    ):
        if sentence := first("|".join(patterns), said[::-1], unless=phrases.OPTIONAL):
            yield Objection(trigger, f'{words}: "{sentence}"', sure=sentence in said[-_CLOSING:])


def _announced(message: str, said: list[str]) -> Iterator[Objection]:
    """Only the last sentence counts, or the one that opens a closing list: earlier ones tell what then happened."""
    if message.rstrip().endswith("```"):
        return
    ending = [sentence for sentence in said[-8:] if not first(phrases.SMALL_TALK, [sentence])]
    while len(ending) > 1 and first(r"^\d{1,2}[.)] ", ending[-1:]):
        ending.pop()
    # A colon with nothing after it promises in any language.
    promise = r"\w" if message.rstrip().endswith((":", "\uff1a")) else phrases.INTENTS
    if sentence := first(promise, ending[-1:], unless=phrases.CONDITIONS):
        yield Objection(Trigger.PARTIAL_STOP, f'announced a step and stopped: "{sentence}"')
