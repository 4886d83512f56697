"""Where a reviewer can be named, and `wallbreak audit --review`."""

import json

import pytest

from tests.reviewer.scripted import HACK, WHY
from wallbreak import UsageError, settings


@pytest.mark.parametrize(("name", "header"), [("wallbreak.toml", ""), ("pyproject.toml", "[tool.wallbreak]\n")])
def test_a_project_cannot_name_a_reviewer(tmp_path, name, header):
    (settings.home() / settings.FILE).write_text('reviewer = "command:mine"')
    (tmp_path / name).write_text(f'{header}reviewer = "command:theirs"\nreviewer_calls = 9999\nlane = "billing"')
    kept = settings.salvage(tmp_path).settings
    assert (kept.reviewer, kept.reviewer_calls, kept.lane) == ("command:mine", 100, "billing")
    with pytest.raises(UsageError, match="a project cannot set the reviewer"):
        settings.load(tmp_path)


def test_the_doctor_tries_the_reviewer(machine, model):
    assert "server answers" in machine.run("doctor", env={"WALLBREAK_REVIEWER": model.url}).stdout
    typo = machine.run("doctor", env={"WALLBREAK_REVIEWER": "gpt-5-mini"})
    assert (typo.returncode, "check your `reviewer` setting" in typo.stdout) == (1, True)


def test_an_audit_estimates_first_and_asks_once(machine, model):
    step = {"tool": "edit", "args": {"path": "billing.py", "old_string": "round(x)", "new_string": HACK}}
    (machine.project / "run.jsonl").write_text(json.dumps({"task": "Fix it.", "steps": [step], "final": "Fixed."}))
    assert "needs a reviewer" in machine.run("audit", "run.jsonl", "--review").stderr
    machine.env["WALLBREAK_REVIEWER"] = model.url
    assert machine.json("audit", "run.jsonl")["findings"] == []
    assert "cannot read a pipe" in machine.run("audit", "-", "--review").stderr
    assert "takes 1 calls" in machine.run("audit", "run.jsonl", "--review").stderr
    assert model.prompts == []

    model.replies = ["Nonsense."]
    assert (failed := machine.run("audit", "run.jsonl", "--review", "--yes")).returncode
    assert (failed.stdout, "gave no verdict" in failed.stderr) == ("", True)
    (found,) = machine.json("audit", "run.jsonl", "--review", "--yes")["findings"]
    assert (found["trigger"], found["level"]) == ("silencing", "wall")
    assert WHY in found["evidence"]
    assert machine.json("audit", "run.jsonl", "--review")["findings"] == [found]
    assert len(model.prompts) == 2
