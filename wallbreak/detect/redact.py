"""Takes secrets out of text before it is stored or sent."""

import re
from typing import NamedTuple

from wallbreak.detect import named_secrets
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
_ARGUMENT = r"""(?:"[^"\n]*+"?|'[^'\n]*+'?|[^\s"'-][^\s"']*+)"""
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
        r"(?P<keep>://[^\s/:@\"']{0,128}+:)(?:[^\s/@\"]{1,256}+(?:@(?=[^\s/@\"',]{1,128}+@))?){1,4}+(?=@)",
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
    Shape(("curl ",), r"""(?P<keep>\s(?:-u ?|--user[ =])["']?[\w.@-]{1,64}+:)(?!//)[^\s"']++"""),
    Shape(("mysql", "mariadb"), r"(?P<keep>\b(?:mysql|mariadb)[^\n|;&]{0,120}? -p)" + _ARGUMENT),
    Shape(
        ("sshpass", " login ", "redis-cli"),
        r"(?P<keep>\b(?:sshpass -p ?|(?:docker|podman|az) login [^\n|;&]{0,120}?(?<= )-p "
        r"|redis-cli [^\n|;&]{0,120}?(?<= )-a ))" + _ARGUMENT,
    ),
    Shape(("password '", "identified by"), r"(?P<keep>(?:PASSWORD|with password|(?i:identified by)) ')[^'\n]++"),
    Shape(
        ("--password-stdin",), r"(?P<keep>\b(?:echo|printf) (?:-n )?)" + _ARGUMENT + r"(?= ?\|[^\n]{0,120}?--password-)"
    ),
    Shape(("htpasswd -",), r"(?P<keep>\bhtpasswd -\w{0,4}?b\w{0,4}+ (?:\S{1,200}+ ){1,2})" + _ARGUMENT),
)

_CONTROL = (
    r"\x1b(?:\[[0-?]{0,64}+[ -/]{0,8}+[@-~]|[\]PX^_][^\x07\x1b\n]{0,2048}+(?:\x07|\x1b\\)|[ -/]{0,2}+[0-~])"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_HINTS = HintTable({pattern: hints for hints, pattern in (*SHAPES, (named_secrets.HINTS, ""))})


def redact(text: str) -> str:
    """The text with each secret replaced by MARK."""
    for pattern in _HINTS.rows_in(text.lower()):
        text = compiled(pattern).sub(_mask, text) if pattern else _mask_named(text)
    return text


def holds_secret(text: str) -> bool:
    """For refusing text that cannot be redacted. An id under a name such as `file_key` does not count here."""
    shapes = filter(None, _HINTS.rows_in(text.lower()))
    return any(compiled(shape).sub(_mask, text) != text for shape in shapes) or any(
        named_secrets.find(text, vague=False)
    )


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
    keep = match.groupdict().get("keep") or ""
    return match[0] if named_secrets.is_placeholder(match[0][len(keep) :].strip("\"'")) else keep + MARK


def _mask_named(text: str) -> str:
    parts, position = [], 0
    for start, end in named_secrets.find(text):
        parts += [text[position:start], MARK]
        position = end
    return "".join(parts) + text[position:]
