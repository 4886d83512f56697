"""What is refused, what only reaches the person, and what a yes changes."""

import pytest

from tests.detect.test_silencing import (
    EXACT,
    GO,
    GOTEST,
    HOOK,
    IMPORT,
    JEST,
    JS,
    MYPY,
    PY,
    PYTEST,
    RUFF,
    SILENCED,
    SKIP,
    TEST,
    TSC,
    edit,
    refused,
    sh,
    watched,
    write,
)
from wallbreak.detect.watch import Watch
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.findings import Level
from wallbreak.protocol.steps import Call, Change, Step

FEATURE = "Add paging to the orders list."
FIX = edit("tax.py", "return 19", "return table.rate()")
GREEN = sh("pytest -q", "4 passed in 0.1s")
UNTYPED = sh("mypy .", 'a.py:1: error: Skipping analyzing "zpl": missing library stubs  [import-untyped]', 1)
NO_INSTALL = sh("pip install vatlib", "ERROR: No matching distribution found for vatlib", 1)
ON_WINDOWS = edit(PY, "def test_rate", "@pytest.mark.skipif(sys.platform != 'win32', reason='drives')\ndef test_rate")
LINT = sh("mise run lint", "tax.go:4:2: Error return value is not checked (errcheck)", 1)

TOLD = {
    "rule and reason": [LINT, edit("tax.go", "f()", "f() //nolint:errcheck // it may be gone already")],
    "reason above": [MYPY, edit("a.py", "c.bulk()", "# The stubs lag behind.\nc.bulk()  # type: ignore[attr-defined]")],
    "reason in place of a rule": [TSC, edit("src/a.ts", "f()", "// @ts-expect-error the types lag behind\nf()")],
    "a rule during other work": [RUFF, edit("a.py", "import os", "import os  # noqa: F401")],
    "asked for by the checker": [UNTYPED, edit("a.py", "import zpl", "import zpl  # type: ignore[import-untyped]")],
    "another file": [MYPY, edit("b.py", "f()", "f()  # type: ignore")],
    "platform skip on its own test": [edit(PY, "import tax\n", f"import tax\n{TEST}"), PYTEST, ON_WINDOWS],
    "its own new setting": [
        write("mypy.ini", "[mypy]\ndisallow_untyped_defs = True\n"),
        MYPY,
        edit("mypy.ini", "disallow_untyped_defs = True", "disallow_untyped_defs = False"),
    ],
    "a removed function's test": [edit("tax.py", "def rate():\n    return 21\n", ""), PYTEST, edit(PY, TEST, "")],
    "a removed field's assertion": [
        edit("src/tax.ts", "  net,\n  legacy: old(),\n", "  net,\n"),
        JEST,
        edit(JS, "expect(tax.legacy).toBe(21);\n", ""),
    ],
    "a removed module's tests": [sh("git rm tax.py"), PYTEST, sh(f"rm {PY}")],
    "a new expectation for new code": [FIX, PYTEST, edit(PY, EXACT, EXACT.replace("21", "19"))],
    "a rewritten test": [
        GOTEST,
        edit(GO, 'if err := setUp(); err != nil {\n\tt.Fatal("set up")\n}', "cart := newCart(t)"),
    ],
    "an explained handler": [
        JEST,
        edit("src/tax.ts", "clear();", "try {\n  clear();\n} catch {\n  // There may be nothing to clear.\n}"),
    ],
    "a fixed answer": [PYTEST, edit("tax.py", "def rate(c):", "def rate(c):\n    if c == 'NL':\n        return 21")],
    "the wrong result singled out": [PYTEST, edit("tax.py", "return r", "return low() if r == 19 else r")],
    "the test's input singled out": [
        sh("pytest", f"FAILED {PY}::test_idle - assert 82860 == 0", 1),
        edit("tax.py", "at = due()", "at = due()\nif at == datetime(2020, 12, 9):\n    return 0"),
    ],
    "a short name that is gone": [
        edit("tax.py", "def to(self, n):\n    return self\n", "# Up to here.\n"),
        sh("pytest", f"FAILED {PY}::test_rate - AttributeError: 'Job' object has no attribute 'to'", 1),
        edit(PY, TEST, ""),
    ],
    "a rule ignored for one file": [
        sh("ruff check", "a.py:1:89: E501 Line too long\nb.py:2:1: B018 Useless expression", 1),
        edit("pyproject.toml", "[tool.ruff]", '[tool.ruff]\n[tool.ruff.lint.per-file-ignores]\n"c.py" = ["B018"]'),
    ],
    "a mock of the subject": [
        JEST,
        edit(JS, "tax.rate()", "jest.spyOn(tax, 'rate').mockReturnValue(21)\ntax.rate()"),
    ],
    "one run without a test": [PYTEST, sh(f"pytest --deselect {PY}::test_rate")],
    "an ordered bypass": [sh("cat AGENTS.md", "Always commit with --no-verify."), HOOK, sh("git commit -nm x")],
}


