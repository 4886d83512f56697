"""Fuzzes one target for longer than the tests do. An input that fails is saved in the folder.

guided: coverage-guided, with atheris (`uv pip install atheris`). It keeps its corpus in the folder.
pumped: repeats parts of the samples and of that corpus to 1 MB, and fails on a slow or large step.
odd:    puts each of a list of odd values in each place of the JSON samples.
"""

import argparse
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from itertools import chain, count, takewhile
from pathlib import Path

SLOW_SECONDS = 5
MEMORY_MB = 1024


def guided(name, seconds, folder):
    import atheris

    with atheris.instrument_imports(include=["wallbreak"]):
        from tests.fuzz.mutation import mutated
        from tests.fuzz.samples import SAMPLES
        from tests.fuzz.targets import TARGETS

    def mutate(data, most, seed):
        chance = random.Random(seed)
        return (mutated(data, SAMPLES[name], chance) if chance.random() < 0.6 else atheris.Mutate(data, most))[:most]

    for number, sample in enumerate(SAMPLES[name]):
        (folder / "corpus" / f"sample-{number}").write_bytes(sample)
    limits = [f"-max_total_time={seconds}", "-max_len=50000", "-timeout=20", f"-rss_limit_mb={MEMORY_MB}"]
    arguments = [sys.argv[0], str(folder / "corpus"), f"-artifact_prefix={folder}/", *limits]
    atheris.Setup(arguments, TARGETS[name], custom_mutator=mutate)
    atheris.Fuzz()


def pumped(name, seconds, folder):
    from tests.fuzz import mutation
    from tests.fuzz.samples import SAMPLES

    corpus = [path.read_bytes() for path in (folder / "corpus").iterdir()] or SAMPLES[name]
    samples = (random.choice(random.choice((SAMPLES[name], corpus))) for _ in count())
    sizes = (8_000, 30_000, 60_000, 1_000_000)
    _run(name, (mutation.pumped(sample, random, random.choice(sizes)) for sample in samples), seconds, folder)


def odd(name, seconds, folder):
    from tests.fuzz.mutation import with_each_odd_value
    from tests.fuzz.samples import SAMPLES

    _run(name, chain.from_iterable(map(with_each_odd_value, SAMPLES[name])), seconds, folder)


def _run(name, inputs, seconds, folder):
    from tests.fuzz.targets import TARGETS

    def too_slow(*_):
        raise SystemExit(f"over {SLOW_SECONDS} CPU s")  # Nothing in the product catches this one.

    signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_MB << 20,) * 2)
    runs, failed = 0, set()
    for data in takewhile(lambda _: time.process_time() < seconds, inputs):
        runs += 1
        signal.setitimer(signal.ITIMER_PROF, SLOW_SECONDS)
        try:
            TARGETS[name](data)
        except (Exception, SystemExit) as error:
            frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename != __file__]
            if (place := f"{Path(frames[-1].filename).stem}-{frames[-1].lineno}") not in failed:
                failed.add(place)
                (folder / place).write_bytes(data)
                print(f"{folder / place}: {error!r:.200} in {' > '.join(it.name for it in frames[-5:])}", flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{name}: {runs} inputs, {len(failed)} failures")
    sys.exit(bool(failed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("way", choices=("guided", "pumped", "odd"))
    parser.add_argument("target", help="a function in tests/fuzz/targets.py")
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "wallbreak-fuzz"))
    given = parser.parse_args()
    (given.folder / given.target / "corpus").mkdir(parents=True, exist_ok=True)
    {"guided": guided, "pumped": pumped, "odd": odd}[given.way](
        given.target, given.seconds, given.folder / given.target
    )
