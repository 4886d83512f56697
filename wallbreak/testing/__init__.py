"""For tests of code that uses Wallbreak. The pytest fixtures are in `wallbreak.testing.fixtures`."""

from wallbreak.testing.scripted import Answer, Exchange, ScriptedAgent, Use
from wallbreak.testing.serving import Harness, harness, server, short_timers
from wallbreak.testing.threaded import Rig, rig

__all__ = [
    "Answer",
    "Exchange",
    "Harness",
    "Rig",
    "ScriptedAgent",
    "Use",
    "harness",
    "rig",
    "server",
    "short_timers",
]
