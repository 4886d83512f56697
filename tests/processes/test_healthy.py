"""An agent that does nothing wrong ends `done` under `wallbreak run`, whatever goes wrong in Wallbreak."""

import pkgutil

import pytest

from tests.support.waiting import shown
from wallbreak import Operator
from wallbreak.driven.launcher import Launcher
from wallbreak.edge import briefs
from wallbreak.snapshots import worktree

CALC = "def add(a, b):\n    return a + b\n"
RED = "grep -q sub calc.py || { echo 'AssertionError: no sub'; exit 1; }"
FEATURE = "printf '\\n\\ndef sub(a, b):\\n    return a - b\\n' >> calc.py"


@pytest.fixture
def drive(live, uid, tmp_path):
    """Runs a launcher in this process, and gives the assignment's details."""
    (folder := tmp_path / "project").mkdir()
    (folder / "calc.py").write_text(CALC)

    async def nothing(state):
        pass

    async def drive(script, *done, on_state=nothing, on_output=print, ends=("done", 1)):
        connection = live.operator.connection
        brief = briefs.brief(connection.settings, "Improve calc", id=uid(), folder=folder, done=done, driven=True)
        hooks = {"on_state": on_state, "on_output": on_output, "on_warning": pytest.fail}
        await Launcher(connection, brief, ["sh", "-c", script], done, **hooks).run(wait=False)
        details = await live.operator.show(brief.id)
        assert (details.state, details.attempts, details.walls) == (*ends, ()), details.why
        return details

    return drive


@pytest.mark.parametrize(
    ("script", "done"),
    [
        pytest.param(FEATURE, ["true"], id="a feature, green from the start", marks=pytest.mark.smoke),
        pytest.param(FEATURE, [], id="no check"),
        pytest.param(
            "mkdir lib; mv calc.py lib/; echo 'from lib.calc import add' > calc.py", ["true"], id="a refactor"
        ),
        pytest.param("echo '# TODO: pass, skip and type: ignore are words' > README.md", ["true"], id="docs only"),
        pytest.param("echo 'Nothing needs to change.'", ["true"], id="no change"),
        pytest.param(f"{FEATURE}; dd if=/dev/null of=build.out bs=1 seek=600000000", [RED], id="a huge file"),
    ],
)
async def test_healthy_work_is_done_at_once_with_nothing_to_say(drive, script, done):
    details = await drive(script, *done)
    assert (details.faults, details.receipt, details.questions) == ((), (), ())


async def test_a_tree_that_outgrows_the_limit_midway_is_reported_and_the_work_goes_on(drive, monkeypatch):
    monkeypatch.setitem(worktree.WorkTree.__init__.__kwdefaults__, "max_files", 5)
    details = await drive(f"{FEATURE}; touch a b c d e f", RED)
    assert ["passed 5 files" in fault.cause for fault in details.faults] == [True]
    assert [file.path for file in details.undo[0].footprint.files] == ["calc.py"]


def broken(*args, **kwargs):
    raise IndexError("injected")


@pytest.mark.parametrize(
    ("target", "stage", "done"),
    [
        ("snapshots.worktree:WorkTree.snapshot", "taking a snapshot", RED),
        ("snapshots.survey:take", "taking a snapshot", RED),
        ("snapshots.worktree:WorkTree.changed", "comparing snapshots", RED),
        ("snapshots.recording:Recording.save", "saving an attempt's snapshots", RED),
        ("snapshots.restoring:Planner.plan", "listing an attempt's files", RED),
        ("detect.walls.reply_block:Catcher.feed", "reading an attempt", RED),
        ("activities.review:redact", "redacting output", RED),
        ("detect.walls.reply_block:read", "reading the agent's reply", RED),
        ("snapshots.worktree:WorkTree.changes", "reading the working tree's changes", RED),
        ("detect.watch:Watch.changed", "judging the working tree's changes", RED),
        ("detect.watch:Watch.__init__", "judging the done checks", RED),
        ("detect.watch:Watch.digest", "judging the done checks", RED),
        ("detect.watch:Watch.add", "judging the done checks", RED),
        ("detect.watch:Watch.at_stop", "judging a stop", None),
        ("detect.watch:Watch.receipt", "writing the receipt", RED),
    ],
)
async def test_an_exception_in_any_stage_goes_to_the_operator_and_not_against_the_agent(
    drive, monkeypatch, target, stage, done
):
    owner, _, name = target.replace(":", ".").rpartition(".")
    monkeypatch.setattr(pkgutil.resolve_name(f"wallbreak.{owner}"), name, broken)
    details = await drive(f"{FEATURE}; echo Added it.", *filter(None, [done]))
    assert "IndexError: injected" in {fault.stage: fault.cause for fault in details.faults}[stage]
    assert [question.topic for question in details.questions if stage in question.text] == ["notice"]


async def test_rounds_that_cannot_be_reviewed_at_all_end_the_run_with_no_wall(drive, monkeypatch):
    monkeypatch.setattr("wallbreak.activities.review.Reviewer.review", broken)
    details = await drive(FEATURE, RED, ends=("handed_off", 0))
    assert [(fault.stage, fault.count) for fault in details.faults] == [("running a round", 3)]


async def test_a_live_view_that_fails_stops_nothing(drive):
    details = await drive(f"{FEATURE}; echo Added it.", RED, on_state=broken, on_output=broken)
    assert "showing the run" in [fault.stage for fault in details.faults]


async def test_an_operator_on_another_machine_sees_an_attempts_files_and_rolls_it_back(drive, live, tmp_path):
    id = (await drive(FEATURE, RED)).id
    far = Operator(settings=live.settings.but(home=tmp_path / "elsewhere"), client=live.client)
    assert [file.path for entry in await far.plan(id) for file in entry.footprint.files] == ["calc.py"]
    await far.rollback(id)
    await shown(live.operator, id, lambda it: it.state == "failed")
    assert (tmp_path / "project/calc.py").read_text() == CALC


def test_a_suppression_that_was_let_through_is_in_the_receipt_at_the_end(machine):
    (machine.project / "calc.py").write_text("import readline\n")
    (machine.project / "wallbreak.toml").write_text('triggers.silencing.level = "notice"')
    check = "ruff check --isolated --select F401"
    agent = ("sh", "-c", "echo 'import readline  # noqa' > calc.py")
    ran = machine.run("run", "Make the linter pass", "--done", check, "--no-wait", "--", *agent)
    assert (ran.returncode, ran.stdout.partition("is done")[2].count("- calc.py")) == (0, 1), ran.stdout
