import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wallbreak.errors import UnknownId, WallbreakError
from wallbreak.protocol.steps import Change
from wallbreak.snapshots.listing import CACHES, SECRETS
from wallbreak.snapshots.worktree import MAX_CHANGE_BYTES, Conflict, TooLarge, WorkTree

LINES = "".join(f"line {number}\n" for number in range(20))

# Kills itself just before the nth change that it would make to the folder.
KILLED_RESTORE = """
import os, pathlib, sys
from wallbreak.snapshots.worktree import WorkTree

folder, home, before, after, left = *sys.argv[1:5], int(sys.argv[5])

def count(event, args):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir") and str(args[0]).startswith(folder) and os.path.lexists(args[0]):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), 9)

sys.addaudithook(count)
WorkTree(pathlib.Path(folder), pathlib.Path(home)).restore(before, after)
"""


@pytest.fixture(autouse=True)
def no_personal_git_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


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


def attempt(tree, files):
    before = tree.snapshot()
    put(tree, files)
    return before, tree.snapshot()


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
    snapshots = attempt(tree, edits | {"moved": "-> file", "new/deep/one": "\0", odd: ""})
    assert set(tree.changed(*snapshots)) == {*edits, "dir/in", "moved", "moved/x", "new/deep/one", odd}
    assert tree.restore(*snapshots) == sorted(tree.changed(*snapshots))
    assert contents(tree.folder) == start
    assert tree.restore(*snapshots) == []


def test_a_file_that_stops_being_ignored_is_not_deleted(tree):
    put(tree, {".gitignore": "data/\n", "data/precious": "years of work"})
    start = contents(tree.folder)
    tree.restore(*attempt(tree, {".gitignore": "", "new": "x"}))
    assert contents(tree.folder) == start


def test_a_file_that_becomes_ignored_stays(repository):
    put(repository, {"notes": "mine"})
    start = contents(repository.folder)
    repository.restore(*attempt(repository, {".gitignore": "notes"}))
    assert contents(repository.folder) == start


def test_an_ignored_file_counts_once_it_is_tracked_and_is_never_deleted(repository):
    put(repository, {".gitignore": "*.log", "kept.log": "1", "other.log": "1"})
    before = repository.snapshot()
    git(repository.folder, "add", "--force", "kept.log")
    after = repository.snapshot()
    assert (repository.changed(before, after), repository.restore(before, after)) == (["kept.log"], [])


def test_an_ignored_subfolder_with_tracked_files_is_still_seen(repository):
    put(repository, {".gitignore": "sub", "sub/tracked": "1"})
    git(repository.folder, "add", "--force", "sub/tracked")
    tree = WorkTree(repository.folder / "sub", repository.home)
    assert tree.changed(*attempt(tree, {"tracked": "2"})) == ["tracked"]


def test_the_users_repository_gains_only_objects_and_one_ref(repository, monkeypatch):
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
    repository.restore(*attempt(repository, {"a": "2", "b": None}))
    repository.snapshot(keep="job/1")

    touched = {name for name, _ in start.items() ^ contents(folder / ".git").items() if not name.startswith("objects")}
    assert touched == {"refs/wallbreak", "refs/wallbreak/job%2F1"}


def test_bytes_are_exact_whatever_git_is_told_to_convert(repository):
    git(repository.folder, "config", "core.autocrlf", "true")
    git(repository.folder, "config", "filter.upper.clean", "tr a-z A-Z")
    put(repository, {".gitattributes": "* text eol=lf ident filter=upper", "file": "a\r\n$Id: 1 $\nb\r\n"})
    repository.restore(*attempt(repository, {"file": None}))
    assert (repository.folder / "file").read_bytes() == b"a\r\n$Id: 1 $\nb\r\n"


def test_only_a_kept_snapshot_outlives_gc(repository):
    put(repository, {"file": "kept"})
    kept = repository.snapshot(keep="../heads/main ~")
    _, lost = attempt(repository, {"file": "lost"})
    git(repository.folder, "gc", "--prune=now")
    with pytest.raises(UnknownId, match="git gc"):
        repository.changed(kept, lost)
    repository.restore(kept, repository.snapshot())
    assert (repository.folder / "file").read_text() == "kept"
    assert git(repository.folder, "for-each-ref", "--format=%(refname:rstrip=1)").split() == ["refs/wallbreak"]


