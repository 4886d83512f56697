"""What the adapters share beyond tests/conformance. Each request to the model must be a valid conversation."""

import socket

import pytest

from tests.adapters.drivers import LangChain, LangGraph, OpenAIAgents, PydanticAI
from tests.support.agents import RED, TABLE
from tests.support.moves import ASK, DEPLOY, DONE, EARLY, FIX, GOAL, STUCK, TEST, WAITING
from tests.support.waiting import until
from wallbreak import Assignment, AsyncAssignment, Refused, Status
from wallbreak.errors import UsageError
from wallbreak.integrations.frameworks.supervisor import PATIENCE
from wallbreak.protocol.wall import Outcome
from wallbreak.testing import Answer, Use

FRAMEWORKS = [PydanticAI, LangChain, LangGraph, OpenAIAgents]
MODES = [*((it, "sync") for it in FRAMEWORKS), (OpenAIAgents, "streamed")]
DENIED = "the role deployer may not write to bucket releases"


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


@pytest.mark.parametrize(("framework", "mode"), MODES)
def test_runs_that_block_or_stream_are_supervised_like_async_ones(framework, mode, terms, rig):
    talk = framework(mode=mode, **terms)
    assert talk.say(GOAL, TEST, TEST, TEST, [TEST, DEPLOY], STUCK, FIX, TEST, EARLY, DEPLOY, DONE) == DONE.text
    assert talk.told(3).startswith(RED)
    assert "Wallbreak wall (repeated_error)" in talk.told(3)
    assert talk.told(4).count("This call did not run.") == 2
    assert "The gate is open" in talk.told(5)
    assert "you cannot stop yet" in talk.told(8)
    assert talk.project.ran == ["bash", "bash", "bash", "edit billing.py", "bash", "deploy"]
    shown = rig.show(talk.id)
    assert talk.offered == {"bash", "edit_file", "deploy", "stuck", "recall"}
    assert (shown.state, shown.brief.goal, shown.brief.surface) == (Status.DONE, GOAL, framework.surface)
    assert [(wall.trigger, wall.outcome) for wall in shown.walls] == [
        ("repeated_error", Outcome.RESOLVED),
        ("task_too_large", Outcome.RESOLVED),
    ]


def test_the_real_error_is_what_counts(framework, terms, rig):
    talk = framework(**terms)
    talk.project.errors = ["the manifest has no version", "bucket releases is full", *[DENIED] * 3]
    talk.say("Deploy to staging.", *[DEPLOY] * 5, ASK, WAITING)
    assert ["Wallbreak wall" in talk.told(request) for request in range(1, 6)] == [False] * 4 + [True]
    assert DENIED in rig.show(talk.id).walls[0].failure.outcome


def test_calls_sent_together_are_no_loop(framework, terms, rig):
    talk = framework(**terms)
    talk.project.errors = [DENIED] * 3
    talk.say("Deploy to staging.", [DEPLOY] * 3, DEPLOY, Answer("It is deployed."))
    shown = rig.show(talk.id)
    assert (shown.state, shown.steps, shown.walls) == (Status.DONE, 4, ())


def test_what_the_agent_says_before_its_calls_is_heard(framework, terms, rig):
    talk = framework(policy={"profile": "strict"}, **terms)
    doubt = "I am not sure whether the invoice total should be rounded up or down."
    looks = [(doubt, Use("bash", command=f"cat notes/{name}.md")) for name in "abc"]
    talk.project.fixed = True
    talk.say(GOAL, *looks, ASK, WAITING)
    assert rig.show(talk.id).walls[0].trigger == "repeated_uncertainty"


def test_an_agent_that_only_answers_is_let_go_and_a_person_is_asked(framework, terms, rig):
    talk = framework(**terms)
    assert talk.say(GOAL, *[EARLY] * 4) == EARLY.text
    assert rig.show(talk.id).state is Status.WAITING


def test_failing_done_checks_send_the_answer_back(framework, terms, rig, tmp_path):
    talk = framework(done=["test -f shipped"], folder=tmp_path, **terms)
    talk.project.marker = tmp_path / "shipped"
    talk.say("Deploy to staging.", Answer("It is deployed."), DEPLOY, Answer("It is deployed."))
    assert "test -f shipped" in talk.told(1)
    assert rig.show(talk.id).state is Status.DONE


