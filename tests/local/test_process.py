import asyncio
import fcntl
import os
import signal
import subprocess
import sys

import psutil
import pytest

from wallbreak.errors import UsageError
from wallbreak.local.daemon import Daemon
from wallbreak.local.process import Guarded

# Prints the pids of itself, a child and, on Linux, an orphan in a session of its own. All of them ignore SIGTERM.
FAMILY = """
trap '' TERM
sleep 600 & child=$!
orphan=$(command -v setsid >/dev/null && { setsid sleep 600 >&2 & echo $!; })
echo $$ $child $orphan
"""

LAUNCHER = """
import asyncio, fcntl, sys
from wallbreak.local.process import Guarded

def started(pids):
    if sys.argv[3] == "frozen":
        agent.freeze()
    print(pids, end="", flush=True)

lock = open(sys.argv[2], "w")
fcntl.flock(lock, fcntl.LOCK_EX)
agent = Guarded(["sh", "-c", sys.argv[1]], hold_fds=[lock.fileno()], on_output=started)
asyncio.run(agent.run())
"""


@pytest.fixture(autouse=True, params=["adopting orphans", "as on macOS"])
def system(request, monkeypatch):
    if request.param == "as on macOS":
        monkeypatch.setattr("wallbreak.local.process._ADOPTS_ORPHANS", False)
    elif sys.platform != "linux":
        pytest.skip("only Linux lets a process adopt orphans")


def shell(script, **options):
    return Guarded(["sh", "-c", script], **options)


def pids_in(text):
    pids = [int(word) for word in text.split()]
    assert len(pids) >= 2
    return pids


def stopped(pids):
    return all(psutil.Process(pid).status() == psutil.STATUS_STOPPED for pid in pids)


async def started(script, **options):
    lines = asyncio.Queue()
    agent = shell(script, on_output=lines.put_nowait, **options)
    task = asyncio.create_task(agent.run())
    return agent, task, pids_in(await lines.get())


async def test_the_command_gets_its_folder_environment_and_input(tmp_path):
    script = 'pwd -P; echo "$WORD" >&2; cat; exit 3'
    finished = await shell(script, cwd=tmp_path, env={"WORD": "$(x) y"}, stdin="héllo").run()
    assert (finished.exit_code, finished.timed_out) == (3, False)
    assert finished.output == f"{tmp_path.resolve()}\n$(x) y\nhéllo"


async def test_without_input_a_reader_does_not_wait():
    assert (await Guarded(["cat"]).run()).exit_code == 0


@pytest.mark.parametrize(("script", "output"), [("echo unread", "unread"), ("wc -c", "20000000")])
async def test_a_large_input_never_blocks(script, output):
    assert (await shell(script, stdin="x" * 20_000_000).run()).output.strip() == output


@pytest.mark.parametrize(
    ("argv", "cwd", "words"),
    [
        (["no-such-agent"], None, "Cannot start 'no-such-agent': No such file"),
        ([os.devnull], None, "Permission denied"),
        (["true"], "/no/such/folder", "in /no/such/folder"),
        (["echo", "a\0b"], None, "null byte"),
        (["echo", "x" * 5_000_000], None, "too long"),
    ],
)
async def test_a_command_that_cannot_start_gives_127_and_one_line(argv, cwd, words):
    finished = await Guarded(argv, cwd=cwd).run()
    assert (finished.exit_code, finished.output.count("\n")) == (127, 1)
    assert words in finished.output


def test_an_empty_command_is_refused():
    with pytest.raises(UsageError, match="empty"):
        Guarded([])


async def test_a_fatal_signal_reads_as_in_a_shell():
    assert (await shell("kill -9 $$").run()).exit_code == 137


