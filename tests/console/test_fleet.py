"""In a real browser, on SQLite and on Postgres: live policy, a roll-out, spending and the reviewer."""

import re
import time

import pytest
from playwright.async_api import expect

from tests.console.test_browser import GOAL, PHONE, button, confirm
from tests.console.test_truth import stored  # noqa: F401 (It is a fixture.)
from tests.store import samples
from tests.support.agents import EDIT, do, hit_wall
from tests.support.waiting import shown
from wallbreak.protocol.live_policy import Draw
from wallbreak.protocol.opinions import Opinion, Reviews
from wallbreak.protocol.records import Records
from wallbreak.protocol.spend import Budget, Spend, Usage

pytestmark = pytest.mark.slow


async def test_a_change_for_the_fleet_or_one_assignment_holds_names_who_made_it_and_can_be_taken_back(
    live, console, visit
):
    async def becomes(job, mode):
        return await shown(live.operator, job.id, lambda it: it.brief.policy.mode == mode)

    async with live.assignment(GOAL) as first, live.assignment(GOAL) as second:
        page = await visit(console, "/policy", viewport=PHONE)
        await page.get_by_label("For", exact=False).first.select_option("The whole fleet")
        await page.locator("[name=mode]").select_option("Observe")
        await button(page, "Change").click()
        dialog = page.get_by_role("dialog")
        await expect(dialog.get_by_role("listitem")).to_have_text(["For: The whole fleet", "Mode: Observe"])
        await dialog.get_by_label("Why").fill("Release week")
        await button(dialog, "Change").click()
        standing = page.locator("#standing li")
        await expect(standing).to_have_text(re.compile('"observe" for the whole fleet.*on-call.*Release week', re.S))
        for job in (first, second):
            await becomes(job, "observe")

        await page.goto(f"{console.url}/assignments/{first.id}")
        await page.get_by_role("link", name="Change").click()
        await page.locator("[name=trigger]").select_option("Repeated error")
        await page.get_by_label("Its threshold").fill("9")
        await confirm(page, "Change")
        await expect(standing).to_have_count(2)
        assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        await button(standing.last, "Take back").click()
        await button(dialog, "Take back").click()
        await expect(page.locator("#former")).to_contain_text("taken back by on-call")
        policies = [(await becomes(job, "enforce")).brief.policy for job in (first, second)]
        assert [[it.threshold for it in policy.triggers.values()] for policy in policies] == [[9], []]


async def test_the_form_changes_one_measure_of_a_budget_and_leaves_the_others(live, console, visit):
    async with live.assignment(GOAL, policy={"budget": {"steps": 50}}) as job:
        page = await visit(console, f"/policy?assignment={job.id}")
        for measure, amount in (("cost", "2.5"), ("tokens", "9000"), ("depth", "0")):
            await page.locator("[name=measure]").select_option(measure)
            await page.get_by_label("Its amount").fill(amount)
            await confirm(page, "Change")
            await expect(page.locator("#standing code").first).to_have_text(f"budget.{measure} = {amount}")
        details = await shown(live.operator, job.id, lambda it: it.brief.policy.budget.depth == 0)
        assert details.brief.policy.budget == Budget(cost=2.5, tokens=9000, depth=0, steps=50)


async def test_a_bad_change_names_its_fault_and_changes_nothing(live, console):
    faults = {
        "Name either": {"mode": "observe"},
        "Nothing would change": {"project": "*"},
        "together with": {"project": "*", "level": "off"},
        "takes no threshold": {"project": "*", "trigger": "silencing", "threshold": 4},
        "its amount": {"project": "*", "measure": "cost"},
        "budget's measure": {"project": "*", "mode": "observe", "amount": 0},
        "budget.cost": {"project": "*", "measure": "cost", "amount": "nan"},
        "budget.steps": {"project": "*", "measure": "steps", "amount": 1.5},
    }
    for fault, change in faults.items():
        response = await console.api.post("/api/policy", json={"by": "ada", **change})
        assert (response.status_code, fault in response.json()["message"]) == (422, True), response.text
    assert (await console.api.get("/api/policy")).json() == []


