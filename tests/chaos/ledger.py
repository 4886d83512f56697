"""What the clients, agents, inverses and webhook say that they did. It uses nothing of Wallbreak.

Each entry is one appended write, so the file has the order of events across all processes, and kill -9 loses none.
"""

import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

VARIABLE = "CHAOS_LEDGER"


class Ledger:
    def __init__(self, path=None):
        self.path = Path(path or os.environ[VARIABLE])
        self._entries = []
        self._offset = 0

    def write(self, kind, job="", **fields):
        line = json.dumps({"kind": kind, "job": job, "at": time.time(), **fields}) + "\n"
        with self.path.open("ab", buffering=0) as file:
            file.write(line.encode())

    def read(self, *kinds):
        """The entries of these kinds, or all, oldest first."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            lines = file.read().split(b"\n")[:-1]
        self._offset += sum(len(line) + 1 for line in lines)
        self._entries += [SimpleNamespace(**json.loads(line)) for line in lines]
        return [entry for entry in self._entries if not kinds or entry.kind in kinds]


class Account:
    """One sender's steps and notes. An acknowledgement covers all that it has sent before."""

    def __init__(self, ledger, job, sender):
        self.job = job
        self._ledger, self._sender = ledger, sender
        self._count = 0
        self._unacknowledged = []

    def write(self, kind, **fields):
        self._ledger.write(kind, self.job, **fields)

    def name(self):
        self._count += 1
        return f"{self.job}-{self._sender}-{self._count}"

    def sending(self, kind, name=None, **fields):
        """Call it before a step or a note goes out. Returns its name."""
        name = name or self.name()
        self.write(kind, name=name, sender=self._sender, **fields)
        self._unacknowledged.append(name)
        return name

    def acknowledged(self):
        self.write("acknowledged", names=self._unacknowledged)
        self._unacknowledged = []

    def forget(self):
        """What was sent so far will never be acknowledged."""
        self._unacknowledged = []
