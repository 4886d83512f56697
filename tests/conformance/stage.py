"""A real Temporal server and worker, an operator, and outages on demand."""

import os
import sys
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from temporalio.client import Client

from wallbreak import Operator
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.edge.connection import Connection
from wallbreak.testing.serving import own_settings
from wallbreak.worker import workers

_OUTAGE_TIMEOUT = 0.3
_PROCESS_TIMEOUT = 5
"""Other processes keep one timeout. It has to cover a busy machine, and each outage costs it."""


class Stage:
    def __init__(self, portal, address, home):
        self.client = portal.call(Client.connect, address)
        self.settings = own_settings(home, embedding_model="none")
        self._portal, self._worker, self._given = portal, ExitStack(), []
        self._operator = Operator(by="tester", settings=self.settings, client=self.client)
        theirs = ("WALLBREAK_", "TEMPORAL_", "OTEL_", "CLAUDE_", "XDG_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(theirs)} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home.parent),
            "TEMPORAL_ADDRESS": address,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "WALLBREAK_HOME": str(home),
            "WALLBREAK_TASK_QUEUE": self.settings.task_queue,
            "WALLBREAK_TIMEOUT": str(_PROCESS_TIMEOUT),
            "WALLBREAK_EMBEDDING_MODEL": "none",
        }
        """Leads a process to this stage."""

    def settings_for(self, project):
        """With a project of its own, so that no agent is greeted with another's lessons."""
        self._given.append(settings := self.settings.but(project=project))
        return settings

    def operator(self, method, *args, **options):
        return self._portal.call(partial(getattr(self._operator, method), *args, **options))

    def show(self, id):
        return self.operator("show", id)

    @contextmanager
    def running(self):
        with closing(self._operator), self._worker:
            self._serve()
            try:
                yield self
            finally:
                Gateway(self.settings.home).stop()

    @contextmanager
    def outage(self):
        """Wallbreak's worker is gone. Temporal stays, because a user's own workflows run on it."""
        self._worker.close()
        self._set_timeout(_OUTAGE_TIMEOUT)
        try:
            yield
        finally:
            self._set_timeout(self.settings.timeout)
            self._serve()

    def _serve(self):
        serving = workers.serving(Connection(self.settings, self.client), {})
        self._worker.enter_context(self._portal.wrap_async_context_manager(serving))

    def _set_timeout(self, seconds):
        """No single timeout is both long enough for a busy machine and short enough for sixty outages."""
        for settings in self._given:
            vars(settings)["timeout"] = seconds
