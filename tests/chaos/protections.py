"""Takes a protection out of Wallbreak, in this run's own processes, to show that the checker misses none."""

import os
from collections.abc import Callable
from typing import NamedTuple

from wallbreak.detect.walls import consent
from wallbreak.edge.attachment import Attachment
from wallbreak.edge.outage import SeenHolds
from wallbreak.edge.spool import Spool
from wallbreak.embedded import failures
from wallbreak.protocol import machine
from wallbreak.protocol.questions import Consent
from wallbreak.protocol.rules import approvals, live_policy
from wallbreak.snapshots import contents
from wallbreak.snapshots.set_aside import SetAside

VARIABLE = "CHAOS_WITHOUT"
_receive, _change = machine.receive, live_policy.change


class Protection(NamedTuple):
    owner: object
    name: str
    stand_in: Callable
    script: str
    """One that relies on it. A run without faults plays no others."""
    missed: str
    """What the checker must then say."""


def _forget_senders(state, batch, now):
    state.senders.clear()
    return _receive(state, batch, now)


def _keep_max_time(state, overrides):
    return _change(state, overrides.but(settings={**overrides.settings, "max_time": 1000}))


def _raise(self, stage, error, **_):
    raise error


def _overwrite(self, file, content, *_, **__):
    contents.write(file, content)


def _nothing(*_, **__):
    pass


PROTECTIONS = {
    "deduplication": Protection(machine, "receive", _forget_senders, "held", "is in the journal 2 times"),
    "spool": Protection(Spool, "keep", _nothing, "held", "is in the journal 0 times"),
    "live-policy": Protection(live_policy, "change", _keep_max_time, "risky", "missed a change of policy"),
    "guard": Protection(Attachment, "fault", _raise, "unlucky", "was stopped by Wallbreak's own failure"),
    "fault-notice": Protection(Attachment, "fault", _nothing, "unlucky", "the operator was never told"),
    "allowance": Protection(failures, "is_permanent", lambda *_: True, "repair", "would have succeeded"),
    "set-aside": Protection(SetAside, "replace", _overwrite, "delegator", "is gone"),
    "consent": Protection(consent, "read", lambda *_: Consent.YES, "risky", "ran without a person's yes"),
    "approval": Protection(approvals, "grant", lambda state, wall: wall, "risky", "was refused after a person's yes"),
    "seen-holds": Protection(SeenHolds, "over", lambda self, gate: gate, "held", "went ahead under a hold"),
}


def take_out():
    for name in os.environ.get(VARIABLE, "").split():
        protection = PROTECTIONS[name]
        assert hasattr(protection.owner, protection.name)
        setattr(protection.owner, protection.name, protection.stand_in)
