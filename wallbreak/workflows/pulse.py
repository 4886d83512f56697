"""The earlier names of the pulse in `wallbreak.sdk`."""

from wallbreak.sdk import Pulsed
from wallbreak.sdk import pulse as beat
from wallbreak.sdk import pulse_after as after

__all__ = ["Pulsed", "after", "beat"]
