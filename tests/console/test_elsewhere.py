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
def machine(tmp_path_factory):
    with closing(Machine(tmp_path_factory.mktemp("elsewhere"))) as machine:
        yield machine


async def test_a_rollback_lists_and_restores_files_that_are_on_another_worker(live, console, visit, machine, address):
    shared = {"task_queue": live.settings.task_queue, "store": live.settings.store}
    machine.env |= {"TEMPORAL_ADDRESS": address} | {f"WALLBREAK_{name.upper()}": it for name, it in shared.items()}
    edited, created, notes = (machine.project / name for name in ("edited", "created", "notes"))
    edited.write_text("old\n")
    id, script = f"far-{live.settings.task_queue}", "echo new > edited; echo made > created"
    arguments = ("run", GOAL, "--id", id, "--done", "test -f created", "--no-wait", "--", "sh", "-c", script)
    ran = await asyncio.to_thread(machine.run, *arguments)
    assert ran.returncode == 0, ran
    async with (
        AsyncAssignment(GOAL, settings=machine.settings(**shared), client=live.client) as job,
        job.writing(notes),
    ):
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
