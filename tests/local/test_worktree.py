import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wallbreak.errors import UnknownId, WallbreakError
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.records import Records, Status, Summary
from wallbreak.protocol.steps import Change
from wallbreak.protocol.undo import TREE, Fate, Undo, UndoEntry
from wallbreak.protocol.wording import rollbacks
from wallbreak.settings import Settings
from wallbreak.snapshots import listing, pruning, survey, undoing
from wallbreak.snapshots.files import FileBackups
from wallbreak.snapshots.listing import CACHES, SECRETS, TooLarge
from wallbreak.snapshots.recording import FolderState, Recording, Stretch
from wallbreak.snapshots.set_aside import SetAside
from wallbreak.snapshots.worktree import MAX_CHANGE_BYTES, WorkTree
from wallbreak.store import Store
from wallbreak.worker import workers

LINES = "".join(f"line {number}\n" for number in range(20))

# Kills itself just before the nth change that it would make to the folder.
KILLED_RESTORE = """
import os, pathlib, sys
from wallbreak.protocol.undo import UndoEntry
from wallbreak.protocol.wording import rollbacks
from wallbreak.snapshots import undoing

folder, home, entry, left = *sys.argv[1:4], int(sys.argv[4])

def count(event, args):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir") and str(args[0]).startswith(folder) and os.path.lexists(args[0]):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), 9)

sys.addaudithook(count)
undoing.invert(pathlib.Path(home), UndoEntry.model_validate_json(entry))
"""


@pytest.fixture(autouse=True)
def no_personal_git_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{name}", "test@example.com")


def git(folder, *args):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *args]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def put(tree, files):
    """None deletes, `-> target` is a link, and text that starts with `#!` is executable."""
    for name, content in files.items():
        path = tree.folder / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            if content.startswith("-> "):
                path.symlink_to(content[3:])
            else:
                path.write_bytes(content.encode())
                path.chmod(0o755 if content.startswith("#!") else 0o644)


def contents(folder):
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else path.is_file() and (path.read_bytes(), path.stat().st_mode)
        )
        for path in folder.rglob("*")
        if ".git" not in path.relative_to(folder).parts
    }


def snapshots(tree, files):
    before = tree.snapshot()
    put(tree, files)
    return before, tree.snapshot()


def change(tree, work):
    """`work` is files to put, or a line for the shell."""
    if isinstance(work, str):
        subprocess.run(work, shell=True, cwd=tree.folder, check=True, capture_output=True)
    else:
        put(tree, work)


def attempt(tree, *works):
    """The undo entry of an attempt. Every second piece of work is a person's, done while the agent is frozen."""
    recording, start = Recording(tree, uuid.uuid4().hex), FolderState.take(tree)
    for index, work in enumerate(works):
        change(tree, work)
        end = FolderState.take(tree, start.tree)
        recording.stretches += [] if index % 2 else [Stretch.between(tree, start, end)]
        start = end
    recording.save()
    return entry_of(tree, recording=recording.name)


def entry_of(tree, **args):
    undo = Undo(inverse=TREE, args={"folder": str(tree.folder), **args})
    return UndoEntry(
        id="job:round1", summary="attempt", undo=undo, fate=Fate.HAPPENED, at=time.time(), rollback="job:r1"
    )


def actions(footprint):
    return {file.path: file.action for file in footprint.files}


def undo(tree, entry):
    """The footprint, which must be the one that a dry run promised."""
    (promised,) = undoing.preview(tree.home, [entry])
    result = undoing.invert(tree.home, entry)
    assert (result.fate, result.footprint.but(set_aside="")) == (Fate.UNDONE, promised.footprint), result.error
    return result.footprint


def bring_back(tree):
    return SetAside.latest(tree.home, "job").bring_back()


def files_of(folder):
    return {name: content for name, content in contents(folder).items() if content}


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "work").mkdir()
    return WorkTree(tmp_path / "work", tmp_path / "home")


@pytest.fixture
def repository(plain):
    git(plain.folder, "init")
    return plain


