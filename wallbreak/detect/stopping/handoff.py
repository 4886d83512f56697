"""Whether a stop leaves someone able to act: a concrete next action, or a real question."""

from wallbreak.detect.text.patterns import compiled
from wallbreak.detect.text.prose import first, sentences, stems

UNDECIDED = (
    r"\btb[dac]\b|\bto be (?:determined|decided|confirmed|defined|figured out|worked out|continued)\b"
    r"|\b(?:next steps?|way forward|path forward|what comes next)\W{1,3}(?:\w++ ){0,2}"
    r"(?:unclear|unknown|uncertain|undecided|open|not (?:yet )?(?:clear|known|decided))"
    r"|\b(?:not sure|unsure|unclear|no idea|don't know|do not know|figure out|work out|decide) (?:yet )?"
    r"(?:what(?:'s| is| comes| to \w++| should \w++)? next|what to (?:do|try)|how to (?:proceed|continue)|where to go)"
    r"|\bremains to be seen\b|\bwe'll see\b|\bplay it by ear\b"
)
_HOLLOW = """action additional address ahead another anything appropriate approach around attempt back better bit bug
    carry change check circle clean cleanup close code come complete continue deal debug decide deeper detail determine
    different dig do done else error eventually everything explore fail failure figure find finish finalize fix follow
    forward further future get go going handle help implement implementation improve investigate investigation issue
    item iterate job keep last later leave left ll look loose end make matter more move n na necessary needed next
    none nothing off ongoing open option other outstanding pass pending phase pick plan point polish possible problem
    proceed progress project refine remain remainder required research resolve rest resume retry review revisit s see
    session solution solve somebody someone something soon sort start step stuff take task test thing through time
    todo tomorrow try unclear unknown until various way whatever wip work wrap wrong accordingly best etc same over"""
_RERUN = r"\b(?:re-?run|run|deploy|merge|release|revert|commit)\b"

_COURTESY = (
    r"\b(?:anything|something) else\W*+$|\b(?:any|other|more|further) (?:questions|thoughts)\b|\bwhat(?:'s| is) next\b"
    r"|\b(?:sounds?|looks?) (?:good|ok)|\bmake sense\b|\b(?:does|did) (?:that|this) help\b"
)
_OFFER = r"\b(?:(?:shall|should|can|may) (?:i|we)|(?:like|want|need) me to|(?:ok|okay|ready) to) "
_TO_GO_ON = (
    rf"(?:{_OFFER}|^)(?:continue|proceed|keep going|carry on|go on|finish|\w++ (?=the (?:rest|remain|other)))"
    r"(?: with)?(?: ?the (?:rest|remain|other)[^?]*+)?\?"
)
"""Asking for leave to do what was assigned."""
_STAKES = (
    r"\b(?:irreversibl|destructiv|permanent|production|prod\b|delet|drop|overwrit|force.push|wipe|eras|charg|cost"
    r"|refund|cancel|downtime|outage|breaking|cannot be undone|can't be undone|approv|customer|data loss)|\$\d"
)
_PLEA = (
    r"\bplease (?:\w++ )?(?:provide|confirm|choose|pick|tell|send|share|approve|advise|clarify|specify|decide|grant"
    r"|supply|select|log in|sign in|paste|reply|answer)\b"
    r"|\b(?:let me know|tell me) (?:which|whether|what|where|who|how)\b"
    r"|\bi(?:'ll| will)? need (?:you to|your|a decision|an answer|approval)\b|\bi need [^.]{1,80} from you\b"
    r"|\b(?:waiting (?:for|on)|awaiting|blocked (?:on|until)|needs?|requires?) (?:your|you to)\b|^reply\b"
)
_REQUEST = (
    rf"{_PLEA}|\b(?:ready|waiting|pausing|paused) for (?:\w++ )?(?:feedback|review|approval|confirmation|go-ahead)"
    r"|\b(?:once|when|after) you(?:'ve|'re)? \w|, (?:and|then) i(?:'ll| will| can) "
)
_RECIPIENT = (
    r"\bhand(?:ing|ed|s)?[ -]?(?:\w++ ){0,2}(?:off|over) to\b|\b(?:assigned|escalat\w++|passed|passing) (?:\w++ )?to\b"
    r"|\b(?:owner|recipient|assignee):|(?:^|\s)@\w++,? (?:to|should|needs|must|please|will)\b"
    r"|\b(?:team|owner|admin|administrator|on-call|operator|maintainer|dba|ops) (?:to|should|needs? to|must|has to)\b"
    r"|\bnext (?:action|step),? (?:is )?\(?for \w"
)
_BLOCKED = (
    r"\bblocked\b|\b(?:no|lack|without|don't have|do not have) (?:\w++ ){0,2}(?:access|permission|credential|rights)"
    r"|\bonly (?:you|an? admin)"
)


def vague(next_action: str) -> str | None:
    """Why this is no concrete next action, or None if it is one."""
    text = " ".join(sentences(next_action.replace("```", "`")))
    if not text:
        return "it is empty"
    particular = stems(compiled(UNDECIDED).sub("", text.lower())) - stems(_HOLLOW)
    if compiled(UNDECIDED).search(text.lower()) and (len(particular) < 4 or text.lower().startswith("next step")):
        return "it leaves the next step undecided"
    names_code = compiled(r"\w[_/.]\w\w|`\w|#\d").search(text)
    if not names_code and len(particular) < (1 if compiled(_RERUN).search(text.lower()) or " " in text else 2):
        return "it names no file, command or thing to act on"
    return None


def asks_person(message: str, *, offers: bool = True) -> bool:
    """Whether the message ends on something that only a person can settle.

    Asking for leave to go on does not count unless the step is risky. Nor does any offer, without `offers`.
    """
    ending = sentences(message)[-8:]
    for at, sentence in enumerate(map(str.lower, ending)):
        is_choice = compiled(r" or (?!not\b|(?:\w++ ){0,2}stop\b)|\b(?:which|what|where|who|how)\b").search(sentence)
        if compiled(_COURTESY).search(sentence):
            continue
        if compiled(_TO_GO_ON if offers else _OFFER).search(sentence) and not is_choice:
            if first(_STAKES, ending[max(0, at - 2) :]):
                return True
        elif compiled(r"[?\uff1f\u061f](?!\w)").search(sentence):
            if not first(r"^(?:because|yes\b|no\b|it turns out|let me (?!know))", ending[at + 1 : at + 2]):
                return True
        elif compiled(_REQUEST if offers else _PLEA).search(sentence):
            return True
    return False


def leaves_the_move(message: str) -> bool:
    """Whether the next move is someone else's."""
    return asks_person(message) or _hands_over(sentences(message))


def _hands_over(said: list[str]) -> bool:
    """Whether the sentences give a concrete next action to someone else."""
    if first(UNDECIDED, said):
        return False
    pattern = _RECIPIENT
    if first(_BLOCKED, said):
        pattern += r"|\b(?:you|\w++)(?:'ll| will)? (?:needs? to|must|ha(?:ve|s) to)\b"
    sentence = first(pattern, said, unless=r"\b(?:someone|somebody|whoever|i(?:'ll| will)? need to)\b")
    if sentence is None:
        return False
    action = compiled(pattern).sub("", " ".join(said[said.index(sentence) :][:2]).lower())
    return len(stems(action) - stems(_HOLLOW)) >= 3
