"""In a real browser, on SQLite and on Postgres: a question can be answered from its card, and things can be found."""

import re
import time
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from tests.console.test_browser import GOAL, button, confirm
from tests.console.test_truth import stored  # noqa: F401 (It is a fixture.)
from tests.store import samples
from tests.support.agents import RED, TABLE, TEST, do
from tests.support.waiting import eventually
from wallbreak import Undo
from wallbreak.protocol.records import Records

pytestmark = pytest.mark.slow

KEY = f"ghp_{'a1B2c3D4e5' * 4}"


def edit(old, new):
    return "Edit", {
        "file_path": "billing.py",
        "old_string": f"def total(x):\n{old}",
        "new_string": f"def total(x):\n{new}",
    }


async def test_a_card_has_the_failing_check_and_each_edit_as_a_diff_and_nothing_that_a_person_said(
    live, console, visit
):
    async with live.assignment(GOAL) as job:
        await job.hear("Please look at the rounding.")
        await do(job, TEST, RED, 1)
        for digits in (1, 2, 3):
            await do(job, edit(f"    return round(x, {digits - 1})", f"    return round(x, {digits})  # <b>{KEY}</b>"))
            await do(job, TEST, RED, 1)
        assert await job.stuck(**TABLE)
        await do(job, edit("    return round(x, 3)", "    return quantize(x)"))
        await do(job, TEST, RED, 1)
        question = f"{'It is a long story. ' * 80}Which rule applies in the end?"
        await job.stuck(need_person=True, question=question)
        card = (await visit(console)).get_by_role("article")
        added = [f"+    return round(x, {digits})  # <b>[redacted]</b>" for digits in (1, 2, 3)]
        await expect(card.locator("ins")).to_have_text([*added, "+    return quantize(x)"])
        await expect(card.locator("del").first).to_have_text("-    return round(x, 0)")
        await expect(card).to_contain_text(re.compile("pytest -q.*10.01.*Which rule applies in the end", re.S))
        await expect(card).not_to_contain_text(re.compile("Please look|old_string|def total"))


async def test_a_stalled_rollback_waits_and_is_not_called_rolled_back(live, console, visit):
    async with live.assignment(GOAL, policy={"time_scale": 0.05}) as job:
        async with job.undoable("charge", {"order": 1}, Undo(inverse="refund", args={"wrong": 1})):
            pass
        page = await visit(console, f"/assignments/{job.id}")
        await confirm(page, "Roll back")
        await expect(page.get_by_role("article")).to_contain_text("The rollback stopped at charge")
        await expect(page.locator("#state .pill")).to_have_text("Waiting")
        await expect(page.locator("body")).not_to_contain_text(re.compile("rolled back", re.I))
        await page.goto(f"{console.url}/assignments?state=waiting")
        await expect(page.locator("#rows")).to_contain_text(job.id)
        await expect(page.locator("#rows")).not_to_contain_text(re.compile("rolled back", re.I))


async def test_work_that_a_failed_break_holds_is_under_waiting(bare, visit):
    summaries = [samples.summary(id, state="paused") for id in ("member", "paused")]
    bare.store.save(Records(summaries=summaries, breaks=(samples.a_break(members=("member",), state="FAILED"),)))
    page = await visit(bare, "/assignments?state=waiting")
    await expect(page.locator("#rows .id")).to_have_text(["member"])


async def test_a_search_finds_words_apart_and_the_tabs_count_what_it_finds(bare, visit):
    goals = {"a": "Migrate the payroll module", "b": "Payroll: migrate the rest", "c": "Migrate the tax module"}
    summaries = [samples.summary(id).but(brief=samples.summary(id).brief.but(goal=goal)) for id, goal in goals.items()]
    bare.store.save(Records(summaries=(*summaries, samples.summary("d", state="paused"))))
    page = await visit(bare, "/assignments")
    counted = page.locator(".tabs a:has(.count)")
    await expect(counted).to_have_text(["Running 3", "Paused 1"])
    await page.get_by_role("searchbox").fill("migrate payroll")
    await page.keyboard.press("Enter")
    await expect(page.locator("#rows .id")).to_have_text(["b", "a"])
    await expect(counted).to_have_text(["Running 2"])

    bare.store.learn([samples.lesson()])
    await page.goto(f"{bare.url}/lessons?q=importing fails: No module named 'yaml'")
    await expect(page.get_by_role("article")).to_contain_text("pip install pyyaml")


