"""The deployment, as far as it can be run without a Docker engine."""

import asyncio
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import yaml
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from tests.support.agents import escalate
from tests.support.waiting import eventually, until
from wallbreak import AsyncAssignment, Operator, Settings
from wallbreak.activities import health
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, UsageError
from wallbreak.local.temporal_program import find_program, free_port
from wallbreak.protocol import labels
from wallbreak.worker import workers
from wallbreak.workflows import wire

ROOT = Path(__file__).parent.parent
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def with_defaults(text):
    return re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", text).replace("$$", "$")


def test_every_image_is_pinned():
    images = [service["image"] for service in SERVICES.values() if "build" not in service]
    assert [
        image for image in images + re.findall(r"FROM (\S+)", DOCKERFILE) if not re.search(r":\d+\.\d+", image)
    ] == []


def test_what_cannot_change_later_is_set_from_the_start():
    assert int(with_defaults(SERVICES["temporal"]["environment"]["NUM_HISTORY_SHARDS"])) >= 512
    assert SERVICES["worker"]["hostname"]


def test_ports_are_published_on_loopback_only():
    assert {port.split(":")[0] for service in SERVICES.values() for port in service.get("ports", ())} == {"127.0.0.1"}


def test_whatever_keeps_running_has_a_health_check():
    unchecked = {name for name, service in SERVICES.items() if "healthcheck" not in service}
    waits = (each for service in SERVICES.values() for each in service.get("depends_on", {}).items())
    assert unchecked == {name for name, wait in waits if wait["condition"] == "service_completed_successfully"}


def test_each_secret_must_be_given_and_has_no_default():
    variables = (each for service in SERVICES.values() for each in service.get("environment", {}).items())
    secrets = [value for name, value in variables if re.search("PASSWORD|PWD|TOKEN", name)]
    assert secrets
    assert [value for value in secrets if not re.fullmatch(r"\$\{\w+:\?.*\}", value)] == []


def test_the_build_gets_what_it_copies_and_nothing_else():
    copied = {name for line in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE) for name in line.split()}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((ROOT / name).exists() for name in copied)


async def test_the_namespace_job_can_run_twice(address, uid, tmp_path):
    path = f"{find_program(tmp_path).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "TEMPORAL_ADDRESS": address, "TEMPORAL_NAMESPACE": uid("team")}
    job = SERVICES["temporal-namespace"]
    for _ in range(2):
        process = await asyncio.create_subprocess_exec(*job["entrypoint"], with_defaults(*job["command"]), env=env)
        assert await process.wait() == 0
    client = await Client.connect(address, namespace=uid("team"))
    assert (await client.count_workflows(f"{labels.STATE} = 'waiting'")).count == 0


async def test_a_worker_is_healthy_only_while_one_polls(live):
    idle = Connection(live.settings.but(task_queue="nobody-polls"), live.client)
    with pytest.raises(Unavailable, match="polls the task queue nobody-polls"):
        await health.check(idle)
    env = {
        "TEMPORAL_ADDRESS": live.client.service_client.config.target_host,
        "WALLBREAK_TASK_QUEUE": live.settings.task_queue,
    }
    _, _, *arguments = SERVICES["worker"]["healthcheck"]["test"]

    async def passes():
        return (
            await (await asyncio.create_subprocess_exec(sys.executable, *arguments, env=os.environ | env)).wait() == 0
        )

    await eventually(passes)


def test_the_console_starts_with_its_arguments_and_passes_its_check(machine, address):
    service, port = SERVICES["console"], free_port()
    _, *arguments = map(with_defaults, service["command"])
    env = {"TEMPORAL_ADDRESS": address, "WALLBREAK_CONSOLE_TOKEN": "a-token-of-some-length"}
    console = machine.spawn(*arguments, "--host=127.0.0.1", f"--port={port}", env=env)
    until(lambda: "The console is at" in console.log.read_text() or console.poll())
    _, _, *check = (part.replace("8484", str(port)) for part in service["healthcheck"]["test"])
    assert subprocess.run([sys.executable, *check]).returncode == 0, console.log.read_text()


class Packing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"zlib"}, data=zlib.compress(it.SerializeToString())) for it in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(zlib.decompress(it.data)) for it in payloads]


async def test_the_converter_that_a_setting_names_covers_all_that_is_said(address, uid, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    monkeypatch.setattr(sys, "converter", DataConverter(payload_codec=Packing()), raising=False)
    settings = Settings(task_queue=uid("queue"), timeout=30, embedding_model="none", data_converter="sys:converter")
    async with workers.serving(Connection(settings), {}):
        async with AsyncAssignment("Make the billing tests pass", settings=settings) as job:
            await escalate(job)
        assert "assert 10.0 == 10.01" in (await Operator(settings=settings).show(job.id)).questions[0].text
    plain = await Client.connect(address)
    for id in (job.id, f"{job.id}:w1"):
        events = (await plain.get_workflow_handle(wire.workflow_id(id)).fetch_history()).events
        stored = b"".join(event.SerializeToString() for event in events)
        assert b"zlib" in stored
        assert b"billing" not in stored
    with pytest.raises(UsageError, match="cannot be imported"):
        await Connection(settings.but(data_converter="sys:nothing")).client()
