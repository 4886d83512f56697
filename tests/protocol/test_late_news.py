"""Messages that arrive long after they were sent."""

from tests.protocol.simulation import Simulation
from wallbreak.protocol import machine
from wallbreak.protocol import messages as m
from wallbreak.protocol.breaks import BreakSignal


def test_a_break_reaches_a_dependent_whose_introduction_was_still_on_its_way():
    world = Simulation()
    world.start("build")
    publish = world.start("publish", depends_on=["build"])
    introduction = world.network.pop()
    signal = BreakSignal(break_id="b", severity="transient", reason="the registry is down", recoverable=True)
    world.say(m.Announce(signal=signal), "build")
    world.deliver_all()
    assert not publish.holds

    world.network.append(introduction)
    world.deliver_all()
    assert list(publish.holds) == ["break:b"]


def test_an_edge_is_remembered_through_any_number_of_commands_and_so_are_the_latest_commands():
    world = Simulation()
    state = world.start()
    note = m.Write(verb="note", text="spooled")
    spooled = m.Batch(sender="edge", envelopes=[m.Envelope(number=number, message=note) for number in (1, 2)])
    world.send("job", spooled)
    commands = [world.batch(m.Open()) for _ in range(3 * machine.SENDERS)]
    for command in commands:
        world.send("job", command)
    world.send("job", spooled)
    assert [entry.text for records in world.records for entry in records.entries] == ["spooled"] * 2
    assert list(state.senders)[-machine.SENDERS :] == [command.sender for command in commands[-machine.SENDERS :]]
    assert len(state.senders) == 2 * machine.SENDERS
