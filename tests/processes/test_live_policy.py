"""A change of policy with real processes: a worker that is killed midway, and the commands."""

import asyncio
from contextlib import AsyncExitStack

from benchmarks._stage import stage
from benchmarks.live_policy import FLEET, kill_midway, missed, open_fleet
from tests.support.agents import RED, TEST, do, hit_wall
from tests.support.waiting import eventually
from wallbreak import AsyncAssignment, Operator


async def test_no_assignment_of_a_fleet_misses_a_change_when_the_worker_is_killed(monkeypatch):
    monkeypatch.setattr("wallbreak.edge.policy_changes._PATIENCE", 240)
    async with stage() as it, AsyncExitStack() as stack, Operator(client=it.connection) as operator:
        jobs = await open_fleet(it, stack, FLEET)
        change = await kill_midway(it, operator, "enforce")
        starting = asyncio.create_task(open_fleet(it, stack, 10))
        assert not change.done()
        await it.add_worker()
        assert (await change).reached >= FLEET
        jobs += await starting

        async def none_missed():
            return not await missed(jobs, "enforce")

        await eventually(none_missed)
        assert len(await operator.policy_changes()) == 1


async def test_the_commands_change_list_revert_and_report(machine):
    async with AsyncAssignment("Fix the rounding", settings=machine.settings()) as job:
        await hit_wall(job)
        wall = job.gate.wall.id
        assert f"wallbreak policy apply {wall}" in machine.run("answer", job.id, "--false-alarm").stdout
        applied = machine.json("policy", "apply", wall, "--by", "dana")["change"]
        assert (applied["project"], applied["by"]) == (str(machine.project), "dana")
        assert "already applied" in machine.run("policy", "apply", wall).stderr
    async with AsyncAssignment("Fix the rounding", settings=machine.settings()) as job:
        for _ in range(3):
            assert await do(job, TEST, RED, 1)

    assert "No assignment has started during a roll-out" in machine.run("policy", "report").stdout
    assert "--fleet" in machine.run("policy", "set", "mode=observe").stderr
    assert "NAME=VALUE" in machine.run("policy", "set", "observe", "--fleet").stderr
    made = machine.json("policy", "set", "enforce_share=0", "budget.steps=9", "budget.cost=none", "--project", ".")
    async with AsyncAssignment("Fix the tax", settings=machine.settings()) as job:
        assert (job.brief.policy.mode, job.brief.policy.budget.steps) == ("observe", 9)
    await eventually(lambda: "too few to tell" in machine.run("policy", "report").stdout)
    assert "budget.steps" in machine.run("policy", "list").stdout

    assert "Took back" in machine.run("policy", "revert", made["change"]["id"]).stdout
    assert [change["id"] for change in machine.json("policy", "list")] == [applied["id"]]
    assert len(machine.json("policy", "list", "--all")) == 2
