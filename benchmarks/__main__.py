"""Run every benchmark, or those named. Each gets its own process, so none inherits another's memory or caches."""

import argparse
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

FIRST = ("steps", "fleet", "endurance", "idle", "recovery")
"""The headline figures, which should not wait for the long benchmarks."""


def main() -> int:
    folder = Path(__file__).parent
    known = sorted(module.name for module in pkgutil.iter_modules([str(folder)]) if not module.name.startswith("_"))
    known.sort(key=lambda name: FIRST.index(name) if name in FIRST else len(FIRST))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no benchmark is named {', '.join(unknown)}. Choose from: {', '.join(known)}")
    failed, began = [], time.monotonic()
    for name in names:
        print(f"\n== {name}", flush=True)
        started = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=folder.parent).returncode:
            failed.append(name)
        now = time.monotonic()
        print(f"-- {name} took {now - started:.0f} s, and all so far {(now - began) / 60:.1f} minutes", flush=True)
    if failed:
        print(f"\nFailed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
