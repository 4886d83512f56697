"""Routing, and when a message goes."""

import json

import pytest

from wallbreak import settings
from wallbreak.protocol import notifications
from wallbreak.protocol.notifications import Delivered, Outbox, Place
from wallbreak.protocol.questions import Question
from wallbreak.protocol.wording.notifications import message

FAILED = Delivered(problem="down")


def question(number=0, **changes):
    fields = {"topic": "escalation", "lane": "Billing", "to": "bea", "text": "Which?", "asked_at": 0}
    return Question(id=f"a{number}:q1", assignment=f"a{number}", **fields | changes)


@pytest.fixture
def outbox():
    return Outbox(place=Place(route="default", position=0), window=60)


def play(outbox, arrivals):
    """The time and size of each message."""
    sent = []
    for number, at in enumerate([*arrivals, float("inf")]):
        while outbox.waiting and (due := outbox.due()) <= at:
            sent.append((due, len(outbox.waiting)))
            outbox.settle(outbox.delivery(), Delivered(), due)
        outbox.take(question(number), at)
    return sent


@pytest.mark.parametrize(
    ("arrivals", "sent"),
    [
        ([0, 10], [(2, 1), (12, 1)]),
        ([0.02 * number for number in range(50)], [(2, 50)]),
        (range(0, 60, 3), [(2, 1), (5, 1), (8, 1), (62, 17)]),
        ([0, 10, 20, 100], [(2, 1), (12, 1), (22, 1), (102, 1)]),
    ],
)
def test_a_question_goes_in_seconds_and_a_storm_as_a_digest(outbox, arrivals, sent):
    assert play(outbox, arrivals) == sent


def test_a_reminder_that_comes_during_a_delivery_goes_too_and_a_repeated_record_does_not(outbox):
    outbox.take(question(), 0)
    first = outbox.delivery()
    outbox.take(question(reminders=1), 1)
    outbox.settle(first, Delivered(), 2)
    assert [one.reminders for one in outbox.delivery().questions] == [1]
    outbox.settle(outbox.delivery(), Delivered(), 3)
    for again in (question(), question(reminders=1)):
        outbox.take(again, 4)
    assert not outbox.waiting


def test_failures_back_off_to_five_minutes_and_end_after_three_days(outbox):
    outbox.take(question(), 0)
    tries = []
    while outbox.waiting:
        tries.append(outbox.due())
        outbox.settle(outbox.delivery(), FAILED, tries[-1])
    assert tries[:4] == [2, 4, 8, 16]
    assert tries[-1] - tries[-2] == 300
    assert tries[-2] <= 3 * 24 * 3600 < tries[-1]


def test_an_outbox_of_any_storm_fits_in_a_payload(outbox):
    for number in range(2500):
        outbox.take(notifications.trimmed(question(f"{number:0>150}", text="壁" * 20_000)), 0)
    assert len(json.dumps(outbox.model_dump(mode="json"))) < 2**21
    digest = message(outbox.delivery().questions, "")
    assert (digest.title, digest.quoted.splitlines()[-1]) == (
        "1000 or more questions wait for a person",
        "… and 980 more.",
    )


@pytest.mark.parametrize(
    ("known", "reminders", "chosen"),
    [
        ("billing search default", 0, "billing"),
        ("billing bea default", 0, "billing bea"),
        ("search default", 0, "default"),
        ("search", 0, ""),
        ("billing default", 1, "billing default"),
        ("billing bea default", 1, "billing bea"),
    ],
)
def test_routes(known, reminders, chosen):
    assert notifications.routes(question(reminders=reminders), known.split()) == chosen.split()


def test_a_notice_of_failure_and_an_answered_question_are_not_sent():
    assert notifications.worth_sending(question(topic="notice"))
    assert not notifications.worth_sending(notifications.undelivered(question(), "It failed.", "ab", 0))
    assert not notifications.worth_sending(question(closed_at=1))


def test_urls_come_from_variables_and_show_in_no_policy_or_dump(tmp_path):
    environ = {"WALLBREAK_NOTIFY__DEFAULT": "json://h/hidden", "WALLBREAK_NOTIFY__BILLING": '["a://hidden", "b://c"]'}
    loaded = settings.load(tmp_path, environ)
    assert loaded.notify["default"].get_secret_value() == "json://h/hidden"
    assert [url.get_secret_value() for url in loaded.notify["billing"]] == ["a://hidden", "b://c"]
    assert "hidden" not in repr(loaded) + loaded.model_dump_json() + loaded.policy.model_dump_json()
