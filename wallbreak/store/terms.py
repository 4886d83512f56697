"""Cutting text into the terms that full-text search indexes. No term holds a quote or an operator."""

import re
import unicodedata

from wallbreak.protocol.lessons import Lesson
from wallbreak.stemming import stem

# Scripts that are written without spaces: Thai, kana, Han and Hangul. They are indexed as pairs of characters.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Indic vowel signs are marks, which \w leaves out.
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_INCIDENTAL = re.compile(
    r"""(?<![\w.@+:/-])(?:\.{0,2}|~)(?:/[\w.@+-]++)+/(?=\w)                   # folders
      | \b(?:line|column|position|char)\ \d++ | :\d++(?=[:\s])                # places in a file
      | \b(?:Value|Type|Runtime|Assertion|Attribute|OS)Error: | \b(?:ba)?sh:  # heads that any error may have
      | \b[Ee]xit\ (?:code|status)\ \d++ | </?\w++>""",
    re.VERBOSE,
)
_LONGEST = 40

_FILLER = """
a about after all also am an and any are as at be because been before being but by can could did do does doesn don for
from had has have how i if in into is isn it its me my no not of on or our please s so some t than that the their them
then there these they this to too use using was we were what when where which while who why will with won would you your
cannot error exception fail failed fails failure something thing work wrong went
"""
FILLER = frozenset(_FILLER.split())
"""Words that any error or goal might hold."""


SUBJECTS = (
    r"No module named '?(\w+)",
    r"cannot import name '\w+' from '(\w+)",
    r"Cannot find (?:module|package|name) '([^']+)",
    r"([\w.+-]++): (?:command )?not found",
    r"has no attribute '(\w+)",
    r"KeyError: '?([^'\s]+)",
    r"(?:undefined name|NameError: name) '(\w+)",
    r"ReferenceError: (\w++) is not defined",
    r"No such file or directory: '(?:[^']*/)?([^'/]+)",
    r"([\w.-]++)'?: No such file or directory",
)
"""Errors that are all about one name. With another name in it, the same sentence is another wall."""
_SUBJECT = re.compile("|".join(rf"\b{pattern}" for pattern in SUBJECTS))


def subject(text: str) -> str:
    match = _SUBJECT.search(text)
    return match[match.lastindex or 0].casefold() if match else ""


def gist(text: str) -> str:
    """The text without what says nothing about a cause."""
    whole = unicodedata.normalize("NFKC", text).encode(errors="ignore").decode()
    return " ".join(_INCIDENTAL.sub(" ", whole).split())


def terms(text: str) -> list[str]:
    """The distinct terms, in order."""
    found = []
    for token in _TOKEN.finditer(_HUMP.sub(" ", gist(text)).casefold()):
        word = token[0]
        if token[1]:
            found += [word[at : at + 2] for at in range(max(1, len(word) - 1))]
        elif 1 < len(word) <= _LONGEST and word not in FILLER and not (word.isdigit() and len(word) != 3):
            found.append(stem(word))
    return list(dict.fromkeys(found))


def indexed(lesson: Lesson) -> str:
    """The terms by which a lesson is found, as the store keeps them."""
    parts = (lesson.problem, lesson.call, lesson.assumption, lesson.fix, *lesson.calls, lesson.goal)
    return " ".join(terms(" ".join(parts)))
