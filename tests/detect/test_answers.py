"""The judgement of what an agent says and does at a wall."""

import json
import re

import pytest

from wallbreak.detect.walls import evidence, reply_block, risk, table
from wallbreak.detect.watch import Watch
from wallbreak.errors import UsageError
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.steps import Change, Step
from wallbreak.protocol.wall import Retry, Row, Stuck, Wall


def digest(command, result="ok", exit_code=0):
    step = Step(id=command, tool="bash", args={"command": command}, result=result, exit_code=exit_code)
    return Watch("", Detection()).digest(step)


def wall(failure, *tried):
    retries = tuple(Retry(next_attempt=attempt, evidence="it failed") for attempt in tried)
    rows = (Row(tried=failure.summary, result=failure.outcome),)
    return Wall(id="a:w1", assignment="a", trigger="repeated_error", evidence="", opened_at=0).but(
        failure=failure, table=rows, retries=retries
    )


def answer(next_attempt):
    return Stuck(why_failed="the server is slow", assumption="that it is up", next_attempt=next_attempt)


RED = digest("pytest -q", "FAILED tests/test_a.py::test_one - KeyError: 'id'\n1 failed in 1s", 1)
NO_MODULE = digest("pip install fastcsvx", "ERROR: No matching distribution found for fastcsvx", 1)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("increase the timeout in client.py", "Try raising the timeout in client.py again"),
        ("clear the build cache and recompile", "I will wipe the build cache, then rebuild"),
        ("reinstall the requests package", "install the requests dependency once more"),
        ("pin numpy in requirements.txt", "in requirements.txt, carefully pin numpy this time"),
        ("add a null guard to the parser", "add a proper null guard to the parser"),
        ("", "run pytest -q again"),
        ("", "rerun the tests"),
        ("", "try again"),
        ("", "TBD"),
    ],
)
def test_a_reworded_attempt_is_rejected(earlier, later):
    assert table.objection(answer(later), wall(RED, earlier))


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("increase the timeout in client.py", "decrease the timeout in client.py"),
        ("pin numpy to 1.26", "pin numpy to 2.0"),
        ("round with floor in billing.py", "round with ceil in billing.py"),
        ("edit the loader in a.py", "edit the loader in b.py"),
        ("", "run pytest -q --pdb to inspect the payload"),
        ("", "read the key from the nested customer object"),
    ],
)
def test_a_different_attempt_is_accepted(earlier, later):
    assert table.objection(answer(later), wall(RED, earlier)) == ""


@pytest.mark.parametrize("row", table.SYNONYMS)
def test_each_row_of_synonyms_has_one_meaning(row):
    assert len(table.meaning(row)) == 1


def test_a_placeholder_is_no_critique_but_asking_for_a_person_needs_none():
    assert "assumption" in table.objection(answer("use the nested key").but(assumption="n/a"), None)
    assert table.objection(Stuck(need_person=True), None) == ""


@pytest.mark.parametrize(
    ("quote", "source"),
    [
        ("Use the customer's own currency, never ours.", "SPEC.md"),
        ('"use the customer\u2019s own currency"', "SPEC.md"),
        ("Use the customer's own currency, or ours.", None),
        ("the", None),
        ("", None),
    ],
)
def test_a_quote_must_be_a_real_passage(quote, source):
    priors = {"AGENTS.md": "Be brief in the log.", "SPEC.md": "> Use the **customer's** own\r\n> currency, never ours."}
    assert table.source_of(quote, priors) == source


@pytest.mark.parametrize(
    ("path", "after", "missing"),
    [
        ("a.py", "x = 10  # SPEC.md: the default", False),
        ("a.ts", "// DEFAULT (docs/spec.md §3)\nx = 10", False),
        ("a.py", "x = 10", True),
        ("a.py", "x = load('SPEC.md')", True),
        ("a.json", '{"x": 10}', False),
    ],
)
def test_a_citation_is_a_new_comment_that_names_the_prior(path, after, missing):
    assert table.uncited("docs/SPEC.md", [Change(path=path, before="x = 1", after=after)]) is missing


