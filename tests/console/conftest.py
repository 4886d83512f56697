import shutil
from contextlib import AsyncExitStack

import pytest
from playwright.async_api import async_playwright, expect

from tests.console.serving import QUIET, TOKEN, serving
from tests.store.conftest import postgres, url  # noqa: F401 (They are fixtures.)
from wallbreak import testing
from wallbreak.edge.connection import Connection
from wallbreak.settings import Settings

expect.set_options(timeout=60_000)


@pytest.fixture
def undone():
    """The orders that the inverse `refund` was run for."""
    return []


@pytest.fixture
def stored():
    """Settings for the store: none, so SQLite. A file whose tests run on Postgres too overrides it."""
    return {}


@pytest.fixture
async def live(address, tmp_path, undone, stored):
    inverses = {"refund": lambda order: undone.append(order)}
    async with testing.harness(
        address, tmp_path / "home", inverses=inverses, embedding_model="none", **stored
    ) as harness:
        yield harness


@pytest.fixture
async def console(live):
    async with serving(live.operator.connection, temporal_ui="http://localhost:8233/") as console:
        yield console


@pytest.fixture
async def bare(monkeypatch, unused_tcp_port, stored):
    """A console with a store, whose Temporal is down."""
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{unused_tcp_port}")
    async with serving(
        Connection(Settings(embedding_model="none", **stored)), hosts=["Console.Example.org"]
    ) as console:
        yield console


@pytest.fixture
async def visit():
    """Opens a page as a person who has logged in. A script's error or a breach of the content policy fails the test."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH: .ci/chromium installs it")
    faults = []

    async def visit(console, path="/", name="on-call", **options):
        page = await (await browser.new_context(**options)).new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        if name:
            await page.request.get(f"{console.url}/login", params={"token": TOKEN, "name": name}, max_redirects=0)
        await page.goto(console.url + path)
        return page

    async with AsyncExitStack() as stack:
        playwright = await stack.enter_async_context(async_playwright())
        browser = await stack.enter_async_context(await playwright.chromium.launch(executable_path=program, args=QUIET))
        yield visit
    assert faults == []
