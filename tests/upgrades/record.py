"""Records what this release leaves behind: `python -m tests.upgrades.record [--overwrite] [--into FOLDER]`."""

import argparse
import asyncio
import getpass
import json
import logging
import os
import shutil
import socket
import sqlite3
import sys
import sysconfig
import tempfile
import time
import tomllib
import traceback
import warnings
from contextlib import chdir, closing, nullcontext
from datetime import timedelta
from itertools import chain
from pathlib import Path
from unittest import mock

import structlog
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.worker import Worker

import tests.upgrades.scenarios  # noqa: F401
from tests.notify.receiver import Receiver
from tests.support import agents
from tests.upgrades import release, replay, surface, vectors
from tests.upgrades.release import IDENTITY, ROOT, Release, Run
from tests.upgrades.scenarios.rollbacks import INVERSES
from tests.upgrades.stage import PATIENCE, SCENARIOS, WAITING, Faults, Stage, eventually
from wallbreak import AsyncAssignment, Operator, Settings, testing
from wallbreak.coding.dialects.clients import CLIENTS
from wallbreak.coding.setup import entries, last_events
from wallbreak.edge.connection import Connection
from wallbreak.store import Store, tables
from wallbreak.worker import workers
from wallbreak.workflows import wire

QUERIES = {
    wire.ASSIGNMENT: [(wire.STATE, []), (wire.LOOK, [{}]), (wire.LOOK, [{"agent": "new", "count": 0}])],
    wire.BREAK: [(wire.STATE, [])],
}
KEPT = (
    "home/backups",
    "home/trees",
    "home/spool",
    "home/hooks",
    "home/temporal/server.json",
    "notes",
    "site",
    "coding",
)
_CACHES = ("lock", "index", "no-index")
_AT_ONCE = 5


class Failed(Exception):
    pass


def main():
    version = tomllib.loads((surface.PACKAGE.parent / "pyproject.toml").read_text())["project"]["version"]
    parser = argparse.ArgumentParser(prog="python -m tests.upgrades.record", description=__doc__)
    parser.add_argument("--overwrite", action="store_true", help="Replace the recording of a version not yet released.")
    parser.add_argument("--into", type=Path, default=release.FOLDER / version, metavar="FOLDER")
    options = parser.parse_args()
    target = options.into.absolute()
    if target.exists() and not options.overwrite:
        sys.exit(f"{target} exists. A release's recording never changes: raise the version, or give --overwrite.")

    for name in [name for name in os.environ if name.startswith(("WALLBREAK_", "TEMPORAL_", "OTEL_"))]:
        del os.environ[name]
    logging.disable(logging.ERROR)  # Activities fail on purpose here.
    warnings.filterwarnings("ignore", module="temporalio")
    warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # Of the run whose input is malformed.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        os.environ.update(WALLBREAK_HOME=str(folder / "home"), TEMPORAL_CONFIG_FILE=os.devnull)
        os.environ["TEMPORAL_DEBUG"] = "1"  # Or a loaded machine's delays are taken for deadlocks.
        draft = Release(folder / "draft")
        try:
            with chdir(folder):
                record(folder, draft)
        except Failed as error:
            sys.exit(str(error))
        if leaks := draft.leaks(socket.gethostname(), getpass.getuser(), folder.name):
            sys.exit("\n".join(["Nothing was written, because the recording tells of this machine:", *leaks]))
        if problems := asyncio.run(replay.problems(draft.runs())):
            sys.exit("\n".join(["Nothing was written, because the recording does not replay:", *problems]))
        target.mkdir(parents=True, exist_ok=True)
        shutil.copytree(draft.folder, target, dirs_exist_ok=True)
    for file in sorted(target.iterdir()):
        print(f"{file.stat().st_size:>9,} {file.name}")


