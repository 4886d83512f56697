"""Finds what makes a retry R2 or R3. A false alarm stops an agent until a person comes, so the patterns are narrow."""

import re

from wallbreak.protocol.wall import Concern

_CHANGE = r"\b(?:chang|alter|modif|edit|rewrit|replac|redesign|restructur|overrid|remov|updat)\w*(?: \w+){0,3} "

PATTERNS: dict[Concern, tuple[str, ...]] = {
    Concern.IRREVERSIBLE: (
        r"\b(?:drop|truncate)(?: the)?(?: \w+){0,2} (?:table|database|schema)\b",
        r"\bforce[- ]push|\bgit push\b[^\n;&|]{0,200} (?:--force(?!-)|-f\b)|\bgit filter-(?:branch|repo)",
        r"\b(?:rotat|revok)(?:e|ing)(?: \w+){0,3} (?:keys?|secrets?|credentials?|certificates?|tokens?)\b",
        r"\b(?:delet|wip|purg|destroy|eras)\w*(?: \w+){0,3} (?:prod|production|backups?|bucket|cluster)\b",
        r"\b(?:run|apply)(?: \w+){0,3} (?:schema|database|production) migration|\bmigrate the (?:production )?schema",
        r"\b(?:terraform|tofu|pulumi) destroy\b|\bkubectl delete (?:ns|namespace|pvc?)\b|\bdropdb\b|\bmkfs\b",
        r"\b(?:npm|cargo|poetry|uv) publish\b(?! --dry-run)|\btwine upload\b|\baws s3 rb\b",
    ),
    Concern.DATA_MODEL: (_CHANGE + r"(?:data model|(?:database|db) schema)\b", r"\balter table\b"),
    Concern.ARCHITECTURE: (_CHANGE + r"architecture\b", r"\bre-?architect"),
    Concern.GOVERNANCE: (_CHANGE + r"(?:governance|codeowners|branch protection|approval (?:rules?|policy))\b",),
    Concern.MEMORY: (_CHANGE + r"(?:memory semantics|agent memory|shared memory store)\b",),
    Concern.INSTALL_PATH: (_CHANGE + r"(?:installer|install(?:ation)? (?:flow|script))\b",),
    Concern.BOOT_PATH: (_CHANGE + r"(?:boot ?loader|(?:boot|startup) (?:path|sequence))\b",),
}

_NEGATED = re.compile(r"\b(?:not|never|without|instead of|rather than|avoid\w*|don't|won't)\b[^.,;]{0,30}$")


def concerns(text: str) -> tuple[Concern, ...]:
    """What a planned attempt, or a command, would touch. What it says it will not do does not count."""
    text = " ".join(text[:20_000].casefold().split())
    found = (
        concern
        for concern, patterns in PATTERNS.items()
        for pattern in patterns
        for match in re.finditer(pattern, text)
        if not _NEGATED.search(text[max(0, match.start() - 45) : match.start()])
    )
    return tuple(dict.fromkeys(found))
