"""The real `wallbreak console`."""

import re
import signal

import httpx

from tests.support.waiting import until


def test_it_prints_a_link_that_logs_in_and_gives_a_browser_only_a_ticket(machine, address):
    opened = machine.folder / "opened"
    browser = machine.folder / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}"\n')
    browser.chmod(0o755)
    env = {"TEMPORAL_ADDRESS": address, "BROWSER": str(browser)}
    process = machine.spawn("console", "--port", 0, env=env)
    link, base, port = until(
        lambda: re.search(r"((http://127.0.0.1:(\d+))/login\S+)\n", process.log.read_text())
    ).groups()
    ticket = until(lambda: opened.exists() and opened.read_text().strip())
    token = (machine.home / "console" / "token").read_text()
    assert token not in ticket

    def follow(link):
        return httpx.get(link, follow_redirects=True, trust_env=False, timeout=60)

    assert "Nothing waits for you" in follow(link).text
    assert [follow(it).status_code for it in (ticket, ticket, base)] == [200, 401, 401]

    second = machine.run("console", "--port", port, env=env)
    assert second.returncode == 1
    assert f"Cannot listen on 127.0.0.1:{port}: Address already in use" in second.stderr

    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert process.log.read_text().count(token) == 1
    assert "Traceback" not in process.log.read_text()


def test_an_agent_is_not_shown_the_token(machine):
    refused = machine.run("console", env={"WALLBREAK_ASSIGNMENT": "job"})
    assert (refused.returncode, refused.stdout) == (1, "")