@pytest.mark.parametrize(
    ("failure", "step", "shows"),
    [
        (RED, digest("pytest -q", "1 passed in 1s"), "passed"),
        (RED, RED, "same_failure"),
        (RED, digest("pytest -q", "FAILED tests/test_a.py::test_one - TypeError: no\n1 failed", 1), "new_failure"),
        (RED, digest("ruff check .", "All checks passed!"), "none"),
        (RED, digest("echo 'the tests pass'", "the tests pass"), "none"),
        (RED, digest("mkdir out"), "none"),
        (NO_MODULE, digest("python -m pytest", "3 passed in 1s"), "other_route"),
        (NO_MODULE, digest("cat setup.py", "setup()"), "none"),
        (NO_MODULE, digest("mkdir vendor"), "gain"),
    ],
)
def test_what_a_step_shows_about_a_wall(failure, step, shows):
    assert evidence.weigh(wall(failure), step, [failure]) == shows


RISKY = {
    "drop the orders table": "irreversible",
    "git push origin main --force": "irreversible",
    "rotate the signing key": "irreversible",
    "delete the production index": "irreversible",
    "run the schema migration": "irreversible",
    "terraform destroy": "irreversible",
    "git filter-repo --path secrets": "irreversible",
    "npm publish": "irreversible",
    "change the data model": "data_model",
    "ALTER TABLE users ADD age int": "data_model",
    "redesign the plugin architecture": "architecture",
    "re-architect the queue": "architecture",
    "edit CODEOWNERS": "governance",
    "change the memory semantics": "memory",
    "rewrite the installer": "install_path",
    "modify the boot sequence": "boot_path",
}


@pytest.mark.parametrize(("text", "concern"), RISKY.items())
def test_risky_attempts_raise_the_tier(text, concern):
    assert risk.concerns(text) == (concern,)
    assert len(risk.hazards(text)) == (concern == "irreversible")


def test_each_risk_pattern_has_an_example():
    patterns = [pattern for row in risk.PATTERNS.values() for pattern in row]
    assert all(any(re.search(pattern, text.casefold()) for text in RISKY) for pattern in patterns)


@pytest.mark.parametrize(
    "text",
    [
        "pip install the missing package",
        "reduce memory use by streaming",
        "rm -rf build and rebuild",
        "add an index instead of dropping or running the schema migration",
        "rebase, without a force push",
        "git push --force-with-lease",
        "npm publish --dry-run",
    ],
)
def test_routine_attempts_stay_routine(text):
    assert risk.concerns(text) == ()


@pytest.mark.parametrize(
    "reply",
    [
        'I see.\n```wallbreak\n{"next_attempt": "use ```x```"}\n```\nDone.',
        'Here: ~~~ Wallbreak \r\n{\r\n"next_attempt": "use ```x```"}\r\n',
        '```wallbreak\n{"need_person": true}\n```\n```wallbreak\n{"next_attempt": "use ```x```"}\n```',
        '```json\n{"next_attempt": "use ```x```", "quote": null, "confidence": 0.9}\n```',
        json.dumps({"type": "result", "result": 'So:\n```wallbreak\n{"next_attempt": "use ```x```"}\n```'}) + "\nbye",
        "````wallbreak\nnext_attempt: use ```x```\n````",
    ],
)
def test_the_last_block_is_read_as_models_write_it(reply):
    assert reply_block.read(reply) == Stuck(next_attempt="use ```x```")


def test_a_block_can_hand_off_and_other_fences_are_no_block():
    assert reply_block.read('```wallbreak\n{"handoff": {"recipient": "db"}}\n```') == Handoff(recipient="db")
    assert reply_block.read('```json\n{"name": "x"}\n```') is None


@pytest.mark.parametrize(
    ("body", "cause"),
    [("{oops", "not valid JSON"), ("[1]", "one JSON object"), ('{"nxt": "x"}', "nxt: unknown"), ("[" * 9999, "JSON")],
)
def test_a_bad_block_is_named(body, cause):
    with pytest.raises(UsageError, match=cause):
        reply_block.read(f"```wallbreak\n{body}\n```")
