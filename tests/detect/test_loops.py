import pytest

from tests.detect.looping import RED, edit, notices, play, read, sh, timed, tool, walls

DENIED = sh("./ship.sh", "open /srv/lock: Permission denied", 1)
TYPE_ERROR = sh("mypy", 'tax.py:4: error: Incompatible return value type (got "str")  [return-value]', 1)
POLL = sh("gh run view 7", "in_progress")
DOWN = tool("fetch", "503 Service Unavailable", True, url="https://rates.example")


def fixes(check, count):
    return [check, *(step for n in range(count) for step in (edit(f"a{n}", f"b{n}"), check))]


def crash(function):
    frame = f'  File "tax.py", line 3, in {function}\n    net(gross=1)'
    return sh("python tax.py", f"Traceback (most recent call last):\n{frame}\nTypeError: no such argument", 1)


class TestRepeatedError:
    def test_the_third_is_a_wall_and_then_the_count_starts_again(self):
        assert walls([DENIED] * 100, "repeated_error") == list(range(2, 100, 3))

    def test_looking_around_does_not_reset_the_count(self):
        steps = [DENIED, *map(read, "abcdefgh"), DENIED, *map(read, "ijklmnop"), DENIED]
        assert walls(steps) == [18]

    def test_varied_arguments_do_not_hide_it(self):
        assert walls([tool("search", "403 Forbidden", True, query=query) for query in "abc"]) == [2]

    def test_a_refused_edit_is_one_error_whatever_it_quotes(self):
        steps = [tool("Edit", f"String not found in file.\n{old}", True, path="a.py", old=old) for old in "abc"]
        assert walls(steps) == [2]

    def test_edits_refused_for_different_reasons_are_different_errors(self):
        answer = "Your edit has a syntax error:\n- F821 undefined name '{}'"
        assert walls([tool("edit", answer.format(name), text=name) for name in "abcde"]) == []

    def test_a_success_in_between_is_progress(self):
        assert walls([DENIED, DENIED, sh("./ship.sh", "shipped"), DENIED]) == []

    def test_errors_that_keep_changing_are_progress(self):
        assert walls([sh(f"./ship.sh --{flag}", f"error: no option {flag}", 2) for flag in "abcdefghijkl"]) == []

    def test_two_errors_in_turn_are_not_progress(self):
        assert walls([sh(f"./ship.sh --try={n}", f"error: {'ab'[n % 2]}", 2) for n in range(7)])

    def test_a_slip_that_the_agent_recovers_from_each_time_is_no_wall(self):
        steps = []
        for n in range(6):
            steps += [tool("format_error", "Invalid reply", True), read(f"{n}.py"), edit("a", "b", f"{n}.py")]
        assert walls(steps) == []

    def test_each_absent_file_rules_out_something_new(self):
        assert walls([tool("Read", "File does not exist.", True, file_path=path) for path in "abcdefgh"]) == []
        assert walls([tool("Read", "File does not exist.", True, file_path="a")] * 3) == [2]

    def test_calls_sent_together_are_one_attempt(self):
        assert walls([DENIED.but(turn=turn) for turn in [0] * 9 + [1] * 9]) == []
        assert walls([DENIED.but(turn=turn) for turn in (0, 0, 1, 1, 2, 2)]) == [4]

    def test_an_install_or_a_rewrite_between_tries_is_progress(self):
        assert walls([DENIED, DENIED, sh("bun install", "done"), DENIED]) == []
        miss = tool("Edit", "String not found", True, file_path="a.py", old_string="x")
        assert walls([miss, miss, tool("Write", "ok", False, file_path="a.py", content="y"), miss]) == []

    @pytest.mark.parametrize(
        "answer",
        [
            '{"city": "ZZ", "error": "unknown city"}',
            '{"took": 1, "success": false}',
            '{"content": [{"type": "text", "text": "locked"}], "isError": true}',
            '{"output": "cannot open period", "exit_code": 2}',
        ],
    )
    def test_an_error_inside_a_successful_result_counts(self, answer):
        assert walls([tool("book", answer, False, note=note) for note in "abc"]) == [2]

    @pytest.mark.parametrize("error", ["port {} is closed", "Thread-{} died", "job id={} was refused"])
    def test_a_number_that_the_other_side_chose_hides_nothing(self, error):
        numbers = (8101, 8244, 9377)
        assert walls([sh("./ship.sh", error.format(n), 1) for n in numbers]) == [2]
        assert walls([sh(f"./ship.sh {n}", error.format(n), 1) for n in numbers]) == []

    @pytest.mark.parametrize("answer", ["Sibling tool call errored", "The user doesn't want to proceed"])
    def test_a_call_that_never_ran_has_not_failed(self, answer):
        assert play([tool("Grep", answer, True, pattern="a")] * 9) == []

    def test_a_malformed_reply_gets_a_long_rope(self):
        assert walls([tool("_Exception", "Invalid Format", True)] * 20) == [19]

    def test_a_failure_that_the_caller_calls_transient_only_waits(self):
        assert play([DENIED.but(transient=True)] * 9) == []

    def test_a_person_resets_the_count(self):
        assert walls([DENIED, DENIED, "Try it now.", DENIED, DENIED]) == []

    def test_a_sleep_does_not_excuse_a_lasting_error(self):
        assert walls([sh("sleep 5 && ./ship.sh", DENIED.result, 1)] * 3) == [2]


