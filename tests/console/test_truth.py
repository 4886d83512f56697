"""In a real browser, on SQLite and on Postgres: an answer goes to the agent that it was typed for, and each card and
state means what it says."""

import asyncio
import re
from functools import partial

import pytest
from playwright.async_api import expect

from tests.console.serving import serving
from tests.console.test_browser import GOAL, PHONE, button, confirm
from tests.store import samples
from tests.support.agents import TABLE, break_through, escalate, hit_wall
from tests.support.waiting import eventually, shown
from wallbreak import testing
from wallbreak.edge import channel
from wallbreak.protocol.findings import Remark
from wallbreak.protocol.records import Entry, FaultTally, Records, Status
from wallbreak.store.overview import PAGE

pytestmark = pytest.mark.slow


@pytest.fixture
def stored(url):
    return {"store": url}


def ask(console, *names, **fields):
    asked = [samples.question(f"{name}:q1", assignment=name, at=100 + n, **fields) for n, name in enumerate(names)]
    console.store.save(Records(questions=asked))
    return asked


def settle(console, question):
    console.store.save(Records(questions=(question.but(revision=question.revision + 1, closed_at=999),)))


def box(page, name):
    return page.get_by_label(f"Your answer to {name}", exact=True)


async def test_a_draft_stays_with_its_question_through_back_and_a_reload(bare, visit):
    first, *_ = ask(bare, "a", "b", "c")
    page = await visit(bare)
    await box(page, "b").fill("For b only")
    await page.get_by_role("link", name="Trends").click()
    settle(bare, first)
    for move in (page.go_back, page.reload):
        await move()
        await expect(page.get_by_role("article")).to_have_count(2)
        await expect(box(page, "b")).to_have_value("For b only")
        await expect(box(page, "c")).to_have_value("")


async def test_a_slow_reply_does_not_take_the_focus_from_the_next_answer(bare, visit):
    ask(bare, "a", "b", "c")
    page, typing = await visit(bare), asyncio.Event()

    async def slowly(route):
        await typing.wait()
        await route.fulfill(json={"message": "Answered a.", "decision": "guide", "warning": ""})

    await page.route("**/answer", slowly)
    await box(page, "a").fill("Use cents.")
    await page.keyboard.press("Enter")
    await box(page, "c").fill("Use ")
    typing.set()
    await expect(page.get_by_role("alert")).to_contain_text("Answered a.")
    await page.keyboard.type("rounding")
    await expect(box(page, "c")).to_have_value("Use rounding")


async def test_on_a_phone_enter_starts_a_line_and_every_tab_shows(bare, visit):
    ask(bare, "a")
    page = await visit(bare, viewport=PHONE, has_touch=True, is_mobile=True)
    await box(page, "a").fill("First")
    await page.keyboard.press("Enter")
    await page.keyboard.type("second")
    await expect(box(page, "a")).to_have_value("First\nsecond")
    await page.goto(f"{bare.url}/assignments")
    for name in ("Policy", "Ejected"):
        await expect(page.get_by_role("link", name=name)).to_be_in_viewport(ratio=1)


async def test_a_question_that_only_moved_to_another_page_is_not_called_settled(bare, visit):
    first, *_ = ask(bare, *(f"job{number}" for number in range(PAGE + 1)))
    page = await visit(bare, "/?page=2")
    await box(page, f"job{PAGE}").fill("A draft")
    settle(bare, first)
    for _ in range(2):  # The second is asked only after the first has been acted on.
        await page.wait_for_event("response", lambda response: "/api/questions/" in response.url)
    await expect(box(page, f"job{PAGE}")).to_have_value("A draft")
    await expect(page.get_by_text("while you were writing")).to_have_count(0)


async def test_with_temporal_down_the_header_says_so_and_an_answer_says_that_nothing_was_sent(bare, visit):
    ask(bare, "a")
    page = await visit(bare)
    await expect(page.locator("#pulse")).to_have_text("Temporal is down")
    await box(page, "a").fill("Use cents.")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("nothing was sent")
    await expect(box(page, "a")).to_have_value("Use cents.")


async def test_an_answer_that_no_worker_has_confirmed_says_that_it_may_still_arrive(
    address, tmp_path, stored, visit, monkeypatch
):
    async with testing.harness(address, tmp_path, **stored) as gone, gone.assignment(GOAL) as job:
        await escalate(job)
        await eventually(gone.operator.inbox)
    monkeypatch.setattr(channel, "reaching", partial(channel.reaching, patience=0.5))
    async with serving(gone.operator.connection) as console:
        page = await visit(console)
        await box(page, job.id).fill("Use cents.")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("may still arrive")
        await expect(box(page, job.id)).to_have_value("Use cents.")


async def test_an_assignments_page_has_its_receipt_its_faults_and_what_it_leaves_out(bare, visit):
    summary = samples.summary(state="running").but(
        unlaunched=True,
        receipt=(Remark(kind="suppression", place="tax.py", text="adds a noqa"),),
        faults=(FaultTally(stage="judging a call", cause="IndexError", count=3, at=1),),
    )
    entries = [Entry(id=f"a:j{number}", assignment="a", kind="note", text="hm", at=number) for number in range(250)]
    bare.store.save(Records(summaries=(summary,), entries=entries))
    page = await visit(bare, "/assignments")
    await expect(page.locator("#rows .pill")).to_have_text("No launcher")
    await page.locator("#rows a").click()
    await expect(page.locator("#receipt")).to_contain_text("tax.py: adds a noqa")
    await expect(page.locator("#fault-1")).to_contain_text("While judging a call, 3 times: IndexError")
    await expect(page.locator("#cut")).to_contain_text("Only the latest 200")


