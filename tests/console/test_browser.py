"""A real browser, console, Temporal server and worker."""

import re
import time

import pytest
from playwright.async_api import expect

from tests.console.serving import TOKEN
from tests.store import samples
from tests.support.agents import EDIT, GREEN, TABLE, TEST, break_through, do, escalate, hit_wall
from tests.support.waiting import eventually, shown
from wallbreak import Status
from wallbreak.protocol.records import Records
from wallbreak.protocol.undo import Undo

GOAL = "Make the billing tests pass"
PHONE = {"width": 360, "height": 740}


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def confirm(page, name, why=None):
    await button(page.locator("main"), name).click()
    dialog = page.get_by_role("dialog")
    if why:
        await dialog.get_by_label("Why").fill(why)
    await button(dialog, name).click()


async def test_an_escalation_appears_without_a_reload_and_one_click_sends_the_agent_on(live, console, visit):
    page = await visit(console)
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    loads = []
    page.on("load", loads.append)
    async with live.assignment(GOAL) as job:
        await hit_wall(job)
        await job.stuck(need_person=True, why_failed="floats lose the half cent", options=["half up", "half even"])
        card = page.get_by_role("article")
        await expect(card.get_by_role("row").last).to_contain_text(re.compile("pytest -q ×3.*10.01.*half cent", re.S))  # noqa: RUF001
        await expect(page).to_have_title("(1) Inbox · Wallbreak")
        await button(card, "half even").click()

        assert await job.wait(60) is Status.AT_WALL
        assert "on-call answered: half even" in (await job.check(*EDIT)).message
        await do(job, TEST, GREEN)
        assert await job.finish("All 12 tests pass.")
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    await expect(page.locator("#settled")).to_contain_text("on-call answered: half even")
    assert loads == []


@pytest.mark.slow
async def test_a_draft_survives_updates_and_its_writer_learns_who_was_first(live, console, visit):
    async with live.assignment(GOAL) as first, live.assignment(GOAL) as second, live.assignment(GOAL) as third:
        for job in (first, second):
            await escalate(job)
        page = await visit(console)
        cards = page.get_by_role("article")
        await expect(cards).to_have_count(2)
        for key in "jjr":
            await page.keyboard.press(key)
        await page.keyboard.type("Use ")
        await live.operator.answer(first.id, "Use cents.")
        await escalate(third)
        await expect(cards.last).to_contain_text(third.id)
        await expect(cards.first).to_contain_text(second.id)
        await page.keyboard.type("floats")
        await expect(cards.first.get_by_role("textbox")).to_have_value("Use floats")

        await live.operator.answer(second.id, "Use Decimal.")
        await expect(cards.first).to_contain_text("tester settled this while you were writing")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("tester has already decided that: Use Decimal.")
        await cards.first.get_by_role("textbox").clear()
        await expect(cards).to_have_count(1)

        await cards.get_by_role("textbox").fill("Use integers.")
        await page.keyboard.press("Enter")
        details = await shown(live.operator, third.id, lambda it: it.questions[0].answer)
        assert (details.questions[0].answer.by, details.questions[0].answer.text) == ("on-call", "Use integers.")


async def test_a_link_leads_through_the_login_to_a_ruling_that_enter_cannot_approve(live, console, visit):
    async with live.assignment(GOAL) as job:
        await hit_wall(job)
        await job.stuck(**TABLE, concerns=["irreversible"])
        page = await visit(console, f"/questions/{job.gate.wall.question}", name=None, viewport=PHONE)
        await page.get_by_label("Your name").fill("billing owner")
        await page.get_by_label("Token").fill("a guess")
        await button(page, "Log in").click()
        await expect(page.get_by_role("alert")).to_have_text("That is not this console's token.")
        await page.get_by_label("Token").fill(TOKEN)
        await button(page, "Log in").click()

        await page.get_by_role("textbox").fill("No, not in production.")
        await page.keyboard.press("Enter")
        await button(page, "Reject").click()
        await expect(page.get_by_role("article")).to_contain_text("billing owner decided on “Ask for another plan”")
        assert (await live.operator.show(job.id)).walls[0].stage == "table"


