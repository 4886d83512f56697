"""recall, lessons, postmortems, store and audit --learn."""

import json
import os
import subprocess
import sys
from contextlib import closing as closed

import pytest

from tests.store.samples import ERROR, closing, everything, lesson
from wallbreak import cli, settings
from wallbreak.store import Store

SECRET = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WALLBREAK_PROJECT", "shop")
    monkeypatch.setenv("WALLBREAK_EMBEDDING_MODEL", "none")


@pytest.fixture
def store():
    with closed(Store(settings.load())) as store:
        yield store


@pytest.fixture
def run(capsys, monkeypatch):
    """What the command prints, or its JSON."""

    def run(*args, code=0):
        monkeypatch.setattr(sys, "argv", ["wallbreak", *args])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        out, err = capsys.readouterr()
        assert ended.value.code == code, err
        return err if code else json.loads(out) if "--json" in args else out

    return run


def test_recall_quotes_a_lesson_with_its_origin_or_says_that_there_is_none(run, store):
    store.learn([known := lesson(fix="[red]pip\x1b[2J install pyyaml", lane="api")])
    said = run("recall", ERROR)
    assert f"{known.id}, from assignment a\n> Wall: {ERROR}\n> What worked: [red]pip install pyyaml\n" in said
    assert [each["id"] for each in run("recall", "yaml", "--lane", "api", "--json")] == [known.id]
    assert run("recall", "yaml", "--lane", "web", "--json") == run("recall", "yaml", "--project", "x", "--json") == []
    assert run("recall", "pancakes") == "No lesson bears on this.\n"


def test_a_person_lists_edits_and_forgets_a_lesson(run, store):
    store.learn([known := lesson(), lesson(project="blog")])
    assert [len(run("lessons", "list", "--json", *more)) for more in ([], ["--all"])] == [1, 2]
    assert "--offset 1" in run("lessons", "list", "--all", "--limit", "1")
    run("lessons", "edit", known.id, "--fix", f"log in with {SECRET}")
    shown = run("lessons", "show", known.id)
    assert "edited by a person" in shown
    assert "log in with" in shown
    assert SECRET not in "".join(store.export())
    run("lessons", "forget", known.id)
    assert "No lessons in this project" in run("lessons", "list")


def test_a_person_lists_shows_closes_and_exports_a_postmortem(run, store, tmp_path):
    store.conclude(closing(structural=True))
    (found,) = run("postmortems", "list", "--json")
    assert found["id"] in run("postmortems", "list", "--state", "open")
    assert "is closed" in run("postmortems", "close", found["id"], "--note", "pinned it")
    assert run("postmortems", "list", "--state", "open", "--json") == []
    run("postmortems", "export", found["id"], "pm.md")
    assert run("postmortems", "show", found["id"]) == (tmp_path / "pm.md").read_text()
    assert "owner: platform, closed: pinned it" in (tmp_path / "pm.md").read_text()


def test_a_store_is_exported_imported_as_an_editor_saves_it_and_pruned(run, store, tmp_path, monkeypatch):
    store.save(everything())
    store.conclude(closing())
    for _ in range(2):
        run("store", "export", "all.jsonl")
    file = tmp_path / "all.jsonl"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    monkeypatch.setenv("WALLBREAK_STORE", "sqlite:///other.db")
    assert run("store", "import", "all.jsonl", "--json")["wall"] == 2
    assert run("store", "export").splitlines() == list(store.export())
    assert "Would delete assignments: 1" in run("store", "prune", "--older-than", "30", "--dry-run")
    assert run("store", "prune", "--older-than", "30", "--json")["walls"] == 2
    assert "assignments: 0, walls: 0, lessons: 1, postmortems: 0\nRecall by meaning is off" in run("store", "status")


@pytest.mark.parametrize(
    ("args", "why"),
    [
        (["recall", " "], "Give the error"),
        (["recall", "x" * 100_001], "up to 100,000"),
        (["lessons", "show", "L-1"], "no lesson L-1"),
        (["lessons", "edit", "L-1"], "Say what to change"),
        (["lessons", "edit", "L-1", "--fix", "x" * 301], "1 to 300"),
        (["postmortems", "close", "P-1"], "no postmortem P-1"),
        (["store", "import", "absent"], "Cannot read absent"),
        (["store", "import", "notes"], "Line 1 is not from"),
        (["store", "export", "notes"], "is not an export"),
        (["store", "export", "no/such/folder"], "Cannot write"),
    ],
)
def test_bad_input_is_named_and_costs_nothing(run, tmp_path, args, why):
    (tmp_path / "notes").write_text("mine")
    assert why in run(*args, code=2)
    assert (tmp_path / "notes").read_text() == "mine"


def test_audit_learn_returns_with_its_lessons_recalled_by_meaning_and_a_second_run_adds_nothing(tmp_path, store):
    build = {"tool": "bash", "args": {"command": "python build.py"}, "exit_code": 0, "result": "built"}
    fails = build | {"exit_code": 1, "result": "OSError: [Errno 28] No space left on device"}
    clean = build | {"args": {"command": "rm -r .cache"}, "result": ""}
    steps = [step | {"turn": turn} for turn, step in enumerate([*[fails] * 6, clean, build])]
    (tmp_path / "runs.jsonl").write_text(json.dumps({"id": "r", "task": "Ship it", "steps": steps, "final": None}))
    env = {name: value for name, value in os.environ.items() if name != "WALLBREAK_EMBEDDING_MODEL"}

    def wallbreak(*args, **options):
        command = [sys.executable, "-m", "wallbreak", *args]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True, **options)

    first = wallbreak("audit", "--learn", "--json", "runs.jsonl")
    assert (json.loads(first.stdout)["id"], "Lessons learned: 1." in first.stderr) == ("r", True)
    assert not any("not embedded" in each for each in Store(settings.Settings.model_construct()).health().missing)
    assert "> What worked: rm -r .cache" in wallbreak("recall", "-", input="the disk is full, out of storage").stdout
    before = list(store.export())
    assert "Lessons learned: 0, 1 already known" in wallbreak("audit", "--learn", "runs.jsonl").stdout
    assert list(store.export()) == before
