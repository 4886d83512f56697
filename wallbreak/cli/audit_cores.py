"""Judges an audit's files on every core, and gives the results in the order that one core would."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from wallbreak import transcripts
from wallbreak.detect.replay import Replayed, replay
from wallbreak.protocol.detection import Detection
from wallbreak.transcripts import ReadProblem, TranscriptFile
from wallbreak.transcripts.sources import STDIN

Report = Callable[[ReadProblem], None]
Judge = Callable[[TranscriptFile, Report], Iterator[Replayed]]

BYTES_FOR_A_CORE = 500_000
"""With less to read, a process spends more time on compiling the detectors' patterns than it saves."""
_MOST = 32


@contextmanager
def on_all_cores(
    sources: Sequence[TranscriptFile], detection: Detection, here: Judge, *, digests: bool
) -> Iterator[Judge]:
    """Gives what `here` gives, but without the raw steps, and without the steps' digests unless they are asked for.

    `here` takes the pipes, and any file whose process fails or finds no room for its results.
    """
    sizes = {source: size for source in sources if (size := _size(source))}
    processes = min(_cores(), len(sizes), sum(sizes.values()) // BYTES_FOR_A_CORE, _MOST)
    waiting: dict[TranscriptFile, Future[Path]] = {}

    def judge(source: TranscriptFile, report: Report) -> Iterator[Replayed]:
        with suppress(KeyError, OSError, BrokenExecutor):
            return _read_back(waiting.pop(source).result(), report)
        return here(source, report)

    with ExitStack() as stack:
        if processes > 1:
            with suppress(OSError, NotImplementedError, BrokenExecutor):
                folder = Path(stack.enter_context(TemporaryDirectory(prefix="wallbreak-audit-")))
                pool = stack.enter_context(ProcessPoolExecutor(processes, initializer=_follow_parent))
                stack.callback(_end_children)
                for number, source in enumerate(sizes):
                    waiting[source] = pool.submit(_judge, source, detection, folder / str(number), digests)
        yield judge


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _size(source: TranscriptFile) -> int:
    """Nothing for standard input, a pipe, or what cannot be opened."""
    with suppress(OSError):
        if not str(source.path).startswith(("/dev/", "/proc/")) and source.path != STDIN:
            return sum(file.stat().st_size for file in source.files if file.is_file())
    return 0


def _judge(source: TranscriptFile, detection: Detection, path: Path, digests: bool) -> Path:
    """Results wait in a file, so that no process has to wait for its turn or hold them in memory."""
    with path.open("wb") as file:
        for run, moments, *spent in replay(
            transcripts.read(source, lambda problem: pickle.dump(problem, file)), detection
        ):
            kept = moments if digests else tuple(it._replace(digest=None, message=None) for it in moments)
            pickle.dump(Replayed(run.but(steps=(), usage=()), kept, *spent), file)
    return path


def _read_back(path: Path, report: Report) -> Iterator[Replayed]:
    with path.open("rb") as file:
        while file.peek():
            if isinstance(item := pickle.load(file), ReadProblem):
                report(item)
            else:
                yield item
    path.unlink()


def _follow_parent() -> None:
    """Ctrl-C is for the parent. If that is killed outright, nobody would end this process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def _end_children() -> None:
    """A pool would first finish its work, though nobody reads on."""
    for child in multiprocessing.active_children():
        child.kill()
