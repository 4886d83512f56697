"""The lock by which an edge that still runs keeps its spool."""

from wallbreak.edge import spool
from wallbreak.protocol.messages import Batch, Open


async def test_a_spool_counts_as_delivered_only_once_its_edge_has_let_go(live):
    async with live.assignment("Fix the rounding") as job:
        connection = live.operator.connection
        held = spool.Spool(connection, spool.Header(sender="gateway", agent="", assignment=job.id, brief=None))
        held.keep(Batch.of("gateway", 1, Open()).envelopes)
        assert not await spool.wait_until_delivered(connection, job.id, 0)
        held.release()
        assert await spool.wait_until_delivered(connection, job.id, 60)