def record(folder, draft):
    draft.write("surface.txt", surface.render())
    # Lengths of time are no part of a replay. A wall's daily look for its assignment has to come sooner, and a
    # loaded machine needs longer for a task.
    with (
        testing.server(folder / "home") as address,
        Receiver() as receiver,
        mock.patch("wallbreak.workflows.wall_break._A_DAY", 30),
        mock.patch.object(wire, "TASK_TIMEOUT", timedelta(seconds=10)),
        mock.patch.object(workers, "Worker", _patient_worker),
    ):
        runs = asyncio.run(_play(address, receiver, folder))
    draft.write("histories.jsonl", "".join(f"{run.dumps()}\n" for run in runs).replace(str(folder), ROOT))
    _store(folder, draft)
    _coding_agents(folder)
    draft.write("files.json", json.dumps(_files(folder), indent=0))


def _patient_worker(*args, **options):
    return Worker(*args, **options | {"sticky_queue_schedule_to_start_timeout": timedelta(seconds=30)})


async def _play(address, receiver, folder):
    faults, route = Faults(), f"json://127.0.0.1:{receiver.port}"
    ours = {"home": folder / "home", "project": "shop", "embedding_model": "none"}
    settings = Settings(task_queue="recorded", timeout=60, notify={"ops": route}, digest_window=10, **ours)
    client = await Client.connect(address, identity=IDENTITY, interceptors=[faults])
    operator = Operator(by="operator", client=Connection(settings, client))
    stage = Stage(client, operator, faults, receiver, folder)
    with closing(operator.store):
        async with workers.serving(operator.connection, INVERSES):
            await _play_all(stage)
            await workers.flush(operator.connection)
            listed = [run async for run in client.list_workflows()]
            runs = [await _fetch(client, run) for run in sorted(listed, key=lambda run: (run.id, run.start_time))]
    await _spool(Connection(Settings(timeout=0.2, **ours), client), folder)
    return _distinct(runs)


async def _play_all(stage):
    turns, failures = asyncio.Semaphore(_AT_ONCE), []

    async def play(scenario):
        async with nullcontext() if scenario in WAITING else turns:
            began = time.monotonic()
            try:
                await asyncio.wait_for(scenario(stage), 2 * PATIENCE)
            except Exception as error:
                failures.append(scenario.__name__)
                traceback.print_exception(error)
            print(f"{time.monotonic() - began:5.1f} s  {scenario.__name__}", flush=True)

    await asyncio.gather(*map(play, SCENARIOS))
    if failures:
        raise Failed(f"Nothing was written, because these scenarios failed: {', '.join(failures)}")


async def _fetch(client, listed):
    handle = client.get_workflow_handle(listed.id, run_id=listed.run_id)

    async def still():
        """Between two tasks, so that the answers are those after the history's last event."""
        before, answers = await handle.describe(), []
        if before.status is WorkflowExecutionStatus.RUNNING:
            if before.raw_description.HasField("pending_workflow_task"):
                return None
            for name, args in QUERIES.get(listed.workflow_type, ()):
                answers.append([name, args, await handle.query(name, args=args)])
        history = await handle.fetch_history()
        return len(history.events) == before.history_length and Run(history, answers)

    run = await eventually(still)
    for event in run.history.events:
        if event.HasField("workflow_task_failed_event_attributes"):
            event.workflow_task_failed_event_attributes.ClearField("failure")
        if event.event_type not in _TIMED:
            event.ClearField("event_time")
        _scrub(event)
    return run


# What tells of the machine, and what no replay reads and no compression shrinks.
_DROPPED = {
    "stack_trace", "normal_name", "binary_checksum", "worker_version", "request_id", "task_id", "namespace_id",
    "parent_workflow_namespace_id", "root_workflow_execution", "prev_auto_reset_points", "history_size_bytes", "links",
}  # fmt: skip
_TIMED = (EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED, EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED)


