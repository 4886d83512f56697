"""Runs a seeded mix of work through seeded faults, and checks it against an independent ledger."""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.chaos.run import run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--patience", type=float, default=400, help="seconds after which a wait counts as stuck")
    parser.add_argument("--break-deduplication", action="store_true", help="to see the checker fail")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="wallbreak-chaos-")).resolve()
    print(f"Seed {given.seed}. The ledger, logs and databases are in {folder}, and stay if it fails.", flush=True)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # So that it cleans up.
    options = {"seed": given.seed, "faults": given.faults, "patience": given.patience}
    if not asyncio.run(run(folder, forgetful=given.break_deduplication, **options)):
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
