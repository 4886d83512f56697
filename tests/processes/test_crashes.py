"""kill -9 of each process, at each stage."""

import asyncio
from pathlib import Path

import pytest

from tests.support import world
from tests.support.agents import EDIT, GREEN, RED, TABLE, TEST, do, hit_wall
from tests.support.waiting import eventually, shown, until
from wallbreak import AsyncAssignment, Operator, Status, Undo
from wallbreak.edge import channel, link
from wallbreak.protocol.wording import to_agent


@pytest.fixture
def ours(machine, monkeypatch):
    """Clients in this process start the worker, which inherits this environment."""
    monkeypatch.setenv("WALLBREAK_HOME", str(machine.home))
    return machine


@pytest.mark.parametrize("victim", ["worker", pytest.param("server", marks=pytest.mark.slow)])
async def test_a_crash_at_each_stage_of_a_wall_loses_and_doubles_nothing(ours, victim):
    operator = Operator(settings=ours.settings())

    async def crash():
        await asyncio.to_thread(getattr(ours, f"kill_{victim}"))
        await operator.connection.start()

    async with AsyncAssignment("Fix the rounding", settings=ours.settings(timeout=120)) as job:
        await hit_wall(job)
        await crash()
        assert not await job.check(*EDIT)
        assert await job.stuck(**TABLE)
        await crash()
        await do(job, EDIT)
        assert not await do(job, TEST, RED, 1)
        await job.stuck(need_person=True)
        await crash()
        await operator.answer(job.id, "Use integer cents.")
        await crash()
        await job.wait(60)
        assert "Use integer cents" in (await job.check(*EDIT)).message
        await do(job, TEST, GREEN)
        await crash()
        assert await job.finish("Fixed.")
    details = await shown(operator, job.id, lambda it: it.postmortems)
    (wall,) = details.walls
    assert [moment.stage for moment in wall.timeline] == ["table", "retry", "table", "escalated", "retry", "closed"]
    assert (details.state, details.steps, wall.refusals) == ("done", 6, 0)
    assert [len(details.questions), len(details.postmortems), len(operator.store.lessons())] == [1, 1, 1]


@pytest.mark.slow
def test_a_launcher_that_is_killed_at_each_stage_leaves_no_process_and_resumes(machine, driven):
    # It lingers at the start, at the table, in the retry, and after a person's answer.
    script = (
        "linger() if attempt in (1, 4, 8) else write('ok') if 'touch it' in prompt else "
        "subprocess.run(['wallbreak', 'stuck', '--why', 'no file', '--assumption', 'it exists', '--next', "
        "'generate ok from the template']) and linger() if attempt == 5 else "
        "block(need_person=True) if at_wall else None"
    )
    for expected in ([], ["table"], ["retry"]):
        launcher = machine.spawn(*driven.command(script))
        processes = driven.lingering()
        launcher.kill()
        assert driven.gone(processes)
        assert [wall["stage"] for wall in machine.json("show", "job")["walls"]] == expected

    launcher = machine.spawn(*driven.command(script))
    until(lambda: "Which?" in launcher.log.read_text())
    second = machine.run(*driven.command(script))
    assert (second.returncode, "already being run" in second.stderr) == (2, True)
    launcher.kill()
    machine.run("answer", "job", "Just touch it.")

    launcher = machine.spawn(*driven.command(script))
    processes = driven.lingering()
    launcher.kill()
    assert driven.gone(processes)
    assert machine.run(*driven.command(script)).returncode == 0
    details = machine.json("show", "job")
    assert [len(details["walls"]), len(details["questions"]), details["attempts"]] == [1, 1, len(driven.prompts())]


@pytest.mark.slow
def test_a_driven_agent_works_on_through_a_crash_of_the_server_and_the_worker(machine, driven):
    launcher = machine.spawn(*driven.command("(linger(), write('ok'))"))
    processes = driven.lingering()
    machine.kill_server()
    machine.kill_worker()
    (driven.kept / "release").touch()
    assert launcher.wait(120) == 0, launcher.log.read_text()
    assert driven.gone(processes)
    assert len(driven.prompts()) == 1


async def test_with_the_server_down_calls_go_ahead_and_their_steps_arrive_later_once(ours):
    async with AsyncAssignment("Fix the rounding", settings=ours.settings(timeout=1)) as job:
        await do(job, EDIT)

        async def in_touch():
            await job.state()
            return await job.check(*TEST) and not job._link.down

        await eventually(in_touch)
        await asyncio.to_thread(ours.resident.stop)
        await asyncio.sleep(1)
        told = [await job.check(*TEST), *[await do(job, TEST, RED, 1) for _ in range(4)]]
        assert all(told)
        assert [verdict.message for verdict in told if verdict.message] == [to_agent.OUT_OF_REACH]
        assert not await job.check("charge", {}, id="one", undo=Undo(inverse="refund"))
    (spooled,) = ours.home.glob("spool/*/*.jsonl")
    copy = spooled.read_bytes()

    operator = Operator(settings=ours.settings())
    await operator.connection.start()
    await eventually(lambda: not spooled.exists())
    spooled.write_bytes(copy + b'\n{"number": 99, "mess')
    await eventually(lambda: not spooled.exists())
    details = await operator.show(job.id)
    assert (details.steps, details.walls, details.state) == (5, (), "running")
    assert not any(entry.owed for entry in details.undo)


