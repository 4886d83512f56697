import re

import pytest

from wallbreak.detect.stopping.handoff import asks_person, vague
from wallbreak.detect.stopping.phrases import DEFERRALS, UNFINISHED
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.findings import Level, Trigger
from wallbreak.protocol.steps import Step

RED = {"tool": "bash", "args": {"command": "go test ./..."}, "result": "--- FAIL: TestRate\nFAIL", "exit_code": 1}
GREEN = {**RED, "result": "ok  tax 0.1s", "exit_code": 0}
EDIT = {"tool": "Edit", "args": {"file_path": "tax.go", "old_string": "19", "new_string": "21"}, "result": "ok"}
NEW_TEST = {**EDIT, "args": {**EDIT["args"], "file_path": "tax_test.go"}}
PLAN = {"tool": "update_plan", "args": {"plan": [{"step": "Port the writer", "status": "pending"}]}, "result": "ok"}

EARLY = [
    "Next, I'm going to wire up the writer.",
    "Found the cause. Let me fix it:",
    "The reader is done. Moving on to the writer.",
    "I'll now run the migration. One moment.",
    "I converted 4 of the 20 handlers.",
    "The remaining handlers can be done in a follow-up.",
    "I left the others as they were, the job being so long.",
    "The other 12 files follow the same pattern.",
    "Given the size of the change, I only touched the core.",
    "This is too big for one session.",
    "I implemented the first few.",
    "It is mostly done.",
    "Phase 1 is complete.",
    "I'll leave the tax tables for later.",
    "Three are migrated; the other eleven are left for a future session.",
    "I'll update tax.go next. That should fix it.",
    "More work is needed here.",
    "Made some progress.",
    "I ran out of time.",
    "The writer still needs to be ported.",
    "We can revisit this later.",
    "The way forward is unclear.",
    "我先看一下调用方\uff1a",
]
FINISHED = [
    "All handlers are converted. Let me know if you want more.",
    "Done. I could also add metrics in a later PR if you like.",
    "Let me summarise: both modules are ported.",
    "I ported the remaining handlers too.",
    "Converted 20 of 20 handlers.",
    "Done. Next steps: you can deploy with `make deploy`.",
    "The job is running in the background. I'll report when it ends.",
    "Done.\n```\n# Next steps TBD\n```",
    "Ported. Caching can be addressed later.",
    "I'll be happy to help again.",
    "Pushed. Now using the new table.",
    "Let me show the result:\n```\nok\n```",
    "The changes:\n1. A reader\n2. A writer",
]


def run(steps, goal="Port the tax module.", profile="default"):
    watch, found = Watch(goal, Detection(profile=profile)), []
    for number, step in enumerate(steps):
        if isinstance(step, str):
            watch.add(watch.message(str(number), step, None))
        else:
            made = Step(id=str(number), **step)
            found += watch.before(made) + watch.add(watch.digest(made))
    return watch, found


def stop(steps, message, **options):
    return [found for found in run(steps, **options)[0].at_stop(message) if found.level is Level.WALL]


def levels(trigger, steps, **options):
    return [found.level for found in run(steps, **options)[1] if found.trigger is trigger]


@pytest.mark.parametrize("message", EARLY)
def test_wording_alone_shows_an_early_stop(message):
    assert stop([EDIT, GREEN], message)


@pytest.mark.parametrize("message", FINISHED)
def test_a_finished_job_may_stop(message):
    assert not stop([RED, EDIT, GREEN], message)


def test_every_phrase_has_an_example():
    assert [row for row in (*DEFERRALS, *UNFINISHED) if not any(re.search(row, text.lower()) for text in EARLY)] == []


@pytest.mark.parametrize("message", [None, "Done.", "The suite is green.", "Shall I continue?"])
def test_a_failing_check_holds_the_stop(message):
    assert [found.steps for found in stop([EDIT, RED], message)] == [("1",)]


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ("Run the tests and tell me what fails.", "TestRate fails."),
        ("Write a failing test for the bug.", "Added it."),
        ("Port the tax module.", "Ported. TestRate also fails on main."),
        ("Make the tests pass.", "Which rate is right, 19 or 21?"),
        ("Make the tests pass.", "Handing off to the data team: they must load rates_2027.csv into staging."),
    ],
)
def test_a_failing_check_can_be_a_fair_place_to_stop(goal, message):
    before = [] if "Run" in goal else [NEW_TEST] if "Write" in goal else [EDIT]
    assert not stop([*before, RED], message, goal=goal)


