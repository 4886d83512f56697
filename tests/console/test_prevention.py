"""The setting that a false alarm offers is tried on the run that raised it."""

import tomllib

import pytest

from tests.detect.looping import RED, edit, read, sh, timed
from tests.protocol.simulation import Simulation
from wallbreak.detect.walls.prevention import suggest
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import COUNTED
from wallbreak.protocol.messages import Finish, Found
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.wall import Wall


def first_wall(steps, policy):
    """The wall that the run meets, as the protocol would record it, and the steps up to it."""
    watch, digests = Watch("Fix the tax.", policy), []
    for number, step in enumerate(steps):
        step = step.but(id=str(number))
        found = watch.before(step)
        digests.append(watch.digest(step))
        if walls := [it for it in (*found, *watch.add(digests[-1])) if it.level == "wall"]:
            world = Simulation()
            job = world.start()
            for digest in digests:
                job.agent().window.add(digest)
            world.say(Found(findings=walls))
            wall = job.gate().wall
            return wall, steps[: number + 1]
    return None


def a_wall(trigger, evidence, **more):
    return Wall(id="a:w1", assignment="a", trigger=trigger, evidence=evidence, opened_at=0, **more)


TEST = sh("pytest -q", RED, 1)
SKIP = edit("def test_net():", "@pytest.mark.skip\ndef test_net():", "tests/test_tax.py")
RUNS = {
    "repeated_error": [TEST] * 30,
    "stubborn_check": [step for n in range(30) for step in (TEST, edit(f"rate = {n}", f"rate = {n + 1}"))],
    "missing_dependency": [sh("ruff check", "bash: ruff: command not found", 127)] * 30,
    "cycle": [read("a.py"), read("b.py")] * 30,
    "no_new_information": [read(f"{n}.py") for n in (*range(20), *range(19, -1, -1))],
    "silencing": [TEST, SKIP],
    "a transient failure": timed([sh("curl localhost:8000/health", "503 Service Unavailable", 22)] * 30, 100),
    "polling": timed([sh("sleep 90; kubectl rollout status deploy/web", "Waiting for rollout")] * 30, 100),
}
POLICIES = {
    "default": {},
    "strict": {"profile": "strict"},
    "tuned": {"triggers": {trigger: {"threshold": 9} for trigger in COUNTED}},
    "at the limit": {"triggers": {trigger: {"threshold": 20} for trigger in COUNTED}},
    "all walls": {"triggers": {trigger: {"level": "wall"} for trigger in COUNTED}},
}


@pytest.mark.parametrize("policy", POLICIES)
def test_the_run_meets_no_wall_under_the_setting(policy):
    given, tried = POLICIES[policy], 0
    for name, run in RUNS.items():
        if met := first_wall(run, Policy(**given)):
            wall, steps = met
            change = tomllib.loads(suggest(wall, Policy(**given)).toml)
            triggers = given.get("triggers", {}) | change.get("triggers", {})
            assert first_wall(steps, Policy(**given | change | {"triggers": triggers})) is None, (name, change)
            tried += 1
    assert tried >= (len(RUNS) if policy == "default" else 3)


@pytest.mark.parametrize("name", RUNS)
def test_the_setting_is_the_one_for_the_cause(name):
    wall, _ = first_wall(RUNS[name], Policy())
    assert (f"[triggers.{name}]" if name.isidentifier() and name != "polling" else "allowance = ") in suggest(
        wall, Policy()
    ).toml


def test_a_spent_budget_is_doubled():
    policy = Policy(max_attempts=5, max_time=90)
    spent = [a_wall("task_too_large", "spent", basis=basis) for basis in ("attempts_spent", "time_spent")]
    assert [suggest(wall, policy).toml for wall in spent] == ["max_attempts = 10", "max_time = 180"]


def test_nothing_is_offered_for_failing_done_checks():
    world = Simulation()
    job = world.start()
    world.say(Finish(passed=False))
    assert suggest(job.gate().wall, Policy()).toml == ""
