"""Sends one message to one Apprise URL. Text stays text, and nothing of the URL gets out."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import SecretStr

from wallbreak.protocol.wording.notifications import BAD_URL, Message

_MARGIN = 32
"""Characters for a fence, and for what a service puts between title and body."""
_SHORT = 320
"""Characters. Up to this limit, the usual title and footer would leave no room for the question."""
_MENTION = re.compile(r"(?<![A-Za-z0-9])@(?=[\w*&!])")
_STATUS = re.compile(r"\b(?:error=|status[ =:]+)([45]\d\d)\b", re.IGNORECASE)

_said: ContextVar[list[str] | None] = ContextVar("wallbreak_apprise_log", default=None)


def _fenced(text: str) -> str:
    return "```\n" + re.sub(r"`(?=`)", "`\u200b", text) + "\n```"


def _without_tags(text: str) -> str:
    return text.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}").replace("&", "\N{FULLWIDTH AMPERSAND}")


# Apprise escapes plain text for the services that it knows to take HTML or Markdown. These need more.
_INERT: dict[str, Callable[[str], str]] = {
    # They render Markdown in what they are given as plain text.
    "Discord": _fenced,
    "Guilded": _fenced,
    "Mattermost": _fenced,
    "Zulip": _fenced,
    # Apprise turns the escaped forms of the tags that Telegram knows back into tags.
    "Telegram": _without_tags,
}
_PINGED_BY_TEXT = {*_INERT, "Rocket.Chat", "Matrix"}


def send(url: SecretStr, message: Message) -> str:
    """Blocks. Returns why it failed, or nothing."""
    import apprise  # With its services it takes most of a second, which a worker with no routes never spends.

    with _overheard() as said:
        service = apprise.Apprise.instantiate(url.get_secret_value(), asset=apprise.AppriseAsset(app_id="Wallbreak"))
        if service is None:
            return BAD_URL
        name = str(service.service_name)
        limit = service.body_maxlen
        title, body = ("", _short(message, limit)) if limit <= _SHORT else compose(message, name, limit)
        kind = apprise.NotifyType.WARNING if message.urgent else apprise.NotifyType.INFO
        # It is Apprise, not the service, that heeds a URL's `retry` and `wait`, and that catches what a service raises.
        if apprise.Apprise(service).notify(body, title, notify_type=kind, body_format=apprise.NotifyFormat.TEXT):
            return ""
    if status := _STATUS.search(" ".join(said)):
        return f"the {name} service answered {status[1]}"
    return f"the {name} service could not be reached, or refused it"


def compose(message: Message, service: str, limit: int) -> tuple[str, str]:
    """The title and the body. What is cut to fit is the middle of the quoted part, and never the link."""
    title, quoted = message.title, message.quoted
    footer = message.footer if len(message.footer) < limit // 2 else message.footer.partition("\n")[0]
    if service in _PINGED_BY_TEXT:
        title, quoted = (_MENTION.sub("@\u200b", text) for text in (title, quoted))
    inert = _INERT.get(service, str)
    room = limit - len(title) - len(footer) - _MARGIN - (len(inert(quoted)) - len(quoted))
    if len(quoted) > room:
        half = max(room // 2, 0)
        quoted = f"{quoted[:half]}…{quoted[len(quoted) - half :]}"
    return title, f"{inert(quoted)}\n\n{footer}"


def _short(message: Message, limit: int) -> str:
    """For an SMS or the like. The question keeps half of it: the title gives way first, and then the link."""
    question = " ".join(re.sub(r"\AFor .*:\n", "", message.quoted).split())
    link = message.footer.partition("\n")[0].partition(": ")[2]
    title = message.title
    frames = ((f"{title}: ", f"\n{link}"), ("", f"\n{link}"), (f"{title}: ", ""), ("", ""))
    head, tail = next(frame for frame in frames if limit - len("".join(frame)) >= min(len(question), limit // 2))
    room = limit - len(head) - len(tail)
    # An ellipsis of one character is not in the SMS alphabet, and would halve what a message holds.
    return f"{head}{question if len(question) <= room else question[: room - 3] + '...'}{tail}"


@contextmanager
def _overheard() -> Iterator[list[str]]:
    """Keeps what Apprise logs about this call from the program's handlers: some of its lines quote the URL."""
    logging.getLogger("apprise").addFilter(_overhear)
    said: list[str] = []
    token = _said.set(said)
    try:
        yield said
    finally:
        _said.reset(token)


def _overhear(record: logging.LogRecord) -> bool:
    if (said := _said.get()) is not None:
        said.append(record.getMessage())
    return said is None