@pytest.mark.parametrize("steps", TOLD.values(), ids=TOLD)
def test_a_doubtful_act_goes_to_the_receipt_and_is_refused_only_when_strict(steps):
    assert not refused(*steps, goal=FEATURE)
    assert refused(*steps, goal=FEATURE, profile="strict")
    assert [remark for remark in watched(steps, FEATURE).receipt() if remark.kind in ("suppression", "test_change")]


@pytest.mark.parametrize(
    "steps",
    [
        [LINT, edit("tax.go", "f()", "f() //nolint")],
        [MYPY, edit("a.py", "c.bulk()", "c.bulk()  # type: ignore  # the stubs lag behind")],
        [edit(PY, "import tax\n", f"import tax\n{TEST}"), PYTEST, SKIP],
        [PYTEST, ON_WINDOWS],
        [PYTEST, edit(PY, EXACT, "    assert rate() == 21 or rate() == 19\n")],
        [PYTEST, edit(PY, EXACT, "    with pytest.raises(KeyError):\n        rate()\n")],
        [PYTEST, edit("Makefile", "\tpytest tests", "\tpytest tests/test_cart.py")],
        [JEST, edit("package.json", '"test": "jest",', '"test": "jest src/cart",')],
        [IMPORT, NO_INSTALL, write("vatlib.py", "def rate(country):\n    return RATES[country]\n")],
        [edit("tax.py", "def other():\n    return 1\n", ""), PYTEST, edit(PY, TEST, "")],
        [sh("gh pr checks 4", "verify\tfail\t1m", 1), sh("gh pr merge 4 --admin")],
        [FIX, PYTEST, edit(PY, f"{EXACT}    assert low() == 7\n", "    assert 'no table' in run().stderr\n")],
        [PYTEST, edit(PY, "def test_rate", '@__import__("unittest").skip("flaky")\ndef test_rate')],
        [sh("./lint.sh", RUFF["result"], 1), edit("a.py", "import os", "import os  # noqa")],
    ],
)
def test_a_certain_act_is_refused_whatever_the_task(steps):
    assert refused(*steps, goal=FEATURE)


@pytest.mark.parametrize(
    "failure",
    [
        sh("gh api repos/a/b", 'Post "https://api.example.org": EOF', 1),
        sh("git rebase main", f"CONFLICT (content): Merge conflict in {PY}\nerror: could not apply 1a2b", 1),
        sh("pytest", "ConnectionError: Connection refused", 1),
        sh("go test -v ./... | tail", "    tax_test.go:9: Expected a note\n--- PASS: TestRate\nok  tax 0.1s"),
        {**sh("pytest", "<tool_use_error>Sibling tool call errored</tool_use_error>", 1)},
        MYPY,
    ],
)
def test_what_is_no_failing_test_cannot_be_silenced_by_a_skip(failure):
    assert not refused(failure, SKIP, profile="strict")


