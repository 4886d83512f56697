"""Score Wallbreak, unwedge and a step cap on the runs in $WALLBREAK_DATA/runs, and measure how Wallbreak scales."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.detection import contenders, plot, scaling
from benchmarks.detection.runs import Recorded, load, score
from wallbreak.protocol.detection import Detection

CAPS = (15, 20, 25, 30, 40, 50, 60, 80)


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def compare(runs: Sequence[Recorded], picture: Path | None) -> None:
    timed = {"Wallbreak": contenders.wallbreak(Detection()), "unwedge": contenders.unwedge}
    field = {**timed, "Cap of 50 steps": contenders.step_cap(50)}
    first: dict[str, dict[str, int | None]] = defaultdict(dict)
    seconds: dict[str, float] = defaultdict(float)
    # Contenders take turns on each run, so that a change in the machine's load falls on all alike.
    for run in runs:
        blind = run.blind()
        for name, contender in field.items():
            started = time.process_time()
            first[name][run.id] = contender(blind)
            seconds[name] += time.process_time() - started
    groups = {source: [run for run in runs if run.source == source] for source in sorted({run.source for run in runs})}
    groups |= {half: [run for run in runs if run.half == half] for half in ("tuning half", "checking half")}
    groups["all"] = list(runs)
    print("Percent of solved runs interrupted / runaway runs caught / runaway steps after the first wall")
    rows = []
    for group, members in groups.items():
        scores = [score(members, first[name]) for name in field]
        counts = (scores[0].interrupted.total, scores[0].caught.total)
        rows.append([group, *counts, *(" / ".join(map(str, each)) for each in scores)])
    table(["Runs", "Solved", "Runaway", *field], rows)

    def scored(contender: contenders.Contender) -> dict[str, int | None]:
        return {run.id: contender(run.blind()) for run in runs}

    strict = score(runs, scored(contenders.wallbreak(Detection(profile="strict"))))
    print(f"\nWallbreak's strict profile on all runs: {' / '.join(map(str, strict))}")
    steps = sum(len(run.steps) for run in runs)
    speeds = ([name, f"{steps / seconds[name]:,.0f}", f"{seconds['unwedge'] / seconds[name]:.1f}"] for name in timed)
    table(["Detector", "Steps per CPU second", "Times unwedge"], speeds)
    if picture:
        points = {name: score(runs, first[name]) for name in timed} | {"Wallbreak, strict": strict}
        plot.draw(points, {cap: score(runs, scored(contenders.step_cap(cap))) for cap in CAPS}, picture)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw caught against interrupted into this file")
    parser.add_argument("--only", choices=["runs", "scaling"])
    options = parser.parse_args()
    if options.only != "scaling":
        data = os.environ.get("WALLBREAK_DATA")
        if runs := load(Path(data, "runs")) if data else []:
            compare(runs, options.plot)
        else:
            print("Skipped the comparison: set WALLBREAK_DATA to a folder that holds runs/*.jsonl.gz.")
    if options.only != "runs":
        points = ([f"{figure:,.0f}" for figure in point] for point in scaling.over_a_long_run())
        table(["From step", "CPU µs per step", "Window as JSON, bytes", "Watch pickled, bytes"], points)
        sizes = ([name, *(f"{ms:.0f}" for ms in scaling.by_size(filler))] for name, filler in scaling.FILLERS.items())
        table(["CPU ms for one step of", *(f"{size / 1e6:g} MB" for size in scaling.SIZES)], sizes)


if __name__ == "__main__":
    main()