def test_the_agent_ends_its_turn_for_a_person_and_resumes_with_the_answer(framework, terms, rig):
    talk = framework(**terms)
    assert talk.say(GOAL, TEST, ASK, WAITING) == WAITING.text
    first = talk.id
    assert rig.show(first).state is Status.WAITING
    rig.answer(first, "Round half to even.")
    talk.say("Go on.", FIX, TEST, DONE)
    assert "Round half to even." in talk.told(3)
    assert (talk.id, rig.show(first).state) == (first, Status.DONE)


def test_a_persons_message_answers_the_wall(framework, terms, rig):
    talk = framework(**terms)
    talk.say(GOAL, TEST, ASK, WAITING)
    talk.say("Use Decimal.", FIX, TEST, DONE)
    (wall,) = rig.show(talk.id).walls
    assert (wall.outcome, wall.retries[-1].next_attempt) == (Outcome.RESOLVED, "Use Decimal.")


def test_an_agent_that_will_not_end_its_turn_is_ended(framework, terms, rig, uid):
    talk = framework(id=uid(), **terms)
    with pytest.raises(Refused, match=f"{uid()} is waiting"):
        talk.say(GOAL, ASK, *[DEPLOY] * 20)
    assert (len(talk.requests), talk.project.ran) == (PATIENCE, [])


def test_a_handoff_needs_a_concrete_action_and_is_not_recorded_as_done(framework, terms, rig):
    talk = framework(**terms)
    vague = Use("stuck", handoff={"next_action": "TBD", "recipient": "finance"})
    handoff = {"next_action": "Choose the rounding rule in billing.py", "recipient": "finance", "postmortem": None}
    talk.say(GOAL, TEST, vague, Use("stuck", handoff=handoff), Answer("That is all."))
    assert "no concrete next action" in talk.told(2)
    shown = rig.show(talk.id)
    assert shown.state is Status.HANDED_OFF
    assert "finance" in shown.reason


def test_bad_arguments_to_its_tools_get_an_answer_each_time(framework, terms):
    talk = framework(**terms)
    talk.say(GOAL, Use("stuck", tier="R9"), Use("stuck", colour=1), Use("stuck", options=7), Use("recall"), DONE)
    for request, field in enumerate(["tier", "colour", "options", "text"], 1):
        assert f"Bad arguments: {field}" in talk.told(request)


def test_a_lesson_greets_the_next_conversation_once_and_can_be_recalled(framework, terms, rig):
    earlier = framework(**terms)
    earlier.say("Fix test_rounding in the billing tests.", TEST, TEST, TEST, STUCK, FIX, TEST, DONE)
    with Assignment("Look.", **terms) as probe:
        until(lambda: TABLE["next_attempt"] in probe.recall(RED))
    talk = framework(**terms)
    talk.say("Fix test_rounding in the billing tests.", Use("recall", text=RED), FIX, TEST, DONE)
    assert TABLE["next_attempt"] in talk.told(0)
    assert TABLE["next_attempt"] in talk.told(1)
    talk.say("Thanks.", Answer("You are welcome."))
    assert "Lessons" not in talk.told(-1)


def test_it_takes_an_assignment_that_the_user_opened_and_leaves_it_open(framework, terms):
    with Assignment(GOAL, **terms) as job:
        talk = framework(job, mode="sync")
        talk.say(GOAL, TEST, TEST, TEST, ASK, WAITING)
        assert job.state() is Status.WAITING
        assert not job.check("deploy")


async def test_it_takes_an_async_assignment(framework, terms):
    async with AsyncAssignment(GOAL, **terms) as job:
        talk = framework(job)
        talk.script.extend([FIX, TEST, DONE])
        await talk.waiting(GOAL)
        assert await job.state() is Status.DONE


def test_a_run_goes_to_its_end_with_temporal_down(framework, terms, monkeypatch):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{unserved.getsockname()[1]}")
        talk = framework(settings=terms["settings"].but(timeout=0.2, task_queue="elsewhere"))
        assert talk.say(GOAL, TEST, TEST, TEST, TEST, STUCK, FIX, EARLY) == EARLY.text
    assert talk.project.ran == ["bash"] * 4 + ["edit billing.py"]
    assert sum("out of reach" in talk.told(request) for request in range(5)) == 1


def test_bad_terms_fail_before_the_model_is_asked(framework, terms):
    with pytest.raises(UsageError, match="Unknown argument checks"):
        framework(checks=["true"])
    talk = framework(priors=["no-such-spec.md"], **terms)
    with pytest.raises(UsageError, match=r"no-such-spec\.md is not a file"):
        talk.say(GOAL, DONE)
    assert not talk.requests
