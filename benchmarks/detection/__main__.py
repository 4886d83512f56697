"""Score Wallbreak, unwedge and a step cap on the runs in $WALLBREAK_DATA/runs, and measure how Wallbreak scales."""

import argparse
import gc
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.detection import contenders, plot, scaling
from benchmarks.detection.contenders import Contender
from benchmarks.detection.runs import FirstWalls, Recorded, load, score
from wallbreak.protocol.detection import Detection

CAPS = (15, 20, 25, 30, 40, 50, 60, 80)
TURNS = 8


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def first_walls(runs: Sequence[Recorded], contender: Contender) -> FirstWalls:
    return {run.id: contender(run.blind()) for run in runs}


def race(runs: Sequence[Recorded], field: Sequence[Contender]) -> list[tuple[FirstWalls, float]]:
    """For each contender, each run's first wall and the steps judged in a CPU second.

    They take turns, so that all meet the same load. A turn is long enough to overrun every cache of the detectors.
    """
    walls: list[dict[str, int | None]] = [{} for _ in field]
    seconds = [0.0 for _ in field]
    for turn in range(TURNS):
        share = runs[len(runs) * turn // TURNS : len(runs) * (turn + 1) // TURNS]
        for number, contender in enumerate(field):
            started = time.process_time()
            walls[number] |= first_walls(share, contender)
            seconds[number] += time.process_time() - started
    steps = sum(len(run.steps) for run in runs)
    return [(first, steps / spent) for first, spent in zip(walls, seconds, strict=True)]


def compare(runs: Sequence[Recorded], folder: Path, picture: Path | None) -> None:
    gc.freeze()  # Or every collection would walk the loaded runs, at the contenders' expense.
    (live, live_speed), (audit, audit_speed), (unwedge, their_speed) = race(
        runs, (contenders.live, contenders.audit(Detection()), contenders.unwedge)
    )
    if live != audit:
        raise SystemExit("The live detector and the audit disagree.")
    caps = {cap: first_walls(runs, contenders.step_cap(cap)) for cap in CAPS}
    field = {"Wallbreak": audit, "unwedge": unwedge, "Cap of 50 steps": caps[50]}

    groups = {source: [run for run in runs if run.source == source] for source in sorted({run.source for run in runs})}
    rows = []
    for group, members in {**groups, "all": runs}.items():
        scores = [score(members, first) for first in field.values()]
        rows.append([group, scores[0].interrupted.total, scores[0].caught.total, *scores])
    print("Percent of solved runs interrupted / runaway runs caught / runaway steps after the first wall")
    table(["Runs", "Solved", "Runaway", *field], rows)
    strict = score(runs, first_walls(runs, contenders.audit(Detection(profile="strict"))))
    print(f"\nWallbreak's strict profile on all runs: {strict}")

    steps = sum(len(run.steps) for run in runs)
    seconds = {"Wallbreak, live": [steps / live_speed], "Wallbreak, audit": [steps / audit_speed]}
    if hasattr(os, "sched_setaffinity"):
        seconds["Wallbreak, whole command, one core"] = contenders.command_seconds(folder, one_core=True)
    seconds[f"Wallbreak, whole command, {os.cpu_count()} cores"] = contenders.command_seconds(folder, one_core=False)
    seconds["unwedge"] = [steps / their_speed]
    table(
        ["Detector", "Steps per CPU second", "Times unwedge", "Steps per second of wall time", "Times unwedge"],
        (
            [name, *(cell for it in spent for cell in (f"{steps / it:,.0f}", f"{steps / it / their_speed:.1f}"))]
            for name, spent in seconds.items()
        ),
    )
    if picture:
        points = {"Wallbreak": score(runs, audit), "Wallbreak, strict": strict, "unwedge": score(runs, unwedge)}
        plot.draw(points, {cap: score(runs, first) for cap, first in caps.items()}, picture)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw caught against interrupted into this file")
    parser.add_argument("--only", choices=["runs", "scaling"])
    options = parser.parse_args()
    if options.only != "scaling":
        data = os.environ.get("WALLBREAK_DATA")
        if data and (runs := load(folder := Path(data, "runs"))):
            compare(runs, folder, options.plot)
        else:
            print("Skipped the comparison: set WALLBREAK_DATA to a folder that holds runs/*.jsonl.gz.")
    if options.only != "runs":
        points = ([f"{figure:,.0f}" for figure in point] for point in scaling.over_a_long_run())
        table(["From step", "CPU µs per step", "Window as JSON, bytes", "Watch pickled, bytes"], points)
        sizes = ([name, *(f"{ms:.0f}" for ms in scaling.by_size(filler))] for name, filler in scaling.FILLERS.items())
        table(["CPU ms for one step of", *(f"{size / 1e6:g} MB" for size in scaling.SIZES)], sizes)


if __name__ == "__main__":
    main()
