"""An outside Temporal, a console that has none of the files, and a worker in another process and home that has them."""

import asyncio
import re
from contextlib import closing

import pytest
from playwright.async_api import expect

from tests.console.test_browser import GOAL, button
from tests.console.test_truth import stored  # noqa: F401 (It is a fixture.)
from tests.support.machine import Machine
from wallbreak import AsyncAssignment

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(tmp_path_factory, live, address):
    shared = {"WALLBREAK_TASK_QUEUE": live.settings.task_queue, "WALLBREAK_STORE": live.settings.store}
    with closing(Machine(tmp_path_factory.mktemp("elsewhere"))) as machine:
        machine.env |= {"TEMPORAL_ADDRESS": address, **shared}
        yield machine


async def run(machine, id, script, *flags):
    return await asyncio.to_thread(machine.run, "run", GOAL, "--id", id, *flags, "--no-wait", "--", "sh", "-c", script)


async def test_a_run_that_is_out_of_attempts_shows_its_failing_check(live, console, visit, machine, uid):
    (machine.project / "wallbreak.toml").write_text("max_attempts = 1")
    await run(machine, uid(), "true", "--done", "echo 'KeyError: rate'; exit 1")
    card = (await visit(console)).get_by_role("article")
    await expect(card).to_contain_text(re.compile(f"project.*{GOAL}.*Budget spent.*exit 1.*KeyError: rate", re.S))
    await expect(card).not_to_contain_text(re.compile("Task too large|part of the work"))


async def test_a_rollback_lists_and_restores_files_that_are_on_another_worker(live, console, visit, machine, uid):
    edited, created, notes = (machine.project / name for name in ("edited", "created", "notes"))
    edited.write_text("old\n")
    ran = await run(machine, id := uid(), "echo new > edited; echo made > created", "--done", "test -f created")
    assert ran.returncode == 0, ran
    settings = machine.settings(task_queue=live.settings.task_queue, store=live.settings.store)
    async with AsyncAssignment(GOAL, settings=settings, client=live.client) as job, job.writing(notes):
        notes.write_text("the agent's")

    page = await visit(console, f"/assignments/{id}")
    await expect(page.locator("#story :is(ins, del)")).to_have_text(["+made", "-old", "+new"])
    for assignment, files in ((id, "remove created\nrestore edited"), (job.id, f"remove {notes}")):
        await page.goto(f"{console.url}/assignments/{assignment}")
        await button(page, "Roll back").click()
        await expect(page.get_by_role("dialog").get_by_role("listitem")).to_contain_text(files)
        await button(page.get_by_role("dialog"), "Roll back").click()
        await expect(page.locator("#undo .pill")).to_have_text("Undoing")
    assert (edited.read_text(), created.exists(), notes.exists()) == ("new\n", True, True)

    machine.spawn("worker")
    for assignment in (id, job.id):
        await page.goto(f"{console.url}/assignments/{assignment}")
        await expect(page.locator("#report")).to_contain_text(re.compile(f"Undone.*{machine.home}/set-aside", re.S))
    assert (edited.read_text(), created.exists(), notes.exists()) == ("old\n", False, False)
