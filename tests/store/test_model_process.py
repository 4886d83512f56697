"""On a person's machine the background processes keep the embedding model apart, and only while it is needed."""

import numpy as np
import psutil
import pytest

from tests.store.samples import closing, lesson, recalled
from tests.support.waiting import eventually
from wallbreak.local.daemon import MARK
from wallbreak.store import embedder

DISK = lesson("OSError: [Errno 28] No space left on device", "Clear the build cache")
REWORDED = "the disk is full, out of storage"


def running():
    found = psutil.Process().children()
    return [it for it in found if it.status() != psutil.STATUS_ZOMBIE and "model_runner" in " ".join(it.cmdline())]


@pytest.fixture
def store(open_any, model, monkeypatch):
    monkeypatch.setenv(MARK, "worker")
    monkeypatch.setattr(embedder, "_PATIENCE", 60)
    yield open_any("")
    for process in running():
        process.kill()
        process.wait()


async def test_the_model_is_loaded_for_a_lesson_let_go_afterwards_and_loaded_again(store, monkeypatch):
    monkeypatch.setattr(embedder, "_IDLE_SECONDS", 1)
    assert (store.warm(), recalled(store, REWORDED), running()) == ("", [], [])
    store.learn([DISK])
    store.warm()
    await eventually(lambda: not running())
    assert recalled(store, REWORDED) == [DISK.id]


def test_a_model_that_hangs_costs_only_recall_by_meaning_and_one_that_dies_nothing(store, monkeypatch):
    store.learn([DISK])
    store.warm()
    (process,) = running()
    process.suspend()
    monkeypatch.setattr(embedder, "_PATIENCE", 0.1)
    assert (recalled(store, DISK.problem), recalled(store, REWORDED)) == ([DISK.id], [])
    store.conclude(closing())
    process.kill()
    monkeypatch.setattr(embedder, "_PATIENCE", 60)
    assert recalled(store, REWORDED) == [DISK.id]
    assert (store.warm(), store.health().missing) == ("", ())


@pytest.mark.usefixtures("store")
def test_the_vectors_are_those_that_any_other_process_makes(model, monkeypatch):
    texts = [REWORDED, "café\nau lait"]
    apart = embedder.Embedder(model, download=False).embed(texts)
    monkeypatch.delenv(MARK)
    assert np.array_equal(apart, embedder.Embedder(model, download=False).embed(texts))
