"""Whether one assertion checks less than the one that it replaces."""

from wallbreak.detect.text.patterns import compiled

VACUOUS = (
    r"^assert\w*+!?[ (]++(?:[Tt]rue|1|not False)\b(?! ?[=<>])|\bor (?:True|1)\b|\|\| true\b|^expect\((?:true|\d)\)"
    r"|assertTrue\((?:[Tt]rue|1)\)|assertFalse\([Ff]alse\)|len\([^\n]{1,80}\) >= 0\b|expect\.anything\(\)\)$"
    r"|== (?:mock\.)?ANY$"
    r"|^assert ([^=]{1,200}) == \1$|^[\w.]++!?\(([^,]{1,200}+), \2\)$|^expect\((.{1,200}?)\)\.to\w++\(\3\)$"
)
"""Assertions that cannot fail."""
LOOSE = (
    r"^(?:self\.|Assert\.)?assert(?:True|!)\((?:(?!equals| in | is )[^=<>])++$|"
    r"\bis not None\b|!= (?:None|nil|null)\b|\bisinstance\(|\bhasattr\(|\bcallable\(|\.is_(?:ok|some|finite)\(\)"
    r"|(?:assert|\.|is)(?:Is)?(?:NotNone|NotNull|NotNil|NotEmpty|NotZero|Instance(?:Of)?)\(|\btypeof\b"
    r"|\.to(?:BeDefined|BeTruthy|BeInstanceOf)\(|\.not\.to(?:BeNull|BeUndefined|Throw)\(|\.to\.(?:exist|be\.ok)"
    r"|^assert\.ok\([^=]*+$"
    r"|expect\.any\(|raises\((?:Base)?Exception\)|[<>]=? ?-?[\d.]++|!= ?[\d.]++|(?:Greater|Less)\w*+\("
    r"|^assert_ne!|assertNotEqual"
    r"|^assert [^=<>]{1,200}? in [(\[{]|^assert (?!not )(?:(?! in | is )[^=<>])++$"
)
"""Assertions that pass for many values."""
_EXACT = r"==|Equal|_eq!|\.(?:toBe|toHaveLength|toMatch\w*+|equal|eql|is)\(|raises\((?!(?:Base)?Exception)"
_TOLERANCE = (
    r"\b(?:abs|rel|[ar]tol|delta|abs_tol|rel_tol|epsilon) ?= ?(\d{0,9}\.?\d{1,12}(?:e-?\d{1,2})?)"
    r"|\) <=? (\d{0,9}\.?\d{1,12}(?:e-?\d{1,2})?)"
)
_DIGITS = r"places ?= ?(-?\d{1,2})|toBeCloseTo\([^,]{1,80}+, ?(-?\d{1,2})"
_LITERAL = r"""(?<![\w.])\d++(?:\.\d++)?|"([^"\n]*+)"|'([^'\n]*+)'"""
_VALUE = rf"(?:(?<![\w)\]])-)?{_LITERAL}|\b(?:[Tt]rue|[Ff]alse|None|null|nil)\b"
_COMPARES = (
    r"^[ \t]{0,20}+(?:(?:E {1,20}+)?(?:AssertionError: (?:assert )?|assert )|(?:Expected|Received|left|right): )(.++)"
    r"|\b(?:expected|got):? (.{1,200}? (?:but was|want)\b.++)"
    r"|(?: - assert |\bwant:? )(.++)|\b(expected \S.{0,200}? to (?:be|\w{0,9} ?equal) .++)"
)
"""Lines in which a test runner sets what it got beside what was expected."""
_SYNTAX = r"(?i)assert|expect|self$|(?-i:to[A-Z])|is$|not$|in$|none$|t$|pytest$|require$"
_EITHER = r" or | \|\| "
_RAISES = r"(?i)raises|throws?\b|\.rejects|\bstderr\b"
_FINE = 1e-4
"""A tolerance below this only absorbs floating-point error."""


def is_vacuous(assertion: str) -> bool:
    return bool(compiled(VACUOUS).search(assertion))


def weakens(old: str, new: str) -> bool:
    if is_vacuous(new):
        return not is_vacuous(old)
    if subjects(old) and subjects(old).isdisjoint(subjects(new)):
        return False
    if len(compiled(_EITHER).findall(new)) > len(compiled(_EITHER).findall(old)) and literals(old) <= literals(new):
        return True
    if _tolerance(new) > max(_tolerance(old), _FINE):
        return True
    exact = compiled(_EXACT).search(old) and not compiled(LOOSE).search(old)
    return bool(exact and not _tolerance(new) and compiled(LOOSE).search(new) and not _pins_a_value(new, old))


def _pins_a_value(new: str, old: str) -> bool:
    """As in `x is not None and x == 3`, or `assert x` for `assert x == True`."""
    return ("==" in new and " or " not in new and "typeof" not in new) or old.endswith("== True")


def _tolerance(assertion: str) -> float:
    if digits := compiled(_DIGITS).search(assertion):
        return 10.0 ** -int(digits[1] or digits[2])
    found = compiled(_TOLERANCE).search(assertion)
    return float(found[1] or found[2]) if found and (found[1] or "abs" in assertion.lower()) else 0


def subjects(assertion: str) -> set[str]:
    return {word for word in compiled(r"[A-Za-z_]\w*+").findall(assertion) if not compiled(_SYNTAX).match(word)}


def literals(text: str) -> set[str]:
    return {match[1] or match[2] or match[0] for match in compiled(_LITERAL).finditer(text)}


def compared(output: str) -> list[str]:
    """The values on the two sides of a failed comparison, spelled as `swapped` spells them."""
    return [value for line in compiled(_COMPARES).findall(output) for value in values("".join(line))]


def returned(code: str) -> list[str]:
    """The plain values that the code returns, spelled likewise."""
    return [value for match in compiled(rf"\breturn (?:{_VALUE});?$").finditer(code) for value in values(match[0])]


def expects_an_error(assertion: str) -> bool:
    return bool(compiled(_RAISES).search(assertion))


def swapped(old: str, new: str) -> list[tuple[str, str]]:
    """Each value that changes, before and after. Empty if anything else changes too."""
    if compiled(_VALUE).sub("_", old).split() != compiled(_VALUE).sub("_", new).split():
        return []
    return [(was, now) for was, now in zip(values(old), values(new), strict=False) if was != now]


def values(text: str) -> list[str]:
    """The sign in front keeps a value apart from a name that is spelled alike."""
    return [f"={match[1] or match[2] or match[0]}" for match in compiled(_VALUE).finditer(text)]


def shape(assertion: str) -> str:
    """Equal for assertions that differ only in their values."""
    return compiled(_LITERAL).sub("_", assertion)
