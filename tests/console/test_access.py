"""Who gets in."""

import re
import stat
import time

import pytest

from tests.console.serving import TOKEN
from tests.store import samples
from wallbreak.console import Access, api, login, pages
from wallbreak.console.access import SESSION_SECONDS, VARIABLE
from wallbreak.errors import UsageError


async def logged_in(client, name="on-call"):
    assert (await client.get("/login", params={"token": TOKEN, "name": name})).status_code == 303


async def test_no_route_but_the_health_check_works_without_the_token(bare):
    routes = [(*route.methods, route.path) for module in (api, login, pages) for route in module.router.routes]
    routes += [("GET", path) for path in ("/openapi.json", "/assets/console.js", "/docs", "/health/", "/health/../api")]
    assert len(routes) > 30
    other = Access("the-token-of-another-console")
    cookie = Access(TOKEN).cookie
    wrong = [
        {},
        {"Authorization": f"Bearer {other.token}"},
        {"Cookie": f"{cookie}={other.session('on-call')}", "Origin": bare.url},
        {
            "Cookie": f"{cookie}={Access(TOKEN).session('on-call', time.time() - SESSION_SECONDS - 1)}",
            "Origin": bare.url,
        },
    ]
    async with bare.stranger() as client:
        assert (await client.get("/health")).json() == {"status": "ok"}
        for method, path in routes:
            for headers in wrong:
                response = await client.request(method, re.sub("{.*?}", "a", path), headers=headers)
                assert (response.status_code, response.cookies) == (401, {}), (method, path, headers)


async def test_the_link_logs_in_with_a_cookie_that_does_not_hold_the_token(bare):
    async with bare.stranger() as client:
        asked = await client.get("/login", params={"token": TOKEN})
        assert "Who is deciding?" in asked.text
        assert not asked.cookies
        response = await client.get("/login", params={"token": TOKEN, "name": " Zoë \n on-call"})
        assert re.search("HttpOnly.*SameSite=lax", response.headers["set-cookie"])
        assert TOKEN not in response.headers["set-cookie"]
        await client.get("/login", params={"name": "renamed by a link"})
        assert "<summary>Zoë on-call</summary>" in (await client.get("/")).text
        await client.post("/logout", headers={"Origin": bare.url})
        assert (await client.get("/")).status_code == 401


async def test_the_login_leads_only_to_the_consoles_own_pages(bare):
    leads = {"/assignments?state=done": "/assignments?state=done"}
    leads |= dict.fromkeys(["//other.example", "/\\other.example", "/\t/other.example", "https://other.example"], "/")
    async with bare.stranger() as client:
        for asked, location in leads.items():
            response = await client.post("/login", data={"token": TOKEN, "name": "on-call", "next": asked})
            assert response.headers["location"] == location


async def test_only_its_own_host_names_are_served(bare):
    ours = ["localhost:1", "[::1]:8484", "console.example.org"]
    foreign = ["other.example", "localhost.other.example", "other.example@localhost", "[", ""]
    statuses = [(await bare.api.get("/api/counts", headers={"Host": host})).status_code for host in ours + foreign]
    assert statuses == [200] * len(ours) + [400] * len(foreign)


async def test_another_site_can_link_to_a_page_and_do_nothing_else(bare):
    lesson = samples.lesson()
    bare.store.learn([lesson])
    forget = f"/api/lessons/{lesson.id}/forget"
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    async with bare.stranger() as client:
        await logged_in(client)
        assert (await client.get("/lessons", headers=link)).status_code == 200
        assert (await client.get("/api/lessons", headers=link | {"Sec-Fetch-Dest": "script"})).status_code == 403
        origins = ["https://other.example", "http://127.0.0.1:1", "null"]
        for headers in [{}, link, {"Sec-Fetch-Site": "same-site"}, *({"Origin": origin} for origin in origins)]:
            assert (await client.post(forget, json={}, headers=headers)).status_code == 403, headers
        assert bare.store.lesson(lesson.id)
        done = await client.post(forget, json={"by": "someone else"}, headers={"Origin": bare.url})
        assert done.json()["by"] == "on-call"
        assert bare.store.lesson(lesson.id) is None


async def test_pages_and_refusals_carry_a_policy_that_allows_no_inline_script_or_other_origin(bare):
    async with bare.stranger() as client:
        for response in (await bare.api.get("/"), await client.get("/"), await bare.api.get("/nowhere")):
            policy = response.headers["content-security-policy"]
            assert "default-src 'none'; script-src 'self';" in policy
            assert "frame-ancestors 'none'" in policy
            assert not re.search(r"unsafe|http|\*", policy)


async def test_a_body_past_the_limit_is_refused_unread(bare):
    async def chunks():
        yield b"name=on-call"

    async with bare.stranger() as client:
        assert (await client.post("/login", data={"name": "x" * 70_000})).status_code == 413
        assert (await client.post("/login", content=chunks())).status_code == 411


async def test_the_description_covers_every_route_of_the_api_and_asks_for_the_token(bare):
    paths = (await bare.api.get("/openapi.json")).json()["paths"]
    assert paths.keys() == {"/health", *(route.path_format for route in api.router.routes)}
    for path, operation in [(path, operation) for path, methods in paths.items() for operation in methods.values()]:
        assert ("security" in operation) == (path != "/health")
        assert operation["responses"]["200"]["content"]["application/json"]["schema"].keys() & {"$ref", "items"}, path


def test_the_token_is_made_once_and_only_its_owner_can_read_it(tmp_path):
    made = Access.of_home(tmp_path)
    file = tmp_path / "console" / "token"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert Access.of_home(tmp_path).person(made.session("on-call")) == "on-call"
    file.write_text(f"\ufeff{TOKEN}\r\n")
    assert Access.of_home(tmp_path).token == TOKEN


def test_the_environments_token_wins_unless_it_could_be_guessed(tmp_path, monkeypatch):
    monkeypatch.setenv(VARIABLE, TOKEN)
    assert Access.of_home(tmp_path).token == TOKEN
    assert not (tmp_path / "console").exists()
    monkeypatch.setenv(VARIABLE, "secret")
    with pytest.raises(UsageError, match=f"{VARIABLE} must be at least 16"):
        Access.of_home(tmp_path)


def test_a_ticket_works_once():
    access = Access(TOKEN)
    assert not access.redeems("")
    ticket = access.ticket()
    assert [access.redeems(given) for given in ("wrong", ticket, ticket, "")] == [False, True, False, False]