@pytest.mark.parametrize(("written", "given", "cut"), [(199, 199, False), (250, 200, True)])
async def test_the_api_says_when_it_gives_only_the_newest_of_the_journal(bare, written, given, cut):
    entries = [Entry(id=f"a:j{number}", assignment="a", kind="note", text="hm", at=number) for number in range(written)]
    bare.store.save(Records(summaries=(samples.summary(),), entries=entries))
    details = (await bare.api.get("/api/assignments/a")).json()
    assert (len(details["journal"]), details["journal_is_cut"]) == (given, cut)


async def test_the_inbox_can_be_searched_and_filtered(bare, visit):
    ask(bare, "payroll", "billing")
    ask(bare, "payroll-2", topic="ruling")
    page = await visit(bare)
    await page.get_by_role("searchbox").fill("payroll")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("article")).to_have_count(2)
    await page.get_by_role("link", name="Rulings").click()
    await expect(page.get_by_role("article")).to_contain_text("payroll-2")


CONTRAST = """pills => pills.map(pill => {
  const pen = document.createElement("canvas").getContext("2d");
  const luminance = (...layers) => {
    for (const layer of layers) { pen.fillStyle = layer; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const { color, backgroundColor } = getComputedStyle(pill);
  const both = [luminance(color), luminance(getComputedStyle(document.body).backgroundColor, backgroundColor)];
  return Math.max(...both) / Math.min(...both);
})"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_each_states_pill_has_enough_contrast(bare, visit, scheme):
    bare.store.save(Records(summaries=[samples.summary(state.value, state=state) for state in Status]))
    page = await visit(bare, "/assignments", color_scheme=scheme)
    ratios = await page.locator("#rows .pill").evaluate_all(CONTRAST)
    assert len(ratios) == len(Status)
    assert min(ratios) >= 4.5


async def test_a_card_says_who_asks_and_keeps_the_agents_own_words(live, console, visit):
    goal = f"{GOAL}. {'It matters a good deal. ' * 20}The very end."
    async with live.assignment(goal) as job, job.subagent("reviewer") as helper:
        asked = "I tried both and neither is in the spec. Should amounts be in cents?"
        await helper.stuck(need_person=True, question=asked, options=["allowing `null` amounts", "using cents"])
        page = await visit(console)
        card = page.get_by_role("article")
        await expect(card).to_contain_text(re.compile(f"test.*sub-agent reviewer.*The agent asks.*{asked}", re.S))
        await expect(card.get_by_role("table")).to_have_count(0)
        await expect(card).not_to_contain_text("is silent on")
        await card.get_by_text("The whole goal").click()
        await expect(card.get_by_text("The very end.")).to_be_visible()
        await button(card, "allowing null amounts").click()
        await shown(live.operator, job.id, lambda it: it.questions[0].answer)
        await expect(page.locator("#pulse")).to_have_text("Live")


async def test_the_console_says_what_an_answer_did_and_that_it_was_redacted(live, console, visit):
    async with live.assignment(GOAL) as job:
        await hit_wall(job)
        await job.stuck(**TABLE, concerns=["irreversible"])
        question = job.gate.wall.question
        reply = await console.api.post(f"/api/questions/{question}/answer", json={"by": "ada", "text": "Why?"})
        assert (reply.json()["decision"], "open" in reply.json()["message"]) == (None, True)
        page = await visit(console)
        await page.get_by_role("article").get_by_role("textbox").fill(f"Can you use ghp_{'a1B2c3D4e5' * 4} for it?")
        await button(page, "Approve").click()
        await expect(page.get_by_role("alert")).to_contain_text(re.compile("Approved.*looked like a secret"))


async def test_a_rollback_lists_its_files_before_the_confirmation(live, console, visit, tmp_path):
    (file := tmp_path / "plan.txt").write_text("before")
    async with live.assignment(GOAL) as job:
        async with job.writing(file):
            file.write_text("after")
        page = await visit(console, f"/assignments/{job.id}")
        await button(page, "Roll back").click()
        await expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(
            re.compile("restore .*plan.txt")
        )
        assert file.read_text() == "after"


async def test_a_forgotten_lesson_is_no_longer_quoted_at_an_open_wall(live, console, visit):
    async with live.assignment(GOAL) as first:
        await hit_wall(first)
        await break_through(first)
    (lesson,) = await eventually(live.operator.store.lessons)
    async with live.assignment(GOAL) as job:
        await escalate(job)
        await eventually(lambda: live.operator.store.open_walls([lesson.id]))
        inbox = await visit(console)
        await expect(inbox.get_by_role("article")).to_contain_text("Recalled lessons (1)")
        await confirm(await visit(console, "/lessons"), "Forget")
        await expect(inbox.get_by_role("article")).not_to_contain_text("Recalled")
        assert (await live.operator.show(job.id)).walls[0].lessons == ()
