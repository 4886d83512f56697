"""Builds the lessons and the queries from real errors in the runs, by the labels in labels.toml."""

import gzip
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wallbreak.detect.steps.digests import of_step
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.lessons import Lesson, identified, one_line
from wallbreak.protocol.records import RecallQuery
from wallbreak.protocol.steps import Step

PROJECT = "bench"
PER_CAUSE = 4
NEAR_MISSES = 22


class Error(NamedTuple):
    run: str
    task: str
    digest: Digest


class Query(NamedTuple):
    kind: str
    held_out: bool
    asked: RecallQuery
    answer: str | None


def errors(data: Path) -> list[Error]:
    return list(_errors(data))


def _errors(data: Path) -> Iterator[Error]:
    detection = Detection()
    for file in sorted((data / "runs").glob("*.jsonl.gz")):
        with gzip.open(file, "rt") as lines:
            for run in map(json.loads, lines):
                for step in run["steps"]:
                    digest = of_step(Step(**step | {"result": step["result"] or ""}), detection, ())
                    if digest.failed:
                        yield Error(run["id"], run["task"], digest)


def build(found: list[Error]) -> tuple[list[Lesson], list[Query]]:
    """A cause's first occurrence is its lesson. Its occurrences in other runs, each wording once, are queries."""
    labels = tomllib.loads(Path(__file__).with_name("labels.toml").read_text(encoding="utf-8"))
    lessons, queries = [], []
    for number, cause in enumerate(labels["causes"]):
        if not (matches := _matching(cause["error"], found)):
            continue
        first, *others = matches
        lesson = lesson_of(first, assumption=cause["assumption"], fix=cause["fix"])
        lessons.append(lesson)
        wordings = {re.sub(r"\d+", "", each.digest.outcome): each for each in others if each.run != first.run}
        for error in list(wordings.values())[:PER_CAUSE]:
            kind = "same fingerprint" if error.digest.fingerprint == lesson.fingerprint else "other fingerprint"
            queries.append(Query(kind, bool(number % 2), _asked(error), lesson.id))
        queries += [Query("paraphrase", bool(number % 2), _typed(text), lesson.id) for text in cause["paraphrases"]]
    for number, pattern in enumerate(labels["unanswered"]):
        kind = "near miss" if number < NEAR_MISSES else "other error"
        queries += [Query(kind, bool(number % 2), _asked(error), None) for error in _matching(pattern, found)[:1]]
    for number, text in enumerate(labels["unrelated"]):
        queries.append(Query("unrelated", bool(number % 2), _typed(text), None))
    return lessons, queries


def lesson_of(error: Error, **parts: str) -> Lesson:
    digest = error.digest
    lesson = Lesson(
        id="",
        problem=digest.outcome,
        call=digest.summary,
        goal=one_line(error.task),
        fingerprint=digest.fingerprint,
        error_class=digest.error_class,
        project=PROJECT,
        origin=error.run,
    )
    return identified(lesson.but(**parts))


def _matching(pattern: str, found: list[Error]) -> list[Error]:
    search = re.compile(pattern).search
    matches = [error for error in found if search(error.digest.outcome)]
    if not matches:
        print(f"Left out, since the detectors give no error line that matches it: {pattern}")
    return matches


def _asked(error: Error) -> RecallQuery:
    digest = error.digest
    return _typed(digest.outcome).but(fingerprint=digest.fingerprint, error_class=digest.error_class)


def _typed(text: str) -> RecallQuery:
    return RecallQuery(text=text, project=PROJECT)