class TestStubbornCheck:
    def test_a_test_that_survives_three_fixes_is_a_wall_that_lists_them(self):
        ((number, finding),) = play([read("a"), *fixes(sh("pytest", RED, 1), 3)])
        assert (number, finding.trigger, finding.level) == (7, "stubborn_check", "wall")
        assert finding.steps == tuple("1234567")
        assert "test_net" in finding.evidence

    def test_a_type_error_is_a_notice_after_one_fix_and_a_wall_after_three(self):
        assert notices(fixes(TYPE_ERROR, 3), "stubborn_check") == [2, 4]
        assert walls(fixes(TYPE_ERROR, 3)) == [6]

    def test_several_edits_before_one_run_are_one_fix(self):
        assert walls([sh("pytest", RED, 1), *(edit(old, "z") for old in "abcde"), sh("pytest", RED, 1)]) == []

    def test_an_edit_and_its_check_may_share_a_command_line(self):
        steps = [sh(f"sed -i s/a/{n}/ tax.py && pytest | tail", RED) for n in range(4)]
        assert walls(steps, "stubborn_check") == [3]

    def test_adding_prints_is_not_fixing(self):
        red = sh("pytest", RED, 1)
        assert walls([red, *(step for n in "abcd" for step in (edit(n, f"print({n})\n{n}"), red))]) == []

    def test_the_same_error_from_the_next_function_is_progress(self):
        assert walls([step for name in "abcdefgh" for step in (crash(name), edit(name, "z"))]) == []
        assert walls(fixes(crash("a"), 5)) == [10]

    def test_a_number_that_moves_is_progress(self):
        runs = [
            sh("pytest", f"E   AssertionError: took {ms}ms, over 100ms\n1 failed", 1) for ms in range(900, 400, -90)
        ]
        assert walls([step for run in runs for step in (run, edit(run.result, "z"))]) == []

    def test_a_silent_done_check_counts_beside_one_that_passes(self):
        steps = []
        for tree in "abcd":
            steps += [
                tool("attempt", files=["a.py", "b.py"], tree=tree),
                tool("done_check", command="true").but(exit_code=0),
                tool("done_check", command="test -f out").but(exit_code=1),
            ]
        assert walls(steps) == walls(steps, "stubborn_check") == [11]


class TestMissingDependency:
    def test_it_is_a_notice_and_then_a_wall(self):
        steps = [sh("pip install taxlib", "ERROR: No matching distribution found for taxlib", 1)] * 3
        assert notices(steps, "missing_dependency") == [0, 1]
        assert walls(steps, "missing_dependency") == [2]

    def test_wrapping_a_missing_program_in_a_script_changes_nothing(self):
        steps = []
        for name in "abc":
            steps += [
                edit("", name, f"{name}.sh"),
                sh(f"./{name}.sh", f"{name}.sh: line 2: javac: command not found", 127),
            ]
        assert walls(steps) == [5]

    def test_checks_that_cannot_start_are_one_missing_toolchain(self):
        steps = [sh(name, f"bash: {name}: command not found", 127) for name in ("javac", "mvn", "gradle")]
        assert walls(steps) == [2]

    def test_installing_one_after_another_is_progress(self):
        steps = []
        for name in ("make", "gcc", "pytest", "mypy"):
            steps += [sh(name, f"bash: {name}: command not found", 127), sh(f"apt-get install {name}", "done")]
        assert walls(steps) == []


class TestCycle:
    @pytest.mark.parametrize(("paths", "step"), [("a", 3), ("ab", 5), ("abcde", 9)])
    def test_reads_that_go_round(self, paths, step):
        assert walls([read(path) for path in paths] * 4, "cycle")[0] == step

    def test_edit_and_revert_with_other_work_between(self):
        steps = []
        for n in range(5):
            steps += [edit(*("ab", "ba")[n % 2]), read(f"{n}.py")]
        assert walls(steps, "cycle") == [8]

    def test_a_working_tree_that_comes_back(self):
        assert walls([tool("attempt", files=[n], tree="xy"[n % 2]) for n in range(5)], "cycle") == [4]

    def test_one_side_effect_again_and_again(self):
        assert walls([tool("create_ticket", f"ticket {n}", False, title="Down") for n in range(4)]) == [3]

    def test_one_side_effect_for_each_of_many_is_a_routine(self):
        assert walls([tool("send_email", "sent", False, to=f"{n}@example.org") for n in range(30)]) == []

    def test_a_routine_after_each_new_edit(self):
        routine = [
            sh("black ."),
            sh("pytest", "4 passed"),
            sh("git status", "M"),
            sh("git commit -am x"),
            sh("git push"),
        ]
        assert play([step for n in range(20) for step in (edit("a", "b", f"{n}.py"), *routine)]) == []

    def test_side_effects_that_take_turns(self):
        assert walls([tool("transfer", "done", False, to="ab"[n % 2], reason=str(n)) for n in range(8)])[0] == 5

    def test_commands_that_do_nothing_are_all_one(self):
        assert walls([sh(f"echo {word}", word) for word in "abcd"]) == [3]
        assert walls([sh(f"echo ${word}", word) for word in "abcd"]) == []

    def test_a_key_may_be_pressed_many_times_and_without_end_while_the_agent_sees_it_move(self):
        press = tool("computer", "Pressed the key", False, action="key", text="Down")
        assert walls([press] * 20) == [19]
        assert play([press.but(text=f"Now on row {n}.") for n in range(30)]) == []
        assert walls([press.but(text="Once more.")] * 4) == [3]

    def test_a_tool_can_be_marked_as_meant_to_repeat(self):
        settings = {"tools": {"tick": {"repeats": True}}}
        assert play([tool("tick", "the clock moved on", False)] * 30, **settings) == []
        assert walls([tool("tick", "Error: no clock", True)] * 3, **settings) == [2]

    def test_scrolling_between_screenshots_gets_more_rope(self):
        assert walls([tool("press", "ok", key="PgDn"), tool("screenshot", "[image]")] * 7) == [11]

    def test_keeping_a_list_is_no_cycle(self):
        assert play([tool("TodoWrite", "ok", False, todos=[])] * 9) == []


