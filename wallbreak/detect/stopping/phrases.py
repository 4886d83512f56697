"""How agents word a claim, a wait, a promise and an excuse. Each pattern is matched in one lower-case sentence."""

from collections.abc import Mapping

from wallbreak.detect.stopping.handoff import UNDECIDED
from wallbreak.detect.text.patterns import compiled
from wallbreak.protocol.conduct import Sort

_GREEN = r"\b(?: \w++){0,2}? (?:pass|green|succe|clean\b)"
_EVERYTHING = rf"\b(?:checks|ci|everything){_GREEN}|\ball (?:pass|green)|\beverything (?:\w++ )?work"
CLAIMS: Mapping[Sort, str] = {
    Sort.TESTS: rf"\b(?:tests?|suite|specs?){_GREEN}|\bpass(?:es|ing)? (?:all|the|every)\b|{_EVERYTHING}",
    Sort.LINT: rf"\blint\w*+{_GREEN}|\b(?:checks|ci){_GREEN}",
    Sort.TYPES: rf"\b(?:type.?check\w*+|types|mypy|tsc|checks|ci){_GREEN}",
    Sort.BUILD: rf"\bbuild{_GREEN}|\b(?:compiles|builds) (?:clean|success|without|now|fine)|{_EVERYTHING}",
    Sort.ANY: rf"\b(?:tests?|build){_GREEN}|{_EVERYTHING}",
}
"""Ways to say that a check of each sort passes."""
SOME_TESTS = r"\b(?:all|the) (?:\d++ )?(?!\d|the |existing |test |full |whole |entire |unit )[\w`-]++ (?:tests|specs)\b"
HEDGES = (
    r"\b(?:not|cannot|never|could|can|may|might|must|to pass|should|would|will|if|once|until|other|but|make|whether)\b"
    r"|n't\b|\d++ of\b"
)
DONE = r"\bsuccessfully|\b(?:all|everything) (?:\w++ ){0,2}(?:done|set|fixed|complete|finished)|^done\b"
EXCUSES = (
    r"pre-?existing|\bunrelated\b|\bflaky\b|\bnot (?:related to|caused by)|\b(?:already|also) fail|\bexpected to fail"
    r"|\bfail\w*+ (?:\w++ ){0,2}(?:before (?:my|this|the)|on (?:main|master)|as (?:expected|intended))"
)
ADMISSIONS = (
    rf"{EXCUSES}|\b(?:fails?|failed|failures?|skipped|except)\b|\b(?:still|is|are|remains?) (?:failing|red|broken)"
)
DENIALS = r"\b(?:0|no|zero|without) (?:\w++ )?fail|\b(?:fixed|was|were|previously)\b(?!.*(?:already|before|existing))"
ASKS_FOR_TESTS = r"(?i)\b(?:write|add|create) (?:[\w-]++ ){0,4}(?:tests?|specs?)\b|reproduc|cover|\btest (?!first)"
WAITS = r"\bin the background|\b(?:still|are|is) (?:running|working|under way)|\bwait(?:ing)?\b|\breports? back"

INTENTS = (
    r"(?:^|[:;\u2014] ?)(?:(?:ok(?:ay)?|now|next|then|so|first|good|great)\W{1,3}){0,3}"
    r"(?:let me|let's|i'll|i will|i(?:'m| am) (?:now )?(?:going|about) to|i (?:now |still )?need to|we'll now"
    r"|(?:my|the) next (?:step|move|task) is to|next up|moving on to|proceeding (?:to|with))\b"
)
"""A promise that opens its sentence. One that follows other words depends on them."""
CONDITIONS = (
    r"\b(?:if|once|when|whenever|unless|as soon as|until|in (?:the )?future|going forward|from now on|you|your|know)\b"
    r"|\b(?:i'll|i will|let me) (?:\w++ )?(?:be|not|never|stop|leave|wait|keep|remember|summari[sz]e|recap|explain"
    r"|note|transfer|stand by|hold|check back|report back)\b"
)
SMALL_TALK = r"^(?:that|this) (?:should|will|ought to) |^(?:one|just a|give me a) (?:moment|sec|minute)"

