"""Keeps a failure of Wallbreak's own from stopping an activity, and passes it on to the operator."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wallbreak.edge import fault_text
from wallbreak.edge.channel import Channel
from wallbreak.errors import Unavailable, WallbreakError
from wallbreak.protocol.messages import OwnFault


class Faults:
    """Collects them, in any thread, until they are sent."""

    def __init__(self, channel: Channel) -> None:
        self.last_cause = ""
        self._channel = channel
        self._unsent: dict[str, str] = {}

    @contextmanager
    def guarding(self, stage: str) -> Iterator[None]:
        """Turns an exception in the block into a fault, and goes on after the block. An outage is none."""
        try:
            yield
        except Unavailable:
            raise
        except Exception as error:
            self.add(stage, error)

    def add(self, stage: str, error: Exception) -> None:
        """`stage` follows the word "while"."""
        self.last_cause = self._unsent[stage] = fault_text.cause(error)

    async def send(self) -> None:
        """Those that an outage holds up go with the next call."""
        with suppress(WallbreakError):
            for stage, cause in list(self._unsent.items()):
                await self._channel.say(OwnFault(stage=stage, cause=cause))
                self._unsent.pop(stage, None)
