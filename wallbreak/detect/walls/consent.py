"""Reads whether a person's words are a clear yes, a no or a question. It knows English only.

A yes that is missed costs one more message. A yes that is imagined cannot be taken back, so every doubt is no yes.
"""

import re

from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.questions import Consent
from wallbreak.protocol.wall import Stage, Wall

_LONGEST_YES = 300
"""Characters. A longer message says more than yes."""

_YES = (
    r"y|yes|yep|yeah|yup|affirmative|(?:i )?(?:approve|agree|confirm|allow)(?: it| that| this)?|approved|agreed"
    r"|confirmed|allowed|(?:permission )?granted|lgtm|go(?: right)? ahead|go for it|do it|do that|do so|proceed"
    r"|you (?:may|can)|you have my (?:permission|approval|ok)|\N{THUMBS UP SIGN}"
)
_NOD = (
    r"ok|okay|sure|fine|alright|all right|of course|absolutely|definitely|certainly|why not"
    r"|no (?:problem|objections?|worries)|(?:that's|that is|it's|sounds|looks) (?:fine|good|ok|okay)(?: to me)?"
)
"""These approve on their own, but also open a sentence about something else: "OK, now the README"."""
_COURTESY = r"please|thanks|thank you|then|now|just|and|for now|this time|this once|anyway"
_THE_ACT = (
    r"(?:with (?:it|that|this|the plan|your plan)|(?:\w+ (?:the |an? )?)?(?:drop|truncat|force|delet"
    r"|wip|purg|destroy|migrat|publish|rotat|revok|skip|xfail|ignor|noqa|suppress|disabl|bypass|no-verify|stub)\w*.*)"
)
_FILLER = f"(?:(?:{_YES}|{_NOD}|{_COURTESY}) )"
_AGREES = re.compile(f"{_FILLER}{{1,8}}")
_AGREES_TO_THE_ACT = re.compile(f"{_FILLER}{{1,8}}{_THE_ACT} ?")
_SAYS_YES = re.compile(rf"(?<!\S)(?:{_YES}) ")
_NODS = re.compile(rf"(?<!\S)(?:{_NOD}) ")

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
_CLAUSE = re.compile(r"[.,;:!\n\u2013\u2014]| - ")


def read(text: str) -> Consent:
    """What a message says to a request that waits for the person's approval."""
    head = text[: 10 * _LONGEST_YES].strip()
    whole = _words(head)
    opening = _words(_CLAUSE.split(head, maxsplit=1)[0])
    plain = _NODS.sub("", whole)  # "No problem" is no refusal, and "why not" no question.
    says_yes = bool(_AGREES.fullmatch(opening) and _SAYS_YES.search(opening))
    if _QUESTION_MARK.search(head) or (_ASKS.match(whole) and _ASKS.match(plain)):
        if _NO.match(plain):
            return Consent.NO
        first_sentence = _words(re.split(r"[.!\n]", head, maxsplit=1)[0])
        decided = says_yes and _AGREES.fullmatch(first_sentence) and not _QUESTION_MARK.search(head.split("\n")[0])
        return Consent.OTHER if decided else Consent.QUESTION
    if _NO.match(plain):
        return Consent.NO
    if _AGAINST.search(plain):
        return Consent.OTHER if says_yes else Consent.RELUCTANT
    if len(head) > _LONGEST_YES or _CONDITION.search(plain):
        return Consent.OTHER
    nods = _AGREES.fullmatch(whole) and (_SAYS_YES.search(whole) or _NODS.search(whole))
    orders = _AGREES_TO_THE_ACT.fullmatch(whole) and _SAYS_YES.search(whole)
    return Consent.YES if says_yes or nods or orders else Consent.OTHER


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
