"""Recall by meaning, with the real model."""

import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tests.store.samples import closing, lesson, raw, recalled
from wallbreak.store import vectors

pytestmark = pytest.mark.usefixtures("model")

DISK = lesson("OSError: [Errno 28] No space left on device", "Clear the build cache")
CERTIFICATE = lesson("SSL: CERTIFICATE_VERIFY_FAILED", "Point REQUESTS_CA_BUNDLE at the proxy's authority")
REWORDED = "the disk is full, out of storage"


def test_a_paraphrase_is_recalled_once_warm_and_nonsense_never(store):
    store.learn([DISK, CERTIFICATE])
    assert recalled(store, REWORDED) == []
    assert "not embedded yet: 2" in store.health().missing[0]
    assert store.warm() == ""
    assert recalled(store, REWORDED) == [DISK.id]
    assert recalled(store, REWORDED, "another project") == recalled(store, "a recipe for pancakes \ud800") == []
    assert (store.health().meaning, store.health().missing) == (True, ())
    store.forget_lessons([DISK.id])
    assert recalled(store, REWORDED) == []


def test_a_warm_worker_embeds_its_own_lessons_at_once_and_those_of_others_soon(open_store):
    worker = open_store()
    worker.warm()
    worker.conclude(closing())
    assert (worker.health().lessons, worker.health().missing) == (1, ())
    open_store(embedding_model="none").learn([DISK])
    deadline = time.monotonic() + 60
    while recalled(worker, REWORDED) != [DISK.id]:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_index_finds_a_lesson_behind_nearer_ones_that_are_out_of_scope(open_store, url, monkeypatch):
    monkeypatch.setattr(vectors, "FEW", 1)
    store = open_store()
    store.learn([DISK, CERTIFICATE, *(lesson(REWORDED, f"{number}", "other") for number in range(60))])
    store.warm()
    assert recalled(store, REWORDED) == [DISK.id]
    if url.startswith("postgres"):
        with raw(url) as connection:
            assert connection.exec_driver_sql("SELECT 1 FROM pg_indexes WHERE indexdef ~ 'USING hnsw'").all()


def test_the_index_file_is_only_a_cache(open_any, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "FEW", 1)
    monkeypatch.setattr(vectors, "_SAVE_EVERY", 1)

    def warmed(name, *lessons):
        store = open_any(f"sqlite:///{tmp_path / name}")
        store.learn(lessons)
        store.warm()
        return store, next(tmp_path.glob(f"{name}.*.usearch"))

    filler = [lesson(f"SSL handshake {number}") for number in range(30)]
    _, file = warmed("a", DISK, CERTIFICATE)
    written = file.stat().st_ino
    assert recalled(warmed("a")[0], REWORDED) == [DISK.id]
    assert file.stat().st_ino == written
    _, foreign = warmed("b", *filler)
    for content in (b"junk", file.read_bytes()[:500], foreign.read_bytes()):
        file.write_bytes(content)
        assert recalled(warmed("a")[0], REWORDED) == [DISK.id]
        assert file.read_bytes() != content


def test_a_model_in_a_folder_can_take_over_from_another(open_store, model, tmp_path):
    shutil.copytree(Path(hf_hub_download(model, "config.json", local_files_only=True)).parent, tmp_path / "model")
    first, second = open_store(), open_store(embedding_model=str(tmp_path / "model"))
    first.learn([DISK])
    first.warm()
    assert second.warm(reembed=True) == ""
    assert (recalled(second, REWORDED), recalled(first, REWORDED)) == ([DISK.id], [])


def test_without_the_model_recall_still_works_and_health_says_why(open_any, tmp_path):
    for model, why in (("none", "turned off"), (str(tmp_path / "absent"), "absent")):
        store = open_any("", embedding_model=model)
        store.learn([DISK])
        assert why in store.warm()
        assert recalled(store, DISK.problem) == [DISK.id]
        assert not store.health().meaning
        assert why in store.health().missing[0]


def test_without_the_extras_the_store_works_and_names_what_to_install():
    script = """
import sys
sys.modules.update(dict.fromkeys(["fastembed", "usearch", "numpy", "huggingface_hub", "psycopg"]))
from tests.store.samples import *
from wallbreak.settings import Settings
from wallbreak.store import Store
store = Store(Settings())
store.conclude(closing())
print(len(recalled(store, ERROR)), store.health().missing, Store(Settings(store="postgres:///x")).health().problem)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[2])
    assert said.startswith("1 ")
    assert "wallbreak[embeddings]" in said
    assert "wallbreak[postgres]" in said


def test_a_host_that_loaded_usearch_first_is_told_so_and_does_not_crash(monkeypatch):
    monkeypatch.delenv("WALLBREAK_EMBEDDING_MODEL")
    script = "import usearch.index; from wallbreak import settings, store; print(store.Store(settings.load()).warm())"
    assert "Import onnxruntime first" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_a_postgres_user_who_may_not_add_pgvector_has_a_store_without_meaning(open_any, postgres):
    name = f"plain_{uuid.uuid4().hex}"
    postgres.execute(f"CREATE ROLE {name} LOGIN")
    store = open_any(postgres.database(name, owner=name))
    store.learn([DISK])
    assert "CREATE EXTENSION vector" in store.warm()
    assert recalled(store, DISK.problem) == [DISK.id]