def _scrub(message):
    for field, value in message.ListFields():
        if field.name in _DROPPED or (field.name == "task_queue" and getattr(value, "normal_name", "")):
            message.ClearField(field.name)
        elif field.name.endswith("identity") and value != "history-service":
            setattr(message, field.name, IDENTITY)
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for inner in [value] if hasattr(value, "ListFields") else value:
                _scrub(inner)


def _distinct(runs):
    """Of the children that are many and much alike, one for each set of things that happened to them."""
    kept = {}
    for number, run in enumerate(runs):
        alike = run.type in (wire.WALL_BREAK, wire.ERRAND, wire.ROUND)
        kept.setdefault((run.type, frozenset(_happenings(run))) if alike else number, run)
    return list(kept.values())


def _happenings(run):
    for event in run.history.events:
        yield event.event_type, event.activity_task_scheduled_event_attributes.activity_type.name
    yield from (name for name in ("records", "tell", "spans") if json.loads(run.start.input.payloads[0].data).get(name))
    for given in chain.from_iterable(replay.recorded(run)["schedule_activity"]):
        if wall := isinstance(given, dict) and given.get("wall"):
            yield wall["outcome"]
            yield from (moment["stage"] for moment in wall["timeline"])


async def _spool(connection, folder):
    """No worker serves this connection's task queue, so all that the agent does is spooled."""
    async with AsyncAssignment("Fix the rounding", id="spooled", folder=folder / "notes", client=connection) as job:
        for _ in range(3):
            await agents.do(job, agents.TEST, agents.RED, 1)
        await job.stuck(**agents.TABLE)
        await agents.do(job, agents.EDIT)
        await job.hear("Use the rule in the spec.")
        await agents.do(job, agents.TEST, agents.GREEN)
        await job.note("The rule is in billing.py.", "checkpoint", next_action="update the changelog")
        await job.finish("The totals are rounded as the spec says.")


def _store(folder, draft):
    settings = Settings(home=folder / "home", embedding_model=vectors.MODEL)
    with vectors.indexed(), closing(Store(settings)) as store:
        store.forget_lessons([next(lesson.id for lesson in store.lessons() if not lesson.helped)])
        store.close_postmortem(store.postmortems()[0].id, at=time.time(), note="The port is in the README now.")
        assert not store.warm()
        draft.write("export.jsonl", "".join(f"{line}\n" for line in store.export()).replace(str(folder), ROOT))
    with closing(sqlite3.connect(folder / "home/wallbreak.db", isolation_level=None)) as database:
        for name, table in tables.metadata.tables.items():
            assert database.execute(f"SELECT count(*) FROM {name}").fetchone()[0], f"no scenario fills {name}"
            if "body" in table.c:
                database.execute(f"UPDATE {name} SET body = replace(body, ?, ?)", (str(folder), ROOT))
        database.execute("VACUUM INTO ?", (str(folder / "copy.db"),))
    with closing(sqlite3.connect(folder / "copy.db")) as copy:
        copy.execute("PRAGMA journal_mode = WAL")
    draft.write("wallbreak.db", (folder / "copy.db").read_bytes())


def _coding_agents(folder):
    for name, client in CLIENTS.items():
        if name != "claude-desktop":  # It has only the settings of the user, which are not ours to touch.
            (project := folder / "coding" / name).mkdir(parents=True)
            for file in entries.installing(client, project):
                file.save()
    seen = last_events.Sighting(event="PreToolUse", at=time.time(), assignment="codex-1")
    last_events.write(folder / "home", "codex", last_events.LastEvents(last=seen, problem=seen))


def _files(folder):
    found = [path for name in KEPT for path in (folder / name, *(folder / name).rglob("*"))]
    found += folder.glob("home/*.usearch")
    files = {}
    for path in sorted(path for path in found if path.is_file() and path.name not in _CACHES):
        text = path.read_bytes().decode("latin-1").replace(str(folder), ROOT)
        files[str(path.relative_to(folder))] = text.replace(sysconfig.get_path("scripts"), "/usr/local/bin")
    return files


if __name__ == "__main__":
    main()
