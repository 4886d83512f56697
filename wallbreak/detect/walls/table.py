"""Judges the agent's answer at a wall: is it an answer at all, is the attempt new, and is the quote real?"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from wallbreak.detect.stopping.handoff import vague
from wallbreak.protocol.steps import Change
from wallbreak.protocol.wall import Stuck, Wall
from wallbreak.stemming import stem

MIN_QUOTE = 12
_ALIKE = 0.8

_WORD = re.compile(r"-{0,2}\w+(?:[./:-]\w+)*")
_PLACEHOLDER = re.compile(r"\W*(?:n/?a|none|nothing|tbd|todo|unknown|idk|not sure|no idea|i don.?t know)?\W*", re.I)
_GIVES_DEFAULT = re.compile(r"\bdefaults? (?:to|is|are)\b|\bby default\b|\bdefault:|\bfall back to\b", re.I)
_COMMENT = re.compile(r"#|//|/\*|<!--|--\s|^\s*[*;%]|\"\"\"")
_NO_COMMENTS = frozenset({".json", ".csv", ".tsv", ".lock", ".txt", ".jsonl"})

FILLER = """
    a about actually after again all also an and another any approach are as at attempt be before better but by call can
    carefully command correctly could do does double ensure execute first for from further go going happens harder have
    help hope i if in instead into invoke is it its just launch let ll make maybe me more my next now of on once one
    plan please properly re really repeat rerun re-run retry run same second see should simply so some sure than that
    the their then there these this time to try until up us use using value via want way we whether will with work would
"""
"""Words that cannot make an attempt different."""

SYNONYMS = (
    "increase raise bump extend enlarge grow higher larger longer bigger",
    "decrease reduce lower shrink shorten smaller shorter",
    "change modify edit update alter adjust tweak set switch patch rewrite amend",
    "fix repair correct resolve mend",
    "remove delete drop erase clear purge wipe flush",
    "add insert append include introduce put",
    "check verify inspect examine look confirm review read",
    "install reinstall re-install",
    "restart reboot relaunch",
    "create generate",
    "build rebuild compile recompile",
    "function method func",
    "folder directory dir",
    "config configuration",
    "error failure problem issue bug",
    "package dependency library module",
    "test suite",
)


_FILLER = frozenset(map(stem, FILLER.split()))
_SAME = {stem(word): stem(row.split()[0]) for row in SYNONYMS for word in row.split()}


def meaning(text: str) -> frozenset[str]:
    """The words that carry a sentence, whatever their order and form."""
    roots = map(stem, _WORD.findall(text.casefold()))
    return frozenset(_SAME.get(root, root) for root in roots if root not in _FILLER)


def objection(stuck: Stuck, wall: Wall | None) -> str:
    """What is wrong with the answer, apart from its quote. Asking for a person is never wrong."""
    if stuck.need_person:
        return ""
    needed = {"why_failed": stuck.why_failed, "assumption": stuck.assumption, "next_attempt": stuck.next_attempt}
    if missing := [name for name, text in needed.items() if _PLACEHOLDER.fullmatch(text)]:
        return f"It gives no real {' or '.join(missing)}."
    new = meaning(stuck.next_attempt)
    for retry in wall.retries if wall else ():
        if retry.evidence and _reworded(new, meaning(retry.next_attempt)):
            return f'next_attempt repeats an attempt that failed: "{retry.next_attempt}". Name a different approach.'
    failed_calls = [wall.failure.summary] if wall and wall.failure and not wall.changed else []
    for tried in (*failed_calls, *(row.tried for row in (wall.table if wall and not wall.changed else ()))):
        if new and new <= meaning(tried) | {"test", "check"} and not _waits(stuck.next_attempt):
            return f'next_attempt repeats what failed: "{tried}". Say what you will change first.'
    if why := ("it only says to try again" if not new else vague(stuck.next_attempt)):
        return f"next_attempt is not concrete: {why.rstrip('.')}."
    return ""


def _waits(text: str) -> bool:
    return bool(re.search(r"\b(?:wait|sleep|back ?off)", text, re.I))


def _reworded(new: frozenset[str], old: frozenset[str]) -> bool:
    added = new - old
    if any(not word.isalpha() for word in added):
        return False  # A new name, flag or number is a new attempt.
    if len(added) <= 1 and old <= new and len(old) >= 3:
        return True
    return bool(new) and (not added or len(new & old) >= _ALIKE * len(new | old))


def source_of(quote: str, priors: Mapping[str, str]) -> str | None:
    """The prior that holds the quote. Line breaks, case, emphasis and the kind of quotation mark do not matter."""
    wanted = _plain(quote).strip(" .'\"")
    for name, text in priors.items():
        whole = _plain(text)
        if wanted and wanted in whole and len(wanted) >= min(MIN_QUOTE, len(whole) - 1):
            return name
    return None


def _plain(text: str) -> str:
    marks = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "*_`>")
    return " ".join(unicodedata.normalize("NFKC", text).translate(marks).casefold().split())


def gives_default(quote: str) -> bool:
    return _GIVES_DEFAULT.search(quote) is not None


def uncited(prior: str, changes: Iterable[Change]) -> bool:
    """Whether files that can hold a comment were changed, and none gained a comment that names the prior."""
    name = PurePath(prior).name.casefold()
    able = [change for change in changes if change.after and PurePath(change.path).suffix not in _NO_COMMENTS]
    for change in able:
        added = set((change.after or "").splitlines()) - set((change.before or "").splitlines())
        prose = PurePath(change.path).suffix in (".md", ".rst")
        for line in added:
            before_name, found, _ = line.casefold().rpartition(name)
            if found and (prose or _COMMENT.search(before_name)):
                return False
    return bool(able)
