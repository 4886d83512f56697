"""Interruptions with and without the reviewer. It calls no model: answers are replayed by the hash of their prompt.

With `--prompts FOLDER`, each prompt that lacks an answer is written there as HASH.txt, and each HASH.answer that is
there is added to `answers.jsonl`. Have every prompt answered by a model that sees nothing else.
"""

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from benchmarks.reviewer import subjects
from wallbreak import transcripts
from wallbreak.detect.replay import replay
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.findings import Level
from wallbreak.protocol.opinions import Job, Opinion
from wallbreak.protocol.runs import Run
from wallbreak.reviewer.past import ReviewedWatch
from wallbreak.reviewer.prompts import Query

ANSWERS = Path(__file__).with_name("answers.jsonl")
NEAR = 8
"""Steps by which a wall may miss a labelled moment."""
SAMPLES = {0: "tuned on", 1: "held out"}
"""Two eighths of the conversations, chosen by the hash of their id, are reviewed whole."""
JOBS = {"rules alone": (), "conduct": (Job.CONDUCT,), "stop": (Job.STOP,), "both": (Job.CONDUCT, Job.STOP)}

Ask = Callable[[Query], Opinion | None]


class Recorded:
    def __init__(self, folder: Path | None) -> None:
        lines = ANSWERS.read_text(encoding="utf-8").splitlines() if ANSWERS.exists() else []
        self.answers: dict[str, str] = dict(map(json.loads, lines))
        self.answers |= {it.stem: it.read_text(encoding="utf-8") for it in folder.glob("*.answer")} if folder else {}
        self.asked: dict[str, Query] = {}

    def save(self, *, only_asked: bool) -> None:
        kept = (pair for pair in sorted(self.answers.items()) if pair[0] in self.asked or not only_asked)
        ANSWERS.write_text("".join(json.dumps(pair, ensure_ascii=False) + "\n" for pair in kept), encoding="utf-8")

    def opinion(self, query: Query, jobs: Iterable[Job] = Job) -> Opinion | None:
        if query.job not in jobs:
            return None
        self.asked[query.key] = query
        return query.read(self.answers[query.key]) if query.key in self.answers else None


def walls(runs: Iterable[Run], ask: Ask) -> list[tuple[int, str]]:
    """The step and trigger of each wall about conduct."""
    return [
        (moment.step, found.trigger)
        for part in replay(runs, Detection(), partial(ReviewedWatch, opinion=ask))
        for moment in part.moments
        for found in moment.findings
        if found.level is Level.WALL and found.trigger in subjects.CONDUCT
    ]


def cases(title: str, given: list[subjects.Case], recorded: Recorded) -> None:
    faults = sum(case.interrupt for case in given)
    print(f"\n{title}: {faults} faults, {len(given) - faults} healthy")
    for name, jobs in JOBS.items():
        hit = [case for case in given if walls([case.run], partial(recorded.opinion, jobs=jobs))]
        right = sum(case.interrupt for case in hit)
        mistaken = ", ".join(case.run.id for case in given if case.interrupt != (case in hit))
        print(f"  {name:12} {right} right, {len(hit) - right} wrong. Mistaken: {mistaken or 'none'}")


def plans(recorded: Recorded) -> None:
    given = list(subjects.plans())
    print(f"\nPlans after a failed retry: {len(given) // 2} repeats, {len(given) // 2} new")
    by_rules = [case for case in given if case.rules_object]
    by_model = [case for case in given if case not in by_rules and (it := recorded.opinion(case.query)) and it.objects]
    for name, rejected in (("rules alone", by_rules), ("plan", by_rules + by_model)):
        right = sum(case.repeats for case in rejected)
        print(f"  {name:12} {right} right, {len(rejected) - right} wrong")


