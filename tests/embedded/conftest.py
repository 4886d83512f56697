import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from tests.embedded import flows
from wallbreak import Operator, Settings, WallbreakPlugin
from wallbreak.workflows.companion import assignment_id


class Host:
    """A user's client, task queue and workers, with a Wallbreak queue and store that no other test has."""

    def __init__(self, client, home, threads):
        tag = uuid.uuid4().hex[:8]
        self.client, self.queue, self._threads = client, f"host-{tag}", threads
        self.settings = Settings(
            home=home, project="test", task_queue=f"wallbreak-{tag}", timeout=30, embedding_model="none"
        )
        self.operator = Operator(by="tester", client=client, settings=self.settings)
        self.runs = Counter()

    def ran(self):
        """Counts the calling activity's run, and says which it is."""
        self.runs[name := activity.info().activity_type] += 1
        return self.runs[name]

    def export_settings(self, monkeypatch):
        """For a plugin that is given none."""
        for name in ("home", "task_queue", "timeout", "embedding_model"):
            monkeypatch.setenv(f"WALLBREAK_{name.upper()}", str(getattr(self.settings, name)))

    def plugin(self, supervise="*", **options):
        return WallbreakPlugin(supervise, **{"settings": self.settings} | options)

    def worker(self, *activities, client=None, **options):
        defaults = {"task_queue": self.queue, "workflows": flows.ALL, "activity_executor": self._threads}
        if "plugins" not in options:
            options["plugins"] = [self.plugin()]
        return Worker(client or self.client, activities=activities, **defaults | options)

    async def start(self, flow, *args, client=None, **options):
        options = {"id": f"flow-{uuid.uuid4().hex[:8]}", "task_queue": self.queue} | options
        handle = await (client or self.client).start_workflow(flow.run, args=args, **options)
        handle.companion = assignment_id(handle.id, handle.first_execution_run_id)
        return handle

    async def run(self, flow, *args, **options):
        return await (await self.start(flow, *args, **options)).result()


async def pending(flow, attempt):
    """The workflow's activities that have come to that attempt."""
    return [it for it in (await flow.describe()).raw_description.pending_activities if it.attempt >= attempt]


@pytest.fixture
async def host(address, tmp_path):
    with ThreadPoolExecutor(100) as threads:
        made = Host(await Client.connect(address), tmp_path / "home", threads)
        with closing(made.operator):
            yield made