async def test_a_long_outage_moves_steps_from_memory_to_disk_and_each_arrives_once(ours, monkeypatch):
    monkeypatch.setattr(link, "MAX_HELD", 20)
    monkeypatch.setattr(channel.reaching.__wrapped__, "__defaults__", (1,))
    async with AsyncAssignment("Read it all", settings=ours.settings(timeout=1)) as job:
        await asyncio.to_thread(ours.resident.stop)
        for number in range(50):
            await job.note(str(number))
            if number in (24, 44):
                await eventually(lambda: not job._link._pending)
        monkeypatch.setattr(channel.reaching.__wrapped__, "__defaults__", (channel.PATIENCE,))
        operator = Operator(settings=ours.settings())
        await operator.connection.start()
        await eventually(lambda: not list(ours.home.glob("spool/*/*")))
    journal = (await operator.show(job.id)).journal
    assert sorted(int(entry.text) for entry in journal) == list(range(50))


async def test_fail_closed_refuses_and_a_known_pause_never_fails_open(ours):
    quick = ours.settings(timeout=1)
    async with (
        AsyncAssignment("One", policy={"fail_closed": True}, settings=quick) as strict,
        AsyncAssignment("Two", settings=quick) as paused,
    ):
        await Operator(settings=ours.settings()).pause(paused.id)

        async def knows():
            return await paused.state() is Status.PAUSED

        await eventually(knows)
        await asyncio.to_thread(ours.resident.stop)
        await asyncio.sleep(1)
        assert [bool(await job.check(*TEST)) for job in (strict, paused)] == [False, False]
        assert all([await job.finish("Stopping.") for job in (strict, paused)])


async def test_with_the_store_down_work_goes_on_and_its_records_arrive_later_once(ours, tmp_path):
    blocker = tmp_path / "disk"
    blocker.write_text("a file where the store's folder should be")
    settings = ours.settings(store=f"sqlite:///{blocker}/wallbreak.db")
    async with AsyncAssignment("Fix the rounding", settings=settings) as job:
        await job.note("before the wall")
        await hit_wall(job)
        assert await job.stuck(**TABLE)
        await do(job, EDIT)
        await do(job, TEST, GREEN)
        assert await job.finish("Fixed.")
    operator = Operator(settings=settings)
    assert (await operator.show(job.id)).state == "done"
    blocker.unlink()
    blocker.mkdir()
    store = operator.store
    await eventually(lambda: store.lessons() and store.saved(job.id) and len(store.journal(job.id)) == 2)
    assert [wall.outcome for wall in store.walls(job.id)] == ["resolved"]
    assert store.assignment(job.id).state == "done"


@pytest.mark.slow
async def test_a_permanent_break_restores_the_start_exactly_though_the_worker_dies_at_each_inverse(ours, monkeypatch):
    monkeypatch.setenv("WALLBREAK_INVERSES__CANCEL_ORDER", "tests.support.world:cancel_order")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    db, settings = world.create(ours.folder / "shop.db"), ours.settings()
    config = ours.project / "config.ini"
    config.write_bytes(b"version=1\r\n")
    config.chmod(0o640)
    terms = {"settings": settings, "policy": {"recovery_timeout": 120}}
    async with (
        AsyncAssignment("Build", id="build", **terms) as build,
        AsyncAssignment("Publish", id="publish", depends_on=["build"], **terms) as publish,
        AsyncAssignment("Announce", id="announce", depends_on=["publish"], **terms) as announce,
    ):
        for job in (build, publish, announce):
            async with job.writing(config):
                config.write_text(f"version={job.id}\n")
            async with job.writing(ours.project / job.id / "out.txt") as out:
                out.parent.mkdir()
                out.write_text(job.id)
        for name, job in zip("abcdef", [announce, build, publish] * 2, strict=True):
            await world.place(job, db, name)
        assert await announce.finish("Announced.")
        for mark in ("kill-before-d", "kill-during-c", "kill-after-e"):
            (ours.folder / mark).touch()
        await build.announce("permanent", "the build was bad")

    operator = Operator(settings=settings)

    async def restored():
        await operator.connection.start()
        return (it := operator.store.breaks("build")) and it[0].state == "ROLLED_BACK"

    await eventually(restored, 200)
    assert not list(ours.folder.glob("kill-*"))
    assert (world.orders(db), world.undone(db)) == (["there before"], list("dafceb"))
    assert ([path.name for path in ours.project.iterdir()], config.read_bytes(), config.stat().st_mode & 0o777) == (
        ["config.ini"],
        b"version=1\r\n",
        0o640,
    )
