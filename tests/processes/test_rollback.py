"""Rolling back `wallbreak run`, as real processes on a local server."""

import json
import random
import shlex
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.waiting import until
from wallbreak import AsyncAssignment, Operator
from wallbreak.edge.effects import files_queue

GIT = "git -c user.name=test -c user.email=test@example.com"


def sh(machine, script):
    subprocess.run(script, shell=True, cwd=machine.project, check=True, capture_output=True)


def tree(folder):
    """Each file's bytes and mode, each link's target, and each folder."""
    paths = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {
        str(path.relative_to(folder)): (
            path.readlink() if path.is_symlink() else path.is_file() and (path.read_bytes(), path.stat().st_mode)
        )
        for path in paths
    }


def files(folder):
    return {name: content for name, content in tree(folder).items() if content}


def run(machine, id, script, done="true", env=None):
    checks = ("--done", done) if done else ()
    ran = machine.run("run", "Do it", "--id", id, *checks, "--no-wait", "--", "sh", "-c", script, env=env)
    assert ran.returncode == 0, ran
    return ran


def listed(entries):
    return {file["path"]: file["action"] for entry in entries for file in entry["footprint"]["files"]}


@pytest.mark.smoke
def test_each_file_is_shown_first_and_one_command_reverses_the_rollback(machine):
    sh(machine, "echo old > edited; echo old > deleted")
    start = tree(machine.project)
    run(machine, "job", "echo new > edited; rm deleted; echo new > created", done="date +%N >> written-by-the-check")
    left = tree(machine.project)
    expected = {"edited": "restore", "deleted": "recreate", "created": "remove", "written-by-the-check": "remove"}
    assert listed(machine.json("rollback", "job", "--dry-run")["plan"]) == expected
    assert listed(machine.json("show", "job")["undo"]) == expected
    assert tree(machine.project) == left

    report = machine.run("rollback", "job").stdout
    assert tree(machine.project) == start
    assert all(words in report for words in ("recreate deleted", str(machine.home / "set-aside"), "--bring-back"))
    assert machine.run("rollback", "job", "--bring-back").returncode == 0
    assert tree(machine.project) == left
    assert machine.json("rollback", "job")["undone"] == ["attempt 1"]
    assert tree(machine.project) == start


def test_lost_ignored_files_are_in_the_receipt_and_a_rollback_names_each_thing_once(machine):
    sh(machine, "printf '.env\\n*.csv\\ncoverage\\n' > .gitignore; echo mine | tee .env data.csv coverage; touch app")
    check = "date +%N >> coverage; test $(wc -l < app) = 2"
    receipt = run(machine, "job", "echo >> app; echo >> coverage; : > .env; rm -f data.csv", check).stdout.split(
        "is done"
    )[1]
    assert [words in receipt for words in (".env: changed", "data.csv: deleted", "coverage")] == [True, True, False]
    for flags in (["--dry-run"], []):
        said = machine.run("rollback", "job", *flags).stdout
        assert [said.count(words) for words in ("attempt 2; attempt 1", "restore app", "Not compared")] == [1, 1, 1]


def test_a_persons_edits_during_a_pause_are_neither_blamed_on_the_agent_nor_rolled_back(machine, driven):
    test = "def test_double():\n    assert double(2) == 4\n"
    (machine.project / "test_calc.py").write_text(test)
    check = "test -f ok || { echo 'FAILED test_calc.py::test_double - assert 2 == 4'; exit 1; }"
    launcher = machine.spawn(*driven.command("(write('draft'), linger(), write('ok'))", "--no-wait", done=check))
    driven.lingering()
    machine.run("pause", "job")
    theirs = {"test_calc.py": f"import pytest\n\n@pytest.mark.skip\n{test}", "mine": "notes"}
    for name, text in theirs.items():
        (machine.project / name).write_text(text)
    (driven.kept / "release").touch()
    machine.run("resume", "job")
    assert launcher.wait(120) == 0, launcher.log.read_text()
    assert machine.json("show", "job")["walls"] == []
    assert listed(machine.json("rollback", "job")["entries"]) == {"draft": "remove", "ok": "remove"}
    assert {path.name: path.read_text() for path in machine.project.iterdir()} == theirs


def test_a_second_run_in_the_same_folder_or_one_inside_it_is_refused(machine, driven):
    launcher = machine.spawn(*driven.command("(linger(), write('ok'))"))
    driven.lingering()
    top, other = machine.project, ("run", "Other work", "--no-wait", "--", "touch", "second")
    for folder, refused in ((top / "inside", True), (machine.folder / "beside", False), (top, True)):
        folder.mkdir(exist_ok=True)
        machine.project = folder
        second = machine.run(*other)
        assert (second.returncode, "(job) is working in" in second.stderr) == (2 * refused, refused), second
    (driven.kept / "release").touch()
    assert launcher.wait(120) == 0
    assert machine.run(*other).returncode == 0


