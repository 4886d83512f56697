import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from wallbreak.errors import UsageError, WallbreakError
from wallbreak.local.disk import write_file
from wallbreak.snapshots.files import MAX_BYTES, FileBackups
from wallbreak.snapshots.set_aside import SetAside


@pytest.fixture
def backups(tmp_path):
    return FileBackups(tmp_path / "home")


@pytest.fixture
def file(tmp_path):
    file = tmp_path / "file"
    file.write_bytes(b"old\r\n\xff")
    file.chmod(0o640)
    return file


def around(backups, path, write):
    before = backups.save(path)
    write(path)
    return path, before, backups.save(path), SetAside(backups.home, "job", "r1")


def overwrite(path):
    path.write_text("new")


def swap(path):
    path.unlink()
    overwrite(path)


@pytest.mark.parametrize("write", [overwrite, os.unlink, lambda path: path.chmod(0o755)])
def test_bytes_and_mode_come_back_however_often_it_runs(backups, file, write):
    undo = around(backups, file, write)
    for _ in range(2):
        backups.restore(*undo)
        assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"old\r\n\xff", 0o640)


def test_backups_are_private(backups, file):
    state = backups.save(file)
    assert (backups.home / "backups" / state.sha256).stat().st_mode & 0o777 == 0o600
    assert backups.home.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "later",
    [
        lambda path: path.write_text("mine"),
        lambda path: (path.unlink(), path.mkdir(), (path / "in").write_text("mine")),
    ],
)
def test_a_later_change_is_a_conflict_and_stays_unless_forced_and_is_then_set_aside(backups, file, later):
    undo = around(backups, file, overwrite)
    later(file)
    mine = file / "in" if file.is_dir() else file
    assert (backups.restore(*undo), mine.read_text()) == ("conflict", "mine")
    assert (backups.restore(*undo, force=True), file.read_bytes()) == ("restore", b"old\r\n\xff")
    SetAside.latest(backups.home, "job").bring_back()
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("killed_midway", [False, True])
def test_only_the_folders_that_the_write_made_are_removed(backups, tmp_path, killed_midway):
    (tmp_path / "was").mkdir()
    undo = around(backups, tmp_path / "was/a/b/new", lambda path: (path.parent.mkdir(parents=True), overwrite(path)))
    if killed_midway:
        shutil.rmtree(tmp_path / "was/a/b")
    backups.restore(*undo)
    assert list((tmp_path / "was").iterdir()) == []


def test_a_new_folder_that_someone_else_uses_stays(backups, tmp_path):
    undo = around(backups, tmp_path / "a/new", lambda path: (path.parent.mkdir(), overwrite(path)))
    (tmp_path / "a/theirs").touch()
    backups.restore(*undo)
    assert list((tmp_path / "a").iterdir()) == [tmp_path / "a/theirs"]


@pytest.mark.parametrize("write", [overwrite, swap, os.unlink])
def test_a_link_stays_a_link(backups, file, write):
    link = file.with_name("link")
    link.symlink_to("file")
    backups.restore(*around(backups, link, write))
    assert link.is_symlink()
    assert link.read_bytes() == file.read_bytes() == b"old\r\n\xff"


def test_a_damaged_backup_is_not_written(backups, file):
    _, before, after, aside = around(backups, file, overwrite)
    (backups.home / "backups" / before.sha256).write_text("rot")
    with pytest.raises(WallbreakError, match="damaged"):
        backups.restore(file, before, after, aside)
    assert file.read_text() == "new"


def test_a_pipe_and_a_huge_file_are_refused_unread(backups, file):
    os.mkfifo(file.with_name("pipe"))
    with pytest.raises(UsageError, match="not a regular file"):
        backups.save(file.with_name("pipe"))
    os.truncate(file, MAX_BYTES + 1)
    with pytest.raises(WallbreakError, match="100 MB"):
        backups.save(file)


def test_writers_of_one_file_at_once_all_succeed_and_it_is_always_whole(file):
    texts = [letter.encode() * 10_000 for letter in "abcdefgh"]

    def write(text):
        write_file(file, text, 0o600)
        return file.read_bytes()

    with ThreadPoolExecutor(len(texts)) as pool:
        assert set(pool.map(write, texts * 10)) <= set(texts)
    assert list(file.parent.iterdir()) == [file]