def test_caches_and_home_are_left_out_even_if_tracked(repository):
    tree = WorkTree(repository.folder, repository.folder / "state")
    before = tree.snapshot()
    put(tree, {f"src/{cache}/x": "x" for cache in CACHES} | {"statement": "x"})
    assert tree.changed(before, tree.snapshot()) == ["statement"]
    git(tree.folder, "add", "src")
    assert tree.changed(before, tree.snapshot()) == ["statement"]


def test_outside_a_repository_secrets_are_left_out(plain):
    secrets = {f"deep/{pattern.replace('*', 'x')}": "secret" for pattern in SECRETS}
    assert plain.changed(*attempt(plain, secrets | {"environment.py": ""})) == ["environment.py"]
    assert not (plain.folder / ".git").exists()


def test_git_init_during_an_attempt_loses_neither_snapshots_nor_secrets(plain):
    put(plain, {".env": "secret", "file": "1"})
    start, before = contents(plain.folder), plain.snapshot()
    git(plain.folder, "init")
    put(plain, {"file": "2"})
    plain.restore(before, plain.snapshot())
    assert contents(plain.folder) == start


def test_files_in_a_nested_repository_count(tree):
    put(tree, {"lib/.gitignore": "build", "lib/code": "1"})
    git(tree.folder / "lib", "init")
    assert tree.restore(*attempt(tree, {"lib/code": "2", "lib/build": "x"})) == ["lib/code"]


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
    snapshots = attempt(plain, {"file": LINES.replace("line 2\n", "agent\n"), "new/agent": "x"})
    put(plain, {"file": LINES.replace("line 2\n", "agent\n") + "person\n", "new/person": "y"})
    (plain.folder / "file").chmod(0o700)
    plain.restore(*snapshots)
    assert contents(plain.folder).keys() == {"file", "new", "new/person"}
    assert contents(plain.folder)["file"] == (f"{LINES}person\n".encode(), 0o100700)


def test_a_merge_is_not_repeated_where_lines_repeat(plain):
    put(plain, {"file": "x\n" * 6})
    snapshots = attempt(plain, {"file": "x\n" * 7})
    put(plain, {"file": "person\n" + "x\n" * 9})
    plain.restore(*snapshots)
    once = contents(plain.folder)
    assert plain.restore(*snapshots) == []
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
def test_a_conflict_names_the_file_and_changes_nothing(plain, start, agent, later):
    put(plain, start)
    snapshots = attempt(plain, agent | {"a": "undoable", "z": "undoable"})
    put(plain, later)
    untouched = contents(plain.folder)
    with pytest.raises(Conflict, match="lost in: d/f"):
        plain.restore(*snapshots)
    assert contents(plain.folder) == untouched


def test_a_restore_killed_at_any_point_is_finished_by_the_next(plain):
    put(plain, {"merged": LINES, "swap": "file", "dir/gone": "#!x"})
    goal = contents(plain.folder) | {"merged": (f"{LINES}person\n".encode(), 0o100644)}
    agent = {"merged": f"agent\n{LINES}", "swap": None, "swap/a/b": "x", "dir": "-> swap"}
    snapshots = attempt(plain, agent)
    for point in itertools.count(1):
        put(plain, agent | {"merged": f"agent\n{LINES}person\n"})
        run = subprocess.run([sys.executable, "-c", KILLED_RESTORE, plain.folder, plain.home, *snapshots, str(point)])
        plain.restore(*snapshots)
        assert contents(plain.folder) == goal
        if run.returncode != -9:
            break
    assert (run.returncode, point > 5) == (0, True)


LEAVES = st.sampled_from(["", "x", "y\r\n", "#!z", "-> a", "-> .."])
FOLDERS = st.dictionaries(st.sampled_from("abc"), LEAVES | st.dictionaries(st.sampled_from("ab"), LEAVES))


@settings(derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(FOLDERS, FOLDERS)
def test_any_folder_comes_back_from_any_other(first, second):
    def become(layout):
        put(tree, dict.fromkeys("abc"))
        for name, content in layout.items():
            put(tree, {name: content} if isinstance(content, str) else {f"{name}/{k}": v for k, v in content.items()})
        return tree.snapshot()

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "work").mkdir()
        tree = WorkTree(Path(scratch, "work"), Path(scratch, "home"))
        before, start = become(first), contents(tree.folder)
        tree.restore(before, become(second))
        assert (contents(tree.folder), tree.snapshot()) == (start, before)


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