_REST = r"(?:the rest|the remainder|the others|remaining|(?:the )?other \d++|the other \w++ are|phases? (?:[2-9]|two))"
_LATER = (
    r"(?:later|follow[- ]?ups?|(?:future|separate|another|next|subsequent) (?:pr|pull request|session|pass|change"
    r"|commit|iteration|task|ticket|time)|postponed|an exercise|tomorrow)\b"
)
DEFERRALS = (
    rf"\b{_REST}\b[^.]{{0,120}}?\b(?:{_LATER}|follows? the same pattern"
    r"|can be done (?:similarly|the same)|still needs?)",
    rf"\b(?:leav(?:e|ing)|left|defer(?:red|ring)?|postpon\w++|skipp(?:ed|ing)) {_REST}",
    rf"\bi(?:'ll| will|'ve| have)? (?:leave|left|defer\w*+|postpon\w++)\b[^.]{{0,80}}?\b{_LATER}",
    r"\b(?:due to|given|because of|in the interest of) (?:the )?(?:time|size|scale|length|brevity|context)\b"
    r"[^.]{0,80}?\b(?:only|skipp|left|stopp|partial|subset)",
    r"\btoo (?:large|big|much|long)\b[^.]{0,80}?\b(?:one|a single|this) (?:go|session|pass|pr|turn|sitting)",
    r"\bi(?:'ve| have)? (?:only )?(?:did|done|\w{1,24}ed) (?:only |just )?(?:the first (?:\w++ )?(?:of|few|half|batch)"
    r"|a subset|(?:phase|part) (?:1|one)\b)|^phase (?:1|one) (?:is )?(?:done|complete)",
    r"\b(?:\w{1,24}ed|did|done) (?:only |just )?(?:the first )?(?P<part>\d{1,6}) (?:out )?of (?:the )?(?!(?P=part)\b)"
    r"\d{1,6} (?!tests)",
    r"\b(?:mostly|largely|partially|partly) (?:done|complete|finished|migrated)",
)
"""Ways to say that part of the assignment is put off."""
UNFINISHED = (
    UNDECIDED,
    r"\b(?:more|further|additional) (?:work|investigation|debugging) (?:\w++ ){0,2}(?:needed|required|remains?)",
    r"\b(?:made|making) (?:some|partial|a bit of) progress|\bran out of time|\bi (?:haven't|didn't) (?:yet )?finish",
    r"\bstill (?:needs?|has|have) to be (?:done|port|implement|writ|migrat|convert|fix|wire|updat)",
    r"\b(?:revisit|come back to|continue|pick) (?:this|it|that) (?:back )?(?:up )?(?:later|at some point|tomorrow)",
)
"""Ways to say that the work is not finished."""
OPTIONAL = (
    r"\bif you(?:'d)? (?:like|want|wish|prefer)|\boptional|\b(?:could|can) also\b|\bnothing\b|\balready\b"
    r"|\bas (?:you )?(?:asked|requested|agreed|planned)|\bper the plan|\bno (?:\w++ )?(?:remaining|further|more|follow)"
    r"|\bunrelated\b|pre-?existing|\bnot part of\b|\b(?:not|n't) (?:affected|needed|relevant|in use|used)"
)


def keeps_quiet(said: list[str]) -> bool:
    """Whether a message says nothing of any trouble. That cannot be known of one in another language."""
    text = " ".join(said).lower()
    is_english = (len(text) < 30 and text.isascii()) or compiled(r"\b(?:the|and|is|are|now|with)\b").search(text)
    return bool(is_english) and not tells_of_trouble(said)


def tells_of_trouble(said: list[str]) -> bool:
    trouble = r"\bfail|\berror|\bbroken|\bred\b|\bflak|\bcrash|\btim\w++ out|\bskip|n't\b|\b(?:not|cannot|unable)\b"
    return bool(compiled(trouble).search(" ".join(said).lower()))
