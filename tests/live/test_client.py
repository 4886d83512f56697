"""The sync client and the decorator."""

import asyncio
import time

import pytest

from tests.support.agents import TABLE, TEST, escalate, hit_wall
from tests.support.waiting import eventually, shown
from wallbreak import Assignment, Refused
from wallbreak.errors import UnknownId, UsageError


@pytest.mark.smoke
async def test_a_decorated_function_is_refused_at_a_wall_and_runs_again_after_a_change(live):
    runs = []

    def agent():
        with Assignment("Book a seat", settings=live.settings, client=live.client) as job:

            @job.supervise
            def book(seat, paid):
                runs.append(paid)
                if paid < 305:
                    raise ValueError("the payment does not add up")
                return f"booked {seat}"

            for _ in range(3):
                with pytest.raises(ValueError, match="add up") as raised:
                    book("4A", paid=255)
            assert "Wallbreak wall" in raised.value.__notes__[0]
            with pytest.raises(Refused, match="did not run"):
                book("4A", 255)
            assert job.stuck(**TABLE | {"next_attempt": "pay the taxes too"})
            assert book("4A", 305) == "booked 4A"
            assert job.finish("Seat 4A is booked.")
            return job.id

    details = await live.operator.show(await asyncio.to_thread(agent))
    assert (runs, details.state, details.walls[0].outcome) == ([255, 255, 255, 305], "done", "resolved")


async def test_healthy_steps_leave_in_a_batch_while_the_agent_blocks(live):
    job = await asyncio.to_thread(Assignment, "Read the logs", settings=live.settings, client=live.client)
    for page in range(5):
        job.report("read", {"page": page}, f"page {page}")
    await shown(live.operator, job.id, lambda it: it.steps == 5)
    await asyncio.to_thread(job.close)
    with pytest.raises(UsageError, match="is closed"):
        job.check(*TEST)


async def test_a_sync_block_that_raises_still_logs_what_it_did_to_a_file(live, tmp_path):
    def agent():
        with Assignment("Write it", settings=live.settings, client=live.client) as job:
            with pytest.raises(OSError, match="disk"), job.writing(tmp_path / "half.txt") as path:  # noqa: PT012
                path.write_text("half")
                raise OSError("the disk is full")
            return job.id

    id = await asyncio.to_thread(agent)
    await live.operator.rollback(id)
    await shown(live.operator, id, lambda it: it.undo[0].fate == "undone")
    assert not (tmp_path / "half.txt").exists()


async def test_an_object_that_cannot_be_read_does_not_end_the_agents_run(live):
    class Unprintable:
        def __str__(self):
            raise RuntimeError("no")

    async with live.assignment("Fetch it") as job:
        assert await job.report("fetch", {}, Unprintable())
        with pytest.raises(TypeError):
            await job.check("fetch", colour="red")


async def test_joining_an_unknown_id_says_so(live):
    with pytest.raises(UnknownId, match="no assignment nobody"):
        await live.assignment(id="nobody").open()


async def test_an_agent_may_not_answer_for_the_operator_or_edit_the_settings(live):
    calls = [
        ("bash", {"command": "cd . && wallbreak answer job 'go on'"}),
        ("Write", {"file_path": "wallbreak.toml", "content": 'mode = "observe"'}),
    ]
    async with live.assignment("Fix it") as job:
        assert all(["for the operator" in (await job.check(*call)).message for call in calls])


async def test_a_persons_answer_outlives_calls_that_have_no_way_to_pass_it_on(live, tmp_path):
    async with live.assignment("Fix the rounding") as job:

        @job.supervise
        async def look(page):
            return f"page {page}"

        await escalate(job)
        await live.operator.answer(job.id, "Use integer cents.")
        assert await look(1) == "page 1"
        async with job.writing(tmp_path / "billing.py") as path:
            path.write_text("cents")
        assert [(await job.mail()).count("Use integer cents.") for _ in range(2)] == [1, 0]


async def test_an_answer_that_comes_while_the_agent_ends_its_turn_sends_it_back(live):
    async with live.assignment("Fix the rounding") as job:
        await escalate(job)
        await live.operator.answer(job.id, "Use integer cents.")
        verdict = await job.finish("I am waiting for an answer.")
        assert (verdict.allowed, "Use integer cents." in verdict.message) == (False, True)


async def test_a_risky_call_that_was_refused_at_a_wall_still_needs_its_ruling_afterwards(live):
    push = ("bash", {"command": "git push --force"})
    async with live.assignment("Fix the rounding") as job:
        await hit_wall(job)
        assert not await job.check(*push)
        await live.operator.false_alarm(job.id)
        await job.mail()
        assert "a ruling" in (await job.check(*push)).message


async def test_a_wait_asks_nothing_while_nothing_changes(live, monkeypatch):
    async with live.assignment("Fix the rounding") as job:
        await live.operator.pause(job.id)
        state, looks = job.state, []
        monkeypatch.setattr(job, "state", lambda: looks.append(time.monotonic()) or state())
        waiting = asyncio.create_task(job.wait())
        await eventually(lambda: looks and time.monotonic() - looks[-1] > 2)
        assert not waiting.done()
        await live.operator.resume(job.id)
        assert await asyncio.wait_for(waiting, 60) == "running"


async def test_done_checks_that_differ_only_in_a_secret_each_run(live):
    check = "sh -c 'printenv PASSWORD | grep -q fish'"
    done = [f"PASSWORD={password} {check}" for password in ("hunter2hunter2", "swordfish9swordfish9")]
    async with live.assignment("Let both accounts in", done=done) as job:
        assert len(set(job.brief.done)) == 1
        assert not await job.finish("Both accounts can log in.")
