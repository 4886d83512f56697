"""Takes secrets out of text before it is stored or sent."""

import re
from typing import NamedTuple

from wallbreak.detect.text.hints import HintTable
from wallbreak.detect.text.patterns import compiled

MARK = "[redacted]"
_LOOKAHEAD = 4096
"""Characters read past a cut, so that a secret which straddles it is seen whole."""
_RAGGED = 600
"""The longest beginning of a secret that no shape would recognise."""


class Shape(NamedTuple):
    hints: tuple[str, ...]
    """The pattern runs only on text that has one of these, in any case."""
    pattern: str
    """What its group `keep` matches stays, and the rest of the match goes."""


_EDGE = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_ARGUMENT = r"""(?:"[^"\n]*+"?|'[^'\n]*+'?|[^\s"'$-][^\s"']*+)"""
SHAPES = (
    Shape(
        ("private key",),
        r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[^-]++|-(?!----))*+-----END [A-Z0-9 ]{0,48}+-----"
        r"|(?:[\s\S]{0,96}?[A-Za-z0-9+/=]{32,}+)*+(?:\s[A-Za-z0-9+/=]++$)?)",
    ),
    Shape(("eyj",), r"(?:(?<![\w-])|(?<=\\n))eyJ[\w-]{8,}+(?:(?:\.[\w-]*+){1,4}|(?<=[\w-]{200}))"),
    Shape(("sk-",), _EDGE + r"sk-(?:(?:ant|proj|live|test|or|svcacct)-[\w-]{8,}+|(?=[\w-]{0,64}[A-Z0-9])[\w-]{20,}+)"),
    Shape(("k_live_", "k_test_", "whsec_"), _EDGE + r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{10,}+"),
    Shape(("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), _EDGE + r"(?:gh[pousr]|github_pat)_\w{16,}+"),
    Shape(("glpat-", "glrt-", "gldt-"), _EDGE + r"gl(?:pat|rt|dt)-[\w-]{16,}+"),
    Shape(("xox", "xapp-"), _EDGE + r"(?:xox[abeprs]|xapp)-[\w-]{10,}+"),
    Shape(("akia", "asia"), _EDGE + r"A[KS]IA[A-Z0-9]{16,}+"),
    Shape(("aiza", "ya29.", "gocspx-"), _EDGE + r"(?:AIza|ya29\.|GOCSPX-)[\w-]{20,}+"),
    Shape(("hf_", "npm_", "gsk_", "r8_", "xai-"), _EDGE + r"(?:hf_|npm_|gsk_|r8_|xai-)[A-Za-z0-9]{30,}+"),
    Shape(("dop_v1_", "shpat_", "lin_api_", "dapi"), _EDGE + r"(?:dop_v1_|shpat_|lin_api_|dapi)[A-Za-z0-9]{30,}+"),
    Shape(("pypi-age", "dckr_pat_", "hvs.", "atatt"), _EDGE + r"(?:pypi-AgE|dckr_pat_|hvs\.|ATATT)[\w=-]{20,}+"),
    Shape(("age-secret-key-",), r"AGE-SECRET-KEY-\w{20,}+"),
    Shape(("sg.",), _EDGE + r"SG\.[\w-]{16,64}+\.[\w-]{16,}+"),
    Shape((":aa",), r"(?<!\d)\d{8,10}:AA[\w-]{30,}+"),
    Shape(
        ("hooks.slack.com", "/api/webhooks/"),
        r"(?P<keep>hooks\.slack\.com/(?:services|workflows|triggers)/|/api/webhooks/)[\w/-]{16,}+",
    ),
    Shape(
        ("://",),
        r"(?P<keep>://[^\s/:@\"']{0,128}+:)(?!\$)(?:[^\s/@\"]{1,256}+(?:@(?=[^\s/@\"',]{1,128}+@))?){1,4}+(?=@)",
    ),
    Shape(("://",), r"(?P<keep>://)[\w-]{20,256}+(?=@)"),
    Shape(
        ("sig=", "signature=", "key="), r"(?i)(?P<keep>[?&](?:sig|key|(?:x-amz-|x-goog-)?signature)=)[\w%+/=.-]{16,}+"
    ),
    Shape(
        ("authorization",),
        r"""(?i)(?P<keep>authorization\\?["']?\]?[ ]?[:=][ ]?\\?["']?"""
        r"(?P<scheme>(?:basic|bearer|token|negotiate|apikey|bot) )?+)"
        r"(?(scheme)|(?=[\w+/.~-]{0,64}[\d=]|[\w+/.~-]{20}))[\w+/=.~:-]{4,}+",
    ),
    Shape(("bearer ",), r"(?i)(?P<keep>\bbearer )(?=[\w+/.~-]{0,64}\d|[\w+/.~-]{24})[\w+/=.~-]{8,}+"),
    Shape(("cookie",), r"""(?i)(?P<keep>\bcookie["']?: ?["']?)[\w.-]{1,64}+=[^\n"']++"""),
    Shape(
        ("--",),
        r"(?P<keep>--(?:[a-z]{1,16}+-){0,2}(?:password|passwd|passphrase|pass|token|secret|(?:api|access|secret)-?key)"
        r" )(?!(?:is|was|or|and|to|flag|option|argument|requires)\b|\[redacted)" + _ARGUMENT,
    ),
    Shape(("curl ",), r"""(?P<keep>\s(?:-u ?|--user[ =])["']?[\w.@-]{1,64}+:)[^\s"'$][^\s"']*+"""),
    Shape(("mysql", "mariadb"), r"(?P<keep>\b(?:mysql|mariadb)[^\n|;&]{0,120}? -p)(?!\[redacted)" + _ARGUMENT),
    Shape(
        ("sshpass", " login ", "redis-cli"),
        r"(?P<keep>\b(?:sshpass -p ?|(?:docker|podman|az) login [^\n|;&]{0,120}?(?<= )-p "
        r"|redis-cli [^\n|;&]{0,120}?(?<= )-a ))(?!\[redacted)" + _ARGUMENT,
    ),
    Shape(("password '", "identified by"), r"(?P<keep>(?:PASSWORD|with password|(?i:identified by)) ')[^'\n]++"),
    Shape(("</",), r"(?i)(?P<keep><(?:password|secret|token|api_?key)>)[^<\n$]++(?=</)"),
)

_NAME_HINTS = ("pass", "pwd", "secret", "token", "key", "credential", "auth")
_ASSIGNED = (
    r"(?P<name>pass(?:word|wd|phrase)|[_.-](?:pass|pwd|auth)|;pwd|secret|token|credentials?"
    r"|(?:api|access|secret|private|signing|encryption|account|license|master|auth|app|subscription)[_-]?key)"
    r"(?:[_-]?(?:base|value|id|prod|\d{1,2}))?+"
    r"""\\?["']?\]?(?:: ?(?:str|string|String)(?= =))?(?P<tie>[ \t]{0,8}+(?:=>|:=|=(?!=)|:(?!:))[ \t]{0,8}+)"""
)
_ASSIGNED_END = (
    rf"(?:{'|'.join(_NAME_HINTS)})(?:word|wd|phrase|s)?+(?:[_-]?(?:base|value|id|prod|\d{{1,2}}))?+"
    r"""[\\"'\]]{0,3}+[ \t]{0,8}+[=:]"""
)
"""In lower case. Whatever _ASSIGNED matches has this in it, and this is far quicker to rule out."""
_NAMED = (
    rf"(?i){_ASSIGNED}"
    r"""(?:(?P<escaped>\\")(?P<inner>[^"\\\n]*+)|b?"(?P<double>(?:[^"\\\n]++|\\.)*+)|b?'(?P<single>[^'\n]*+)"""
    r"""|(?P<bare>[^\s"',;&\\]++))"""
)
_NOT_A_SECRET = (
    r"(?i)[$<%{*]|\[redacted\]|(?:none|null|nil|true|false|undefined|str|string|bytes|int|bool|any|optional|required"
    r"|missing|invalid|expired|not|no|yes|the|an?|is|await|new|read|write|\.\.\.)\W{0,4}$"
)
_CODE = r"[(\[{]|[A-Za-z_][\w.]{0,80}+[(\[]|[A-Za-z_]{1,40}+(?:\.[A-Za-z_]{1,40}+){1,8}+\W{0,4}$|[~.]{0,2}/[a-z]{2,12}/"
_CONTROL = (
    r"\x1b(?:\[[0-?]{0,64}+[ -/]{0,8}+[@-~]|[\]PX^_][^\x07\x1b\n]{0,2048}+(?:\x07|\x1b\\)|[ -/]{0,2}+[0-~])"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_HINTS = HintTable({pattern: hints for hints, pattern in (*SHAPES, (_NAME_HINTS, _NAMED))})


def redact(text: str) -> str:
    """The text with each secret replaced by MARK."""
    lowered = text.lower()
    for pattern in _HINTS.rows_in(lowered):
        if pattern is not _NAMED:
            text = compiled(pattern).sub(_mask, text)
        elif compiled(_ASSIGNED_END).search(lowered):
            text = compiled(pattern).sub(_mask_named, text)
    return text


def clip(text: str, limit: int) -> str:
    """At most `limit` characters that are safe to store and to print. An ellipsis shows that more followed."""
    if limit <= 0:
        return ""
    head = text[: limit + _LOOKAHEAD]
    cut = len(head) < len(text)
    # Control codes go first: a colour code in the middle of a secret would hide it.
    head = redact(head if head.replace("\n", "").isprintable() else compiled(_CONTROL).sub("", head))
    if cut:
        # Redaction may have shrunk the text so far that its ragged end, with half a secret, would show.
        head = head[: max(len(head) - _RAGGED, head.rfind(MARK) + len(MARK) if MARK in head else 0)]
    return head[: limit - 1] + "…" if cut or len(head) > limit else head


def _mask(match: re.Match[str]) -> str:
    return (match.groupdict().get("keep") or "") + MARK


def _mask_named(match: re.Match[str]) -> str:
    group = match.lastgroup or "bare"
    value = match[group]
    if not value or compiled(_NOT_A_SECRET).match(value) or (group == "bare" and _reads_as_code(match, value)):
        return match[0]
    return match.string[match.start() : match.start(group)] + MARK


def _reads_as_code(match: re.Match[str], value: str) -> bool:
    """Whether an unquoted value is a variable, a call or a word of prose."""
    name = match["name"]
    if name.isupper() and match["tie"] == "=":
        return False
    if compiled(_CODE).match(value):
        return True
    word = value.rstrip(")]}.:")
    if word.lower().replace("_", "").endswith(name.lower().strip("_.-;").replace("_", "")):
        return True
    if "pass" in name.lower() or match["tie"] == "=":
        return not word
    return len(word) < 6 or (len(word) < 20 and word.replace("_", "").isalpha())
