"""Deciding through the API, and what it says when it cannot."""

import asyncio
from urllib.parse import quote

from tests.store import samples
from tests.support.agents import escalate
from tests.support.waiting import eventually, shown
from wallbreak.protocol.records import Records
from wallbreak.testing import short_timers

GOAL = "Make the billing tests pass"


async def race(console, question, first, second):
    """Two people answer at once. Gives the name of the one whose answer held, having checked that the other is told."""
    url = f"/api/questions/{quote(question, safe='')}/answer"
    replies = [{"by": "on-call", **first}, {"by": "lane-owner", **second}]
    responses = await asyncio.gather(*(console.api.post(url, json=reply) for reply in replies))
    won, lost = sorted(responses, key=lambda response: response.status_code)
    assert (won.status_code, lost.status_code) == (200, 409), lost.text
    assert f"{won.json()['by']} has already decided" in lost.json()["message"]
    return won.json()["by"]


async def test_two_answers_at_once_make_one_decision(live, console):
    async with live.assignment(GOAL) as job:
        await escalate(job)
        winner = await race(console, job.gate.wall.question, {"text": "Round half up."}, {"decision": "false_alarm"})
        details = await live.operator.show(job.id)
        assert [entry.by for entry in details.journal if entry.kind == "operator"] == [winner]
        assert details.questions[0].answer.by == winner


async def test_two_decisions_on_a_failed_break_or_a_notice_make_one(live, console, uid):
    async with live.assignment(GOAL, partners=[uid("silent")], policy=short_timers(1.5)) as job:
        id = uid("outage/eu #1?")
        await live.operator.announce(
            job.id, {"break_id": id, "severity": "transient", "reason": "down", "recoverable": True}
        )
        await eventually(lambda: len(console.store.inbox()) == 2)
        failed, notice = console.store.inbox()
        assert "Silent" in (await console.api.get(f"/questions/{quote(failed.id, safe='')}")).text
        winner = await race(console, failed.id, {"decision": "resume"}, {"decision": "rollback"})
        assert (await console.api.get(f"/api/breaks/{quote(id, safe='')}")).json()["decided_by"] == winner
        winner = await race(console, notice.id, {"decision": "dismiss"}, {"decision": "dismiss"})
        assert console.store.question(notice.id).answer.by == winner
        await shown(live.operator, job.id, lambda it: not it.holds)
        assert "decided by" in (await console.api.get(f"/assignments/{job.id}")).text


async def test_a_bad_answer_names_its_fault_and_leaves_the_question_open(live, console):
    async with live.assignment(GOAL) as job:
        await escalate(job)
        url = f"/api/questions/{job.gate.wall.question}/answer"
        faults = {
            "Say who decides": {"text": "Round half up."},
            "The guidance is empty": {"by": "on-call", "text": " "},
            "with one of": {"by": "on-call", "decision": "resume"},
            "decision: Input should be": {"by": "on-call", "decision": "maybe"},
            "at most 4000": {"by": "on-call", "text": "x" * 4001},
            "decison: Extra": {"by": "on-call", "decison": "abort", "text": "Stop."},
        }
        for fault, reply in faults.items():
            response = await console.api.post(url, json=reply)
            assert (response.status_code, fault in response.json()["message"]) == (422, True), response.text
        for path in ("/api/questions/nobody:q1/answer", "/api/assignments/nobody/pause"):
            assert (await console.api.post(path, json={"by": "on-call", "text": "Go."})).status_code == 404
        assert (await live.operator.show(job.id)).state == "waiting"


async def test_a_false_alarm_from_the_inbox_offers_its_setting_then_and_later(live, console):
    async with live.assignment(GOAL) as job:
        await escalate(job)
        path = f"/questions/{job.gate.wall.question}"
        done = await console.api.post(f"/api{path}/answer", json={"by": "on-call", "decision": "false_alarm"})
        setting = "[triggers.repeated_error]\nthreshold = 6"
        assert done.json()["prevention"]["toml"] == setting

        async def offered_later():
            return setting in (await console.api.get(path)).text

        await eventually(offered_later)


async def test_a_wall_that_the_agent_declared_gets_no_setting(live, console):
    async with live.assignment(GOAL) as job:
        await job.stuck(problem="two specs disagree", need_person=True)
        done = await console.api.post(f"/api/walls/{job.gate.wall.id}/false-alarm", json={"by": "on-call"})
        assert done.json()["prevention"]["toml"] == ""
        assert (await live.operator.show(job.id)).state == "running"


async def test_without_temporal_the_record_is_shown_and_an_order_says_why_it_failed(bare):
    bare.store.save(Records(summaries=(samples.summary(),), walls=(samples.wall("a:w1"),)))
    page = await bare.api.get("/assignments/a")
    assert "this is the stored record" in page.text
    assert "pip install yaml" in page.text
    order = await bare.api.post("/api/assignments/a/pause", json={"by": "on-call"})
    assert (order.status_code, order.json()["code"]) == (503, "unavailable")


async def test_text_that_cannot_be_encoded_or_that_reorders_a_line_breaks_nothing(bare):
    question = samples.question("a:q1", topic="notice").but(text="half \ud83d pair, \u202edesrever\x00")
    bare.store.save(Records(questions=(question,)))
    assert "half  pair, desrever<" in (await bare.api.get("/")).text
    assert (await bare.api.get("/api/inbox")).json()["items"][0]["question"]["text"] == question.text


async def test_closing_an_action_item_records_who_did(bare):
    bare.store.save(Records(incidents=(samples.incident(),)))
    (postmortem,) = (await bare.api.get("/api/postmortems?state=open")).json()["items"]
    url = f"/api/postmortems/{postmortem['id']}"
    await bare.api.post(f"{url}/close", json={"by": "on-call", "text": "Added the check.", "item": 1})
    assert (await bare.api.get(url)).json()["actions"][0]["note"] == "Closed by on-call: Added the check."
    assert (await bare.api.get("/api/postmortems?state=open")).json()["items"] == []
