"""For tests of code that uses Wallbreak. The pytest fixtures are in `wallbreak.testing.fixtures`."""

from wallbreak.testing.blocking import Rig, rig
from wallbreak.testing.scripted import Answer, Exchange, ScriptedAgent, Use
from wallbreak.testing.serving import Harness, harness, server, short_timers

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