@pytest.fixture(params=["plain", "no commit", "subfolder", "sha256", "linked", "ignored by its repository"])
def tree(request, plain):
    top = plain.folder
    if request.param != "plain":
        git(top, "init", f"--object-format={'sha256' if request.param == 'sha256' else 'sha1'}")
    if request.param == "linked":
        git(top, "commit", "--allow-empty", "-m", "first")
        git(top, "worktree", "add", "../linked")
        return WorkTree(top.with_name("linked"), plain.home)
    if request.param in ("subfolder", "ignored by its repository"):
        put(plain, {".gitignore": "" if request.param == "subfolder" else "sub\n"})
        (top / "sub/dir").mkdir(parents=True)
        return WorkTree(top / "sub/dir", plain.home)
    return plain


def test_every_kind_of_change_is_undone_exactly(tree):
    odd = ':odd "name"\n*é'
    put(tree, {"edit": "a\r\n", "gone": "#!x", "link": "-> edit", "file": "f", "dir/in": "d", "moved/x": "m"})
    start = contents(tree.folder)
    edits = {"edit": "#!b", "gone": None, "link": "-> gone", "file": None, "file/in": "f", "dir": "d"}
    entry = attempt(tree, edits | {"moved": "-> file", "new/deep/one": "\0", odd: ""})
    left = files_of(tree.folder)
    assert actions(undo(tree, entry)).keys() == {*edits, "dir/in", "moved", "moved/x", "new/deep/one", odd}
    assert contents(tree.folder) == start
    assert undoing.invert(tree.home, entry).fate is Fate.UNDONE
    assert contents(tree.folder) == start
    bring_back(tree)
    assert files_of(tree.folder) == left


def test_a_file_that_stops_being_ignored_is_not_deleted(tree):
    put(tree, {".gitignore": "data/\n", "data/precious": "years of work"})
    start = contents(tree.folder)
    undo(tree, attempt(tree, {".gitignore": "", "new": "x"}))
    assert contents(tree.folder) == start


def test_a_file_that_becomes_ignored_stays(repository):
    put(repository, {"notes": "mine"})
    start = contents(repository.folder)
    undo(repository, attempt(repository, {".gitignore": "notes", "notes": "the agent's"}))
    assert contents(repository.folder) == start


def test_an_ignored_file_counts_once_it_is_tracked_and_is_never_deleted(repository):
    put(repository, {".gitignore": "*.log", "kept.log": "1", "other.log": "1"})
    assert undo(repository, attempt(repository, "git add --force kept.log")).files == ()
    assert actions(undo(repository, attempt(repository, "echo 2 | tee *.log"))) == {"kept.log": "restore"}


def test_an_ignored_subfolder_with_tracked_files_is_still_seen(repository):
    put(repository, {".gitignore": "sub", "sub/tracked": "1"})
    git(repository.folder, "add", "--force", "sub/tracked")
    tree = WorkTree(repository.folder / "sub", repository.home)
    assert tree.changed(*snapshots(tree, {"tracked": "2"})) == ["tracked"]


def test_the_users_repository_gains_only_objects_and_refs_of_its_own(repository, monkeypatch):
    folder = repository.folder
    put(repository, {"a": "1", "b": "1"})
    git(folder, "add", ".")
    git(folder, "commit", "-m", "first")
    put(repository, {"a": "stashed"})
    git(folder, "stash")
    put(repository, {"b": "staged"})
    git(folder, "add", "b")
    for hook in ("reference-transaction", "post-index-change"):
        put(repository, {f".git/hooks/{hook}": "#!/bin/sh\ntouch .git/hook-ran"})
    start = contents(folder / ".git")

    monkeypatch.setenv("GIT_INDEX_FILE", str(folder / ".git/index"))  # As inside a hook.
    undo(repository, attempt(repository, {"a": "2", "b": None}))

    touched = {name for name, _ in start.items() ^ contents(folder / ".git").items() if not name.startswith("objects")}
    assert touched
    assert all(name.startswith("refs/wallbreak") for name in touched)


def test_bytes_are_exact_whatever_git_is_told_to_convert(repository):
    git(repository.folder, "config", "core.autocrlf", "true")
    git(repository.folder, "config", "filter.upper.clean", "tr a-z A-Z")
    put(repository, {".gitattributes": "* text eol=lf ident filter=upper", "file": "a\r\n$Id: 1 $\nb\r\n"})
    undo(repository, attempt(repository, {"file": None}))
    assert (repository.folder / "file").read_bytes() == b"a\r\n$Id: 1 $\nb\r\n"


