"""What a release left unfinished goes on under this one, on a real server."""

import json

import pytest

from tests.support.waiting import eventually
from tests.upgrades.release import RELEASES, differences
from tests.upgrades.replay import recorded
from wallbreak import Inverse, testing
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.protocol.gate import Peek
from wallbreak.protocol.messages import Batch
from wallbreak.workflows import wire

pytestmark = pytest.mark.parametrize("release", RELEASES, ids=str)


@pytest.fixture
def undone():
    return []


@pytest.fixture
def rig(release, address, tmp_path, undone):
    """With the release's store, and a namespace of its own, since every release has the same ids."""
    (home := tmp_path / "home").mkdir()
    (home / "wallbreak.db").write_bytes(release.bytes("wallbreak.db"))
    inverses = {"cancel": Inverse(lambda order: undone.append(order), happened=lambda order: False)}
    with testing.rig(address, home, inverses=inverses) as rig:
        yield rig


async def state_of(channel, condition):
    async def met():
        return condition(state := await channel.state()) and state

    return await eventually(met)


async def test_a_spool_is_delivered_whole(release, rig, tmp_path):
    connection = Connection(rig.settings, rig.client)
    release.unpack(tmp_path / "old", "home/spool")
    (file,) = tmp_path.glob("old/home/spool/*/*")
    header, *envelopes = map(json.loads, file.read_text().splitlines())
    (spool := rig.settings.home / "spool").mkdir()
    file.parent.rename(spool / connection.key)

    await eventually(lambda: not list(spool.glob("*/*.jsonl")))
    assert list(spool.glob("*/*")) == []
    look = await Channel(connection, header["assignment"]).look(Peek())
    assert list(differences(header["brief"], wire.pack(look.brief))) == []
    sent = [each["message"]["digest"] for each in envelopes if each["message"]["type"] in ("report", "heard")]
    assert len(sent) > 5
    assert list(differences(sent, [wire.pack(digest) for digest in look.window])) == []
    details = rig.show(header["assignment"])
    assert details.state == "done"
    assert "checkpoint" in [entry.kind for entry in details.journal]


async def test_a_state_that_was_handed_on_goes_on(release, rig, undone):
    runs = release.runs("wallbreak:carried")
    ((start,),) = recorded(runs[-2])["continue_as_new_workflow_execution"]
    old, channel = start["state"], Channel(Connection(rig.settings, rig.client), "carried")
    await rig.client.start_workflow(wire.ASSIGNMENT, start, id="wallbreak:carried", task_queue=rig.settings.task_queue)

    state = wire.pack(await channel.state())
    kept = ("brief", "counters", "steps", "progress", "questions", "undo", "parts", "breaks", "dependents")
    assert all(old[name] for name in kept)
    assert list(differences({name: old[name] for name in kept}, state)) == []
    for name, agent in old["agents"].items():
        look, window = await channel.look(Peek(agent=name)), agent["window"]
        was = [agent["wall"], *(digest for _, digest in window["pinned"]), *window["recent"]]
        assert list(differences(was, [wire.pack(each) for each in (look.gate.wall, *look.window)])) == []

    note = {"type": "write", "verb": "checkpoint", "text": "applied twice"}
    for sender, number in old["senders"]:
        await channel.send(Batch(sender=sender, envelopes=[{"number": number, "message": note}]))
    assert (await channel.state()).progress == old["progress"]

    rig.answer("carried", "Use port 8080.")
    assert (await channel.state()).agent().wall.stage == "retry"
    rig.rollback("carried")
    await state_of(channel, lambda state: state.last_rollback)
    assert undone == ["second", "first"]


async def test_an_assignment_that_temporal_has_forgotten_comes_back_from_the_store(rig, undone):
    rig.rollback("forgotten")
    await state_of(Channel(Connection(rig.settings, rig.client), "forgotten"), lambda state: state.last_rollback)
    assert undone == ["old"]
