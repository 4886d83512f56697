"""`wallbreak audit --learn`: the lessons of past runs go to the store."""

import time

from wallbreak.cli.output import console, print_warning
from wallbreak.detect.mining import Miner
from wallbreak.detect.replay import Replayed
from wallbreak.settings import Settings
from wallbreak.store import Store


class Learner:
    def __init__(self, settings: Settings) -> None:
        self._miner = Miner(settings.project, time.time())
        self._store = Store(settings)
        self._found = self._new = 0
        # A store that is out of reach should be known before the audit, not after it.
        self._store.lessons(limit=1)

    def add(self, part: Replayed) -> None:
        lessons = self._miner.mine(part)
        self._found += len(lessons)
        self._new += self._store.learn(lessons)

    def finish(self, *, as_json: bool) -> None:
        """Returns once the lessons can be recalled."""
        missing = self._store.warm() if self._found else ""
        self._store.close()
        known = f", {self._found - self._new} already known" if self._found > self._new else ""
        console(stderr=as_json).print(f"Lessons learned: {self._new}{known}. `wallbreak lessons list` shows them.")
        if missing:
            print_warning(f"Recall by meaning is off: {missing}")
