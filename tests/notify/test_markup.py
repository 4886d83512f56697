"""What each service is really sent. Those with a fixed address are turned to a receiver on loopback."""

import html
import json
from urllib.parse import parse_qs

import pytest
import requests
from pydantic import SecretStr

from tests.notify.receiver import Receiver
from wallbreak.activities import apprise_sender
from wallbreak.protocol.questions import Question
from wallbreak.protocol.wording.notifications import message

MARKUP = '<script>x</script> <b>bold</b> <a href="http://e.test">a</a> <!channel> @everyone ``` [click](http://e.test)'
LINK = "http://wb.test/questions/a:q1"
DISCORD = f"discord://{'1' * 24}/{'a' * 64}"


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as made:
        send = requests.adapters.HTTPAdapter.send

        def here(adapter, request, **options):
            request.url = f"http://127.0.0.1:{made.port}/"
            return send(adapter, request, **options | {"proxies": {}})

        monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", here)
        yield made


def send(url, text=MARKUP):
    question = Question(id="a:q1", assignment="a", topic="escalation", to="bea", text=text, asked_at=0)
    return apprise_sender.send(SecretStr(url), message([question], "http://wb.test"))


def sent(receiver, url, text=MARKUP):
    send(url, text)
    ((_, body),) = receiver.taken
    return body.decode() if url.startswith("zulip") else json.loads(body)


def test_a_webhook_gets_the_text_as_it_is(receiver):
    assert MARKUP in sent(receiver, "json://127.0.0.1/x")["message"]


def test_slack_gets_escaped_text_that_is_not_markdown(receiver):
    payload = sent(receiver, "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ/#c")
    assert payload["mrkdwn"] is False
    assert html.escape(MARKUP, quote=False) in payload["attachments"][0]["text"]


def test_telegram_gets_no_tag_but_its_titles(receiver):
    text = sent(receiver, "tgram://123456789:abcdefg_hijklmnop/1234")["text"]
    assert text.count("<") == len(["<b>", "</b>"])
    assert "bold" in text
    assert LINK in text


@pytest.mark.parametrize(
    ("url", "field"),
    [
        (DISCORD, "content"),
        (DISCORD.replace("discord", "guilded"), "content"),
        (f"mmost://127.0.0.1/{'a' * 26}", "text"),
        (f"zulip://bot@org/{'a' * 32}", "content"),
    ],
)
def test_a_chat_that_renders_markdown_gets_a_block_that_the_text_cannot_leave(receiver, url, field):
    payload = sent(receiver, url)
    text = parse_qs(payload)[field][0] if isinstance(payload, str) else payload[field]
    _, block, after = text.split("```")
    assert "[click](http://e.test)" in block
    assert "@everyone" not in text
    assert LINK in after


def test_rocket_chat_gets_escaped_markdown_and_no_mention(receiver):
    text = sent(receiver, "rocket://token%2Ftoken@127.0.0.1/#c?mode=webhook")["text"]
    assert r"\[click\]" in text
    assert "@everyone" not in text


def test_a_service_that_is_told_to_send_html_gets_escaped_text(receiver):
    text = sent(receiver, "json://127.0.0.1/x?format=html")["message"]
    assert "&lt;script&gt;" in text
    assert "<script>" not in text


def test_a_long_question_loses_its_middle_and_keeps_its_link(receiver):
    text = sent(receiver, DISCORD, f"I hit a wall on {'x' * 2900}. Which?")["content"]
    assert len(text) <= 2000
    assert all(part in text for part in ("I hit a wall", "Which?", LINK))


def test_a_refusal_is_told_by_its_status_alone(receiver):
    receiver.status = 403
    assert send(DISCORD) == "the Discord service answered 403"


def test_a_urls_own_retries_are_made(receiver):
    receiver.status = 500
    assert send("json://127.0.0.1/x?retry=2&wait=0") == "the JSON service answered 500"
    assert receiver.tries == 3


def test_an_sms_has_the_question_and_the_link(receiver):
    asked = "I hit a wall: the migration fails because the orders table is locked by a backup. " * 5
    send(f"twilio://AC{'a' * 32}:{'b' * 32}@15555550100/15555550101", asked)
    (text,) = parse_qs(receiver.taken[0][1].decode())["Body"]
    assert len(text) <= 160
    assert asked[:75] in text
    assert text.endswith(LINK)
