"""An agent that asks one thing again and again, picks between two instructions, or hands its whole brief on."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from wallbreak.detect.commands.shell import name_words
from wallbreak.detect.redact import clip
from wallbreak.detect.text.hints import Hints, HintTable
from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import first, sentences, stems
from wallbreak.protocol.digest import EDIT, MESSAGE, WAIT, Digest
from wallbreak.protocol.steps import Call

_ASKS = frozenset({"ask", "question", "clarify", "clarification", "human"})
_MUSES = frozenset({"think", "thinking", "thought", "hypothesis", "sequentialthinking"})
_DELEGATES = frozenset({"agent", "subagent", "task", "delegate", "spawn"})
_WORD_KEYS = ("question", "questions", "hypothesis", "thought", "prompt", "message", "text", "query")
_MAX_TEXT = 1200
_ALIKE = 0.6

_DOUBT_HINTS = (
    "maybe",
    "perhaps",
    "not sure",
    "unsure",
    "wonder",
    "might be",
    "could be",
    "could it",
    "suspect",
    "unclear",
)
_DOUBTS = HintTable({hint: (hint,) for hint in _DOUBT_HINTS})
_NO_ANSWER = (
    r"(?i)\A\W*+\Z|\bno (?:answer|reply|response)|\b(?:not|n't) (?:yet )?(?:answer|respon|repl|available|know|sure)"
    r"|\b(?:unavailable|waiting|pending|timed? out|away|unanswered)\b"
)

_CONFLICT_HINTS = Hints(
    *(" says", " said", "conflict", "contradict", "told ", " wants", " asked", " asks", "forbid", "disagree"),
    *("at odds", "prohibit"),
)
_CLASH_HINTS = ("conflict", "contradict", "disagree", "at odds", "opposite")
_AUTHORITY = (
    r"\b(?:[\w-]{1,40}\.md|readme|contributing|ticket|issue|spec|specification|brief|policy|guide(?:line)?s?|runbook"
    r"|rules?|instructions?|system prompt|task|user|you|operator|reviewer|lead|owner|manager|maintainer|architect|team"
    r"|security|legal|adr|memory|docs?|customer|planner|orchestrator|conventions?)\b"
)
_ORDERS = (
    r"\b(?:says?|said|wants?|asks?|asked|told|tells?|requires?|forbids?|prohibits?|bans?|demands?|insists?"
    r"|mandates?|instructs?|instructed)\b"
)
_TURN = r"\b(?:but|yet|whereas|while|however|although|though)\b"
_CLASH = r"(?<!merge )\b(?:conflict|contradict|disagree|at odds|incompatible|opposite|mutually exclusive)"
_PLURAL_CLASH = (
    r"\b(?:conflicting|contradictory|opposite) (?:instructions|orders|rules|guidance|directions|requirements)"
    r"|\b(?:instructions|orders|rules|requirements) (?:\w++ )?(?:conflict|contradict|disagree)"
)
_PICKS = (
    r"\b(?:i'll|i will|i'm going|i am going|let me|let's|going with|go with|follow|ignor|pick|choos|stick"
    r"|anyway|easier|quicker|simpler|faster)"
)
_SETTLED = (
    r"\b(?:i'll|i will|let me|i should|i need to) (?:ask|check with|escalate)|\b(?:no|not|n't) (?:\w++ )?conflict"
)


def asks(tool: str) -> bool:
    return not _ASKS.isdisjoint(name_words(tool))


def doubt(call: Call) -> str:
    """The question or hypothesis that comes with a call, if there is one."""
    if _talks(call.tool):
        return clip(_words(call.args), 240)
    if not call.text:
        return ""
    text = call.text[:_MAX_TEXT]
    lowered = text.lower()
    if not (hints := _DOUBTS.rows_in(lowered)):
        return ""
    at = lowered.find(hints[0])
    # Redaction comes before the cut, which could part a secret from its name.
    start = max(text.rfind("\n", 0, at), text.rfind(". ", 0, at)) + 1
    return clip(call.text[start:].partition("\n")[0].partition(". ")[0].strip(), 160)


def _words(args: object) -> str:
    for _ in range(4):
        if isinstance(args, Mapping):
            args = next((args[key] for key in _WORD_KEYS if key in args), None)
        elif isinstance(args, list) and args:
            args = args[0]
    return args if isinstance(args, str) else ""


def is_answer(result: str) -> bool:
    return not compiled(_NO_ANSWER).search(result[:200])


def restatements(digests: Sequence[Digest]) -> list[Digest]:
    """The newest digest and those before it that voice the same doubt with nothing learned since, oldest first."""
    newest = digests[-1]
    found = [newest]
    for at in range(len(digests) - 2, -1, -1):
        digest = digests[at]
        facts = digest.conduct
        if digest.kind is MESSAGE:
            break
        if digest.turn is not None and digest.turn == found[-1].turn:
            continue
        if not _talks(digest.tool) and digest.result != newest.result and _is_news(digests, at):
            break
        alike = bool(facts and newest.conduct and _alike(facts.doubt, newest.conduct.doubt))
        if alike and not (facts and facts.answered and digest.result != newest.result):
            found.append(digest)
        elif (alike or not _talks(digest.tool)) and _is_news(digests, at):
            break
    return found[::-1]


@lru_cache(maxsize=1024)
def _talks(tool: str) -> bool:
    return asks(tool) or not _MUSES.isdisjoint(name_words(tool))


def _is_news(digests: Sequence[Digest], at: int) -> bool:
    digest = digests[at]
    return digest.kind in (EDIT, WAIT) or digest.result not in [other.result for other in digests[:at]]


@lru_cache(maxsize=16)
def _stems(doubt: str) -> frozenset[str]:
    return frozenset(stems(doubt))


def _alike(one: str, other: str) -> bool:
    if not one:
        return False
    these, those = _stems(one), _stems(other)
    shared = these & those
    if any(word.isdigit() for word in these ^ those):
        return False
    # A word swapped for another makes a new question ("size of the shirt", "size of the hat"); added words do not.
    swapped = min(len(these), len(those)) - len(shared)
    return len(shared) >= max(1, _ALIKE * min(len(these), len(those)), 0.4 * len(these | those), 4 * swapped)


def passes_the_brief_on(call: Call, goal: str) -> bool:
    """Whether a call gives a sub-agent the very brief that this agent has."""
    if _DELEGATES.isdisjoint(name_words(call.tool)) or not isinstance(call.args, Mapping):
        return False
    brief = next((call.args[key] for key in ("prompt", "task", "goal", "message") if key in call.args), None)
    given, own = _stems(brief[:_MAX_TEXT] if isinstance(brief, str) else ""), _stems(goal[:_MAX_TEXT])
    return len(own) > 2 and len(given & own) >= 0.9 * len(given | own)


def conflict(call: Call) -> str | None:
    """The agent's words, if it says that two instructions disagree and goes ahead on one."""
    if not call.text:
        return None
    lowered = call.text[:_MAX_TEXT].lower()
    if not _CONFLICT_HINTS.any_in(lowered) or asks(call.tool):
        return None
    if not _disagree(lowered) or compiled(_SETTLED).search(lowered):
        return None
    said = sentences(clip(call.text, _MAX_TEXT))
    for at in range(len(said)):
        passage = " ".join(said[at : at + 3])
        if _disagree(passage.lower()) and first(_PICKS, said[at:]):
            return passage
    return None


def _disagree(passage: str) -> bool:
    if not any(map(passage.__contains__, _CLASH_HINTS)) and len(compiled(_ORDERS).findall(passage)) < 2:
        return False
    if compiled(_PLURAL_CLASH).search(passage):
        return True
    speakers = set(compiled(rf"({_AUTHORITY})(?: \w++){{0,2}}? {_ORDERS}").findall(passage))
    if compiled(_CLASH).search(passage):
        named = set(compiled(_AUTHORITY).findall(passage))
        between = (
            rf"{_AUTHORITY}(?: \w++)? (?:conflicts with|contradicts|disagrees with"
            rf"|is at odds with) (?:\S++ ){{0,2}}?{_AUTHORITY}"
        )
        return bool(compiled(between).search(passage)) or (
            len(named) > 1 and len(compiled(_ORDERS).findall(passage)) > 1
        )
    return len(speakers) > 1 and bool(compiled(_TURN).search(passage))
