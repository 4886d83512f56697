"""What a new user is likely to meet."""

import tomllib

from tests.support.agents import break_through, escalate, hit_wall
from tests.support.waiting import eventually
from wallbreak import Assignment, AsyncAssignment, Operator, Policy


def test_a_bad_setting_does_not_keep_the_server_from_being_found_or_stopped(machine):
    machine.json("server", "start")
    (machine.project / "wallbreak.toml").write_text('mode = "gentle"')
    found = machine.run("server", "status")
    assert (found.returncode, "pid" in found.stdout, "wallbreak.toml" in found.stderr) == (0, True, True)
    assert machine.json("server", "stop") == {"stopped": True}
    assert not machine.resident.server.running()


def test_a_false_alarm_prints_the_setting_that_would_have_prevented_it(machine):
    def loop(job):
        for _ in range(3):
            job.report("deploy", {}, "PermissionError: no role", is_error=True)
        return job.state()

    with Assignment("Deploy.", id="first", settings=machine.settings()) as job:
        assert loop(job) == "at_wall"
    printed = machine.run("answer", "first", "--false-alarm").stdout
    policy = Policy(**tomllib.loads(printed.partition("\n\n")[2]))
    with Assignment("Deploy.", id="second", policy=policy, settings=machine.settings()) as job:
        assert loop(job) == "running"
    offered = printed.partition("`wallbreak ")[2].partition("`")[0].split()
    assert "threshold = 6 for the project" in machine.run(*offered).stdout
    with Assignment("Deploy.", id="third", settings=machine.settings()) as job:
        assert loop(job) == "running"


def test_the_words_of_an_unquoted_goal_are_never_run(machine):
    done = machine.run("run", "Please", "touch", "it", "--", "true")
    assert (done.returncode, "in quotes" in done.stderr) == (2, True)
    assert not (machine.project / "it").exists()


def test_a_mistyped_check_is_pointed_out_and_an_answer_says_how_to_go_on(machine):
    ask = """echo '```wallbreak'; echo '{"need_person": true, "question": "what pytset is"}'; echo '```'"""
    done = machine.run("run", "Fix it", "--id", "job", "--no-wait", "--done", "pytset", "--", "sh", "-c", ask)
    assert (done.returncode, done.stdout.count("If it is mistyped")) == (3, 1)
    assert "wallbreak run" in machine.run("answer", "job", "Install it.").stdout


async def test_a_forgotten_lesson_is_no_longer_quoted_at_an_open_wall(machine):
    settings = machine.settings()
    async with Operator(settings=settings) as operator:
        async with AsyncAssignment("Fix the tests.", settings=settings) as first:
            await hit_wall(first)
            await break_through(first)
        (lesson,) = await eventually(operator.store.lessons)
        async with AsyncAssignment("Fix the tests.", settings=settings) as job:
            await escalate(job)
            await eventually(lambda: operator.store.open_walls([lesson.id]))
            assert machine.json("lessons", "forget", lesson.id) == {"forgotten": [lesson.id]}
            assert (await operator.show(job.id)).walls[0].lessons == ()
