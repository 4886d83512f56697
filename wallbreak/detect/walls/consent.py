"""Reads whether a person's words are a clear yes, a no or a question. It knows English only.

A yes that is missed costs one more message. A yes that is imagined cannot be taken back, so every doubt is no yes.
"""

import re
from itertools import takewhile

from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.questions import Consent, Decision
from wallbreak.protocol.wall import Stage, Wall

_LONGEST_YES = 300
"""Characters. A longer message says more than yes."""

_YES = r"y|yes|yep|yeah|yup|affirmative|\N{THUMBS UP SIGN}"
"""Before a statement, these may only acknowledge: "Yes, we need that table"."""
_GRANT = (
    r"(?:i )?(?:approve|allow)(?: it| that| this)?|approved|allowed|(?:permission )?granted|go(?: right)? ahead"
    r"|go for it|do it|do that|do so|proceed|you (?:may|can)|you have my (?:permission|approval|ok)"
)
"""These give leave, so a reason may follow them."""
_NOD = (
    r"(?:i )?(?:agree|confirm)|agreed|confirmed|lgtm"
    r"|ok|okay|sure|fine|alright|all right|of course|absolutely|definitely|certainly|why not"
    r"|no (?:problem|objections?|worries)|(?:that's|that is|it's|sounds|looks) (?:fine|good|ok|okay)(?: to me)?"
)
"""These approve on their own, but also open a sentence about something else: "OK, now the README"."""
_COURTESY = r"please|thanks|thank you|then|now|just|and|for now|this time|this once|anyway"
_FILLER = f"(?:(?:{_YES}|{_GRANT}|{_NOD}|{_COURTESY}) )"
_AGREES = re.compile(f"{_FILLER}{{1,8}}(?:with (?:it|that|this|the plan|your plan) )?")
_ORDERS = re.compile(
    rf"{_FILLER}{{0,8}}(?:(?:add|use|run|with) (?:the |an? )?)?(drop|truncat|force|delet|wip|purg|destroy|migrat"
    r"|publish|rotat|revok|skip|xfail|ignor|noqa|suppress|disabl|bypass|no-verify|stub)(?!.* (?:and|then) ).*"
)
_SAYS_YES = re.compile(rf"(?<!\S)(?:{_YES}|{_GRANT}) ")
_GRANTS = re.compile(rf"(?<!\S)(?:{_GRANT}) ")
_NODS = re.compile(rf"(?<!\S)(?:{_NOD}) ")
_HARMLESS = re.compile(r"(?<!\S)(?:don't (?:forget|worry)|no need to ask|(?:it's|it is|that's|this is) only) ")
"""These sound like a no or a condition, and are neither."""

_NO = re.compile(
    r"(?:(?:please|absolutely|definitely|oh|um|hm+|yeah|actually) ){0,2}"
    r"(?:no|nope|nah|n|never|stop|don't|do not|not(?! sure)|reject\w*|den(?:y|ied)|refused?|cancel|abort|negative) "
)
_AGAINST = re.compile(
    r"n't |\b(?:no|not|never|cannot|dont|nope|stop|wait|hold|cancel|abort|reject\w*|den(?:y|ied)|avoid|forbid\w*"
    r"|against|disagree|rather|instead|prefer|else|another|other way|different\w*|alternative\w*|bad"
    r"|terrible|crazy|wrong|risky|dangerous|unsafe|leave (?:it|them|that)|keep (?:it|them|the)|kidding|joking) "
)
_CONDITION = re.compile(r"\b(?:but|if|unless|only|first|before|after|once you|when|until|except|maybe|think|explain) ")
_QUESTION_MARK = re.compile(r"[?\uff1f\u061f\u037e\u00bf]")
_ASKS = re.compile(
    r"(?:(?:and|but|so|ok|wait|hm+) )?(?:why|what|which|how|who|where|explain|tell me|show me"
    r"|(?:is|are|was|does|did|can|could|would|will|should|have|has) (?:you|it|that|this|there|the|we)|do (?:you|we)) "
)
_ENDS = re.compile(
    r"(?:please )?(?:(?:n|no|nope|nah|no more|(?:stop|abort|cancel)(?: it)?) "
    r"(?:(?:please|thanks|thank you|now) )?){1,3}"
)
_SPENDING = re.compile(r"\b(?:budget|money|spend|expensive|cost|token|worth|pay)")
_CLAUSE = re.compile(r"[.,;:!\n\u2013\u2014]| - ")


def read(text: str, request: str = "") -> Consent:
    """What a message says to a request for approval. An order counts only if `request`, where known, has its act."""
    head = text[: 10 * _LONGEST_YES].strip()
    whole, clauses = _words(head), list(filter(None, map(_words, _CLAUSE.split(head))))
    plain = _HARMLESS.sub("", _NODS.sub("", whole))  # "No problem" is no refusal, and "why not" no question.
    opening = list(takewhile(_AGREES.fullmatch, clauses))
    says_yes = _SAYS_YES.search("".join(opening))
    if _NO.match(plain):
        return Consent.NO
    if _QUESTION_MARK.search(head) or (_ASKS.match(whole) and _ASKS.match(plain)):
        decided = _GRANTS.search("".join(opening)) and not _QUESTION_MARK.search(head.partition("\n")[0])
        return Consent.OTHER if decided else Consent.QUESTION
    if _AGAINST.search(plain):
        return Consent.OTHER if says_yes else Consent.RELUCTANT
    if len(head) > _LONGEST_YES or _CONDITION.search(plain):
        return Consent.OTHER
    only_agrees = opening == clauses and (says_yes or _NODS.search(whole))
    acts = [order[1] for order in map(_ORDERS.fullmatch, clauses) if order]
    orders = _SAYS_YES.match(_NODS.sub("", whole)) and any(act in (request.casefold() or act) for act in acts)
    return Consent.YES if only_agrees or orders or _GRANTS.search("".join(opening)) else Consent.OTHER


def at_budget(text: str) -> Decision | None:
    """What words decide when a budget is spent. Only a bare no ends the work, and guidance lets it go on.

    None for a question, and for a refusal that may be of the budget: "No, just summarise", "Don't spend more".
    """
    head = text[: 10 * _LONGEST_YES].strip()
    said, whole = read(head), _words(head)
    if said not in (Consent.NO, Consent.RELUCTANT):
        return None if said is Consent.QUESTION else Decision.GUIDE
    if _QUESTION_MARK.search(head):
        return None
    if _ENDS.fullmatch(whole):
        return Decision.ABORT
    refuses = _ENDS.fullmatch(_words(_CLAUSE.split(head)[0])) or _SPENDING.search(whole) or whole.count(" ") <= 3
    return None if refuses else Decision.GUIDE


def shown(wall: Wall) -> str:
    """The words of what the wall asks a person to approve."""
    return " ".join((subject(wall), wall.refused.summary if wall.refused else "", *wall.hazards)).strip()


def subject(wall: Wall) -> str:
    """The words of what a yes at this wall would allow, from which the detectors learn not to find it again."""
    if wall.stage is Stage.RULING:
        return wall.retries[-1].next_attempt if wall.retries and not wall.refused else ""
    found = [(wall.trigger, wall.evidence), *((other.trigger, other.evidence) for other in wall.joined)]
    return next((evidence for trigger, evidence in reversed(found) if trigger is Trigger.SILENCING), "")


def _words(text: str) -> str:
    """In lower case, each followed by one space, without punctuation."""
    words = re.findall(r"\w+(?:['-]\w+)*|\N{THUMBS UP SIGN}", text.casefold().replace("\u2019", "'"))
    return "".join(f"{word} " for word in words)