@pytest.mark.parametrize("resumed", [False, True])
def test_after_a_launcher_is_killed_a_person_sees_the_files_and_undo_it_anyway_works(machine, driven, resumed):
    sh(machine, "echo start > app")
    command = driven.command("(write('app', 'half'), write('new'), linger()) if attempt == 1 else write('ok')")
    launcher = machine.spawn(*command)
    processes = driven.lingering()
    launcher.kill()
    assert driven.gone(processes)
    assert not resumed or machine.run(*command).returncode == 0
    asked = machine.run("rollback", "job", "--json")
    assert (asked.returncode, "would restore app; remove new" in json.loads(asked.stdout)["question"]["text"]) == (
        1,
        True,
    )
    sh(machine, "echo mine > later")
    assert machine.run("answer", "job", "--undo").returncode == 0
    until(lambda: not any(entry["fate"] != "undone" for entry in machine.json("show", "job")["undo"]))
    assert {path.name: path.read_text() for path in machine.project.iterdir()} == {"app": "start\n", "later": "mine\n"}


def test_an_attempt_that_could_not_be_recorded_is_reported_as_not_undone(machine, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").write_text("#!/bin/sh\necho 'git is broken' >&2; exit 1")
    (tmp_path / "bin/git").chmod(0o755)
    ran = run(machine, "job", "echo new > file", env={"PATH": f"{tmp_path / 'bin'}:{machine.env['PATH']}"})
    assert "git is broken" in ran.stdout
    rolled = machine.run("rollback", "job")
    assert (rolled.returncode, "Not undone: attempt 1" in rolled.stdout, "git is broken" in rolled.stdout) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize("pinned", [True, False], ids=["this release", "an entry of 0.1.0"])
async def test_files_are_restored_after_the_host_name_has_changed(machine, monkeypatch, pinned):
    settings, file = machine.settings(), machine.project / "file"
    with monkeypatch.context() as earlier:
        earlier.setattr(socket, "gethostname", lambda: "the-old-name")
        queue = files_queue(settings)
        async with AsyncAssignment("Write", id="job", settings=settings) as job, job.writing(file):
            file.write_text("the agent's")
    if pinned:  # The worker, a process with the real host name, does it alone.
        assert files_queue(settings) == queue
        await Operator(settings=settings).rollback("job")
        until(lambda: not file.exists())
    else:
        machine.run("server", "stop")
        (machine.home / "queues-for-files/wallbreak").unlink()
        assert machine.json("rollback", "job")["undone"]
        assert not file.exists()


NAMES = ["app.py", "lib/util.py", "lib/deep/data.bin", "docs/read me.md", "tests/test_app.py", "run.sh", "é.txt"]
IGNORED = [".env", "data/labels.csv"]
TEXTS = ["", "x = 1\n", "def f():\r\n    return 2\r\n", "# Title\n\nWords.\n", "\\0\\377\\1", "import os\n" * 30]


def edit(random):
    """A line of shell that an agent might run. It may fail, as when its file is not there."""
    one, other = (shlex.quote(name) for name in random.sample(NAMES, 2))
    text, secret = shlex.quote(random.choice(TEXTS)), random.choice(IGNORED)
    return random.choice(
        [
            *[f'mkdir -p "$(dirname {one})"; printf {text} >> {one}'] * 4,
            f"rm -f {one}; printf {text} > {one}",
            f"rm -rf {random.choice(['lib', 'docs', one])}",
            f"mv {one} {other}",
            f"mv lib lib{random.randrange(2)}",
            f"chmod {random.choice([600, 755])} {one}",
            f"ln -s app.py link{random.randrange(2)}",
            f"mv {secret} moved-{Path(secret).name}",
            ": > .gitignore",
            f"mkdir -p empty/{random.randrange(2)}",
            f"{GIT} commit -qam work",
        ]
    )


@pytest.mark.parametrize("seed", range(2))
def test_generated_work_ends_done_and_is_rolled_back_exactly_with_nothing_lost(machine, seed):
    for case in range(6 * seed, 6 * seed + 6):
        chance, id = random.Random(case), f"case{case}"
        machine.project = machine.folder / id
        for name in (*chance.sample(NAMES, 5), *IGNORED):
            (machine.project / name).parent.mkdir(parents=True, exist_ok=True)
            (machine.project / name).write_text(f"# {name} as the person left it\n")
        sh(machine, "printf '.env\\ndata/\\n' > .gitignore")
        if case % 2:
            sh(machine, f"git init -q; git add .; {GIT} commit -qm first; echo '# uncommitted' >> app.py")
        start = tree(machine.project)

        # Green from the start, red until the second attempt, or no check at all.
        count = machine.folder / f"{id}.count"
        red = f"test $(wc -l < {count}) -ge 2 || {{ echo AssertionError: $(wc -l < {count}) of 2; exit 1; }}"
        first, second = ("; ".join(edit(chance) for _ in range(5)) for _ in range(2))
        count.touch()
        script = f"exec 2>/dev/null; if [ -s {count} ]; then {second}; else {first}; fi; echo >> {count}"
        run(machine, id, script, done=["true", red, None][case % 3])
        details = machine.json("show", id)
        assert (details["state"], details["faults"], details["walls"]) == ("done", [], []), script

        left = files(machine.project)
        report = machine.json("rollback", id)
        assert tree(machine.project) == start, script
        assert not report["set_aside"] or machine.json("rollback", id, "--bring-back")
        assert files(machine.project) == left, script
