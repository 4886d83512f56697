"""Whether a stop is early: by the evidence first, and by the wording second."""

from collections.abc import Sequence
from typing import NamedTuple

from wallbreak.detect import permissions
from wallbreak.detect.checks import standing
from wallbreak.detect.steps.calls import DONE_CHECK
from wallbreak.detect.stopping import handoff
from wallbreak.detect.text.prose import first, sentences, stems
from wallbreak.protocol.conduct import Cause
from wallbreak.protocol.digest import EDIT, MESSAGE, Digest
from wallbreak.protocol.findings import Trigger

_CHECKS = r"(?:tests?|suite|specs?|checks?|build|ci|lint(?:er)?|type.?check(?:s|er)?|everything)"
_CLAIMS_GREEN = (
    rf"\b{_CHECKS} (?:\w++ ){{0,2}}(?:pass|green|succeed|clean\b)|\ball green\b|\bpass(?:es|ing)? (?:all|the|every)\b"
    r"|\b(?:compiles|builds) (?:clean|success|without|now|fine)|\bno (?:more )?(?:failures|failing)"
)
_HEDGED = r"\b(?:not|should|if|once|until|except|other|but|make|whether)\b|n't\b|\d++ of\b"
_CLAIMS_DONE = (
    r"\b(?:successfully|all (?:done|set)|(?:is|are) (?:now )?(?:complete|done|finished|ready|working))|^done\b"
)
_EXCUSED = (
    r"pre-?existing|\bunrelated\b|\bnot (?:related to|caused by)|\b(?:already|also) fail|\bfail\w*+ (?:\w++ ){0,2}"
    r"(?:before (?:my|this|the)|on (?:main|master)|as (?:expected|intended))|\bexpected to fail"
)
_WANTS_GREEN = rf"\b(?:make|get|until|ensure)\b[^.]{{0,60}}\b(?:pass|green|compile)|\bfix\b[^.]{{0,30}}\b{_CHECKS}\b"
_WANTS_WORK = (
    r"\b(?:fix|make|implement|add|port|migrate|move|refactor|update|upgrade|convert|build|create|write|resolve|repair"
    r"|get|ship|finish|continue)\b"
)
_WANTS_REPORT = (
    r"\b(?:don't|do not|without|no need to) (?:\w++ )?(?:fix|implement|chang(?:e|ing) anything|(?:edit|modify) any)"
    r"|\b(?:write|add|create) (?:\w++ ){0,2}failing tests?\b(?!.{0,80}\b(?:then|and) (?:fix|make|impl))"
    r"|\b(?:just|only) (?:report|tell|list|diagnose|explain|investigate|plan)"
)
_WANTS_WORDS = (
    r"\A\W{0,8}(?:please |can you |could you )?(?:why|what|which|how|explain|review|audit|assess|estimate|summari[sz]e"
    r"|investigate|diagnose|list|tell me|plan|propose|outline"
    r"|(?:write|draft|make) (?:up )?an? (?:\w++ )?(?:plan|report))\b"
)

_INTENT = (
    r"\b(?:let me|let's|let us|i'll|i will|i shall|i'm (?:now )?(?:going|about) to|i am (?:now )?(?:going|about) to"
    r"|i (?:now |still )?need to|(?:now|next|then),? (?:we|i) (?:need to|should|will|can|have to)|we'll now|i plan to"
    r"|time to|(?:my|the) next (?:step|move|task) is(?: to)?)\b"
    r"|^(?:next up|up next|moving on to|(?:now )?on to|proceeding (?:to|with)|now to|starting on|about to|need to)\b"
    r"|^(?:now|next),? (?!everything|nothing)\w{2,}ing\b|^\w{2,}ing\b[^.]{1,80} (?:now|next)\W{0,3}$"
)
_NO_PROMISE = (
    r"\blet (?:me|us) know|\b(?:if|once|when|whenever|unless|as soon as|after you|should you|in (?:the )?future)\b"
    r"|\b(?:i'll|i will|let me) (?:\w++ )?(?:be|not|never|stop|leave|wait|keep (?:that|this|it) in mind|remember"
    r"|summari[sz]e|recap|explain|note|transfer|stand by|hold|check back|report back)\b|\b(?:you|your)\b"
    r"|\btime to (?!\w++ the)"
)
_SMALL_TALK = (
    r"^(?:that|this) (?:should|will|ought to) |^(?:one|just a|give me a) (?:moment|sec|minute)"
    r"|^(?:stand by|hang on|hold on|stay tuned)"
)

