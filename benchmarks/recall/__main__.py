"""Measure recall's quality and speed. Exits 1 if a target is missed."""

import argparse
import os
import sys
from pathlib import Path

from benchmarks.recall import quality, queries, speed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.recall", description=__doc__)
    parser.add_argument(
        "--sizes", type=int, nargs="*", default=[10_000], help="100000 takes ten minutes; none measures only quality"
    )
    parser.add_argument("--store", default="", metavar="URL", help="an empty database for the speed runs, left filled")
    args = parser.parse_args()
    if not (data := os.environ.get("WALLBREAK_DATA")):
        print("Skipped: WALLBREAK_DATA does not name the folder of reference runs.")
        return 0
    found = queries.errors(Path(data))
    lessons, asked = queries.build(found)
    met = quality.measure(lessons, asked)
    if args.sizes:
        met &= speed.measure(found, asked, sorted(args.sizes), args.store)
    print("\nEvery target is met." if met else "\nA target is missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