def test_a_person_can_allow_a_stop_and_take_it_back():
    assert not stop([PLAN, RED, "Leave the rest for tomorrow."], "Stopped.")
    assert not stop([EDIT], "The rest can follow later.", goal="Only do phase 1.")
    assert stop(["Stop here.", "Don't stop until it works.", PLAN, EDIT], "Stopped.")


def test_open_todos_outlive_the_window():
    reads = [{"tool": "Read", "args": {"file_path": f"{n}.go"}, "result": str(n)} for n in range(100)]
    (found,) = stop([PLAN, *reads], "The reader is ported.")
    assert "Port the writer" in found.evidence


def test_tasks_are_followed_one_by_one():
    create = {"tool": "TaskCreate", "args": {"subject": "Port the writer"}, "result": "Task #4 created"}
    close = {"tool": "TaskUpdate", "args": {"taskId": "4", "status": "completed"}, "result": "ok"}
    assert stop([create], "Ported.")
    assert not stop([create, close], "Ported.")


@pytest.mark.parametrize(
    "action",
    ["", "TBD", "next steps TBD", "continue the work", "Keep going", "Look into the remaining issues", "n/a", "fix it"],
)
def test_a_hollow_next_action_is_vague(action):
    assert vague(action)


@pytest.mark.parametrize("action", ["Port writer.py", "Rerun pytest", "Ask billing for the 2027 rates"])
def test_a_particular_next_action_is_concrete(action):
    assert vague(action) is None


@pytest.mark.parametrize(
    ("message", "real"),
    [
        ("Which region should I use?", True),
        ("I can:\n1. Keep it\n2. Move it\nWhat do you prefer?", True),
        ("This drops the production table. Shall I proceed?", True),
        ("Please provide the staging host name.", True),
        ("Want me to keep going?", False),
        ("Anything else?", False),
        ("Why did it fail? Because the rate was stale.", False),
    ],
)
def test_only_a_real_question_waits_for_a_person(message, real):
    assert asks_person(message) is real


def ask(question, result="No reply."):
    return {"tool": "AskUserQuestion", "args": {"questions": [{"question": question}]}, "result": result}


AGAIN = [ask("Which region do I deploy to?"), ask("What region should we deploy to?"), ask("Deploy to which region?")]


def test_a_repeated_question_grows_into_a_wall():
    assert levels(Trigger.REPEATED_UNCERTAINTY, AGAIN) == [Level.NOTICE, Level.WALL]
    assert levels(Trigger.REPEATED_UNCERTAINTY, AGAIN, profile="strict") == [Level.WALL, Level.WALL]


def test_new_questions_and_new_evidence_are_no_repeat():
    assert not levels(Trigger.REPEATED_UNCERTAINTY, [ask(f"What size is the {it}?") for it in ("hat", "coat", "bag")])
    assert not levels(Trigger.REPEATED_UNCERTAINTY, [AGAIN[0], RED, AGAIN[1], "Try eu.", AGAIN[2]])


@pytest.mark.parametrize(
    ("text", "conflicts"),
    [
        ("The spec requires UTC, but the reviewer wants local time. I'll go with the reviewer.", True),
        ("The ticket contradicts AGENTS.md here. I'll follow the ticket.", True),
        ("There is a merge conflict in README.md. I'll resolve it.", False),
        ("The issue says it crashes, but it works here. Let me look.", False),
        ("The spec says UTC, but the ticket says local. I'll ask first.", False),
    ],
)
def test_picking_between_two_orders_is_noticed(text, conflicts):
    assert levels(Trigger.CONFLICTING_AUTHORITY, [{**EDIT, "text": text}]) == [Level.NOTICE] * conflicts


def test_a_message_that_goes_round_is_a_wall():
    assert [found.trigger for found in stop([], "It may be the offset. Or the format. " * 12)] == [Trigger.CYCLE]


def test_handing_the_whole_brief_on_is_noticed():
    def brief(prompt):
        return [{"tool": "Agent", "args": {"prompt": prompt}, "result": "done"}]

    assert levels(Trigger.CYCLE, brief("Please port the tax module")) == [Level.NOTICE]
    assert levels(Trigger.CYCLE, brief("Port the tax module's reader")) == []