async def test_one_button_applies_a_false_alarms_setting_to_the_project_once(live, console, visit):
    async with live.assignment(GOAL) as job, live.assignment(GOAL) as other:
        await hit_wall(job)
        wall = job.gate.wall.id
        page = await visit(console, f"/assignments/{job.id}")
        await confirm(page, "False alarm")
        await button(page.get_by_role("dialog"), "Apply to the project").click()
        await expect(page.get_by_role("article")).to_contain_text(
            "on-call has set triggers.repeated_error.threshold = 6"
        )
        await expect(button(page, "Apply to the project")).to_have_count(0)
        again = await console.api.post(f"/api/walls/{wall}/prevent", json={"by": "ada"})
        assert (again.status_code, "on-call has already" in again.text) == (409, True)
        details = await shown(live.operator, other.id, lambda it: it.brief.policy.triggers)
        assert details.brief.policy.triggers["repeated_error"].threshold == 6


async def test_a_spent_budget_is_answered_from_its_card(live, console, visit):
    async with live.assignment(GOAL, policy={"budget": {"tokens": 1000}}) as job:
        await do(job, EDIT)
        await job.used(Usage(model="home-made", input_tokens=1200))
        assert not await job.check(*EDIT)
        page = await visit(console, "/?topic=budget")
        card = page.get_by_role("article")
        spent = "1.2k tokens against a limit of 1k tokens"
        await expect(card).to_contain_text(re.compile(f"Budget.*{GOAL}.*{spent}.*cost unknown", re.S))
        await expect(card.get_by_role("button")).to_have_text(["Give it more", "Abort"])
        await card.get_by_role("textbox").fill("No more reading, please.")
        await button(card, "Give it more").click()
        await expect(page.locator("#settled")).to_contain_text("on-call decided on “Give it more”")
        await job.wait(60)
        verdict = await job.check(*EDIT)
        assert (verdict.allowed, "No more reading" in verdict.message) == (True, True)


async def test_spending_the_reviewer_and_the_roll_out_are_on_the_wall_the_assignment_and_the_trends(bare, visit):
    now = time.time() - 60
    fleet = [
        samples.summary(f"job{number}", state="done" if number % 2 or number < 20 else "failed").but(
            started_at=now,
            draw=Draw(group="enforced" if number % 2 else "observed", share=0.5),
            spent=Spend(tokens=1000, priced=0.5, steps=10),
        )
        for number in range(100)
    ]
    opinions = (
        Opinion(
            job="stop",
            verdict="false_claim",
            why="No test ran.",
            quote="All pass",
            spent=Spend(tokens=900, priced=0.25),
        ),
        Opinion(job="plan", void="It took too long."),
    )
    one = samples.summary().but(
        started_at=now,
        spent=Spend(tokens=100_000, unpriced=100_000),
        after_wall=Spend(tokens=50_000, unpriced=50_000),
        reviews=sum(map(Reviews.of, opinions), Reviews()),
    )
    wall = samples.wall("a:w1", opinions=opinions, spent=one.after_wall, opened_at=now, closed_at=now)
    bare.store.save(Records(summaries=(one, *fleet), walls=(wall,)))

    page = await visit(bare, "/trends", viewport=PHONE)
    rows = page.locator("#spending tbody tr")
    spent = [r"Agents\s+200k\s+at least \$50.00", r"first wall\s+50k\s+unknown", r"reviewer\s+900\s+\$0.25"]
    await expect(rows).to_have_text(list(map(re.compile, spent)))
    await expect(page.locator("#spending")).to_contain_text("25.0% of the tokens came after a first wall")
    await expect(page.locator("#reviews b")).to_have_text(["2", "0", "1", "1"])
    rows = page.locator("#rollout tbody tr")
    await expect(rows.first).to_have_text(re.compile(r"Share done\s*100.0%\s*20.0%\s*more\+\d"))
    await expect(rows.nth(1)).to_contain_text("no clear difference")
    assert await page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

    await page.goto(f"{bare.url}/assignments/a")
    said = "false claim: No test ran.*900 tokens, .0.25.*no verdict: It took too long.*50k tokens, cost unknown"
    await expect(page.get_by_role("article")).to_contain_text(re.compile(said, re.S))
    account = "100k tokens, cost unknown.*After a wall.*50k tokens.*asked 2, objected 1, failed 1"
    await expect(page.locator("#brief")).to_contain_text(re.compile(account, re.S))
