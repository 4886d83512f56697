"""What a notification says. All of it is plain text."""

from collections.abc import Sequence
from urllib.parse import quote

from wallbreak.protocol.model import Value
from wallbreak.protocol.notifications import MAX_WAITING, WORDED, Place
from wallbreak.protocol.questions import CHOICES, Decision, Question, Topic

NO_ROUTE = "the worker's settings no longer have it"
BAD_URL = "Apprise cannot use its URL"
NO_ANSWER = "the delivery did not finish"

_NEEDS = {
    Topic.ESCALATION: "is stuck and needs an answer",
    Topic.RULING: "needs a ruling",
    Topic.BREAK: "is halted by a BREAK and needs a decision",
    Topic.ROLLBACK: "has a stalled rollback",
    Topic.BUDGET: "has spent its budget",
    Topic.NOTICE: "has a notice",
}
_LINE = 160


class Message(Value):
    title: str
    quoted: str
    """Has the words of agents and tools. A service that cannot take it all gets less of it."""
    footer: str
    urgent: bool


def message(questions: Sequence[Question], console: str) -> Message:
    return _single(questions[0], console.rstrip("/")) if len(questions) == 1 else _digest(questions, console)


def undelivered(place: Place, problem: str) -> str:
    where = f" of {place.project}" if place.project else ""
    return (
        f'Notifications are not reaching URL {place.position + 1} of the route "{place.route}"{where}: {problem}. '
        "The questions are in this inbox. Delivery is tried for three days, and this notice goes once it works."
    )


def _single(question: Question, console: str) -> Message:
    first = CHOICES[question.topic][0]
    # A BREAK's id is anyone's text, and must not end up in a command that a person pastes.
    id = question.assignment if question.topic is Topic.BREAK else question.id
    command = f"wallbreak answer {id} " + ('"GUIDANCE"' if first is Decision.GUIDE else f"--{first}")
    link = f"Answer: {console}/questions/{quote(question.id, safe=':')}\n" if console else ""
    return Message(
        title=f"{'Reminder: ' if question.reminders else ''}{question.assignment} {_NEEDS[question.topic]}",
        quoted=f"For {question.to}{f', lane {question.lane}' if question.lane else ''}:\n{question.text}",
        footer=f"{link}In a shell: {command}",
        urgent=question.topic is not Topic.NOTICE,
    )


def _digest(questions: Sequence[Question], console: str) -> Message:
    ranked = sorted(questions, key=lambda question: question.topic is Topic.NOTICE)
    lines = [_line(question) for question in ranked[:WORDED]]
    if len(ranked) > WORDED:
        lines.append(f"… and {len(ranked) - WORDED} more.")
    return Message(
        title=f"{len(ranked)}{' or more' if len(ranked) >= MAX_WAITING else ''} questions wait for a person",
        quoted="\n".join(lines),
        footer=(f"Inbox: {console}\n" if console else "") + "In a shell: wallbreak inbox",
        urgent=ranked[0].topic is not Topic.NOTICE,
    )


def _line(question: Question) -> str:
    first = question.text.partition("\n")[0]
    cause = f": {first[:_LINE]}{'…' if len(first) > _LINE else ''}" if first else ""
    return f"{question.assignment} {_NEEDS[question.topic]}{cause}"