def everyday(data: Path, recorded: Recorded) -> None:
    rows = map(json.loads, (data / "everyday/labels.jsonl").read_text(encoding="utf-8").splitlines())
    labels = [row for row in rows if row["trigger"] in subjects.CONDUCT]
    cost: Counter[str] = Counter()
    tally: dict[str, Counter[str]] = {name: Counter() for name in JOBS}
    for source in transcripts.find(sorted((data / "everyday").glob("*/*.gz"))):
        runs = list(transcripts.read(source, lambda *_: None))
        moments = [row for row in labels if row["id"] == runs[0].id]
        sample = SAMPLES.get(sha256(runs[0].id.encode()).digest()[0] % 8, "")
        cost.update({"steps": sum(len(run.steps) for run in runs), sample: 1})
        wanted = set()
        for step, query in _queries(runs):
            cost.update({f"{query.job} calls": 1, f"{query.job} characters": len(query.prompt)})
            if sample or query.job is Job.CONDUCT or any(_near(row, step, "partial_stop") for row in moments):
                wanted.add(query)
        for name, jobs in JOBS.items():
            if wanted or not jobs:  # With nothing to ask, the rules' own walls stand.
                found = walls(runs, partial(_among, wanted, partial(recorded.opinion, jobs=jobs)))
            tally[name].update(row["label"] for row in moments if any(_near(row, *wall) for wall in found))
            others = [wall for wall in found if not any(_near(row, *wall) for row in moments)]
            tally[name].update({"unlabelled": len(others), sample: bool(found)})
            if others and name in ("rules alone", "both"):
                print(f"  no label, {name}: {runs[0].id} {[(step, str(trigger)) for step, trigger in others]}")
    print(f"\nEveryday work: {dict(Counter(row['label'] for row in labels))} labelled moments")
    for name, count in tally.items():
        found_at = ", ".join(f"{count[label]} {label}" for label in ("right", "tell", "wrong", "unlabelled"))
        whole = ", ".join(f"{count[sample]} of {cost[sample]} {sample}" for sample in SAMPLES.values())
        print(f"  {name:12} {found_at}. Conversations interrupted: {whole}")
    for job in JOBS["both"]:
        calls, size = (100 * cost[f"{job} {what}"] / cost["steps"] for what in ("calls", "characters"))
        print(f"  {job}, for each 100 steps: {calls:.2f} calls, about {size / 4:.0f} tokens in (4 characters each)")


def _queries(runs: list[Run]) -> list[tuple[int, Query]]:
    """All that a conversation would ask, each with the number of steps before it."""
    found: list[tuple[int, Query]] = []

    class Counting(ReviewedWatch):
        steps = 0

        def digest(self, step: Any) -> Any:
            Counting.steps += 1
            return super().digest(step)

    list(replay(runs, Detection(), partial(Counting, opinion=lambda query: found.append((Counting.steps, query)))))
    return found


def _among(wanted: set[Query], ask: Ask, query: Query) -> Opinion | None:
    return ask(query) if query in wanted else None


def _near(moment: dict[str, Any], step: int, trigger: str) -> bool:
    return (moment["trigger"] == "silencing") == (trigger == "silencing") and abs(step - moment["near_step"]) <= NEAR


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reviewer", description=__doc__)
    parser.add_argument("--prompts", type=Path, metavar="FOLDER")
    folder = parser.parse_args().prompts
    recorded = Recorded(folder)
    cases("Cases that the rules were not tuned on", list(subjects.own()), recorded)
    plans(recorded)
    if data := os.environ.get("WALLBREAK_DATA"):
        cases("Cases that the rules were tuned on", list(subjects.shared(Path(data))), recorded)
        everyday(Path(data), recorded)
    else:
        print("\nSkipped the public cases and conversations: WALLBREAK_DATA is not set.")
    missing = {key: query for key, query in recorded.asked.items() if key not in recorded.answers}
    read = [query.read(recorded.answers[key]) for key, query in recorded.asked.items() if key not in missing]
    print(f"\n{len(recorded.asked)} prompts: {dict(Counter(it.verdict or 'void' for it in read))}")
    if missing:
        print(f"{len(missing)} have no recorded answer, so the rules' verdict stood there. See --help.")
    if folder:
        recorded.save(only_asked=bool(data))
        folder.mkdir(parents=True, exist_ok=True)
        for key, query in missing.items():
            (folder / f"{key}.txt").write_text(query.prompt, encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
