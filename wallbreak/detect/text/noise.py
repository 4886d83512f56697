"""What differs between two tellings of one result, and the hashes that leave it out.

Counts and measurements stay, because they are often the progress. Every repetition in a pattern is bounded or
possessive, so that time is linear in the text.
"""

import re
from functools import lru_cache
from hashlib import blake2b
from zlib import crc32

from wallbreak.detect.text.hints import Hints

EDGE = 1 << 15
"""Characters at each end of a long result that are read closely."""

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,32}+[A-Za-z]")
# One leading digit lets the engine skip ahead; each branch goes on from that digit.
_TIME_OR_ID = re.compile(
    r"""[0-9](?=[\dx:./\ mµnusikKMG-])(?:
        (?<=0)x[0-9a-fA-F]{6,16}+                                                   # address
      | \d{3}[-/]\d\d[-/]\d\d[T\ _]\d\d[:-]\d\d(?:[:-]\d\d)?(?:[.,]\d{1,9}+)?       # date and time
      | \d?:\d\d(?::\d\d(?:[.,]\d{1,9}+)?|(?=[<,\]]))                               # clock
      | (?<![\w.]\d)\d{0,9}+(?:\.\d{1,9}+)?+\ ?                                     # duration or rate
        (?:m\d{1,2}+(?:\.\d{1,9}+)?s|[mµnu]?s|sec(?:ond)?s?|it/s|[kKMG]i?B/s)\b
      | (?<!\d\d)(?<=1)[5-9]\d{8}(?:\d{3}|\.\d{1,9}+)?\b                            # Unix time
    )""",
    re.VERBOSE,
)
_GENERATED = re.compile(
    r"[0-9a-f](?<![^\W_].)[0-9a-f]{6}(?:[0-9a-f](?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{0,120}+\b)"
    r"|_(?:(?<=req_)|(?<=msg_)|(?<=call_)|(?<=toolu_)|(?<=evt_)|(?<=txn_))(?=[A-Za-z]{0,64}+\d)[A-Za-z0-9]{6,64}+"
)
_DIGIT = re.compile(r"[0-9]")
_ID_HINTS = Hints("id", "process", "thread", "attempt", "retry", "seed")
_NAMED_ID = re.compile(
    r"(?i)\b(pid|process|thread|(?:request|req|trace|span|correlation|message|ray|chunk)[-_ ]?id|attempt|retry|seed)"
    r"[\"':=# ]{1,4}+(?=[\w-]{0,64}?\d)[\w-]{1,64}+"
)
_TEMPORARY = re.compile(
    r"/(?:tmp|var/folders/[\w+-]{1,8}+/[\w+-]{1,64}+/T)/"
    r"(?:pytest-of-\w{1,64}+/)?(?:tmp\w{6,12}+|(?=[\w.-]{0,64}?\d)[\w.-]{6,64}+)"
)
_PLACE = re.compile(
    r"(?<=[A-Za-z])(?::\d{1,7}+(?::\d{1,7}+)?(?=[:\s)]|$)|:?[(\[]\d{1,7}+, ?\d{1,7}+[)\]])"
    r"|\b(?:[Ll]ine|[Cc]ol(?:umn)?|char|position) \d{1,9}+|^\d{1,7}+:\d{1,7}+"
)
_HOST = re.compile(r"\b\d{1,3}+(?:\.\d{1,3}+){3}\b(?::[3-6]\d{4}\b)?|(?<=localhost):[3-6]\d{4}\b")
_COMPARISON = re.compile(r"[Aa]ssert|[Ee]xpected|[Rr]eceived|budget")
_OWN_FOLDER = re.compile(r"/(?<![\w.:/~-]/)(?:home|Users)/[^/\s]{1,64}+")
_LOCATION_FOLDERS = re.compile(r"/(?<![\w.:/~-]/)(?:[\w.@+-]{1,128}+/){1,32}+(?=[\w.-]{1,128}+[:(]\[?\d)")
_SHELL_LINE = re.compile(r": line \d{1,9}+: ")
_SERIAL = re.compile(
    r"(?i)(?:\b(?:port|thread|goroutine|worker|job|task|session|connection|transaction|txn|run|ref|[a-z_]{0,20}id)"
    r"[\"':=#(_ -]{1,4}+|(?<=[\w\]])(?<!\d\d):(?=\d{4,5}\b)|#|', |' \()([a-z]{0,8}[_-]?\d[\w-]{0,64}+)"
)
_USAGE = re.compile(r"<usage>[^<]{0,400}+</usage>")
_DIGITS = b"0123456789"


def hashed(*parts: str) -> str:
    data = "\0".join(parts).encode("utf-8", "surrogatepass")
    if len(data) > EDGE:  # A checksum tells long texts apart well enough, and is several times as fast.
        data = b"%d %d %b" % (len(data), crc32(data), data[:EDGE])
    return blake2b(data, digest_size=6).hexdigest()


def ends(text: str) -> str:
    """A result's start and end as a terminal would show them. Tools put their verdict in one or the other."""
    if len(text) > 2 * EDGE:
        text = f"{text[:EDGE]}\n{text[_tail(text) :]}"
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _tail(text: str) -> int:
    """The end starts with a whole line, since the second half of a secret cannot be recognised."""
    return text.find("\n", len(text) - EDGE) + 1 or len(text)


def steady(text: str, *, measured: bool = False) -> str:
    """Without times, addresses, generated ids and temporary paths. Durations go too, unless they are `measured`."""
    if "/tmp/" in text or "/var/folders/" in text:
        text = _TEMPORARY.sub("/tmp/*", text)
    if not _DIGIT.search(text):
        return text
    if len(text) <= 400:
        if _ID_HINTS.any_in(text.lower()):
            text = _NAMED_ID.sub(r"\1 *", text)
        text = _GENERATED.sub(_unless_a_number, text)
    return _TIME_OR_ID.sub(_unless_a_duration if measured else "*", text)


def _unless_a_number(run: re.Match[str]) -> str:
    return run[0] if run[0].isdigit() else "*"


def _unless_a_duration(found: re.Match[str]) -> str:
    return found[0] if found[0].endswith("s") else "*"


@lru_cache(maxsize=256)
def identity(line: str) -> str:
    """An error line that is also without line numbers and whatever ties it to one machine."""
    line = steady(line, measured=bool(_COMPARISON.search(line)))
    if _DIGIT.search(line):
        line = _HOST.sub("", _PLACE.sub("", _LOCATION_FOLDERS.sub("", line)))
    return " ".join((_OWN_FOLDER.sub("~", line) if "/" in line else line).split())


def without_serials(line: str, call: str) -> str:
    """Without the ids, ports and thread numbers that the other side chose. One that the call names tells it apart."""
    if not _DIGIT.search(line) or _COMPARISON.search(line):
        return line
    return _SERIAL.sub(lambda found: found[0] if found[1] in call else found[0].removesuffix(found[1]), identity(line))


def result_hash(text: str, *, exact: bool) -> str:
    """With `exact`, as for a file's content, nothing counts as noise."""
    if exact:
        return hashed(text.strip())
    middle = ""
    if len(text) > 2 * EDGE:
        middle = text[EDGE : _tail(text)].encode(errors="replace").translate(None, _DIGITS).decode()
    text = ends(text).strip()
    text = steady(_USAGE.sub("", text) if text.endswith("</usage>") else text)
    return hashed(_SHELL_LINE.sub(": ", text) if ": line " in text else text, middle)
