"""The undo log and rollback, with real files and a real database."""

import asyncio
from contextlib import suppress

import pytest

from tests.support import world
from tests.support.waiting import eventually, shown
from wallbreak import Decision, Refused, Undo, testing
from wallbreak.edge.effects import FileEffect
from wallbreak.errors import UsageError

GOAL = "Place the orders"
PATIENT = {"recovery_timeout": 120}


@pytest.fixture
def db(tmp_path):
    return world.create(tmp_path / "shop.db")


@pytest.fixture
async def live(address, tmp_path):
    inverses = {"cancel_order": world.checked, "cancel_blind": world.cancel_order}
    async with testing.harness(address, tmp_path / "home", inverses=inverses, embedding_model="none") as harness:
        yield harness


async def stalled(live):
    async def question():
        return next((one for one in await live.operator.inbox() if one.topic == "rollback"), None)

    return await eventually(question)


async def rolled_back(live, id):
    return await shown(
        live.operator, id, lambda it: it.rollback and not any(e.owed for e in it.undo) and it.postmortems
    )


async def test_a_rollback_goes_newest_first_once_and_leaves_a_postmortem(live, db):
    async with live.assignment(GOAL, policy={"history_limit": 20}) as job:
        await world.place(job, db, "kept")
        await job.keep()
        for name in "abc":
            await world.place(job, db, name)
        assert [entry.undo.args["name"] for entry in await live.operator.plan(job.id)] == list("cba")
        await asyncio.gather(live.operator.rollback(job.id), live.operator.rollback(job.id))
        details = await rolled_back(live, job.id)
    assert (world.orders(db), world.undone(db)) == (["there before", "kept"], list("cba"))
    assert (details.state, [list(one.reasons) for one in details.postmortems]) == ("paused", [["reversal"]])


async def test_a_failing_inverse_stops_the_rollback_and_can_be_retried_or_skipped(live, db, tmp_path):
    async with live.assignment(GOAL, policy={"time_scale": 0.05}) as job:
        for name in "abcd":
            await world.place(job, db, name)
    for name in "bc":
        (tmp_path / f"locked-{name}").touch()
    await live.operator.rollback(job.id)
    question = await stalled(live)
    assert "order c is locked" in question.text
    assert question.text.splitlines()[1].count("place_order") == 4
    assert world.undone(db) == ["d"]

    (tmp_path / "locked-c").unlink()
    await live.operator.answer(question.id, decision=Decision.RETRY)
    await shown(live.operator, job.id, lambda it: "order b is locked" in it.questions[-1].text)
    await live.operator.answer(job.id, decision=Decision.SKIP)
    details = await rolled_back(live, job.id)
    assert (world.orders(db), world.undone(db)) == (["there before", "b"], list("dca"))
    assert "Not undone: place_order" in details.journal[-1].text


async def test_an_unknown_outcome_is_checked_or_handed_over_and_never_guessed(live, db):
    async def times_out(undo, name, *, lands):
        with suppress(TimeoutError):
            async with job.undoable("place_order", {"name": name}, undo):
                if lands:
                    world.sql(db, "insert into orders values (?)", name)
                raise TimeoutError(f"no reply about {name}")

    async with live.assignment(GOAL) as job:
        await times_out(world.undo_for(db, "blind").but(inverse="cancel_blind"), "blind", lands=True)
        await times_out(world.undo_for(db, "landed"), "landed", lands=True)
        await times_out(world.undo_for(db, "lost"), "lost", lands=False)
    await live.operator.rollback(job.id)
    question = await stalled(live)
    assert "unknown" in question.text
    assert (world.orders(db), world.undone(db)) == (["there before", "blind"], ["landed"])
    await live.operator.answer(question.id, decision=Decision.UNDO)
    await rolled_back(live, job.id)
    assert world.orders(db) == ["there before"]


async def test_no_inverse_runs_and_no_ack_is_given_before_an_action_has_settled(live, db):
    async with live.assignment(GOAL, policy=PATIENT) as job:
        async with job.undoable("place_order", {"name": "slow"}, world.undo_for(db, "slow")):
            signal = await live.operator.announce(
                job.id, {"break_id": job.id, "severity": "permanent", "reason": "stop", "recoverable": False}
            )
            await asyncio.sleep(2)
            assert (await live.operator.find_break(signal.break_id)).silent == [job.id]
            await live.operator.rollback(job.id)
            await asyncio.sleep(0.5)
            assert world.undone(db) == []
            world.sql(db, "insert into orders values ('slow')")
        await shown(live.operator, job.id, lambda it: it.state == "failed")
    assert (world.orders(db), world.undone(db)) == (["there before"], ["slow"])


async def test_calls_that_race_a_break_are_refused_or_undone(live, db):
    async def keep_ordering(job, name):
        for number in range(400):
            try:
                await world.place(job, db, f"{name}{number}")
            except Refused:
                return number
        return None

    async with live.assignment(GOAL) as job, live.assignment(GOAL, partners=[job.id], policy=PATIENT) as other:
        racers = asyncio.gather(*(keep_ordering(job, name) for name in "xyz"))
        await eventually(lambda: len(world.orders(db)) > 4)
        await other.announce("permanent", "the shop is closed")
        placed = await racers
        await shown(live.operator, job.id, lambda it: it.state == "failed")
    assert (world.orders(db), len(world.undone(db))) == (["there before"], sum(placed))


async def test_a_file_that_someone_else_has_changed_is_left_alone_until_a_person_says_otherwise(live, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("first")
    async with live.assignment(GOAL) as job, job.writing(notes):
        notes.write_text("the agent's")
    notes.write_text("a person's")
    assert [file.action for entry in await live.operator.plan(job.id) for file in entry.footprint.files] == ["conflict"]
    await live.operator.rollback(job.id)
    assert "notes.txt" in (await stalled(live)).text
    assert notes.read_text() == "a person's"
    await live.operator.answer(job.id, decision=Decision.UNDO)
    set_aside = tmp_path / (await rolled_back(live, job.id)).rollback.set_aside
    assert [file.read_text() for file in (notes, *set_aside.rglob("notes.txt"))] == ["first", "a person's"]


async def test_a_write_that_never_reported_back_is_asked_about_once(live, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("first")
    async with live.assignment(GOAL, policy={"settle_timeout": 1}) as job:
        assert await job.check("write", {}, id="one", undo=FileEffect(live.settings, notes).undo)
        notes.write_text("half")
    await shown(live.operator, job.id, lambda it: it.undo[0].fate == "unknown")
    await live.operator.rollback(job.id)
    assert "notes.txt has changed" in (await stalled(live)).text
    await live.operator.answer(job.id, decision=Decision.UNDO)
    await rolled_back(live, job.id)
    assert notes.read_text() == "first"


@pytest.mark.parametrize(
    ("args", "cause"), [({"password": "hunter2-hunter2"}, "hold a secret"), ({"rows": "x" * 2000}, "exceed")]
)
async def test_an_inverse_that_cannot_be_stored_as_it_is_is_refused(live, args, cause):
    async with live.assignment(GOAL) as job:
        with pytest.raises(UsageError, match=cause):
            await job.check("place_order", {}, id="one", undo=Undo(inverse="cancel_order", args=args))
