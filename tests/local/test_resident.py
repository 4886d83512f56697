import asyncio
import gc
import json
import shutil
import subprocess
from contextlib import closing

import psutil
from temporalio.client import Client

from tests.support.waiting import eventually, until
from wallbreak import Assignment
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.local import queues
from wallbreak.local.queues import Queue
from wallbreak.store import Store


def test_the_first_store_keeps_a_queues_name_and_no_password_is_kept(tmp_path):
    first = Queue("wallbreak", "postgresql://app:hun@ter2@db/one?sslpassword=hunter2")
    second = queues.claim(tmp_path, first), queues.claim(tmp_path, Queue("wallbreak"))
    rotated = first._replace(store="postgresql://app:other@db/one?sslpassword=other")
    assert (second[0], queues.claim(tmp_path, rotated)) == (first, rotated)
    assert second[1].task_queue.startswith("wallbreak-")
    assert queues.claim(tmp_path, second[1]) == queues.claim(tmp_path, Queue("wallbreak")) == second[1]
    assert "ter2" not in str(queues.known(tmp_path))


def test_an_assignment_keeps_its_own_store_whoever_starts_the_server(machine):
    stores = {name: {"WALLBREAK_STORE": f"sqlite:///{name}.db"} for name in "ab"}

    def listed(name):
        return machine.run("status", env=stores[name]).stdout

    for name, env in stores.items():
        with Assignment(f"Goal of {name}", id=name, settings=machine.settings(store=env["WALLBREAK_STORE"])):
            until(lambda name=name: f"Goal of {name}" in listed(name))
    assert len([worker for worker in machine.resident.workers() if worker.pid()]) == 2
    machine.run("server", "stop")
    assert not any(worker.pid() for worker in machine.resident.workers())

    paused = machine.run("pause", "b", env=stores["a"])
    assert paused.returncode == 0, paused.stderr
    until(lambda: "paused" in listed("b"))
    assert "Goal of b" not in listed("a")
    assert machine.run("resume", "b", env=stores["b"]).returncode == 0


def test_deleting_the_home_ends_what_ran_in_it(machine):
    started = machine.json("server", "start")
    processes = [psutil.Process(started[name]) for name in ("pid", "worker_pid", "gateway_pid")]
    shutil.rmtree(machine.home)
    until(lambda: not any(it.is_running() and it.status() != psutil.STATUS_ZOMBIE for it in processes))


def is_up(machine):
    return bool(machine.resident.server.running() or machine.resident.worker.pid())


async def test_the_server_rests_once_nothing_waits_and_the_next_event_wakes_it(machine):
    machine.home.mkdir()
    (machine.home / "wallbreak.toml").write_text("rest_after = 3")
    client = await Client.connect(machine.resident.start().address)
    await asyncio.sleep(7)
    assert is_up(machine), "a client was connected"
    waiting = await client.start_workflow("unserved", id="waiting", task_queue="nobody")
    address = client.service_client.config.target_host
    del client, waiting
    gc.collect()
    await asyncio.sleep(7)
    assert is_up(machine), "a workflow was open"
    await (await Client.connect(address)).get_workflow_handle("waiting").terminate()
    gc.collect()
    await eventually(lambda: not is_up(machine))

    ran = machine.run("run", "Go on", "--id", "next", "--no-wait", "--", "true")
    assert ran.returncode == 0, ran.stderr


def test_a_coding_agents_first_event_after_a_rest_wakes_all_three_and_is_not_lost(machine):
    def send(session, name, **fields):
        event = {"session_id": session, "cwd": str(machine.project), "hook_event_name": name, **fields}
        command = ["wallbreak-hook", "claude-code"]
        subprocess.run(command, input=json.dumps(event), env=machine.env, text=True, capture_output=True, check=True)

    def stored(session):
        with closing(Store(machine.settings())) as store:
            return store.assignment(f"claude-code-{session}")

    machine.home.mkdir()
    (config := machine.home / "wallbreak.toml").write_text("rest_after = 3")
    gateway = Gateway(machine.home)
    try:
        machine.json("server", "start")
        until(lambda: not (is_up(machine) or gateway.daemon.pid()))
        config.unlink()
        send("next", "UserPromptSubmit", prompt="Find the names.")
        assert until(lambda: stored("next")).brief.goal == "Find the names."
        assert is_up(machine)
    finally:
        gateway.stop()
