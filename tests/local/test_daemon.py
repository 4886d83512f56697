import os
import signal
import subprocess

import pytest

from wallbreak.errors import Unavailable, WallbreakError
from wallbreak.local.daemon import Daemon


@pytest.fixture
def daemon(tmp_path):
    daemon = Daemon("worker", tmp_path / "home")
    yield daemon
    daemon.stop(grace=0)


def test_it_starts_once_and_is_asked_to_stop(daemon, until):
    pid = daemon.start(["sh", "-c", "trap 'echo flushed; exit' TERM; echo up; while :; do sleep 0.05; done"])
    assert daemon.start(["false"]) == daemon.pid() == pid
    until(lambda: daemon.last_words() == "up")
    assert daemon.stop()
    assert (daemon.pid(), daemon.last_words(), daemon.stop()) == (None, "up\nflushed", False)


def test_one_that_ignores_the_request_is_killed(daemon, until, alive):
    pid = daemon.start(["sh", "-c", "trap '' TERM; echo up; sleep 600"])
    until(daemon.last_words)
    assert daemon.stop(grace=0.1)
    until(lambda: not alive(pid))


def test_a_stale_pid_is_neither_believed_nor_signalled(daemon):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            (daemon.home / "run").mkdir(parents=True)
            (daemon.home / "run/worker.pid").write_text(f"{stranger.pid}\n")
            assert (daemon.pid(), daemon.stop()) == (None, False)
            assert daemon.start(["sleep", "600"]) != stranger.pid
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_a_child_that_outlives_it_does_not_block_a_restart(daemon, until):
    first = daemon.start(["sh", "-c", "sleep 600 & echo $!; wait"])
    child = int(until(daemon.last_words))
    try:
        os.kill(first, signal.SIGKILL)
        until(lambda: daemon.pid() is None)
        assert first != daemon.start(["sleep", "600"]) == daemon.pid()
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_missing_program_is_named(daemon):
    with pytest.raises(Unavailable, match="no-such-program is missing"):
        daemon.start(["no-such-program"])


def test_a_home_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(WallbreakError, match="WALLBREAK_HOME"):
        Daemon("worker", tmp_path / "file").start(["true"])
