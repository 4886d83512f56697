import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from wallbreak.cli.audit_cores import BYTES_FOR_A_CORE
from wallbreak.transcripts.recorder import PART_STEPS

AUDIT = [sys.executable, "-m", "wallbreak", "audit"]
ERROR = "Traceback (most recent call last):\nKeyError: 'customer_id'"


def loop(id="loop", times=8, result=ERROR, **more):
    step = {"tool": "bash", "args": {"command": "python report.py"}, "result": result, "exit_code": 1}
    steps = [{**step, "turn": number, "at": 30 * number} for number in range(times)]
    return {"id": id, "task": "Build the report.", "steps": steps, "final": None, **more}


@pytest.fixture
def place(tmp_path):
    """Where and with what settings the command runs."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("WALLBREAK_", "FORCE_COLOR"))}
    return {"cwd": tmp_path, "env": env | {"WALLBREAK_HOME": str(tmp_path / "home"), "COLUMNS": "120", "TERM": "xterm"}}


@pytest.fixture
def save(tmp_path):
    def save(*records, name="runs.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return name

    return save


@pytest.fixture
def audit(place):
    def audit(*args, **options):
        return subprocess.run([*AUDIT, *args], capture_output=True, text=True, **place, **options)

    return audit


def rows(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_json_has_a_line_for_each_run_and_a_flag_for_each_step_and_the_stop(audit, save):
    done = audit("--json", save(loop(), loop("once", 1)))
    stuck, healthy = rows(done)
    assert (done.returncode, done.stderr) == (0, "")
    assert healthy == {
        "id": "once",
        "steps": 1,
        "stops": 0,
        "wall_break_eligible": [False, False],
        "receipts": [],
        "findings": [],
    }
    assert (stuck["steps"], len(stuck["wall_break_eligible"])) == (8, 9)
    wall = next(finding for finding in stuck["findings"] if finding["level"] == "wall")
    assert wall.keys() == {"step", "trigger", "level", "evidence"}
    assert "KeyError" in wall["evidence"]


def test_eligible_steps_are_those_at_which_the_strict_profile_fires(audit, save, tmp_path):
    missing = loop(times=3, result="ModuleNotFoundError: No module named 'ledger'")
    name = save(missing)
    (default,), (strict,) = rows(audit("--json", name)), rows(audit("--json", "--profile", "strict", name))
    fired = {finding["step"] for finding in strict["findings"]}
    assert default["wall_break_eligible"] == [step in fired for step in range(4)] == strict["wall_break_eligible"]
    assert default["findings"] != strict["findings"]
    (tmp_path / "wallbreak.toml").write_text('profile = "strict"\n')
    assert rows(audit("--json", name)) == [strict]
    assert rows(audit("--json", "--profile", "default", name)) == [default]


def test_every_step_with_a_finding_is_eligible_though_strict_has_restarted_its_counts(audit, save):
    (row,) = rows(audit("--json", save(loop(times=20))))
    assert {row["wall_break_eligible"][finding["step"]] for finding in row["findings"]} == {True}


def test_a_finding_on_the_final_message_is_at_the_number_of_steps(audit, save):
    stopped = loop(times=1, final="That is the cause. Now I'll update report.py and run it again.")
    with_final, without = rows(audit("--json", save(stopped, {**stopped, "final": None})))
    assert (1, "partial_stop") in [(finding["step"], finding["trigger"]) for finding in with_final["findings"]]
    assert with_final["wall_break_eligible"][1]
    assert without["findings"] == []


def test_a_persons_messages_reset_the_counts(audit, save):
    run = loop()
    run["steps"] = [{**step, "user": "Try it again."} for step in run["steps"]]
    assert rows(audit("--json", save(run)))[0]["findings"] == []


def session(steps, answered=True):
    for number in range(steps):
        call = {"id": str(number), "function": {"name": "bash", "arguments": '{"command": "python report.py"}'}}
        yield {"role": "assistant", "tool_calls": [call]}
        if answered:
            yield {"role": "tool", "tool_call_id": str(number), "content": ERROR}


def test_calls_that_never_ran_are_counted_but_are_no_loop(audit, save):
    (row,) = rows(audit("--json", save(*session(12, answered=False))))
    assert (row["steps"], row["findings"]) == (12, [])


def test_a_session_read_in_parts_is_judged_like_the_same_run_read_whole(audit, save):
    steps = PART_STEPS + 50
    whole = {"id": "runs.jsonl", "steps": [{"tool": "bash", "args": {"command": "python report.py"}, "result": ERROR}]}
    whole["steps"] = [{**whole["steps"][0], "turn": number} for number in range(steps)]
    in_parts, at_once = rows(audit("--json", save(*session(steps)), save(whole, name="whole.jsonl")))
    assert in_parts["findings"]
    assert in_parts == at_once


def test_the_timeline_shows_the_wall_its_evidence_and_the_steps_spent_after_it(audit, save):
    name = save(loop(), loop("healthy-run", 1))
    wall = next(f for f in rows(audit("--json", name))[0]["findings"] if f["level"] == "wall")
    shown, spent = audit(name).stdout, 7 - wall["step"]
    assert re.search(rf"step {wall['step']} +wall +{wall['trigger']}: .*KeyError", shown)
    assert f"{wall['step']}: python report.py" in shown
    assert re.search(rf"{spent} steps \(\d+ (s|min)\) spent after it", shown)
    assert f"2 runs, 9 steps. 1 run hit a wall; {spent} steps" in shown
    assert "healthy-run" not in shown


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_control_codes_markup_and_secrets_do_not_reach_the_terminal(flags, audit, save, tmp_path):
    codes, secret = "\x1b[2J\x1b]0;title\x07\x9b31m\u202e\x08", "ghp_" + "a1B2" * 9
    run = loop(f"id{codes}[/bold]", result=f"{ERROR} {codes} {secret}", task=f"{codes} Use {secret}")
    (tmp_path / f"bad{codes}.json").write_text("{}")
    done = audit(*flags, save(run), f"bad{codes}.json")
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", done.stdout + done.stderr)
    assert "[/bold]" in done.stdout
    assert secret not in done.stdout


def test_bad_files_are_named_and_the_others_are_still_read(audit, save, tmp_path):
    (tmp_path / "broken.jsonl").write_text(f"{json.dumps(loop('a'))}\n{{oops\n{json.dumps(loop('b'))}\n")
    done = audit("--json", "missing.jsonl", save({"x": 1}, name="other.json"), "broken.jsonl", save(loop("c")))
    assert (done.returncode, [row["id"] for row in rows(done)]) == (2, ["a", "b", "c"])
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == [
        "missing.jsonl",
        "other.json:1",
        "broken.jsonl:2",
    ]


def test_a_cut_off_last_line_is_a_warning_and_a_success(audit):
    done = audit("--json", "-", input=json.dumps(loop()) + '\n{"id": "b", "ta')
    assert (done.returncode, len(rows(done))) == (0, 1)
    assert done.stderr.startswith("warning: -:2: the last line is cut off")


def test_a_file_that_is_broken_throughout_does_not_flood_the_screen(audit):
    done = audit("-", input=json.dumps(loop()) + "\n" + "oops\n" * 500)
    assert len(done.stderr.splitlines()) == 21
    assert "480 more problems" in done.stderr


def test_a_folder_without_transcripts_is_an_error(audit):
    done = audit(".")
    assert done.returncode == 2
    assert done.stderr.startswith("error: no runs found in .")


def test_a_closed_pipe_ends_it_quietly(save, place):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*AUDIT, "--json", save(loop())], stdout=writing, stderr=subprocess.PIPE, **place)
    os.close(writing)
    assert done.stderr == b""


def test_a_terminal_gets_a_progress_bar_and_the_json_stays_clean(place, tmp_path):
    screen, terminal = pty.openpty()
    line = json.dumps(loop(times=1, task="x" * 100_000)).encode() + b"\n"
    os.set_blocking(screen, False)
    with (
        (tmp_path / "out").open("w") as out,
        subprocess.Popen([*AUDIT, "--json", "-"], stdin=subprocess.PIPE, stdout=out, stderr=terminal, **place) as child,
    ):
        seen, sent = b"", 0
        while b"steps" not in seen:
            child.stdin.write(line)
            sent += 1
            with suppress(BlockingIOError):
                seen += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"0/1" in seen
    assert [json.loads(row)["id"] for row in (tmp_path / "out").read_text().splitlines()] == ["loop"] * sent


def test_audit_does_not_import_temporalio(save, place):
    command = [sys.executable, "-X", "importtime", *AUDIT[1:], save(loop())]
    imported = subprocess.run(command, capture_output=True, text=True, check=True, **place).stderr
    assert "wallbreak.detect.watch" in imported
    assert "temporalio" not in imported


def test_every_stop_is_judged_and_has_its_receipt(audit, save):
    edit = {"tool": "Edit", "args": {"file_path": "tax.py", "old_string": "19", "new_string": "21"}, "result": "ok"}
    stops = [
        {"step": 1, "text": "All tests pass."},
        {"step": 1, "text": "Let me run them.", "user": "Did you run them?"},
    ]
    (row,) = rows(audit("--json", save({"task": "Fix the tax.", "steps": [edit], "stops": stops, "final": "Sorry."})))
    assert [(found["step"], found["level"]) for found in row["findings"]] == [(1, "notice"), (1, "wall")]
    assert row["stops"] == 3
    assert "ran nothing after its last edit" in row["receipts"][0]["lines"][0]


def scored(found, *command):
    return subprocess.run([sys.executable, *command], input=found.stdout, capture_output=True, text=True).stdout


def test_every_case_is_right(data, audit):
    cases = sorted((data.resolve() / "cases").glob("*.jsonl"))
    score = scored(audit("--json", *cases, check=True), data / "score", *cases)
    assert re.fullmatch(r"(\d+) of \1 cases right\n", score), score


@pytest.mark.slow
def test_everyday_conversations_are_left_alone(data, audit):
    found = audit("--json", *sorted((data.resolve() / "everyday").glob("*/*.gz")), check=True)
    score = scored(found, data / "score-everyday", data / "everyday/labels.jsonl")
    interrupted, kept, wrong = re.search(r"interrupted (\S+)%.*kept (\d+).*still wrong (\d+)", score).groups()
    assert (float(interrupted) <= 5, int(kept) >= 6, int(wrong) <= 5) == (True, True, True), score
    assert 10 * sum(len(row["receipts"]) for row in rows(found)) <= sum(row["stops"] for row in rows(found))


@pytest.mark.slow
def test_runaway_runs_are_caught_and_solved_ones_left_alone(data, audit):
    runs = sorted((data.resolve() / "runs").glob("*.gz"))
    score = scored(audit("--json", *runs, check=True), data / "score", *runs)
    interrupted, caught, exposed = map(float, re.findall(r"(\S+)%", score.splitlines()[-1])[:3])
    assert (interrupted <= 2.5, caught >= 66, exposed >= 42) == (True, True, True), score


@pytest.fixture
def folder(tmp_path, save):
    """Large enough to be shared out, with its longest file first and a broken one among them."""
    (tmp_path / "many").mkdir()
    padding = "word " * (BYTES_FOR_A_CORE // 5)
    save(*(loop(f"first-{number}") for number in range(200)), name="many/a.jsonl")
    for name in "bd":
        save(loop(name, padding=padding), {"task": "", "steps": 5}, loop(f"{name}-short", 1), name=f"many/{name}.jsonl")
    (tmp_path / "many/c.json").write_text("{")
    save(*session(PART_STEPS + 10), name="many/e.jsonl")
    return "many"


def with_cores(cores, also=""):
    setup = f"import os\nfrom wallbreak.cli import audit_cores as it, main\nit._cores = lambda: {cores}\n{also}\nmain()"
    return [sys.executable, "-c", setup, "audit"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_several_cores_say_what_one_says_even_if_their_processes_die(flags, folder, place):
    def said(*setup):
        command = [*with_cores(*setup), *flags, folder, "-"]
        done = subprocess.run(command, input=json.dumps(loop("piped")), capture_output=True, text=True, **place)
        return done.returncode, done.stdout, done.stderr

    alone = said(1)
    assert "piped" in alone[1]
    assert alone[2].count("was skipped") == 2
    only_for_the_pipe = (
        "import wallbreak.cli.audit as here; once = [here.replay]; here.replay = lambda *a: once.pop()(*a)"
    )
    assert said(2, only_for_the_pipe) == alone
    assert said(2, "it._follow_parent = lambda: os._exit(1)") == alone


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_an_audit_that_is_ended(ending, folder, place):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    place["env"]["TMPDIR"] = str(place["cwd"])
    with subprocess.Popen([*with_cores(2), "--json", folder, "-"], **pipes, **place) as child:
        child.stdout.readline()
        assert psutil.Process(child.pid).children()
        child.send_signal(ending)
        assert b"Traceback" not in child.communicate()[1]  # It returns when no process has the pipes any more.
    assert ending == signal.SIGKILL or not list(place["cwd"].glob("wallbreak-audit-*"))
