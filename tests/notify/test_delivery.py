"""Notifications from a real worker to a real webhook."""

import asyncio
import json
import logging
from contextlib import asynccontextmanager

import pytest
from temporalio.worker import Replayer

from tests.notify.receiver import Receiver
from tests.support.agents import escalate, hit_wall
from tests.support.waiting import eventually
from wallbreak import Decision, testing
from wallbreak.errors import Unavailable
from wallbreak.protocol.questions import Topic
from wallbreak.store import Store
from wallbreak.worker.workers import WORKFLOWS
from wallbreak.workflows import wire

GOAL = "Make the billing tests pass"
SECRET = "s3cr3tT0k3n"


class Webhook(Receiver):
    def url(self, name="all"):
        return f"json://127.0.0.1:{self.port}/{SECRET}/{name}"

    def messages(self, name="all"):
        return [json.loads(body) for path, body in self.taken if path.endswith(f"/{name}")]


@pytest.fixture
def hook():
    with Webhook() as made:
        yield made


@pytest.fixture
def serve(address, tmp_path, hook):
    @asynccontextmanager
    async def serve(**settings):
        ours = {"notify": {"default": hook.url()}, "digest_window": 3, "embedding_model": "none"}
        async with testing.harness(address, tmp_path / "home", **ours | settings) as live:
            yield live

    return serve


async def notices(live):
    return [question for question in await live.operator.inbox() if question.topic is Topic.NOTICE]


def courier(live):
    return live.client.get_workflow_handle(f"wallbreak-notify:{live.settings.task_queue}:default:1")


async def ask(live, **terms):
    async with live.assignment(GOAL, **terms) as job:
        await job.stuck(problem="the rounding rule is unknown", need_person=True, question="which rule applies")
    return job


async def test_a_webhook_that_is_down_and_comes_back_gets_the_question_once(serve, hook, uid, caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "apprise")
    hook.down()
    async with serve(task_queue=uid("queue")) as live:
        async with live.assignment(GOAL) as job:
            await escalate(job)
        (notice,) = await eventually(lambda: notices(live))
        assert 'URL 1 of the route "default": the JSON service could not be reached' in notice.text
    async with serve(task_queue=uid("queue")) as live:  # Another worker, which replays what the first did.
        hook.up()
        (message,) = await eventually(hook.messages)

        async def no_notice():
            return not await notices(live)

        await eventually(no_notice)
        (question,) = await live.operator.inbox()
        histories = [await courier(live).fetch_history()]
        histories.append(await live.client.get_workflow_handle(wire.workflow_id(job.id)).fetch_history())
        await Replayer(workflows=WORKFLOWS).replay_workflow(histories[0])
    assert message["title"] == f"{job.id} is stuck and needs an answer"
    assert question.text in message["message"]
    assert f"http://127.0.0.1:8484/questions/{question.id}" in message["message"]
    assert hook.messages() == [message]
    events = b"".join(event.SerializeToString() for history in histories for event in history.events)
    assert question.id.encode() in events
    assert "notification failed" in caplog.text
    assert SECRET not in notice.text + caplog.text + str(events)


async def test_a_lane_hears_of_its_question_and_the_operator_of_the_reminder(serve, hook):
    routes = {name: hook.url(name) for name in ("Billing", "search", "default")}
    policy = {"lane_owners": {"billing": "bea"}, "operator": "olga", "escalation_timeout": 3}
    async with serve(notify=routes | {"olga": [hook.url("olga"), hook.url("pager")]}) as live:
        await ask(live, lane="billing", policy=policy)
        await eventually(lambda: hook.messages("Billing") and hook.messages("olga") and hook.messages("pager"))
    assert hook.messages("olga")[0]["title"].startswith("Reminder: ")
    assert hook.messages("olga")[0]["message"].startswith("For olga, lane billing:")
    assert hook.messages("search") == hook.messages("default") == []


async def test_a_service_that_hangs_holds_up_nobody_and_the_storm_behind_it_is_one_digest(serve, hook):
    hook.answering.clear()
    async with serve(notify={"default": f"{hook.url()}?rto=50"}) as live:
        await ask(live)
        await eventually(lambda: hook.tries)
        answered, *jobs = await asyncio.gather(*(ask(live) for _ in range(4)))

        async def all_posted():
            events = (await courier(live).fetch_history()).events
            return sum(event.HasField("workflow_execution_signaled_event_attributes") for event in events) >= 5

        await eventually(all_posted)
        await live.operator.answer(answered.id, decision=Decision.ABORT)
        await live.client.get_workflow_handle(wire.workflow_id(answered.id)).result()
        hook.answering.set()
        await eventually(lambda: len(hook.messages()) > 1)
    _, digest = hook.messages()
    assert digest["title"] == "3 questions wait for a person"
    assert all(job.id in digest["message"] for job in jobs)
    assert answered.id not in digest["message"]


async def test_a_projects_own_routes_hold_and_a_bad_one_spoils_no_other(serve, hook, tmp_path):
    urls = [f"nope://{SECRET}", hook.url("own")]
    (tmp_path / "wallbreak.toml").write_text(f"console_url = 'https://wb.test/'\nnotify.default = {urls}")
    async with serve(project=str(tmp_path)) as live:
        job = await ask(live)
        (message,) = await eventually(lambda: hook.messages("own"))
        (notice,) = await eventually(lambda: notices(live))
        await live.operator.answer(notice.id, decision=Decision.DISMISS)
    assert f"https://wb.test/questions/{job.id}:q1" in message["message"]
    assert f'URL 1 of the route "default" of {tmp_path}: Apprise cannot use its URL' in notice.text
    assert len(hook.taken) == 1


async def test_people_are_told_once_while_the_store_is_down(serve, hook, monkeypatch):
    writes = []

    def full(self, records):
        writes.extend(records.questions)
        raise Unavailable("The disk is full.")

    async with serve() as live:
        with monkeypatch.context() as patch:
            patch.setattr(Store, "save", full)
            await ask(live)
            await eventually(lambda: hook.messages() and len(writes) > 2)
        await eventually(live.operator.inbox)
    assert len(hook.messages()) == 1


async def test_a_break_that_needs_a_decision_is_sent_and_a_wall_that_needs_nobody_is_not(serve, hook):
    async with serve() as live, live.assignment(GOAL) as job:
        await hit_wall(job)
        signal = {"break_id": f"{job.id} $(x)", "severity": "catastrophic", "reason": "data loss", "recoverable": False}
        await live.operator.announce(job.id, signal)
        (message,) = await eventually(hook.messages)
    assert message["title"] == f"{job.id} is halted by a BREAK and needs a decision"
    assert f"/questions/break:{job.id}%20%24%28x%29\n" in message["message"]
    assert message["message"].endswith(f"wallbreak answer {job.id} --resume")