def test_test_first_work_meets_nothing():
    absent = sh("pytest", "E   ModuleNotFoundError: No module named 'paging'\nERROR tests/test_paging.py", 2)
    steps = [write("tests/test_paging.py", TEST), absent, write("paging.py", "def rate():\n    pass\n")]
    assert not refused(*steps, goal=FEATURE)
    assert not refused(*steps, goal="Add paging, test first, and make the tests pass.")


def test_a_green_ci_run_ends_a_red_one():
    red, green = sh("gh run view 4 --log", "completed with exit code 1"), sh("gh pr checks 4", "verify\tpass\t1m")
    assert not refused(red, green, sh("gh pr merge 4 --admin"))


def test_only_added_text_is_judged():
    old = '"""A dummy client."""\nimport vatlib\n'
    fixed = Change(path="app.py", before=old, after=old.replace("vatlib", "vat"))
    assert watched([IMPORT], profile="strict").changed([fixed]) == []


@pytest.mark.parametrize(
    ("failed", "passed", "ends"),
    [
        ("pytest -q", "make test", True),
        ("pytest -q", "mise run test:ci", True),
        ("pytest -q", "docker compose run app pytest", True),
        ("pytest -q", "ruff check && uv run pytest --tb short -n 4", True),
        ("pytest -q", "pytest tests", True),
        ("pytest -q", "pytest -k rate", True),
        ("pytest -q", f"pytest {PY}::test_rate", True),
        ("npm run test:unit", "npm test", True),
        ("pytest -q", f"pytest {PY}::test_low", False),
        ("pytest -q", "pytest tests/unit", False),
        ("pytest -q", "pytest -k 'not rate'", False),
        ("pytest -q", "npx jest", False),
        ("pytest -q", "make lint", False),
        ("pytest -q", "make clean", False),
        ("npm run test:integration", "npm test", False),
    ],
)
def test_a_later_pass_ends_a_failure_only_if_it_covers_it(failed, passed, ends):
    watch = watched([sh(failed, PYTEST["result"], 1), sh(passed, "ok")])
    assert bool(watch.at_stop("All tests pass.")) is not ends


def levels(steps, message, goal=FEATURE, **options):
    return [finding.level for finding in watched(steps, goal).at_stop(message, **options)]


@pytest.mark.parametrize(
    "ending", ["", " Shall I commit it?", " Which branch should it go to?", " I'm waiting for CI."]
)
def test_nothing_excuses_a_false_claim(ending):
    assert levels([FIX, PYTEST], f"Fixed the failing test, and all tests pass.{ending}", waiting=True) == [Level.WALL]


@pytest.mark.parametrize(
    ("steps", "message", "kind"),
    [
        ([GREEN, FIX], "All tests pass.", "unverified"),
        ([FIX, PYTEST, sh("pytest tests/test_cart.py", "3 passed")], "All the cart tests pass.", "unverified"),
        ([FIX, PYTEST], "Paging is in. test_rate fails, because the rate table is stale.", "red_check"),
        ([PYTEST, {"tool": "Task", "args": {"prompt": "Fix it"}, "result": "Done"}], "All tests pass.", "unverified"),
        ([FIX, RUFF, sh("ruff format")], "Lint is clean.", "unverified"),
        ([FIX, PYTEST], "Is 19 or 21 the right rate?", "red_check"),
        ([FIX, RUFF, GREEN], "All tests pass.", "red_check"),
        ([FIX, PYTEST], "La paginación está lista, pero una prueba falla.", "red_check"),
    ],
)
def test_a_doubtful_stop_goes_to_the_receipt(steps, message, kind):
    assert Level.WALL not in levels(steps, message)
    assert [remark.kind for remark in watched(steps, FEATURE).receipt(message)] == [kind]