async def test_long_output_keeps_whole_lines_from_both_ends():
    heard = []
    finished = await shell("seq 100000 900000", on_output=heard.append).run()
    lines = finished.output.splitlines()
    [gap] = [line for line in lines if len(line) != 6]
    assert (lines[0], lines[-1]) == ("100000", "900000")
    assert 250_000 < len(finished.output) < 263_000
    assert f"{(800_001 - len(lines) + 1) * 7:,} bytes left out" in gap
    assert all(part.endswith("\n") for part in heard)
    assert sum(map(len, heard)) == 800_001 * 7


async def test_one_endless_line_of_bad_bytes_is_bounded():
    finished = await Guarded([sys.executable, "-c", r"import os; os.write(1, b'\xff' * 50_000_000 + b'end')"]).run()
    assert len(finished.output) < 263_000
    assert finished.output.endswith("\ufffdend")


async def test_a_failing_listener_costs_no_output():
    assert (await shell("echo a; echo b", on_output=lambda _: 1 / 0).run()).output == "a\nb\n"


async def test_children_left_behind_are_ended_and_do_not_hang_the_read(alive):
    finished = await shell(FAMILY).run()
    assert finished.exit_code == 0
    assert not any(map(alive, pids_in(finished.output)))


async def test_the_time_limit_ends_everything(alive):
    _, task, pids = await started(FAMILY + "wait", timeout=2)
    assert (await task).timed_out
    assert not any(map(alive, pids))


async def test_a_check_that_is_cut_off_cannot_pass():
    finished = await shell("trap 'exit 0' TERM; sleep 600 & wait", timeout=0.5).run()
    assert (finished.exit_code, finished.timed_out) == (124, True)


async def test_cancelling_returns_only_when_everything_has_ended(alive):
    _, task, pids = await started(FAMILY + "wait")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not any(map(alive, pids))


@pytest.mark.parametrize("turns", range(1, 6))
async def test_cancelling_during_the_start_leaves_no_process(turns):
    before = set(psutil.Process().children())
    task = asyncio.create_task(shell("sleep 600", stdin="x" * 2_000_000).run())
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert set(psutil.Process().children()) <= before


async def test_frozen_time_does_not_count(until, tmp_path):
    script = "sleep 600 & echo $$ $!; until [ -e go ]; do :; done"
    agent, task, pids = await started(script, timeout=2, cwd=tmp_path)
    agent.freeze()
    until(lambda: stopped(pids))
    (tmp_path / "go").touch()
    await asyncio.sleep(2.2)
    assert not task.done()
    agent.thaw()
    assert (await task).exit_code == 0


async def test_a_command_frozen_beforehand_does_not_start(tmp_path):
    agent = shell("touch ran", cwd=tmp_path)
    agent.freeze()
    task = asyncio.create_task(agent.run())
    await asyncio.sleep(0.3)
    assert not (tmp_path / "ran").exists()
    agent.thaw()
    await task
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("state", ["running", "frozen"])
def test_a_killed_launchers_lock_is_free_only_when_its_agent_is_dead(state, tmp_path, until, alive):
    command = [sys.executable, "-c", LAUNCHER, FAMILY + "wait", tmp_path / "lock", state]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as launcher:
        try:
            pids = pids_in(launcher.stdout.readline())
            until(lambda: state == "running" or stopped(pids))
            assert not [file for file in psutil.Process(pids[0]).open_files() if file.path.endswith("lock")]
        finally:
            os.killpg(launcher.pid, signal.SIGKILL)
    with (tmp_path / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert not any(map(alive, pids))


async def test_the_group_ends_even_if_the_guard_is_killed(until, alive):
    _, task, pids = await started("sleep 600 & sleep 0.3; echo $$ $!; wait")
    psutil.Process(pids[0]).parent().kill()
    assert (await task).exit_code == 137
    until(lambda: not any(map(alive, pids)))


async def test_a_daemon_that_the_agent_started_keeps_serving(tmp_path):
    start = "from wallbreak.local.daemon import Daemon, Path; Daemon('s', Path()).start(['sleep', '600'])"
    await Guarded([sys.executable, "-c", start], cwd=tmp_path).run()
    assert Daemon("s", tmp_path).stop()
