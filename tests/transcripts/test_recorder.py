import pytest

from wallbreak.protocol.findings import Finding
from wallbreak.protocol.wording import to_agent
from wallbreak.transcripts.content import INJECTED_OPENINGS, INJECTED_TAGS, words_of
from wallbreak.transcripts.recorder import FINISHING, PART_CHARACTERS, PART_STEPS, PATIENCE, RunRecorder


@pytest.fixture
def parts():
    return []


@pytest.fixture
def run(parts):
    return RunRecorder("id", "format", parts.append)


@pytest.mark.parametrize("tag", INJECTED_TAGS)
def test_text_that_a_client_wraps_in_a_tag_is_not_a_persons(tag):
    assert words_of(f'<{tag} id="1">Injected.</{tag}>\nGo on.') == "Go on."


@pytest.mark.parametrize("opening", INJECTED_OPENINGS)
def test_a_message_with_a_clients_opening_is_not_a_persons(opening):
    assert words_of(f"{opening} and more") == ""


def test_wallbreaks_own_prompts_are_not_a_persons():
    notice = to_agent.notice(Finding(trigger="cycle", level="notice", evidence="2 calls went round"))
    for prompt in (notice, to_agent.rejected("It is vague."), to_agent.TOO_LATE, to_agent.OUT_OF_REACH):
        assert words_of(prompt) == ""
    assert words_of("Wallbreak was wrong, so go on.") == "Wallbreak was wrong, so go on."


def test_a_person_may_write_tags():
    assert words_of("Why is <skill> in <b>bold</b>?") == "Why is <skill> in <b>bold</b>?"


@pytest.mark.parametrize(("tool", "argument"), FINISHING.items())
def test_a_finishing_tool_is_a_step_and_gives_the_final_message(tool, argument, run, parts):
    run.call("a", tool, {argument: "Done."})
    run.answer("a", "ok")
    run.end()
    assert (len(parts[0].steps), parts[0].final) == (1, "Done.")


@pytest.mark.parametrize(("steps", "size"), [(3 * PART_STEPS, 1), (20, PART_CHARACTERS // 4)])
def test_a_long_run_leaves_in_parts_before_it_ends_and_loses_no_result(steps, size, run, parts):
    for first in range(0, steps, 4):
        run.begin_turn()
        for key in range(first, first + 4):
            run.call(key, "tool", {})
        for key in reversed(range(first, first + 4)):
            run.answer(key, f"{key} " + "x" * size)
    assert len(parts) >= 2
    run.end()
    assert [part.more for part in parts] == [True] * (len(parts) - 1) + [False]
    assert [(number, int(step.result.split()[0])) for p in parts for number, step in enumerate(p.steps, p.first)] == [
        (number, number) for number in range(steps)
    ]


def test_a_call_that_is_never_answered_does_not_hold_back_the_rest(run, parts):
    run.call("lost", "tool", {})
    for key in range(PART_STEPS + PATIENCE):
        run.begin_turn()
        run.call(key, "tool", {})
        run.answer(key, "ok")
    assert parts[0].unanswered == {0}


def test_time_never_runs_backwards_and_a_bad_time_is_no_time(run, parts):
    for time in ("2026-01-05T10:00:00Z", "2026-01-05T11:00:07+01:00", "2026-01-05T10:00:03", "soon"):
        run.call(time, "tool", {}, time)
    run.end()
    assert [step.at for step in parts[0].steps] == [0, 7, 7, None]