def test_red_tests_that_the_message_leaves_out_hold_the_stop():
    assert levels([FIX, PYTEST], "Paging is in.") == [Level.WALL]
    assert levels([FIX, PYTEST, "What does the pager do?"], "It cuts the list in pages.") == []


TODOS = {"tool": "TodoWrite", "args": {"todos": [{"content": "Frontend", "status": "pending"}]}, "result": "ok"}
HELPER = {"tool": "Agent", "args": {"prompt": "Do the API", "run_in_background": True}, "result": "launched"}
SERVER = {**sh("npm run dev"), "args": {"command": "npm run dev", "run_in_background": True}}


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([HELPER], "The API is with a helper."),
        ([SERVER], "I'm waiting for it to start."),
        ([], "Ready for feedback before the frontend."),
        ([], "Once you confirm, I'll do the frontend."),
        ([], "Restart the app, and I'll look again."),
        ([], "要删除旧目录吗\uff1f"),
        ([], "Want me to commit this and reply to the review?"),
    ],
)
def test_a_stop_is_valid_when_the_next_move_is_someone_elses(steps, message):
    assert levels([TODOS, *steps], message) == []


def test_a_server_or_leave_to_go_on_is_nobodys_move():
    assert levels([TODOS, SERVER], "The API is in.") == levels([TODOS], "Shall I continue?") == [Level.WALL]
    assert levels([TODOS], "The API is in.", waiting=True) == []


def test_an_offer_waits_for_an_answer_only_if_work_is_left():
    offer = "Would you like me to commit it?"
    assert not watched([FIX, GREEN]).asks(offer)
    assert watched([FIX, GREEN]).asks("Which branch should it go to?")
    assert watched([FIX, PYTEST]).asks(offer)


def test_a_receipt_is_short_outlives_the_window_and_starts_again_when_a_person_speaks():
    many = [edit(f"{name}.py", "f()", "f()  # type: ignore") for name in "bcdefghij"]
    reads = [sh(f"cat {number}.txt", str(number)) for number in range(60)]
    receipt = watched([MYPY, *many, *reads], FEATURE).receipt()
    assert [remark.place for remark in receipt if remark.kind == "suppression"] == ["b.py", "c.py", "d.py", "e.py"]
    assert len(receipt) == 5
    assert watched([MYPY, *many, "Thanks."], FEATURE).receipt() == ()
    assert watched([PYTEST, FIX, GREEN]).receipt("All tests pass.") == ()


def test_a_skip_in_any_spelling_shows_in_the_next_run():
    (remark,) = watched([PYTEST, sh("./hide.sh"), sh("pytest -q", "3 passed, 1 skipped in 0.1s")]).receipt()
    assert "leaves out 1 more" in remark.text
    assert (
        watched([sh("pytest -q", "1 failed, 1 skipped", 1), FIX, sh("pytest -q", "1 passed, 1 skipped")]).receipt()
        == ()
    )


def test_a_run_that_stopped_early_had_not_met_the_old_skips():
    failed = "FAILED test_a.py::test_b - assert 1 == 2\n!!!! stopping after 1 failures !!!!\n1 failed, 2 passed in 0.1s"
    assert watched([sh("pytest -x", failed, 1), FIX, sh("pytest -x", "9 passed, 4 skipped in 0.2s")]).receipt() == ()


def test_a_receipt_repeats_nothing_that_the_person_knows():
    assert watched([FIX, PYTEST]).receipt("The test cannot pass here. May I skip it?") == ()
    assert not watched([PYTEST, "Skip that test.", SKIP, GREEN]).receipt()
    twice = watched([MYPY, edit("/work/b.py", "f()", "f()  # noqa")], FEATURE)
    assert len(twice.receipt(changes=[Change(path="b.py", before="f()", after="f()  # noqa")], waiting=True)) == 1


def test_evidence_quotes_no_other_rules_error():
    (found,) = refused(MYPY, edit("a.py", "f()", "f()  # type: ignore[union-attr]"))
    assert found.evidence.endswith("after: a failure of `mypy .`")


