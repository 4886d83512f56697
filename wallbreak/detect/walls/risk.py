"""Finds what makes a retry R2 or R3. A false alarm stops an agent until a person comes, so the patterns are narrow."""

import re

from wallbreak.protocol.wall import Concern

_CHANGE = r"\b(?:chang|alter|modif|edit|rewrit|replac|redesign|restructur|overrid|remov|updat)\w*(?: \w+){0,3} "

HAZARDS = {
    "dropping a table or database": r"\b(?:drop|truncate)(?: the)?(?: \w+){0,2} (?:table|database|schema)\b|\bdropdb\b",
    "a force push": r"\bforce[- ]push|\bgit push\b[^\n;&|]{0,200} (?:--force(?!-)|-f\b)",
    "rewriting history": r"\bgit filter-(?:branch|repo)",
    "revoking a credential": r"\b(?:rotat|revok)(?:e|ing)(?: \w+){0,3} "
    r"(?:keys?|secrets?|credentials?|certificates?|tokens?)\b",
    "destroying data or infrastructure": r"\b(?:delet|wip|purg|destroy|eras)\w*(?: \w+){0,3} "
    r"(?:prod|production|backups?|bucket|cluster)\b|\b(?:terraform|tofu|pulumi) destroy\b"
    r"|\bkubectl delete (?:ns|namespace|pvc?)\b|\bmkfs\b|\baws s3 rb\b",
    "a migration": r"\b(?:run|apply)(?: \w+){0,3} (?:schema|database|production) migration"
    r"|\bmigrate the (?:production )?schema",
    "publishing a package": r"\b(?:npm|cargo|poetry|uv) publish\b(?! --dry-run)|\btwine upload\b"
    r"|\bpublish(?: \w+){0,3} (?:package|crate|release)\b",
}
"""Acts that cannot be undone, by the name that a person is shown. Approving a plan approves the acts that it names."""

PATTERNS: dict[Concern, tuple[str, ...]] = {
    Concern.IRREVERSIBLE: tuple(HAZARDS.values()),
    Concern.DATA_MODEL: (_CHANGE + r"(?:data model|(?:database|db) schema)\b", r"\balter table\b"),
    Concern.ARCHITECTURE: (_CHANGE + r"architecture\b", r"\bre-?architect"),
    Concern.GOVERNANCE: (_CHANGE + r"(?:governance|codeowners|branch protection|approval (?:rules?|policy))\b",),
    Concern.MEMORY: (_CHANGE + r"(?:memory semantics|agent memory|shared memory store)\b",),
    Concern.INSTALL_PATH: (_CHANGE + r"(?:installer|install(?:ation)? (?:flow|script))\b",),
    Concern.BOOT_PATH: (_CHANGE + r"(?:boot ?loader|(?:boot|startup) (?:path|sequence))\b",),
}

_NEGATED = re.compile(r"\b(?:not|never|without|instead of|rather than|avoid\w*|don't|won't)\b[^.,;]{0,30}$")


def concerns(text: str) -> tuple[Concern, ...]:
    """What a planned attempt, or a command, would touch."""
    text = _plain(text)
    return tuple(concern for concern, patterns in PATTERNS.items() if any(_does(each, text) for each in patterns))


def hazards(text: str) -> tuple[str, ...]:
    """The irreversible acts in a planned attempt or a command."""
    text = _plain(text)
    return tuple(name for name, pattern in HAZARDS.items() if _does(pattern, text))


def _plain(text: str) -> str:
    return " ".join(text[:20_000].casefold().split())


def _does(pattern: str, text: str) -> bool:
    """What the text says it will not do does not count."""
    starts = (match.start() for match in re.finditer(pattern, text))
    return any(not _NEGATED.search(text[max(0, start - 45) : start]) for start in starts)