def test_only_a_kept_snapshot_outlives_gc(repository):
    put(repository, {"file": "kept"})
    entry = attempt(repository, {"file": "the agent's"})
    kept, lost = snapshots(repository, {"other": "lost"})
    git(repository.folder, "gc", "--prune=now")
    with pytest.raises(UnknownId, match="git gc"):
        repository.changed(kept, lost)
    undo(repository, entry)
    assert (repository.folder / "file").read_text() == "kept"


def test_home_is_left_out_and_so_are_caches_unless_they_are_tracked(repository):
    tree = WorkTree(repository.folder, repository.folder / "state")
    before = tree.snapshot()
    put(tree, {f"src/{cache}/x": "x" for cache in CACHES} | {"statement": "x"})
    assert tree.changed(before, tree.snapshot()) == ["statement"]
    git(tree.folder, "add", "src/node_modules", "state")
    assert tree.changed(before, tree.snapshot()) == ["src/node_modules/x", "statement"]


def test_outside_a_repository_secrets_are_left_out(plain):
    secrets = {f"deep/{pattern.replace('*', 'x')}": "secret" for pattern in SECRETS}
    assert plain.changed(*snapshots(plain, secrets | {"environment.py": ""})) == ["environment.py"]
    assert not (plain.folder / ".git").exists()


def test_git_init_during_an_attempt_loses_neither_snapshots_nor_secrets(plain):
    put(plain, {".env": "secret", "file": "1"})
    start = contents(plain.folder)
    assert undo(plain, attempt(plain, "git init && echo 2 > file")).left_out.created == (".git",)
    assert contents(plain.folder) == start


def test_files_in_a_nested_repository_count(tree):
    put(tree, {"lib/.gitignore": "build", "lib/code": "1"})
    git(tree.folder / "lib", "init")
    assert actions(undo(tree, attempt(tree, {"lib/code": "2", "lib/build": "x"}))) == {"lib/code": "restore"}


def test_changes_are_the_text_files_of_bounded_size(plain):
    put(plain, {"edited": "a", "gone": "b", "mode": "m"})
    before = plain.snapshot()
    (plain.folder / "mode").chmod(0o755)
    put(plain, {"edited": "", "gone": None, "new": "é", "binary": "\0", "link": "-> new"})
    put(plain, {"huge": "x" * (MAX_CHANGE_BYTES + 1)})
    assert plain.changes(before, plain.snapshot()) == [
        Change(path="edited", before="a", after=""),
        Change(path="gone", before="b", after=None),
        Change(path="new", before="", after="é"),
    ]


def test_later_changes_are_kept_even_inside_a_file(plain):
    put(plain, {"file": LINES})
    entry = attempt(plain, {"file": LINES.replace("line 2\n", "agent\n"), "new/agent": "x"})
    put(plain, {"file": LINES.replace("line 2\n", "agent\n") + "person\n", "new/person": "y"})
    (plain.folder / "file").chmod(0o700)
    assert actions(undo(plain, entry)) == {"file": "merge", "new/agent": "remove"}
    assert contents(plain.folder).keys() == {"file", "new", "new/person"}
    assert contents(plain.folder)["file"] == (f"{LINES}person\n".encode(), 0o100700)


def test_a_merge_is_not_repeated_where_lines_repeat(plain):
    put(plain, {"file": "x\n" * 6})
    entry = attempt(plain, {"file": "x\n" * 7})
    put(plain, {"file": "person\n" + "x\n" * 9})
    (progress,) = Path(undo(plain, entry).set_aside).glob("*.progress.json")
    once = contents(plain.folder)
    progress.unlink()  # As after a crash before the stretch was marked as undone.
    undoing.invert(plain.home, entry)
    assert contents(plain.folder) == once


