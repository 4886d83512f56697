"""The store, and the other files that a release leaves under the home and in projects."""

import hashlib
import json
import shlex
from collections import defaultdict
from contextlib import closing
from itertools import pairwise

import pytest

from tests.upgrades.release import RELEASES, ROOT, differences
from wallbreak import Settings
from wallbreak.coding.dialects.clients import CLIENTS, assignment_id
from wallbreak.coding.setup import entries, last_events
from wallbreak.coding.setup.settings_file import SettingsFile
from wallbreak.edge import connection
from wallbreak.local.dev_server import LocalServer
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.records import RecallQuery
from wallbreak.snapshots import undoing
from wallbreak.store import Store

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=str)
ALL = 10_000


def by_kind(lines):
    records = defaultdict(list)
    for line in lines:
        ((kind, record),) = json.loads(line).items()
        records[kind].append(record)
    del records["wallbreak_export"], records["end"]
    return dict(records)


@pytest.fixture
def recorded(release):
    return by_kind(release.text("export.jsonl").splitlines())


@pytest.fixture
def home(release, tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "wallbreak.db").write_bytes(release.bytes("wallbreak.db"))
    return home


@pytest.fixture
def store(home):
    with closing(Store(Settings(home=home, embedding_model="none"))) as store:
        yield store


def test_the_store_gives_back_every_record(store, recorded):
    ids = [summary["id"] for summary in recorded["assignment"]]
    read = {
        "assignment": store.assignments(limit=ALL),
        "saved": filter(None, map(store.saved, ids)),
        "wall": [wall for id in ids for wall in store.walls(id)],
        "question": [question for id in ids for question in store.questions(id)],
        "entry": [entry for id in ids for entry in store.journal(id, ALL)],
        "break": [it for id in ids for it in store.breaks(id)],
        "lesson": store.lessons(limit=ALL),
        "postmortem": store.postmortems(limit=ALL),
    }
    for kind, records in read.items():
        old, new = {each.get("id") or each["signal"]["break_id"]: each for each in recorded[kind]}, {}
        new.update((record.id, record.model_dump(mode="json")) for record in records)
        assert list(differences(old, new, at=kind)) == []
    assert list(differences(recorded, by_kind(store.export()))) == []
    assert {each.id for each in store.inbox(ALL)} == {q["id"] for q in recorded["question"] if q["closed_at"] is None}


def test_each_ended_assignment_has_its_whole_state(store, recorded):
    for saved in recorded["saved"]:
        state = AssignmentState.model_validate(store.saved(saved["id"]).state)
        assert list(differences(saved["state"], state.model_dump(mode="json"), at=state.id)) == []


def test_lessons_are_found_by_fingerprint_and_by_words(store, recorded):
    (lesson,) = [each for each in recorded["lesson"] if each["fingerprint"] == "locked"]
    for query in (RecallQuery(text="?", fingerprint="locked"), RecallQuery(text=lesson["problem"])):
        assert [each.id for each in store.recall(query.but(project=lesson["project"]))][:1] == [lesson["id"]]


def test_the_export_imports_whole(release, recorded, tmp_path):
    with closing(Store(Settings(home=tmp_path, embedding_model="none"))) as store:
        store.merge(release.text("export.jsonl").splitlines())
        assert list(differences(recorded, by_kind(store.export()))) == []


def test_the_vectors_and_their_index_are_used_as_they_are(release, recorded, home, tmp_path):
    pytest.importorskip("fastembed", reason="needs the embeddings extra")
    from tests.upgrades import vectors
    from wallbreak.store.database import Database
    from wallbreak.store.meaning import Meaning, views
    from wallbreak.store.tables import lessons

    release.unpack(tmp_path, "home/wallbreak.db.")
    (index,) = home.glob("*.usearch")
    written, database = index.stat().st_ino, Database(Settings(home=home))
    with vectors.indexed(), closing(database), closing(Meaning(database, vectors.MODEL)) as meaning:
        assert meaning.warm() == ""
        with closing(Store(Settings(home=home))) as store, database.read() as reading:
            for lesson in store.lessons():
                cosines = meaning.compare(reading, views(lesson)[0], lessons.c.id == lesson.id, ())
                assert max(cosines.values()) > 0.99
    assert index.stat().st_ino == written, "the index was made again"


