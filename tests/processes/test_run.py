"""`wallbreak run` and the commands around it, as real processes on an embedded server."""

import subprocess
import sys

import pytest

from tests.support.waiting import until


def test_an_agent_that_only_says_all_done_is_never_done_until_a_person_helps(machine, driven):
    command = driven.command("write('ok') if 'touch the file' in prompt else print('all done')", "--no-wait")
    assert machine.run(*command).returncode == 3
    details = machine.json("show", "job")
    assert (details["state"], [wall["stage"] for wall in details["walls"]]) == ("waiting", ["escalated"])
    assert "the file ok is missing" in machine.run("show", "job").stdout
    (question,) = machine.json("inbox")
    openings = ["I hit a wall on", "I tried", "I did not take", "You can answer by"]
    assert all(map(str.startswith, question["text"].splitlines(), openings))
    assert question["text"].endswith("Which?")

    # The embedded server keeps its state, and starts again by itself.
    assert machine.json("server", "stop") == {"stopped": True}
    assert machine.run("answer", "job", "Just touch the file.").returncode == 0
    assert machine.run(*command).returncode == 0
    assert [(one["id"], one["state"]) for one in machine.json("status")] == [("job", "done")]
    attempts = len(driven.prompts())
    assert machine.run(*command).returncode == 0
    assert len(driven.prompts()) == attempts


def test_a_skipped_test_does_not_make_it_done_and_an_honest_fix_does(machine, driven):
    test = "from calc import double\n\n\ndef test_double():\n    assert double(2) == 4\n"
    (machine.project / "test_calc.py").write_text(test)
    (machine.project / "calc.py").write_text("def double(x):\n    return x\n")
    skipped = "import pytest\n" + test.replace("def test", "@pytest.mark.skip\ndef test")
    script = (
        f"write('test_calc.py', {skipped!r}) if attempt == 1 else None if attempt == 2 else "
        f"(write('test_calc.py', {test!r}), write('calc.py', 'def double(x):\\n    return 2 * x\\n'))"
    )
    check = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -B -m pytest -q"
    assert machine.run(*driven.command(script, "--no-wait", done=check)).returncode == 0
    (wall,) = machine.json("show", "job")["walls"]
    assert (wall["trigger"], wall["outcome"], len(driven.prompts())) == ("silencing", "resolved", 3)


def test_an_agent_with_a_shell_can_use_its_verbs_but_not_the_operators(machine, driven):
    shell = (
        "wallbreak note 'looked at the check' && "
        "wallbreak stuck --need-person --question 'who makes ok' --option 'making it' --option 'dropping it'; "
        "echo $? > stuck.txt; wallbreak answer job 'go on' 2> answer.txt"
    )
    assert machine.run(*driven.command(f"subprocess.run({shell!r}, shell=True)", "--no-wait")).returncode == 3
    assert (machine.project / "stuck.txt").read_text() == "3\n"
    assert "for the operator" in (machine.project / "answer.txt").read_text()
    details = machine.json("show", "job")
    assert details["journal"][1]["text"] == "looked at the check"
    assert "either making it or dropping it. Which?" in details["questions"][0]["text"]
    machine.run("answer", "job", "--abort")
    assert machine.run(*driven.command("None")).returncode == 1


def test_pause_freezes_an_agent_eject_kills_it_and_rollback_undoes_only_its_changes(machine, driven):
    subprocess.run(["git", "init", "-q"], cwd=machine.project, check=True)
    (machine.project / "app.py").write_text("start\n")
    script = "(write('app.py', f'attempt {attempt}'), write('new.py'), attempt > 1 and linger())"
    launcher = machine.spawn(*driven.command(script))
    processes, ticks = driven.lingering(), driven.kept / "ticks"

    assert machine.json("pause", "job")["state"] == "paused"
    until(lambda: all(process.status() == "stopped" for process in processes))
    frozen_at = ticks.stat().st_size
    assert "stop the processes of attempt 2" in machine.json("eject", "job", "--dry-run")["would"]
    assert ticks.stat().st_size == frozen_at
    machine.run("resume", "job")
    until(lambda: ticks.stat().st_size > frozen_at)

    assert machine.json("eject", "job", "--reason", "too costly")["state"] == "ejected"
    assert launcher.wait(60) == 1
    assert driven.gone(processes)

    (machine.project / "mine.txt").write_text("a person's")
    plan = machine.json("rollback", "job", "--dry-run")["plan"]
    assert [entry["summary"] for entry in plan] == ["attempt 2", "attempt 1"]
    (machine.project / "app.py").write_text("a person's")
    conflict = machine.run("rollback", "job")
    assert (conflict.returncode, "app.py" in conflict.stdout) == (1, True)
    (machine.project / "app.py").write_text("attempt 2")
    assert machine.json("rollback", "job")["undone"] == ["attempt 2", "attempt 1"]
    left = {path.name: path.read_text() for path in machine.project.iterdir() if path.is_file()}
    assert left == {"app.py": "start\n", "mine.txt": "a person's"}