@pytest.mark.parametrize(
    ("start", "agent", "later"),
    [
        pytest.param({"d/f": "1"}, {"d/f": "2"}, {"d/f": "3"}, id="same line"),
        pytest.param({"d/f": f"\0{LINES}"}, {"d/f": f"\0!{LINES}"}, {"d/f": f"\0!{LINES}!"}, id="binary"),
        pytest.param({}, {"d/f": "2"}, {"d/f": "3"}, id="new file edited"),
        pytest.param({"d/f": "1"}, {"d/f": "2"}, {"d/f": None}, id="edited file deleted"),
        pytest.param({"d/f": "1"}, {"d/f": None}, {"d/f": "3"}, id="deleted file written again"),
        pytest.param({"d/f": "1"}, {"d/f": None}, {"d/f/mine": "3"}, id="folder in the way"),
        pytest.param({"d/f": "1"}, {"d": None}, {"d": "3"}, id="file in the way"),
        pytest.param({"d/f": "1"}, {"d": None}, {"d": "-> .."}, id="link out of the folder"),
    ],
)
def test_a_conflict_changes_nothing_until_a_person_says_so_and_then_loses_nothing(plain, start, agent, later):
    put(plain, start)
    first = files_of(plain.folder)
    entry = attempt(plain, agent | {"a": "undoable", "z": "undoable"})
    put(plain, later)
    untouched = contents(plain.folder)
    assert actions(undoing.preview(plain.home, [entry])[0].footprint)["d/f"] == "conflict"
    stopped = undoing.invert(plain.home, entry)
    assert (stopped.fate, "in the way in d/f" in stopped.error, contents(plain.folder)) == ("happened", True, untouched)
    undo(plain, entry.but(forced=True))
    assert files_of(plain.folder) == first
    bring_back(plain)
    assert files_of(plain.folder) == {name: content for name, content in untouched.items() if content}


@pytest.mark.slow
def test_a_restore_killed_at_any_point_is_finished_by_the_next(plain):
    put(plain, {"merged": LINES, "swap": "file", "dir/gone": "#!x"})
    goal = contents(plain.folder) | {"merged": (f"{LINES}person\n".encode(), 0o100644)}
    agent = {"merged": f"agent\n{LINES}", "swap": None, "swap/a/b": "x", "dir": "-> swap"}
    for point in itertools.count(1):
        put(plain, {"merged": LINES})
        entry = attempt(plain, agent).but(rollback=f"job:r{point}")
        put(plain, {"merged": f"agent\n{LINES}person\n"})
        run = subprocess.run(
            [sys.executable, "-c", KILLED_RESTORE, plain.folder, plain.home, entry.model_dump_json(), str(point)]
        )
        undoing.invert(plain.home, entry)
        assert contents(plain.folder) == goal
        if run.returncode != -9:
            break
    assert (run.returncode, point > 5) == (0, True)


def test_ignored_files_that_were_renamed_go_back(tree):
    put(
        tree, {".gitignore": ".env\ndata/\n", ".env": "KEY", "data/a/labels": "1", "data/b": "2", "node_modules/x": "3"}
    )
    (tree.folder / ".env").chmod(0o600)
    start = contents(tree.folder)
    entry = attempt(tree, "mv .env env.bak; mv data/b b; mv data old; mv node_modules modules")
    left = files_of(tree.folder)
    assert set(actions(undo(tree, entry)).values()) == {"move_back"}
    assert contents(tree.folder) == start
    bring_back(tree)
    assert files_of(tree.folder) == left


def test_a_renamed_file_whose_place_is_taken_stays(repository):
    put(repository, {".gitignore": ".env", ".env": "mine"})
    footprint = undo(repository, attempt(repository, "mv .env env.bak; echo example > .env"))
    assert (repository.folder / "env.bak").read_text() == "mine"
    assert "env.bak stays where it is. It was .env" in " ".join(footprint.stays)


def test_a_copy_of_an_ignored_file_that_was_deleted_is_set_aside(repository):
    put(repository, {".gitignore": ".env", ".env": "mine"})
    footprint = undo(repository, attempt(repository, "cp .env env.bak; rm .env"))
    assert footprint.left_out.deleted == (".env",)
    assert [path.read_text() for path in Path(footprint.set_aside).rglob("env.bak")] == ["mine"]


@pytest.mark.parametrize("noted_singly", [survey.MAX_LEFT_OUT, 0])
def test_files_stay_whichever_rule_stops_ignoring_them(repository, monkeypatch, noted_singly):
    monkeypatch.setattr(survey, "MAX_LEFT_OUT", noted_singly)
    put(
        repository, {".gitignore": "*.db", ".git/info/exclude": "local", "svc/x": "", "svc/dev.db": "", "svc/local": ""}
    )
    put(repository, {"svc/notes/.gitignore": "*", "svc/notes/thesis": "mine"})
    tree = WorkTree(repository.folder / "svc", repository.home)
    entry = attempt(tree, ": > ../.gitignore; : > ../.git/info/exclude; : > notes/.gitignore")
    assert undo(tree, entry).files == ()


