"""A real 0.1.0 is upgraded with work in flight, and its edges then meet today's worker."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.coding.chat import GREEN, Chat, refusal
from tests.store.conftest import postgres  # noqa: F401
from tests.support.waiting import until
from tests.upgrades import installed, old_agent
from wallbreak import Assignment
from wallbreak.coding.gateway.gateway import Gateway

pytestmark = pytest.mark.timeout(600)
OLD_AGENT = Path(old_agent.__file__)
CHECK = ("--done", "grep -c even rule.txt")
ASKING = 'echo new > added.txt; echo \'```wallbreak\n{"need_person": true, "question": "which rule"}\n```\''
FIXING = "echo 'half to even' > rule.txt; echo The rule is fixed."


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    return installed.build(tmp_path_factory.mktemp("wheels"))


@pytest.fixture(params=["sqlite", "postgres"])
def machine(machine, request):
    machine.env["WALLBREAK_TIMEOUT"] = "30"
    if request.param == "postgres":
        machine.env["WALLBREAK_STORE"] = request.getfixturevalue("postgres").emptied()
    for name in ("build.txt", "ship.txt", "old.txt", "site/rule.txt"):
        (machine.project / name).parent.mkdir(exist_ok=True)
        (machine.project / name).write_text("as it was\n")
    return machine


class InstalledChat(Chat):
    """Runs the command lines that `wallbreak install` wrote."""

    def __init__(self, machine, user):
        super().__init__(machine, machine.project)
        self._user = user
        user.run("wallbreak", "install", "claude-code", "--project")
        self.prompt()

    def send(self, name, **fields):
        (file,) = (self.folder / ".claude").glob("settings*.json")
        (line,) = [hook["command"] for entry in json.loads(file.read_text())["hooks"][name] for hook in entry["hooks"]]
        event = json.dumps(self.event(name, **fields)).encode()
        done = subprocess.run(["sh", "-c", line], input=event, capture_output=True, check=True, **self._user.options)
        return json.loads(done.stdout)


def drive(user, id, script, code, **env):
    line = ("run", "Fix the rule", "--id", id, *CHECK, "--no-wait", "--", "sh", "-c", script)
    return user.run("wallbreak", *line, cwd=user.options["cwd"] / "site", env=user.options["env"] | env, code=code)


def talk_past_the_wall(chat, user):
    until(lambda: refusal(chat.before(chat.call())))
    chat.prompt("Use Decimal for the totals.")
    chat.run(output=GREEN, code=0)
    assert not refusal(chat.stop())
    assert [wall["outcome"] for wall in reaches(user, chat.id, "done")["walls"]] == ["resolved"]


def reaches(user, id, state):
    return until(lambda: (shown := user.json("show", id))["state"] == state and shown)


def join(machine, id, **terms):
    settings = machine.settings(store=machine.env.get("WALLBREAK_STORE", ""))
    return Assignment(id=id, settings=settings, **terms)


def test_work_that_0_1_0_left_in_flight_is_finished(machine, wheels, tmp_path):
    user = installed.Installed(tmp_path / "env", machine, wheels[0])
    assert user.run("wallbreak", "--version") == "wallbreak 0.1.0\n"
    user.run("wallbreak", "server", "start")
    (chat := InstalledChat(machine, user)).hit_wall()
    drive(user, "driven", ASKING, code=3)
    user.run("python", OLD_AGENT, "leave")
    user.run("wallbreak", "pause", "paused")
    (left,) = until(lambda: user.json("show", "ship")["breaks"])
    os.kill(before := machine.resident.worker.pid(), signal.SIGSTOP)
    user.run("python", OLD_AGENT, "spool")
    assert list(machine.home.glob("spool/*/*.jsonl"))

    if (
        "WALLBREAK_STORE" in machine.env
    ):  # On SQLite the old processes are left running, as most people will leave them.
        machine.close()
    user.install(wheels[1])
    assert user.run("wallbreak", "--version") != "wallbreak 0.1.0\n"
    user.run("wallbreak", "ack", left["signal"]["break_id"], "--as", "outside")
    assert machine.resident.worker.pid() != before

    reaches(user, "build", "failed")
    reaches(user, "ship", "failed")
    assert {(machine.project / name).read_text() for name in ("build.txt", "ship.txt")} == {"as it was\n"}

    with join(machine, "walled") as job:
        assert job.check(*old_agent.TEST).reason == "wall"
        assert job.stuck(**old_agent.PLAN)
        old_agent.fix(job)
    with join(machine, "retrying") as job:
        old_agent.fix(job)
    with join(machine, "asking") as job:
        assert not job.check(*old_agent.EDIT)
        user.run("wallbreak", "answer", "asking", "Round half up.")
        job.wait()
        assert "half up" in job.mail()
        old_agent.fix(job)
    with join(machine, "paused") as job:
        assert not job.check(*old_agent.EDIT)
        user.run("wallbreak", "resume", "paused")
        job.wait()
        old_agent.fix(job)
    for id in ("walled", "retrying", "asking"):
        assert [wall["outcome"] for wall in reaches(user, id, "done")["walls"]] == ["resolved"]
    reaches(user, "paused", "done")
    until(lambda: user.json("lessons", "list"))

    until(lambda: not list(machine.home.glob("spool/*/*.jsonl")))
    spooled = user.json("show", "spooled")
    assert spooled["steps"] == 5
    assert [entry["kind"] for entry in spooled["journal"]].count("checkpoint") == 1

    user.run("wallbreak", "answer", "driven", "Round half to even.")
    drive(user, "driven", FIXING, code=0)
    user.run("wallbreak", "rollback", "driven", cwd=machine.project / "site")
    assert {file.name: file.read_text() for file in (machine.project / "site").iterdir()} == {"rule.txt": "as it was\n"}

    talk_past_the_wall(chat, user)
    assert [(item["assignment"], item["topic"]) for item in user.json("inbox")] == [("build", "notice")]  # The BREAK.


def test_edges_of_0_1_0_work_with_todays_worker(machine, wheels, tmp_path):
    old = installed.Installed(tmp_path / "env", machine, wheels[0])
    machine.json("server", "start")
    worker = machine.resident.worker.pid()
    with join(machine, "old-paused", goal="Round the dues"):
        machine.run("pause", "old-paused")
    with old.start("python", OLD_AGENT, "whole") as agent:
        try:
            until(lambda: (machine.project / "asked").exists() or agent.poll(), 180)
            assert machine.run("answer", "old-question", "Round half up.").returncode == 0
            until(lambda: (machine.project / "refused").exists() or agent.poll())
            machine.run("resume", "old-paused")
            assert agent.wait(120) == 0
        finally:
            agent.kill()
    assert "Upgrade Wallbreak" in drive(old, "old-run", FIXING, code=1)  # 0.1.0 refuses the migrated store.
    drive(old, "old-run", FIXING, code=0, WALLBREAK_STORE=f"sqlite:///{tmp_path / 'its-own.db'}")
    Gateway(machine.home).stop()
    old.run("wallbreak", "server", "start")
    (chat := InstalledChat(machine, old)).hit_wall()
    talk_past_the_wall(chat, machine)

    for id in ("old-wall", "old-question", "old-paused", "old-run"):
        reaches(machine, id, "done")
    for id, name in (("old-wall", "old.txt"), ("old-run", "site/rule.txt")):
        assert machine.run("rollback", id).returncode == 0
        assert (machine.project / name).read_text() == "as it was\n"
    assert machine.resident.worker.pid() == worker