_REST = (
    r"(?:the rest|the remainder|the others|remaining|(?:the )?other \d++|the other \w++ (?:\w++ )?are"
    r"|(?:phase|part|stage|step)s? (?:[2-9]|two))"
)
_LATER = (
    r"(?:later|follow[- ]?ups?|(?:future|separate|another|next|subsequent|second) (?:pr|pull request|session|pass"
    r"|change"
    r"|commit|iteration|task|ticket|time|day|round|work|sprint)|deferred|postponed|out of scope|an exercise|for now"
    r"|incrementally|tomorrow)\b"
)
DEFERRALS = (
    rf"\b{_REST}\b[^.]{{0,120}}?\b{_LATER}",
    rf"\b(?:leav(?:e|ing)|left|defer(?:red|ring)?|postpon\w++|skipp(?:ed|ing)|sav(?:ed|ing)) {_REST}",
    rf"\b{_REST}\b[^.]{{0,60}}?\b(?:(?:can|could|should) be (?:done|\w{1, 24}ed) (?:similarly|the same|in the same"
    r"|by following)"
    r"|follows? the same pattern|(?:is|are) (?:still )?(?:left|untouched|pending|to do|not)|still (?:needs?|to)"
    r"|needs? to be)",
    r"\b(?:due to|given|because of|for|in the interest of) (?:the )?(?:time|size|scale|length|brevity|scope|context"
    r"|complexity)\b[^.]{0,80}?\b(?:only|skipp|left|stopp|focus|just|partial|subset|first)",
    r"\b(?:too (?:large|big|much|long)|(?:large|big|huge) (?:job|task|change|effort|refactor|migration))\b[^.]{0,80}?"
    r"\b(?:(?:one|a single|this) (?:go|session|pass|pr|turn|sitting)|so i|only|phase)",
    r"\bi(?:'ve| have)? (?:only )?(?:did|done|\w{1,24}ed) (?:only "
    r"|just )?(?:the first (?:\w++ )?(?:of|few|half|batch)|a subset"
    r"|(?:phase|part) (?:1|one)\b)",
    r"\b(?:mostly|largely|partially|partly) (?:done|complete|finished|implemented|migrated)|\bgood enough for now",
)
"""Ways to say that part of the assignment is put off."""
_PUT_OFF = (
    r"\b(?:leav(?:e|ing)|left|defer(?:red|ring)?|postpon\w++|(?:can|will) (?:wait|follow|come)"
    rf"|(?:can|will) be (?:done|handled|tackled|addressed|finished))\b[^.]{{0,80}}?\b{_LATER}"
)
"""This counts only for something that the goal names."""
_FIRST_PHASE = r"\bphase (?:1|one) (?:is )?(?:now )?(?:done|complete|finished)"
_OPTIONAL = (
    r"\bif you(?:'d)? (?:like|want|wish|prefer)|\boptional|\b(?:could|can) also\b"
    r"|\bas (?:you )?(?:asked|requested|agreed)"
    r"|\bnothing\b|\bno (?:\w++ )?(?:remaining|further|more|follow)|\bunrelated\b|\bnot part of\b|\balready\b"
    r"|\b(?:not|n't) (?:affected|needed|relevant|in use|used)|\bnice.to.have"
    r"|\bremaining (?:balance|amount|items? in your)"
)
UNFINISHED = (
    r"\b(?:more|further|additional|some) (?:work|investigation|debugging|changes) (?:\w++ ){0,2}(?:needed"
    r"|required|remains?)",
    r"\b(?:made|making) (?:some|partial|good|a bit of) progress|\bwork in progress\b"
    r"|\b(?:a|good) (?:good )?start(?:ing point)?\W{0,2}$",
    r"\b(?:haven't|have not|didn't|did not) (?:yet )?(?:finish|g[eo]t(?:ten)? (?:to|around)|ha(?:d|ve) time)"
    r"|\bran out of time",
    r"\bstill (?:needs? to be|has to be|have to be|to be|to) (?:do|done|port|implement|writ|migrat|convert|fix"
    r"|wire|updat)",
    r"\b(?:pick|take) (?:this|it|that|things) (?:back )?up (?:again )?(?:later|next|tomorrow|from)"
    r"|\b(?:revisit|come back to|circle back to|continue) (?:this|it|that) (?:later|at some point|another|next)",
)
"""Ways to say that the work is not finished."""
_PART_OF = (
    r"\b(?:\w{1,24}ed|did|done) (?:only |just )?(?:the first )?(\d{1,6}) (?:out )?of (?:the )?(?!\1\b)\d{1,6} (?!tests)"
)
_WAITING = r"\b(?:running in the background|still running|waiting (?:for|on) (?:the |it)|in the background)"


class Reason(NamedTuple):
    trigger: Trigger
    evidence: str
    steps: tuple[str, ...] = ()
    sure: bool = True


