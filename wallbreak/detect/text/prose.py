"""Prose as sentences and words, for the rules that judge what an agent or a person said."""

from zlib import crc32

from wallbreak.detect.text.patterns import compiled
from wallbreak.stemming import stem

MAX_PROSE = 8000
"""Characters that are read from each end of a message."""
_MAX_SENTENCE = 600

_FILLER = """a about again all also am an and any are as at be been but by can could did do does for from had has have
    here how i if in into is it its just know let like may maybe me might must my need not now of on one or our out
    perhaps please possibly probably really shall should so some still sure tell that the their them then there these
    they think this those to up us use used using want was we were what when where whether which who why will with
    wonder would you your confirm clarify"""
FILLER = frozenset(_FILLER.split())


def sentences(text: str) -> list[str]:
    """Without code blocks, quoted lines and the marks of Markdown."""
    if len(text) > 2 * MAX_PROSE:
        text = f"{text[:MAX_PROSE]}\n{text[-MAX_PROSE:]}"
    prose = "\n".join(text.split("```")[::2]).replace("\u2019", "'").replace("**", "")
    parts = (
        part.strip(" \t\r-*#")
        for part in compiled(r"\n|(?<=[.!?])(?<!\d\.)(?<!e\.g\.) |(?<=[\u3002\uff01\uff1f])").split(prose)
    )
    return [part[:_MAX_SENTENCE] for part in parts if part and not part.startswith(">")]


def first(pattern: str, said: list[str], unless: str = "") -> str | None:
    """The first sentence that matches in lower case."""
    for sentence in said:
        lowered = sentence.lower()
        if compiled(pattern).search(lowered) and not (unless and compiled(unless).search(lowered)):
            return sentence
    return None


def words(text: str) -> list[str]:
    """In lower case, with identifiers split."""
    return [word.lower() for word in compiled(r"[A-Z]?[a-z]++|[A-Z]++|\d++|[^\W\d_]++").findall(text)]


def stems(text: str) -> set[str]:
    """The words that carry meaning, cut so that "reports" and "reporting" are one."""
    return {stem(word) for word in words(text) if word not in FILLER}


def tag(name: str) -> int:
    """Too short to give a secret back, and long enough to tell a run's names apart."""
    return crc32(name.lower().encode(errors="replace")) & 0xFFFFFF
