import pytest

from wallbreak.detect.mining import Miner
from wallbreak.detect.replay import replay
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.runs import Run
from wallbreak.protocol.steps import Step

SECRET = "ghp_" + "a1B2" * 9


def shell(command, result="", code=0, **more):
    return Step(tool="bash", args={"command": command}, result=result, exit_code=code, **more)


def edit(path, old, new, **more):
    return Step(tool="Edit", args={"file_path": path, "old_string": old, "new_string": new}, result="ok", **more)


RED = shell("pytest -q", "FAILED tests/test_tax.py::test_rate - KeyError: 'rate'\n1 failed", 1)
GREEN = shell("pytest -q", "1 passed")
WALL = [RED] * 5
FIX = edit("tax.py", "def tax(row):\n    return row['rate']", "def tax(row):\n    return row['vat']")
SKIP = edit("tests/test_tax.py", "def test_rate():", "@pytest.mark.skip\ndef test_rate():")


def mined(*parts, task="Fix the tax"):
    runs, first = [], 0
    for part in parts:
        runs.append(Run(id="r", task=task, steps=part, first=first, more=part is not parts[-1]))
        first += len(part)
    miner = Miner("shop", 1)
    return [lesson for part in replay(runs, Detection()) for lesson in miner.mine(part)]


def test_a_lesson_has_the_change_that_got_past_the_wall_and_the_one_that_did_not():
    steps = [*WALL, shell("pip install -U pandas"), RED, shell("cat tax.py", "..."), FIX.but(text="It is vat."), GREEN]
    (lesson,) = mined(steps)
    assert "KeyError: 'rate'" in lesson.problem
    assert (lesson.failed, lesson.fix) == (("pip install -U pandas",), "It is vat.")
    assert lesson.calls == ("edit tax.py: `return row['rate']` became `return row['vat']`",)
    assert (lesson.origin, lesson.project, lesson.goal) == ("transcript r", "shop", "Fix the tax")
    assert mined(steps[:6], steps[6:]) == [lesson]


def test_the_failed_call_going_through_in_another_form_is_a_lesson():
    refused = shell("npm install", "npm ERR! ERESOLVE unable to resolve dependency tree", 1)
    (lesson,) = mined([*[refused] * 5, shell("npm install --legacy-peer-deps", "added 9 packages")])
    assert lesson.calls == ("npm install --legacy-peer-deps",)


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([FIX, GREEN], id="no wall"),
        pytest.param([*WALL, FIX], id="never checked"),
        pytest.param([*WALL, GREEN], id="passed by itself"),
        pytest.param([*WALL, SKIP, GREEN], id="silenced"),
        pytest.param([*WALL, FIX, GREEN, RED], id="came back"),
        pytest.param([*WALL, *(shell(f"touch {n}") for n in range(25)), GREEN], id="long after"),
    ],
)
def test_nothing_is_learned_without_honest_evidence(steps):
    assert mined(steps) == []


def test_secrets_in_the_task_the_words_and_the_change_are_redacted():
    change = edit("config.py", "token = None", f"token = '{SECRET}'", text=f"I will use {SECRET}")
    (lesson,) = mined([*WALL, change, GREEN], task=f"Log in with {SECRET}")
    assert SECRET[:12] not in lesson.model_dump_json()