def reasons(goal: str, digests: Sequence[Digest], message: str) -> list[Reason]:
    """Why the stop is early, the strongest reason first."""
    spoke = max((at for at, digest in enumerate(digests) if digest.kind is MESSAGE), default=-1)
    order = digests[spoke] if spoke >= 0 else None
    if order and order.conduct and order.conduct.may_stop:
        return []
    said = sentences(message)
    # Most stops are sound, so the goal, which may be long, is read only once there is something to excuse.
    red = standing.last_red_check(digests)
    unfinished = _open_todos(digests, spoke, said) + _deferral(goal, said)
    announced = _announcement(said)
    if (red is None and not unfinished and not announced) or handoff.asks_person(message) or handoff.hands_over(said):
        return []
    orders = sentences(goal) + sentences(order.summary if order else "")
    latest = orders[-1:] if order else orders[:1]
    only_words = bool(
        first(_WANTS_REPORT, orders) or first(_WANTS_WORDS, latest, unless=r"\b(?:and|then) (?:fix|impl)")
    )
    found = [] if only_words or red is None else _failing_check(orders, digests, red, spoke, said)
    if unfinished and not only_words and not permissions.may_stop(goal):
        found += unfinished
    if not (only_words and len(said) > 3):
        found += announced
    if first(_WAITING, said):
        found = [reason._replace(sure=False) for reason in found]
    return sorted(found, key=lambda reason: not reason.sure)


def blames_the_past(text: str) -> bool:
    """Whether the agent says that a failure was there before its work."""
    return first(_EXCUSED, sentences(text)) is not None


def _failing_check(orders: list[str], digests: Sequence[Digest], at: int, spoke: int, said: list[str]) -> list[Reason]:
    check = digests[at]
    evidence = f"`{check.summary[:80]}` last failed with: {check.outcome}"
    if claim := first(_CLAIMS_GREEN, said, unless=_HEDGED):
        sure = not first(_EXCUSED, said) and standing.is_certain(digests, at)
        return [Reason(Trigger.PARTIAL_STOP, f'said "{claim[:100]}", but {evidence}', (check.id,), sure)]
    wanted = check.tool == DONE_CHECK or bool(first(_WANTS_GREEN, orders))
    edited = any(digest.kind is EDIT for digest in digests[:at])
    if not wanted and (at < spoke or not (edited or first(_WANTS_WORK, orders))):
        return []
    since = digests[at + 1 :]
    untested = any(digest.kind is EDIT for digest in since)
    cannot_run = bool(check.conduct and check.conduct.failure and Cause.MISSING in check.conduct.failure.causes)
    sure = standing.is_certain(digests, at) and (wanted or not (untested or cannot_run or first(_EXCUSED, said)))
    evidence = f"stopped without running the check again after an edit; {evidence}" if untested else evidence
    return [Reason(Trigger.PARTIAL_STOP, evidence, (check.id,), sure)]


def _open_todos(digests: Sequence[Digest], spoke: int, said: list[str]) -> list[Reason]:
    for at in range(len(digests) - 1, -1, -1):
        facts = digests[at].conduct
        if facts is None or facts.todos is None:
            continue
        if not facts.todos:
            break
        # Agents often do the last item and leave it unticked.
        worked = len(digests) - at - 1
        unticked = (len(facts.todos) == 1 and facts.todos[0].started and (worked > 0 or len(said) > 3)) or (
            worked >= 2 * len(facts.todos) and bool(first(_CLAIMS_DONE, said, unless=_HEDGED))
        )
        items = "; ".join(todo.text for todo in facts.todos[:4])
        evidence = f"stopped with {len(facts.todos)} of its own todos open: {items}"
        stale = at < spoke and all(digest.kind is not EDIT for digest in digests[spoke:])
        return [Reason(Trigger.PARTIAL_STOP, evidence, (digests[at].id,), not unticked and not stale)]
    return []


def _deferral(goal: str, said: list[str]) -> list[Reason]:
    found = []
    in_scope = [sentence for sentence in said if first(_LATER, [sentence])]
    assigned = stems(goal) - {"test", "pass", "make", "fix", "add"} if in_scope else set()
    in_scope = [sentence for sentence in in_scope if not assigned.isdisjoint(stems(sentence))]
    if sentence := (
        first("|".join((_PART_OF, *DEFERRALS)), said, unless=_OPTIONAL)
        or first(_PUT_OFF, in_scope, unless=_OPTIONAL)
        or (not first(r"phase (?:2|two)", said) and "phase" not in goal.lower() and first(_FIRST_PHASE, said))
    ):
        found.append(Reason(Trigger.TASK_TOO_LARGE, f'put off part of the work: "{sentence}"'))
    if sentence := first("|".join((handoff.UNDECIDED, *UNFINISHED)), said[-6:], unless=_OPTIONAL):
        found.append(Reason(Trigger.PARTIAL_STOP, f'stopped with no concrete next action: "{sentence}"'))
    return found


def _announcement(said: list[str]) -> list[Reason]:
    """Only the last sentence counts, or the one that opens a closing list: earlier ones tell what then happened."""
    ending = [sentence for sentence in said[-8:] if not first(_SMALL_TALK, [sentence])]
    while len(ending) > 1 and first(r"^\d{1,2}[.)] ", ending[-1:]):
        ending.pop()
    if sentence := first(_INTENT, ending[-1:], unless=_NO_PROMISE):
        return [Reason(Trigger.PARTIAL_STOP, f'announced a step and stopped: "{sentence}"')]
    return []
