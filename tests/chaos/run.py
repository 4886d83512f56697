"""One run: start everything, keep the scripts going through the faults, let them finish, and check."""

import asyncio
import itertools
import logging
import os
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from random import Random

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from tests.chaos import (
    attached,
    checker,
    driven,
    embedded,
    harmless,
    hooked,
    inspection,
    outside,
    person,
    protections,
    report,
    stores,
)
from tests.chaos.cluster import Cluster
from tests.chaos.faults import Faults
from tests.chaos.ledger import Ledger
from tests.chaos.stage import Stage
from wallbreak import Operator, settings, telemetry

SCRIPTS = (
    attached.loner,
    attached.team,
    attached.mortal,
    hooked.conversation,
    driven.launched,
    embedded.repair,
    embedded.survey,
    harmless.unlucky,
    harmless.delegator,
    harmless.risky,
    harmless.held,
)
"""Each is played again and again, beside the others."""


async def run(folder, *, seed, faults, minutes, patience, store, without):
    """Prints the report, and returns whether all was well."""
    # A thread that waits for the store must not keep the agents in this process from theirs.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    telemetry.configure_logs(logging.ERROR)
    os.environ[protections.VARIABLE] = " ".join(without)
    protections.take_out()
    harmless.break_the_detectors()
    ledger = Ledger(folder / "ledger.jsonl")
    ledger.write("start", seed=seed)
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(folder)))
        store = stack.enter_context(stores.started(store, cluster))
        cluster.configure(stack.enter_context(outside.webhook(ledger)), store.url)
        client = await _connect(cluster, patience)
        operator = Operator(by="ada", settings=settings.load(folder), client=client)
        stack.enter_context(closing(operator.store)).inbox()
        # With a connection open, SQLite keeps the file whose locks take the store away.
        stack.enter_context(store.connect()).execute("SELECT * FROM saved").fetchall()

        stage, calm = Stage(cluster, ledger, operator), asyncio.Event()
        striker = Faults(stage, store, patience)
        replacing = asyncio.create_task(striker.replace_the_dead())
        redelivering = asyncio.create_task(_guarded(stage, "redelivery", striker.redeliver()))
        attending = asyncio.create_task(_guarded(stage, "the operator", person.attend(stage)))
        for task in (replacing, redelivering, attending):
            stack.callback(task.cancel)
        while not ledger.read("changed"):
            await stage.raise_max_time()
        wanted = {protections.PROTECTIONS[name].script for name in without}
        scripts = [script for script in SCRIPTS if faults or not without or script.__name__ in wanted]
        lanes = asyncio.gather(*(_repeat(stage, script, seed, calm, patience) for script in scripts))
        await _guarded(stage, "the faults", striker.inflict(Random(seed), faults, 60 * minutes))
        calm.set()
        await lanes
        client = await _connect(cluster, patience)
        busy = await inspection.settle(client, cluster, patience)
        redelivering.cancel()
        attending.cancel()
        replacing.cancel()
        processes = await cluster.stop(patience)
        broken, endings = await inspection.read_histories(client)
        found = inspection.find(cluster, store, ledger, busy + broken, processes)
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
    """Faults can hold a script up for any time, so its deadline starts when they are over."""
    for number in itertools.count(1):
        id = f"{script.__name__}{number}"
        playing = asyncio.create_task(script(stage, Random(f"{seed} {id}"), id))
        calming = asyncio.create_task(calm.wait())
        await asyncio.wait([playing, calming], return_when=asyncio.FIRST_COMPLETED)
        calming.cancel()
        await _guarded(stage, id, asyncio.wait_for(playing, patience))
        if calm.is_set():
            return


async def _guarded(stage, name, work):
    try:
        await work
    except Exception as error:
        stage.ledger.write("trouble", name, what=repr(error), traceback=traceback.format_exc())