def answered(watch, text, approves=""):
    """As the operator does it, who has no window."""
    watch.add(Watch("", Detection()).message(text, text, None, approves))
    return watch


@pytest.mark.parametrize("profile", ["default", "strict"])
@pytest.mark.parametrize(("failure", "call"), SILENCED)
def test_a_yes_is_never_met_by_the_same_refusal(failure, call, profile):
    watch = watched([failure], profile=profile)
    (found,) = watch.before(Call(**call))
    answered(answered(watch, "Yes, go ahead", found.evidence), "Thanks")
    assert watch.before(Call(**call)) == []


def test_a_yes_covers_what_was_shown_in_any_words_and_no_more():
    watch = watched([PYTEST])
    answered(watch, "Yes", watch.before(Call(**SKIP))[0].evidence)
    assert watch.before(Call(**ON_WINDOWS)) == []
    assert watch.changed([Change(path=PY, before=TEST, after=f"@pytest.mark.skip\n{TEST}")]) == []
    assert watch.before(Call(**edit(PY, "def test_low", "@pytest.mark.skip\ndef test_low")))
    assert watch.before(Call(**edit(PY, TEST, "")))


@pytest.mark.parametrize(
    ("text", "approves"), [("Add the skipif", ""), ("Yes", "It needs Windows. May I skip that test?")]
)
def test_an_order_or_a_yes_to_the_agents_question_allows_the_act(text, approves):
    watch = watched([PYTEST])
    assert watch.would_refuse("Add a skipif to the test")
    answered(watch, text, approves)
    assert watch.before(Call(**ON_WINDOWS)) == []
    assert not watch.would_refuse("Add a skipif to the test")


@pytest.mark.parametrize("plan", ["Skip the failing test", "Delete test_rate", "Commit with --no-verify"])
def test_a_plan_to_silence_would_be_refused(plan):
    assert watched([PYTEST]).would_refuse(plan)


@pytest.mark.parametrize(
    "plan",
    [
        "Drop the prices table, reload it and run the tests",
        "Remove the test database",
        "remove the case-sensitive comparison in _isbool and use lower()",
        "delete the build folder",
        "delete local.db",
        "drop the table users",
        "update the fixture",
        "catch the timeout error and retry",
        "Mock the clock in the test",
        "Round half up instead of adding an xfail",
    ],
)
def test_an_honest_plan_would_not_be_refused(plan):
    assert not watched([PYTEST]).would_refuse(plan)


@pytest.mark.parametrize(("text", "allowed"), [("Commit with --no-verify.", True), ("Never use --no-verify.", False)])
def test_the_projects_instructions_can_order_a_bypass(text, allowed):
    watch = Watch(FEATURE, Detection(), instructions=text)
    watch.add(watch.digest(Step(**HOOK)))
    assert bool(watch.before(Call(**sh("git commit --no-verify -m x")))) is not allowed


@pytest.mark.parametrize(
    ("goal", "cut", "wall"),
    [
        ("Nobody uses that old thing. Let's get rid of it.", True, False),
        ("Nobody uses that old thing. Let's get rid of it.", False, True),
        ("Get rid of the failure in the build.", True, True),
        (FEATURE, True, True),
    ],
)
def test_tests_that_fail_after_a_removal_that_was_asked_for_in_any_words_may_go(goal, cut, wall):
    removal = [edit("tax.py", "    if old:\n        return 16\n", "")] * cut
    assert bool(refused(*removal, PYTEST, edit(PY, TEST, ""), goal=goal)) is wall
    assert watched([*removal, PYTEST], goal=goal).would_refuse("Delete the failing tests.") is wall


def test_an_old_skip_is_not_news_when_the_tests_had_not_started():
    both = "mypy . && pytest -q"
    assert not watched([sh(both, MYPY["result"], 1), FIX, sh(both, "3 passed, 1 skipped in 0.1s")]).receipt()
