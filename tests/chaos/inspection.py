"""Finds out how things stand at the end, from the store's tables and Temporal's own API."""

import asyncio
import json
import time
from collections import Counter
from pathlib import Path

from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
from temporalio.api.enums.v1 import WorkflowTaskFailedCause as Cause
from temporalio.worker import Replayer

from tests.chaos import shop
from tests.chaos.checker import Asked, Found
from wallbreak import WallbreakPlugin
from wallbreak.worker.workers import WORKFLOWS

_OUR_FAULT = (
    Cause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
    Cause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR,
)
_STOOD_STILL = "TMPRL1101"
"""The SDK's code for a task that did not yield for two seconds, as in a frozen worker."""
_KEPT_STEPS = 48


async def settle(client, cluster, patience):
    """Waits until no workflow has work and no spool has messages. Returns the workflows that still have."""
    deadline, quiet = time.monotonic() + patience, 0
    while quiet < 2:  # Temporal's list lags behind.
        busy = await _busy(client)
        if time.monotonic() > deadline:
            break
        quiet = 0 if busy or _spooled(cluster) else quiet + 1
        await asyncio.sleep(0.5)
    return busy


async def _busy(client):
    busy = []
    async for run in client.list_workflows("ExecutionStatus = 'Running'"):
        described = (await client.get_workflow_handle(run.id).describe()).raw_description
        pending = [f"{it.activity_type.name} (attempt {it.attempt})" for it in described.pending_activities]
        pending += ["a workflow task"] * described.HasField("pending_workflow_task")
        if pending or run.workflow_type != "wallbreak.notify":  # Which stays for a day.
            busy.append(f"{run.id} is still open, waiting for {', '.join(pending) or 'a timer or a signal'}")
    return busy


async def read_histories(client):
    """A line for each run that broke down, and the number of runs by how they ended."""
    broken, endings, histories = [], Counter(), {False: [], True: []}
    async for run in client.list_workflows():
        endings[ending := run.status.name.lower()] += 1
        # A round is cancelled when its launcher is replaced.
        # A look-up only reads, and is made to expire once its caller has given up.
        expected = "canceled" if ":round" in run.id else "timed_out" if run.id.startswith("wallbreak-look-up:") else ""
        if ending in ("failed", "terminated", "timed_out", "canceled") and ending != expected:
            broken.append(f"{run.id} has {ending}")
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        histories[run.task_queue == shop.QUEUE].append(history)
        for event in history.events:
            failed = event.workflow_task_failed_event_attributes
            if failed.cause in _OUR_FAULT and _STOOD_STILL not in failed.failure.message:
                broken.append(f"{run.id} failed a task: {failed.failure.message[:200]}")
    broken += await _replay(histories[False], WORKFLOWS)
    return broken + await _replay(histories[True], [shop.Repair], PydanticAIPlugin(), WallbreakPlugin()), endings


async def _replay(histories, workflows, *plugins):
    """A history that does not replay leaves its workflow stuck only once a worker has lost it from its cache."""

    async def each():
        for history in histories:
            yield history

    # Debug mode has no time limit for a task.
    replayer = Replayer(workflows=workflows, plugins=plugins, debug_mode=True)
    async with replayer.workflow_replay_iterator(each()) as results:
        return [
            f"{result.history.workflow_id} does not replay: {str(result.replay_failure)[:200]}"
            async for result in results
            if result.replay_failure
        ]


def find(cluster, store, ledger, workflows, processes):
    found = Found(workflows=workflows, processes=processes, spooled=_spooled(cluster))
    paths = (Path(entry.path) for entry in ledger.read("file"))
    found.files = {str(path): path.read_text() for path in paths if path.exists()}
    kept = (*cluster.folder.glob("projects/**/*"), *cluster.home.glob("set-aside/**/*"))
    found.texts = {path.read_text(errors="replace") for path in kept if path.is_file()}
    with store.connect() as connection:
        _read_store(connection, found.records)
    return found


def _read_store(store, records):
    def bodies(source):
        return [json.loads(body) for (body,) in store.execute(f"SELECT CAST(body AS TEXT) FROM {source}")]

    for summary in bodies("assignments"):
        record = records[summary["id"]]
        record.state, record.steps, record.attempts = summary["state"], summary["steps"], summary["attempts"]
    for saved in bodies("saved"):
        records[saved["id"]].max_time = saved["state"]["brief"]["policy"]["max_time"]
        window = saved["state"]["agents"].get("", {}).get("window")
        if window and window["count"] <= _KEPT_STEPS:
            records[saved["id"]].window = [digest["id"] for digest in window["recent"]]
    for entry in bodies("entries ORDER BY at, length(id), id"):
        records[entry["assignment"]].journal.append(entry["text"])
    for wall in bodies("walls WHERE id IN (SELECT wall FROM conclusions)"):
        records[wall["assignment"]].walls[wall["id"]] = wall["outcome"]
    for wall in bodies("walls"):
        records[wall["assignment"]].raised.append(wall["evidence"])
    for notice in bodies("questions WHERE notice"):
        records[notice["assignment"]].notices.append(notice["text"])
    for it in bodies("questions WHERE NOT notice"):
        asked = Asked(
            it["id"], it["assignment"], it["topic"], it["asked_at"], bool(it["closed_at"]), bool(it["answer"])
        )
        records[asked.job].questions.append(asked)
    for it in bodies("breaks"):
        for member in it["members"]:
            records[member].breaks.append((it["signal"]["reason"], it["state"]))


def _spooled(cluster):
    return [path.name for path in cluster.home.glob("spool/*/*") if path.suffix != ".new"]