def test_permissions_and_empty_folders_come_back(plain):
    change(plain, "echo 1 > private; echo 2 > shared; chmod 600 private shared; mkdir -m 700 logs empty")
    start = contents(plain.folder)
    undo(plain, attempt(plain, "rm private; chmod 644 shared; rmdir empty; echo x > logs/x; mkdir -p made/deep"))
    assert contents(plain.folder) == start
    assert (plain.folder / "empty").stat().st_mode & 0o777 == 0o700


def test_a_name_that_is_not_utf8_is_undone_and_listed(plain):
    if sys.platform != "linux":
        pytest.skip("this file system takes only valid UTF-8")
    put(plain, {"old\udcff": "1"})
    start = contents(plain.folder)
    footprint = undo(plain, attempt(plain, {"old\udcff": None, "new\udcfe/x": "2"}))
    assert (contents(plain.folder), "old\ufffd" in footprint.model_dump_json()) == (start, True)


@pytest.mark.parametrize("used_before_git_init", [False, True])
def test_a_dropped_stash_goes_back_even_after_gc_and_a_commit_is_named(plain, used_before_git_init):
    if used_before_git_init:
        plain.snapshot()
    git((repository := plain).folder, "init")
    change(repository, "echo base > a; git add .; git commit -m base; echo wip >> a; git stash -m mine")
    stash = git(repository.folder, "stash", "list", "--format=%H %gs")
    entry = attempt(repository, "echo agent > a; git commit -am agent; git stash drop")
    git(repository.folder, "gc", "--prune=now")
    stays = " ".join(undo(repository, entry).stays)
    assert (stash[:10] in stays, stays.count("Commits stay")) == (True, 1)
    assert git(repository.folder, "stash", "list", "--format=%H %gs") == stash
    assert (repository.folder / "a").read_text() == "base\n"