def _undo(store, id, home, root):
    (entry,) = AssignmentState.model_validate(store.saved(id).state).undo
    args = json.loads(json.dumps(entry.undo.args).replace(ROOT, str(root)))
    # The recording's files have lost their times.
    assert undoing.invert(home, entry.but(undo=entry.undo.but(args=args), at=0)).fate == "undone"


def test_a_file_is_put_back_from_its_backup(release, store, home, tmp_path):
    release.unpack(tmp_path, "home/backups", "notes")
    (file := tmp_path / "notes/plan.txt").chmod(0o644)
    assert file.read_text() == "Round half to even.\n"
    _undo(store, "python", home, tmp_path)
    assert file.read_text() == "Round half up.\n"


def test_an_attempt_is_undone_from_its_snapshots(release, store, home, tmp_path):
    release.unpack(tmp_path, "home/trees", "site")
    site, (snapshots,) = (tmp_path / "site").resolve(), (home / "trees").iterdir()
    # Their folder is named after the project's, which has moved.
    snapshots.rename(snapshots.with_name(hashlib.sha256(bytes(site)).hexdigest()[:24]))
    _undo(store, "launched", home, tmp_path)
    assert {file.name: file.read_text() for file in site.iterdir()} == {"rule.txt": "Round half up.\n"}


def test_installed_entries_are_renewed_in_place_and_can_be_removed(release, tmp_path):
    release.unpack(tmp_path, "coding")
    projects = list((tmp_path / "coding").iterdir())
    assert len(projects) >= 5
    for project in projects:
        client = CLIENTS[project.name]
        file = client.places(project).hooks
        old = entries.hooks_in(SettingsFile(file).content)
        assert {hooked.event for hooked in old} <= client.moments.keys(), "an installed hook is no longer understood"
        words = (pair for hooked in old for pair in pairwise(shlex.split(hooked.handler["command"])))
        assert {after for word, after in words if word.endswith("wallbreak-hook")} == {client.name}

        (renewed,) = [each for each in entries.installing(client, project) if each.path == file]
        assert [hooked[:3] for hooked in entries.hooks_in(renewed.content)][: len(old)] == [each[:3] for each in old]
        for changed in entries.uninstalling(client, project):
            changed.save()
        assert [path for path in project.rglob("*") if path.is_file() and entries.mentions_us(path)] == []


def test_the_gateways_and_the_servers_records_are_read(release, tmp_path):
    release.unpack(tmp_path, "home/hooks", "home/temporal")
    seen = json.loads((tmp_path / "home/hooks/codex.json").read_text())
    assert list(differences(seen, last_events.read(tmp_path / "home", "codex").model_dump(mode="json"))) == []
    port = json.loads((tmp_path / "home/temporal/server.json").read_text())["port"]
    assert LocalServer(tmp_path / "home").address() == f"127.0.0.1:{port}"


def test_names_that_lead_to_old_data_are_made_as_before(release, monkeypatch):
    (spool,) = {name.split("/")[2] for name in release.files() if name.startswith("home/spool/")}
    assert connection.Connection(Settings()).key == spool
    # An undo entry names the queue of the machine and the home that have its backup.
    monkeypatch.setattr(connection.socket, "gethostname", lambda: "host")
    assert connection.local_queue(Settings(home=ROOT)) == "wallbreak-2c6f2e1259bc"
    # A coding agent's session finds its assignment by these.
    assert [assignment_id("codex", session) for session in ("a1", "a 1")] == ["codex-a1", "codex-0a4e7346da9953d7"]
