"""Runs a seeded mix of work through seeded faults, and checks it against an independent ledger."""

import argparse
import asyncio
import math
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos import disk


def main():
    disk.go_private()
    from tests.chaos.protections import PROTECTIONS  # Slow, so only once.
    from tests.chaos.run import run

    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--minutes", type=float, default=math.inf, help="after which no more faults come")
    parser.add_argument("--patience", type=float, default=400, help="seconds after which a wait counts as stuck")
    parser.add_argument("--store", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--without", nargs="+", choices=PROTECTIONS, default=[], help="to see the checker fail")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="wallbreak-chaos-")).resolve()
    print(f"Seed {given.seed}. The ledger, logs and databases are in {folder}, and stay if it fails.", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # So that it cleans up.
    sound = asyncio.run(run(folder, **vars(given)))
    if sound or given.without:
        shutil.rmtree(folder)
    sys.exit(0 if sound else 1)


if __name__ == "__main__":
    main()