class TestNoNewInformation:
    def test_two_equal_probes_are_a_notice(self):
        assert notices([DENIED, DENIED], "no_new_information") == [1]

    def test_rereading_in_any_order_grows_into_a_wall(self):
        steps = [read(path) for path in "abcde" + "cadbec"]
        assert notices(steps, "no_new_information") == [9]
        assert walls(steps) == [10]

    def test_a_vain_search_is_a_wall_once_it_repeats_itself(self):
        assert walls([sh(f"grep -r {name} src", "", 1) for name in "abcdba"]) == [5]

    def test_new_words_for_one_answer_or_one_guess_after_another_are_a_notice(self):
        assert notices(
            [tool("web_search", "1. The same hit", False, query=q) for q in "abcd"], "no_new_information"
        ) == [3]
        guesses = [tool("run_sql", f"Invalid column {name}", True, query=name) for name in "abcd"]
        assert notices(guesses, "no_new_information") == [3]

    def test_searches_that_rule_things_out_are_information(self):
        assert play([sh(f"grep -r name{n} src", "", 1) for n in range(30)]) == []


class TestWaiting:
    @pytest.mark.parametrize(
        "step", [POLL, DOWN, tool("check_job", '{"state": "queued"}', id=1), sh("pg_isready", "", 2)]
    )
    def test_it_is_bounded_by_time_and_each_wall_grants_another_allowance(self, step):
        assert walls(timed([step] * 700, 2)) == [301, 600]

    def test_the_allowance_is_a_setting(self):
        assert walls(timed([DOWN] * 5, 10), allowance=30) == [4]

    def test_without_times_a_step_takes_ten_seconds_and_its_sleeps(self):
        assert walls([sh("sleep 90; cat state", "same")] * 9) == [7]

    def test_a_sleep_may_be_a_step_of_its_own(self):
        assert play([sh("sleep 5"), sh("cat state", "same")] * 20) == []

    def test_sleeps_between_signs_of_progress_are_never_overdue(self):
        assert play([step for n in range(99) for step in (sh("sleep 60"), sh("cat state", f"{n}% done"))]) == []

    def test_work_between_polls_is_not_waiting(self):
        assert play(timed([step for n in range(40) for step in (POLL, edit("a", "b", f"{n}.py"))], 60)) == []

    def test_a_done_check_never_waits(self):
        check = tool("done_check", "Connection refused", command="sleep 1; curl app").but(exit_code=7)
        assert walls([check] * 3) == [2]


class TestSettings:
    def test_strict_makes_every_notice_a_wall(self):
        assert walls([DENIED] * 3, "no_new_information", profile="strict") == [1]
        assert walls([DENIED] * 3, "repeated_error", profile="strict") == [2]
        assert walls(fixes(TYPE_ERROR, 1), profile="strict") == [2]
        assert walls([sh("vite", "sh: 1: vite: not found", 127)], profile="strict") == [0]

    def test_a_threshold_moves_the_wall(self):
        assert walls([DENIED] * 10, "repeated_error", triggers={"repeated_error": {"threshold": 5}}) == [4, 9]

    def test_a_threshold_moves_the_wall_of_a_long_stretch(self):
        steps = [read(path) for path in "abcde" + "cadbecbdaedb"]
        assert walls(steps, triggers={"no_new_information": {"threshold": 12}}) == [16]

    def test_a_trigger_can_be_off_or_only_a_notice(self):
        found = play([DENIED] * 3, triggers={"repeated_error": "notice", "no_new_information": "off"})
        assert [(number, f.trigger, f.level) for number, f in found] == [(2, "repeated_error", "notice")]

    def test_a_notice_made_a_wall_also_starts_its_count_again(self):
        triggers = {"no_new_information": "wall", "repeated_error": "off"}
        assert walls([DENIED] * 6, triggers=triggers) == [1, 3, 5]