async def test_trend_bars_have_dates_and_the_last_to_be_settled_comes_first(bare, visit):
    now = time.time()
    asked = [samples.question("old:q1", "old", at=1, closed_at=9), samples.question("new:q1", "new", at=2, closed_at=3)]
    bare.store.save(Records(walls=(samples.wall(opened_at=now - 60, closed_at=now),), questions=asked))
    page = await visit(bare, locale="en-US", timezone_id="UTC")
    await expect(page.locator("#settled .id")).to_have_text(["old", "new"])
    await page.goto(f"{bare.url}/trends?period=month")
    dates = await page.locator(".ends time").evaluate_all("times => times.map(it => [it.dateTime, it.textContent])")
    days = [datetime.fromisoformat(moment) for moment, _ in dates]
    assert [round((now - day.timestamp()) / 86400) for day in days] == [30, 15, 0]
    assert [text.partition(",")[0] for _, text in dates] == [f"{day:%b} {day.day}" for day in days]
    yesterday = datetime.fromtimestamp(days[-1].timestamp() - 86400, UTC)
    await expect(page.locator(".history title").last).to_contain_text(f"From {yesterday:%d %b}")


async def test_the_trends_name_an_agents_own_walls_as_their_cards_do(live, console, visit):
    async with live.assignment(GOAL) as asking, live.assignment(GOAL) as stuck:
        await asking.stuck(need_person=True, question="Should amounts be in cents?")
        await stuck.stuck(problem="The ledger has two rounding rules.", **TABLE)
        await eventually(lambda: console.store.walls(asking.id) and console.store.walls(stuck.id))
        page = await visit(console, "/trends")
        await expect(page.locator(".bars span")).to_have_text(["The agent asks", "The agent is stuck"])


async def test_a_second_persons_note_on_a_closed_item_is_kept(bare, visit):
    bare.store.save(Records(incidents=(samples.incident(),)))
    (postmortem,) = bare.store.postmortems()
    page = await visit(bare, f"/postmortems/{postmortem.id}", name="ada")
    await button(page, "Mark as done").click()
    await page.get_by_label("Why").fill("Mine")
    await bare.api.post(f"/api/postmortems/{postmortem.id}/close", json={"by": "bo", "text": "First.", "item": 1})
    await button(page.get_by_role("dialog"), "Mark as done").click()
    await expect(page.locator(".action")).to_contain_text("Closed by bo: First. Closed by ada: Mine")


async def test_no_page_shows_an_internal_name(live, console, visit, tmp_path):
    async with live.assignment(GOAL, policy={"tracked": ["repeated_error"]}) as job:
        async with job.writing(file := tmp_path / "plan.txt"):
            file.write_text("new")
        for error in ("KeyError: 1", "TypeError: 2"):
            for _ in range(3):
                await do(job, TEST, error, 1)
            await job.stuck(need_person=True)
            question = job.gate.wall.question
            await live.operator.answer(question, decision="false_alarm")
            await job.wait(60)
        await eventually(lambda: [it.outcome for it in console.store.walls(job.id)] == ["false_alarm"] * 2)
        page = await visit(console)
        for path in (
            "/",
            f"/questions/{question}",
            "/assignments",
            f"/assignments/{job.id}",
            "/postmortems",
            "/trends",
        ):
            await page.goto(console.url + path)
            # Settings and calls are code, and keep their own spelling.
            await page.locator("pre, code").evaluate_all("all => all.forEach(it => it.remove())")
            text = (await page.locator("main").inner_text()).replace(str(tmp_path), "").replace(tmp_path.name, "")
            assert re.findall(r"\b[a-z]+_[a-z_]+\b|wallbreak\.(?:file|tree)", text) == [], path
