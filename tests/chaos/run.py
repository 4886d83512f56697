"""One run: start everything, keep the scripts going through the faults, let them finish, and check."""

import asyncio
import itertools
import logging
import os
import sqlite3
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from random import Random

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from tests.chaos import attached, checker, driven, hooked, inspection, outside, person, report
from tests.chaos.cluster import Cluster
from tests.chaos.faults import Faults
from tests.chaos.ledger import Ledger
from tests.chaos.stage import Stage
from wallbreak import Operator, settings, telemetry

SCRIPTS = (attached.loner, attached.team, attached.mortal, hooked.conversation, driven.launched)
"""Each is played again and again, beside the others."""


async def run(folder, *, seed, faults, patience, forgetful):
    """Prints the report, and returns whether all was well."""
    # A thread that waits for the store must not keep the agents in this process from theirs.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    telemetry.configure_logs(logging.ERROR)
    ledger = Ledger(folder / "ledger.jsonl")
    ledger.write("start", seed=seed)
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(folder, forgetful=forgetful)))
        cluster.configure(stack.enter_context(outside.webhook(ledger)))
        client = await _connect(cluster, patience)
        operator = Operator(by="ada", settings=settings.load(folder), client=client)
        stack.enter_context(closing(operator.store)).inbox()
        # With a connection open, SQLite keeps the file whose locks take the store away.
        stack.enter_context(closing(sqlite3.connect(cluster.store))).execute("SELECT * FROM saved").fetchall()
        cluster.replace("worker")

        stage, calm = Stage(cluster, ledger, operator), asyncio.Event()
        attending = asyncio.create_task(_guarded(stage, "the operator", person.attend(stage)))
        lanes = asyncio.gather(*(_repeat(stage, script, seed, calm, patience) for script in SCRIPTS))
        await _guarded(stage, "the faults", Faults(cluster, ledger, patience).inflict(Random(seed), faults))
        calm.set()
        ledger.write("calm")
        client = await _connect(cluster, patience)
        cluster.replace("worker")
        await lanes
        busy = await inspection.settle(client, cluster, patience)
        attending.cancel()
        processes = await cluster.stop(patience)
        broken, endings = await inspection.read_histories(client)
        found = inspection.find(cluster, ledger, busy + broken, processes)
    violations = checker.violations(ledger.read(), found)
    print(report.text(ledger, found, endings, violations))
    return not violations


async def _connect(cluster, patience):
    quiet = Runtime(telemetry=TelemetryConfig(logging=None))
    async with asyncio.timeout(patience):
        while True:
            cluster.replace("server")
            with suppress(RuntimeError, RPCError):
                client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], runtime=quiet)
                await client.count_workflows()
                return client
            await asyncio.sleep(0.2)


async def _repeat(stage, script, seed, calm, patience):
    for number in itertools.count(1):
        id = f"{script.__name__}{number}"
        await _guarded(stage, id, asyncio.wait_for(script(stage, Random(f"{seed} {id}"), id), patience))
        if calm.is_set():
            return


async def _guarded(stage, name, work):
    try:
        await work
    except Exception as error:
        stage.ledger.write("trouble", name, what=repr(error), traceback=traceback.format_exc())