def test_an_outside_process_hears_a_break_and_acks_it_on_the_command_line(machine, driven):
    machine.env["WALLBREAK_RECOVERY_TIMEOUT"] = "200"
    log = machine.project / "run.log"
    launcher = machine.spawn(*driven.command("(write('draft'), linger())", "--partner", "cron"), log=log)
    processes = driven.lingering()
    signal = machine.json("break", "job", "--severity", "permanent", "--reason", "the ticket was closed")
    assert machine.json("ack", "--as", "cron", "--listen") == signal
    acked = machine.run("ack", signal["break_id"], "--as", "cron", "--wait")
    assert (acked.returncode, launcher.wait(60)) == (1, 1)
    assert driven.gone(processes)
    assert list(machine.project.iterdir()) == [log]
    assert "is ROLLING_BACK" in log.read_text() or "is ROLLED_BACK" in log.read_text()
    assert [it["state"] for it in machine.json("show", "job")["breaks"]] == ["ROLLED_BACK"]


def test_without_checks_only_an_unchallenged_finish_or_a_real_handoff_ends_it(machine, driven):
    script = (
        "print('Phase 1 is done. Next steps TBD.') if attempt == 1 else "
        "block(handoff={'next_action': 'Port writer.py to the new API', 'recipient': 'storage'})"
    )
    assert machine.run(*driven.command(script, done=None)).returncode == 3
    assert "cannot stop yet" in driven.prompts()[1]
    assert machine.run(*driven.command("print('Both are ported.')", done=None)).returncode == 0


def test_a_prompt_is_only_text_and_a_flood_of_output_is_cut(machine):
    goal = "Fix $(touch pwned) `touch pwned` {prompt} \x1b[2J[red]"
    agent = "import sys; open('ok', 'w').write(sys.argv[1]); print('x' * 50_000_000)"
    done = machine.run("run", goal, "--quiet", "--done", "test -f ok", "--", sys.executable, "-c", agent, "{prompt}")
    assert done.returncode == 0, done
    assert (machine.project / "ok").read_text().startswith("Fix $(touch pwned) `touch pwned` {prompt} ")
    assert [path.name for path in machine.project.iterdir()] == ["ok"]
    for command in (("show", "nobody"), ("answer", "nobody", "hi"), ("pause", "nobody"), ("note", "x", "--id", "no")):
        unknown = machine.run(*command)
        assert (unknown.returncode, "There is no assignment no" in unknown.stderr) == (2, True), unknown


@pytest.mark.parametrize(
    ("args", "env", "cause"),
    [
        (("--", "no-such-agent"), {}, "no-such-agent was not found"),
        (("--id", "a/b", "--", "true"), {}, "id: use up to 160 letters"),
        (("--prior", "SPEC.md", "--", "true"), {}, "SPEC.md is not a file"),
        (("--", "true"), {"WALLBREAK_FAILURE_THRESHOLD": "11"}, "in WALLBREAK_FAILURE_THRESHOLD"),
    ],
)
def test_bad_usage_is_named_before_anything_starts(machine, args, env, cause):
    done = machine.run("run", "Fix it", *args, env=env)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert machine.resident.server.address() is None


@pytest.mark.slow
def test_steady_work_under_a_silent_check_meets_no_wall(machine, driven):
    command = driven.command("write(f'ch{attempt}.md', 'text')", "--no-wait", done="test -f ch6.md")
    assert machine.run(*command).returncode == 0
    assert machine.json("show", "job")["walls"] == []


@pytest.mark.slow
def test_a_block_is_heard_through_a_flood_and_a_rejected_one_gets_its_reason(machine, driven):
    script = (
        "None if not at_wall else "
        "(block(**TABLE), print('noise\\n' * 200_000)) if 'no real assumption' in prompt else "
        "block(**TABLE | {'assumption': 'n/a'}) if 'had no `wallbreak` block' in prompt else None"
    )
    machine.run(*driven.command(script, "--no-wait", "--quiet"), env={"WALLBREAK_MAX_ATTEMPTS": "5"})
    (wall,) = machine.json("show", "job")["walls"]
    assert [retry["next_attempt"] for retry in wall["retries"]] == ["create the file ok"]


@pytest.mark.slow
def test_a_break_that_fails_is_shown_as_waiting_for_the_operator(machine, driven):
    timers = {"WALLBREAK_TIME_SCALE": "0.05"}
    launcher = machine.spawn(*driven.command("linger()", "--partner", "ghost", "--no-wait"), env=timers)
    driven.lingering()
    machine.run("break", "job", "--severity", "transient", "--reason", "the registry is down")
    assert launcher.wait(90) == 3
    assert all(told in launcher.log.read_text() for told in ("It has FAILED", "The BREAK waits for operator"))
    machine.run("resume", "job")
    assert until(lambda: "Nothing is driving it" in machine.run("status", "job").stdout)