async def test_orders_wait_for_confirmation_and_a_false_alarm_offers_its_setting(live, console, visit, undone):
    async with live.assignment(GOAL) as job:
        for order in (1, 2):
            async with job.undoable("charge", {"order": order}, Undo(inverse="refund", args={"order": order})):
                pass
        await hit_wall(job)
        page = await visit(console, f"/assignments/{job.id}")
        state, dialog = page.locator("#state .pill"), page.get_by_role("dialog")
        history = f"http://localhost:8233/namespaces/default/workflows/wallbreak:{job.id}"
        await expect(page.locator("#brief").get_by_role("link", name="History")).to_have_attribute("href", history)

        await button(page, "Eject").click()
        await button(dialog, "Cancel").click()
        await confirm(page, "False alarm")
        await expect(dialog.locator("pre")).to_have_text("[triggers.repeated_error]\nthreshold = 6")
        await button(dialog, "Done").click()
        await expect(state).to_have_text("Running")

        await confirm(page, "Pause", why="Release freeze")
        await expect(state).to_have_text("Paused")
        await button(page, "Roll back").click()
        await expect(dialog.get_by_role("listitem")).to_have_text([re.compile("order=2"), re.compile("order=1")])
        assert undone == []
        await button(dialog, "Roll back").click()
        await expect(page.locator("#undo .pill")).to_have_text(["Undone", "Undone"])
        assert undone == [2, 1]

        await confirm(page, "Resume")
        await expect(state).to_have_text("Running")
        await confirm(page, "Eject")
        await expect(state).to_have_text("Ejected")
        decisions = [entry.text for entry in (await live.operator.show(job.id)).journal if entry.kind == "operator"]
        assert decisions == [
            "on-call answered (false alarm).",
            "Paused by on-call: Release freeze.",
            "Resumed by on-call.",
            "Ejected by on-call.",
        ]


async def test_an_awaited_ack_counts_down_by_the_servers_clock(live, console, visit, uid):
    partner = uid("gateway")
    async with live.assignment(GOAL, partners=[partner], policy={"recovery_timeout": 300}) as job:
        signal = await job.announce("transient", "The cluster is restarting")
        page = await visit(console, "/lessons")
        await page.clock.set_system_time(time.time() + 3600)
        await page.goto(f"{console.url}/assignments/{job.id}")
        row = page.get_by_role("row").filter(has_text=partner)
        await expect(row).to_contain_text(re.compile(r"Awaited [123]\d\d s left"))
        await expect(row).not_to_contain_text(await row.locator("time").inner_text())
        await live.operator.ack(signal.break_id, partner)
        await expect(row).to_contain_text("Proposes resume")
        await expect(page.get_by_text("Cooling off")).to_be_visible()


async def test_markup_is_text_and_fits_a_phone_on_every_page(live, console, visit):
    def markup(where):
        return f"\"'></title></textarea><img src=x class=planted><script class=planted>{where}()</script>{{{{7*7}}}}"

    long = "x" * 90
    async with live.assignment(markup("goal") + long, lane="<i class=planted>") as job:
        await hit_wall(job, error=f"ValueError: {markup('error')}")
        await break_through(job, next_attempt=f"rewrite billing.py `{markup('fix')}`", structural=True)
        await job.note(markup("note") + long)
        await hit_wall(job, error=f"ValueError: {markup('error')}")
        await job.stuck(need_person=True, question=markup("question"), options=[markup("option") + long])
        await live.operator.change_policy({"retry_steps": 30}, reason=markup("reason"))
        (question,) = await eventually(live.operator.inbox)
        (postmortem,) = await eventually(live.operator.store.postmortems)
        page = await visit(console, name="<u class=planted>", viewport=PHONE)
        pages = {
            "/": ("goal", "error", "question", "option"),
            f"/questions/{question.id}": ("goal", "error", "question", "option"),
            "/assignments": ("goal",),
            f"/assignments/{job.id}": ("goal", "error", "fix", "note"),
            "/lessons": ("error", "fix"),
            "/postmortems": ("error",),
            f"/postmortems/{postmortem.id}": ("error", "fix"),
            "/trends": ("error",),
            f"/policy?assignment={job.id}": ("reason",),
            "/postmortems/<img src=x class=planted>": (),
            '/lessons?q="><img src=x class=planted>': (),
        }
        for path, places in pages.items():
            await page.goto(console.url + path)
            text = await page.locator("main").inner_text()
            assert [place for place in places if markup(place) not in text] == [], path
            assert await page.locator(".planted").count() == 0, path
            assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path


async def test_a_page_says_when_it_is_no_longer_live_and_catches_up(bare, visit):
    page = await visit(bare)
    await page.context.set_offline(True)
    await expect(page.locator("#pulse")).to_have_text("Reconnecting")
    bare.store.save(Records(questions=(samples.question("a:q1", topic="notice"),)))
    await page.context.set_offline(False)
    await expect(page.get_by_role("article")).to_contain_text("Which?")
    await expect(page.locator("#pulse")).to_have_text("Temporal is down")
    await page.keyboard.type("gt")
    await expect(page).to_have_url(f"{bare.url}/trends")
