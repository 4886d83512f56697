"""Is the right lesson in the top three, and does a query without an answer get none?"""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.recall.queries import Query
from wallbreak.protocol.lessons import Lesson
from wallbreak.settings import Settings
from wallbreak.store import Store

ANSWERED = ("same fingerprint", "other fingerprint", "paraphrase")
UNANSWERED = ("near miss", "other error", "unrelated")


def measure(lessons: list[Lesson], queries: list[Query]) -> bool:
    """Print the table, and say whether the targets are met on the held-out half."""
    bare = [lesson.but(assumption="", fix="") for lesson in lessons]
    hits = {
        "full text": _hits(lessons, queries, fingerprint=False, meaning=False),
        "+ fingerprint": _hits(lessons, queries, fingerprint=True, meaning=False),
        "fused": _hits(lessons, queries, fingerprint=True, meaning=True),
        "fused, no prose": _hits(bare, queries, fingerprint=True, meaning=True),
    }

    def row(label: str, kinds: Sequence[str], halves: Sequence[bool] = (False, True)) -> list[float]:
        chosen = [at for at, query in enumerate(queries) if query.kind in kinds and query.held_out in halves]
        shares = [sum(column[at] for at in chosen) / len(chosen) for column in hits.values()]
        print(f"{label:<42}{len(chosen):>8}", *(f"{share:>16.1%}" for share in shares), sep="")
        return shares

    print(f"{f'{len(lessons)} lessons':<42}{'queries':>8}", *(f"{name:>16}" for name in hits), sep="")
    held_out = []
    for title, kinds in (("Right lesson in the top three", ANSWERED), ("No answer, yet a lesson came", UNANSWERED)):
        row(title, kinds)
        held_out.append(row("  held-out half", kinds, [True]))
        for kind in kinds:
            row(f"  {kind}", [kind])
    (full_text, _, fused, _), (_, _, wrong, _) = held_out
    return fused >= 0.85 and fused > full_text and wrong <= 0.10


def _hits(lessons: list[Lesson], queries: list[Query], *, fingerprint: bool, meaning: bool) -> list[bool]:
    with tempfile.TemporaryDirectory() as home, closing(Store(settings(Path(home)))) as store:
        store.learn(lessons)
        if meaning and (missing := store.warm()):
            raise SystemExit(f"This benchmark needs recall by meaning, but {missing}")
        found = [store.recall(query.asked if fingerprint else query.asked.but(fingerprint="")) for query in queries]
    return [
        any(query.answer in (None, lesson.id) for lesson in each) for query, each in zip(queries, found, strict=True)
    ]


def settings(home: Path, store: str = "") -> Settings:
    """The defaults, whatever the environment says."""
    return Settings.model_construct(home=home, store=store)
