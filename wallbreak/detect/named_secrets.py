"""Finds the secrets that only their name gives away, as in `DB_PASSWORD=...`, `--api-key ...` or "the token is ...".

The less sure the name and the looser its tie to the value, the more the value itself must look like a secret.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from string import ascii_letters, digits
from typing import NamedTuple

from wallbreak.detect.text.patterns import compiled

HINTS = ("pass", "pwd", "secret", "token", "key", "credential", "auth", "_pat", "-pat", " pat ", "salt")


class _Needs(IntEnum):
    """What a value must look like to count as a secret."""

    ANYTHING = 0
    MIXED = 1
    """Letters with a digit or a symbol, as in hunter2."""
    RANDOM = 2
    NEVER = 3


_PASSWORD = r"(?:pass(?:word|wd|phrase|code)|(?:store|key|ssh|require|root|db)pass)$"
_KEY_KINDS = "api|access|secret|private|signing|encryption|account|licen[cs]e|master|auth|app|subscription"
_KEY_OF = rf"(?:{_KEY_KINDS})$"
_SURE = rf"(?:secret|token|credentials?|(?:{_KEY_KINDS})key)$"
_VARIANT = r"(?: (?:base|value|id|prod|production|staging|dev|test|live|old|new|\d{1,2}))*+"
_ABOUT_ONE = (
    r"\b(?:file|path|dir|url|uri|name|type|length|len|size|count|limit|env|var|field|label|prompt|hint|policy|regex"
    r"|pattern|header|prefix|ttl|timeout|expir\w+|min|max|arn|ref|version|command|cmd|stdin|required|enabled|error"
    r"|message|reset|validators?|hashers?|fingerprint|algorithm)$"
)
_NOT_ONE = (
    r"\b(?:max|min|num|n|total|is|has|use|no|eos|bos|pad|unk|sep|cls|mask|first|last|next|prev|page|start|end"
    r"|public|pub|publishable|primary|foreign|sort|partition|cache|idempotency|object|s3|row|dedup|routing|gpg|host)$"
)

_QUOTE = r"""(?:\\?["'`])?+"""
_TIES = (
    rf"(?P<pair>(?:{_QUOTE}(?:[\s,]|\\n){{1,64}}+{_QUOTE}(?:--|parameter_?)?value{_QUOTE}(?: ?[:=] ?|(?<=--value) )"
    r"|</\w{1,16}+>\s{0,64}+<(?:value|string)>))"
    rf"|{_QUOTE}\]?(?:: ?(?:str|string)(?= =))?"
    r"(?P<sign>[ \t]{0,32}+(?:=>|:=|\?=|=(?!=)|:(?!:)(?: [|>]-?\n|\*\*)?)[ \t]{0,32}+)"
    r"|(?P<tag>>(?=[^<\n]{1,256}+</))"
    r"""|(?P<listed>\\?["'], ?(?=\\?["']))"""
    r"|(?P<said>(?:(?: (?:for|of|to|on)(?: [\w.@'-]{1,32}+){1,3}?)?(?: (?:is|was)(?: now| still)?:?|:)| to) )"
    r"|(?P<space>[ \t]{1,8}+(?:--body |-b )?)"
)
_TIE_NAMES = ("pair", "sign", "tag", "listed", "said", "space")
_NAME_CHARACTERS = f"{ascii_letters}{digits}_-."
_NAME_AND_TIE = (
    r"(?:pass(?!e[ds]\b|ing\b)|pwd|secret|token(?!iz|s\b)|key(?!s\b|word|error)|credential|auth(?!or|ent)|pat\b|pat_|salt)"
    rf"[\w-]{{0,48}}+(?=(?:{_TIES})(?P<value>)\S)"
)
"""In lower case. It starts at the telling part of a name."""
_VALUE = (
    r"""\\"(?P<inner>[^"\\\n]*+)|b?"(?P<double>(?:[^"\\\n]++|\\.)*+)|b?'(?P<single>[^'\n]*+)|`(?P<ticked>[^`\n]*+)"""
    # An & or the like is part of a value, unless another pair or a command follows it.
    r"""|(?P<bare>(?:[^\s"'`,;&\\<]++|[,;&<](?![&/\s"'\\]|$|[\w.-]{1,40}+[=:]|(?<!&)[a-z_]{1,40}+\b))++|<[^\n>]*+>)"""
)
_JUDGED = 256
"""Characters of a value that are looked at, which keeps the work linear."""

_PLACEHOLDER = (
    r"(?i:\[redacted\])|[<{*]| ?\+ ?\w|%(?:[(sdrv]|\w++%)"
    r"|\$(?:[{(]|(?:\d|[A-Z_][A-Z0-9_]*+|[A-Za-z_]++)(?:$|[-/.:\[(){}\]>\\]))"
    r"|(?i:none|null|nil|true|false|undefined|str|string|bytes|int|bool|any|optional|required"
    r"|missing|invalid|expired|not|no|yes|the|an?|is|await|new|read|write|\.\.\.)\W{0,4}$"
)
_MIXED = r"(?=.*[A-Za-z])(?=.*[\d!@#$%^&*])(?![A-Z]+-\d+$)(?![a-z]+[_/.])[^\s/(\[=:\\]{6,}+"
_RANDOM = (
    r"(?<![A-Za-z0-9])(?:(?=[A-Za-z0-9]{10})[A-Za-z]*+(?:\d++[A-Za-z]++){2}|(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{20}"
    r"|(?=[A-Za-z]{16})[A-Za-z]{0,32}?(?:[A-Z]++[a-z]{1,2}+){4}"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-)"
)
"""A run in which digits and letters, or the two cases, keep changing places; or a UUID."""
_THREE_KINDS = r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[\w+/=-]{16,}+\.?$"
_CODE = (
    r"[(\[{]|[A-Za-z_][\w.]{0,80}+[(\[]|[A-Za-z_]{1,40}+(?:\.[A-Za-z_]{1,40}+){1,8}+(?:[)(\[]|\W{0,4}$)"
    r"|(?:process\.env|self|args)\.|[~.]{0,2}/[a-z]{2,12}/"
)
_PROSE = (
    r"(?:\w*(?:ed|ing|ly|[ai]ble|ive|al|ent|ant|ary|ory|less|ure)|is|was|or|and|to|too|for|in|on|with|flag|option"
    r"|argument|requires|wrong|(?:in)?correct|empty|blank|weak|strong|short|long|valid|(?:un)?set|(?:un)?known|same"
    r"|given|shown|hidden|right|good|bad|fine|okay|here|there|below|above|secret|private|safe|stale|lost)$|-"
)


class _Mention(NamedTuple):
    """A name, and the value that is tied to it."""

    before: str
    name: str
    tie: str
    """The name of a group in `_TIES`."""
    sign: str
    value: str
    quoted: bool
    after: str


def find(text: str, *, vague: bool = True) -> Iterator[tuple[int, int]]:
    """Where each such secret starts and ends, from left to right. `vague` includes names such as `file_key`."""
    most = _Needs.RANDOM if vague else _Needs.MIXED
    lowered = text.lower()
    if len(lowered) != len(text):
        lowered = text.encode("ascii", "replace").decode().lower()
    position = 0
    while named := compiled(_NAME_AND_TIE).search(lowered, position):
        position, start = named.end(), named.start("value")
        lead = text[max(0, named.start() - 48) : named.start()]
        before = lead.rstrip(_NAME_CHARACTERS)
        name = lead[len(before) :] + text[named.start() : position]
        if _by_name(name) > most or not (value := compiled(_VALUE).match(text, start, start + _JUDGED)):
            continue
        tie, form = next(tie for tie in _TIE_NAMES if named[tie]), value.lastgroup or "bare"
        after = text[value.end() : value.end() + 2]
        if _is_secret(_Mention(before, name, tie, named[tie], value[form], form != "bare", after)):
            start, position = (compiled(_VALUE).match(text, start) or value).span(form)
            if form == "bare" and tie in ("said", "space"):
                position = start + len(text[start:position].rstrip(".)"))
            yield start, position


def is_placeholder(value: str) -> bool:
    """Whether a value only stands for a secret, as `$TOKEN`, `<your key>` and `None` do."""
    return not value or (bool(compiled(_PLACEHOLDER).match(value)) and not _is_random(value))


@lru_cache(maxsize=4096)
def _by_name(name: str) -> _Needs:
    words = [word.lower() for word in compiled(r"[A-Z]?[a-z]++\d*+|[A-Z]+(?![a-z])\d*+|\d++").findall(name)]
    for at in reversed(range(len(words))):
        word, head, tail = words[at].rstrip("0123456789"), " ".join(words[:at]), " ".join(["", *words[at + 1 :]])
        is_password = bool(compiled(_PASSWORD).search(word))
        if is_password or compiled(_SURE).search(word) or (word == "key" and compiled(_KEY_OF).search(head)):
            needs = _Needs.ANYTHING
        elif word in ("pass", "pwd", "auth"):
            needs = _Needs.ANYTHING if head or name.startswith("-") or name == "Pwd" else _Needs.MIXED
        elif word in ("key", "pat", "salt") or (word.endswith("key") and name.isupper()):
            needs = _Needs.MIXED if head and name.isupper() else _Needs.RANDOM
        else:
            continue
        if compiled(_NOT_ONE).search(head) or compiled(_ABOUT_ONE).search(tail):
            return _Needs.NEVER
        if compiled(_VARIANT).fullmatch(tail) or (name.isupper() and (is_password or word == "secret")):
            return needs
        return _Needs.MIXED if is_password else _Needs.RANDOM
    return _Needs.NEVER


def _is_secret(mention: _Mention) -> bool:
    value, needs = mention.value, _by_name(mention.name)
    is_password = "pass" in mention.name.lower() or "pwd" in mention.name.lower()
    if is_placeholder(value) or (value.replace(".", "").isdigit() and not is_password and len(value) < 10):
        return False
    if mention.name == "PASS" and mention.sign != "=":
        return False  # A test runner's verdict.
    if mention.name.lower() == "key" and not compiled(_THREE_KINDS).match(value):
        return False  # A hash or a UUID under this name identifies something.
    if not mention.quoted and _reads_as_code(mention):
        return False
    if mention.tie in ("listed", "said", "space") and not _is_spelled_out(mention):
        needs = max(needs, _Needs.MIXED if compiled(_PASSWORD).search(mention.name.lower()) else _Needs.RANDOM)
    if needs is _Needs.ANYTHING:
        return mention.quoted or is_password or mention.sign == "=" or not _is_label(value)
    return _is_random(value) or (needs is _Needs.MIXED and bool(compiled(_MIXED).fullmatch(value.rstrip(".)"))))


def _is_spelled_out(mention: _Mention) -> bool:
    """Whether a loose tie is as good as an equals sign: after a flag or `set`, or in "the password is swordfish."."""
    word = mention.value.rstrip(".)")
    if compiled(_PROSE).match(word) or word.isupper():
        return False
    if mention.tie == "said":
        ends = mention.quoted or mention.value.endswith(".") or mention.after[:1] in ("", "\n")
        return ends and " to " not in mention.sign[-4:] and bool(compiled(_PASSWORD).search(mention.name.lower()))
    is_set = compiled(r"(?:\b(?:configure|config|secrets?|env) set(?: -[\w-]+)?|setenv|setx|^ENV) \Z").search
    return mention.name.startswith("-") or (mention.tie == "space" and bool(is_set(mention.before)))


def _reads_as_code(mention: _Mention) -> bool:
    """Whether an unquoted value is a variable, a call or a path."""
    if mention.name.isupper() and mention.sign == "=" and _by_name(mention.name) is _Needs.ANYTHING:
        return False
    word = mention.value.rstrip(")]}.:")
    is_variable = word.replace("_", "").isalpha() and word != word.title() and _by_name(word) is not _Needs.NEVER
    return not word or bool(compiled(_CODE).match(mention.value)) or (is_variable and mention.tie == "sign")


def _is_label(value: str) -> bool:
    """As in "Unexpected token: punc"."""
    word = value.rstrip(")]}.:")
    return len(word) < 6 or (len(word) < 20 and word.replace("_", "").isalpha())


def _is_random(value: str) -> bool:
    return " " not in value and bool(compiled(_RANDOM).search(value[:_JUDGED]))