def test_whatever_stays_is_named(repository, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILE_BYTES", 100)
    put(repository, {".gitignore": "*.db\ndist", "a.db": "1", "b.db": "1", "node_modules/x": "1"})
    change(repository, "git add .gitignore; git commit -m first")
    work = "echo 22 > a.db; rm b.db; mkdir dist; touch dist/x code; git add code; git commit -m x; seq 99 > big"
    footprint = undo(repository, attempt(repository, work, {}, "echo more | tee dist/x dist/y"))
    assert actions(footprint) == {"code": "remove"}
    for words in ("new stay so: big, dist.", "so: a.db.", "so: b.db.", "Commits stay", "folder, node_modules/."):
        assert words in "\n".join(rollbacks.stays(footprint))


def test_edits_are_undone_in_a_tree_that_outgrows_its_limit(plain):
    tree = WorkTree(plain.folder, plain.home, max_files=3)
    put(tree, {"code": "1"})
    footprint = undo(tree, attempt(tree, "echo 2 > code; touch a b c"))
    assert (actions(footprint), "passed 3 files" in footprint.stays[0]) == ({"code": "restore"}, True)
    assert contents(tree.folder).keys() == {"code", "a", "b", "c"}


def test_what_a_person_did_while_the_agent_was_frozen_is_kept(plain):
    put(plain, {"file": LINES})
    person = "sed -i.bak 's/line 9$/person/' file; echo mine > mine"
    undo(plain, attempt(plain, {"file": f"first\n{LINES}", "new": ""}, person, "echo second >> file"))
    assert contents(plain.folder).keys() == {"file", "file.bak", "mine"}
    assert (plain.folder / "file").read_text() == LINES.replace("line 9\n", "person\n")


def test_a_yes_to_a_killed_attempt_covers_only_the_files_that_were_shown(plain):
    Recording(plain, "killed", open=FolderState.take(plain)).save()
    put(plain, {"shown": "1"})
    entry = entry_of(plain, recording="killed").but(fate=Fate.UNKNOWN)
    assert "you are asked first" in undoing.preview(plain.home, [entry])[0].footprint.stays[0]
    asked = undoing.invert(plain.home, entry)
    assert (asked.fate, "would remove shown" in asked.error) == ("unknown", True)
    put(plain, {"later": "mine"})
    undo(plain, entry.but(fate=Fate.HAPPENED, forced=True))
    assert contents(plain.folder).keys() == {"later"}


def test_a_dry_run_follows_a_file_through_several_attempts(plain):
    entries = [attempt(plain, {"file": text}) for text in ("1", "2", None, "3")]
    planned = [actions(entry.footprint)["file"] for entry in undoing.preview(plain.home, reversed(entries))]
    assert (planned, (plain.folder / "file").read_text()) == (["remove", "recreate", "restore", "remove"], "3")


def test_bringing_back_sets_aside_what_has_changed_since_and_works_once(plain):
    put(plain, {"file": "first"})
    undo(plain, attempt(plain, {"file": "the agent's"}))
    put(plain, {"file": "mine"})
    _, displaced = bring_back(plain)
    assert (plain.folder / "file").read_text() == "the agent's"
    assert [path.read_text() for path in displaced.folder.rglob("file")] == ["mine"]
    with pytest.raises(WallbreakError, match="anything left to bring back"):
        bring_back(plain)


def test_bringing_back_merges_a_later_edit_as_its_dry_run_says(plain):
    put(plain, {"file": LINES})
    undo(plain, attempt(plain, {"file": f"agent\n{LINES}", "new": ""}))
    put(plain, {"file": f"{LINES}person\n"})
    untouched = contents(plain.folder)
    promised, _ = SetAside.latest(plain.home, "job").bring_back(dry_run=True)
    assert (list(actions(promised).values()), contents(plain.folder)) == (["merge", "recreate"], untouched)
    assert bring_back(plain)[0] == promised
    assert (plain.folder / "file").read_text() == f"agent\n{LINES}person\n"


def test_an_entry_that_has_only_its_snapshots_spares_files_older_than_itself(repository):
    put(repository, {".gitignore": "data", "data": "mine"})
    os.utime(repository.folder / "data", (0, 0))
    start = contents(repository.folder)
    before, after = snapshots(repository, {".gitignore": "", "new/file": "x"})
    undo(repository, entry_of(repository, before=before, after=after).but(at=time.time() - 600))
    assert contents(repository.folder) == start


LEAVES = st.sampled_from(["", "x", "y\r\n", "#!z", "-> a", "-> .."])
FOLDERS = st.dictionaries(st.sampled_from("abc"), LEAVES | st.dictionaries(st.sampled_from("ab"), LEAVES))


@pytest.mark.slow
@settings(derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(FOLDERS, FOLDERS, FOLDERS, st.none() | FOLDERS)
def test_any_folder_comes_back_from_any_other_and_the_rollback_can_be_reversed(first, second, third, later):
    def becoming(layout):
        files = {name: None if isinstance(layout.get(name), dict) else layout.get(name) for name in "abc"}
        inner = {name: content for name, content in layout.items() if isinstance(content, dict)}
        return files | {f"{name}/{key}": leaf for name, content in inner.items() for key, leaf in content.items()}

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "work").mkdir()
        tree = WorkTree(Path(scratch, "work"), Path(scratch, "home"))
        put(tree, becoming(first))
        start, entry = contents(tree.folder), attempt(tree, becoming(second), {}, becoming(third))
        put(tree, {} if later is None else becoming(later))
        left = files_of(tree.folder)
        set_aside = undo(tree, entry.but(forced=later is not None)).set_aside
        assert later is not None or contents(tree.folder) == start
        if set_aside:
            bring_back(tree)
        assert files_of(tree.folder) == left


@pytest.mark.parametrize(("limit", "words"), [({"max_files": 2}, "2 files"), ({"max_bytes": 1_000_000}, "1 MB")])
def test_a_folder_past_a_limit_is_refused_before_anything_is_stored(repository, limit, words):
    put(repository, dict.fromkeys("abc", "x" * 400_000))
    with pytest.raises(TooLarge, match=words):
        WorkTree(repository.folder, repository.home, **limit).snapshot()
    assert git(repository.folder, "count-objects").startswith("0 objects")


def test_missing_git_folder_and_snapshot_are_each_named(plain, monkeypatch):
    with pytest.raises(UnknownId, match="no snapshot '--output=x'"):
        plain.changed("--output=x", plain.snapshot())
    with pytest.raises(WallbreakError, match="not a folder"):
        WorkTree(plain.folder / "missing", plain.home).snapshot()
    monkeypatch.setenv("PATH", str(plain.folder))
    with pytest.raises(WallbreakError, match="need git"):
        plain.snapshot()


def test_two_ignored_files_are_never_moved_back_to_one_place(repository):
    put(repository, {".gitignore": "*.secret\n", "a.secret": "first"})
    entry = attempt(repository, "mv a.secret b.secret", {"a.secret": "a person's"}, "mv a.secret c.secret")
    assert rollbacks.not_moved_back("b.secret", "a.secret") in undo(repository, entry).stays
    left = {path.name: path.read_text() for path in repository.folder.glob("*.secret")}
    assert left == {"a.secret": "a person's", "b.secret": "first"}


def test_an_ignored_file_that_was_renamed_twice_goes_all_the_way_back(repository):
    put(repository, {".gitignore": "*.secret\n", "a.secret": "first"})
    undo(repository, attempt(repository, "mv a.secret b.secret", {}, "mv b.secret c.secret"))
    assert {path.name: path.read_text() for path in repository.folder.glob("*.secret")} == {"a.secret": "first"}


def test_a_file_that_comes_back_with_its_folder_is_set_aside_before_another_takes_its_place(repository):
    put(repository, {".gitignore": "*.secret\n", "d/a.secret": "first"})
    entry = attempt(repository, "mv d/a.secret b.secret", {"d/a.secret": "a person's"}, "mv d e")
    left = contents(repository.folder)
    undo(repository, entry)
    assert (repository.folder / "d/a.secret").read_text() == "first"
    bring_back(repository)
    assert contents(repository.folder) == left


def age(folder, days):
    for path in folder.rglob("*"):
        then = path.lstat().st_mtime - days * 86400
        os.utime(path, (then, then), follow_symlinks=False)


@pytest.mark.parametrize(("idle_days", "resumed", "kept"), [(1, False, True), (95, True, True), (95, False, False)])
def test_pruning_spares_what_an_active_assignment_needs(repository, idle_days, resumed, kept):
    home, now = repository.home, time.time()
    configured, started = Settings(home=home), now - 100 * 86400
    earlier = attempt(repository, {"earlier": "work"})
    workers.prune_files(configured)
    age(home, 10)
    entry, backup = attempt(repository, {"file": "work"}), FileBackups(home).save(repository.folder / "file")
    age(home, 100)
    times = {"started_at": started, "updated_at": now - idle_days * 86400}
    summary = Summary(id="job", revision=1, brief=Brief(id="job", goal="Work"), state=Status.RUNNING, **times)
    with closing(Store(configured)) as store:
        store.save(Records(summaries=(summary,)))
    workers.prune_files(configured, *[started] * resumed)
    assert not undoing.is_here(home, earlier)
    assert (undoing.is_here(home, entry), FileBackups(home).has(backup)) == (kept, kept)
    if kept:
        assert actions(undo(repository, entry)) == {"file": "remove"}


def test_only_old_recordings_backups_and_set_aside_files_are_pruned(repository):
    def leave(name):
        undo(repository, attempt(repository, {name: name}).but(rollback=f"{name}:r1"))
        entry = attempt(repository, {name: name})
        return entry, FileBackups(home).save(repository.folder / name)

    home = repository.home
    old, old_backup = leave("old")
    age(home, 100)
    pruning.daily(home, 90, lambda since: ())
    assert undoing.is_here(home, old), "age counts from the first call"
    age(home, 91)
    new, new_backup = leave("new")
    assert +pruning.prune(home, time.time() - 86400, dry_run=True) == {
        "recordings": 2,
        "backups": 1,
        "set-aside folders": 1,
    }
    pruning.daily(home, 90, lambda since: ())
    assert [FileBackups(home).has(backup) for backup in (old_backup, new_backup)] == [False, True]
    assert [path.parent.name for path in home.glob("set-aside/*/r1")] == ["new"]
    assert old.undo.args["recording"] not in git(repository.folder, "for-each-ref")
    with pytest.raises(UnknownId, match=r"pruned.*can only be skipped"):
        undoing.invert(home, old)
    assert actions(undo(repository, new)) == {"new": "remove"}

    age(home, 91)
    pruning.daily(home, 90, lambda since: ())
    assert (list(home.glob("trees/*")), git(repository.folder, "for-each-ref")) == ([], "")
