import asyncio

from tests.support.waiting import eventually
from wallbreak.edge.pool import Pool


class Item:
    closed = False

    async def close(self):
        self.closed = True


async def test_an_entry_in_use_outlasts_idleness_crowding_and_its_release():
    pool = Pool(idle=0.01, most=1)
    async with pool.using("busy", Item) as busy:
        idle = pool.get("idle", Item)
        await pool.release("busy")
        await eventually(lambda: idle.closed)
        assert not busy.closed
    assert (busy.closed, len(pool)) == (True, 0)


async def test_past_its_size_it_closes_what_was_used_longest_ago():
    pool = Pool(most=2)
    first, second, again, third = (pool.get(key, Item) for key in "abac")
    await asyncio.sleep(0)
    assert (again, first.closed, second.closed) == (first, False, True)
    await pool.close()
    assert (first.closed, third.closed) == (True, True)


async def test_an_entry_that_fails_to_close_does_not_keep_the_others_open(caplog):
    class Stubborn(Item):
        async def close(self):
            raise OSError("no")

    pool = Pool()
    pool.get("stubborn", Stubborn)
    other = pool.get("other", Item)
    await pool.close()
    assert (other.closed, "OSError: no" in caplog.text) == (True, True)
