"""Cuts the long strings in JSON text as it streams by, so that a huge result does not cost the record around it."""

from collections import deque
from collections.abc import Iterable, Iterator

from wallbreak.protocol.limits import CUT

CHUNK = 1 << 16
"""Strings are cut between chunks, so a chunk should be no longer."""
_LONGEST_ESCAPE = len(r"\u0000")


class Oversize(ValueError):
    """JSON text is past a limit. The message names that limit, as in "it has more than ..."."""


def shrunk(chunks: Iterable[str], *, string: int, kept: int, values: int) -> str:
    """The text with only the two ends of each string that is longer than `string`, give or take a few chunks.

    Raises Oversize as soon as what is left is longer than `kept`, or has more than `values` values, each of which
    would take dozens of bytes once parsed.
    """
    parts: list[str] = []
    tail: deque[str] = deque()
    inside, size, counted, length, held, dropped = False, 0, 0, 0, 0, False
    for chunk, masked in _between_escapes(chunks):
        if inside and length >= string // 2 and '"' not in masked:
            tail.append(chunk)
            length, held = length + len(chunk), held + len(chunk)
            while held - len(tail[0]) >= string // 2:
                held, dropped = held - len(tail.popleft()), True
            continue
        pieces = masked.split('"')
        if dropped:
            parts.append(rf"\n{CUT} from {length + len(pieces[0])}]\n")
        parts += (*tail, chunk)
        size += held + len(chunk)
        tail.clear()
        held, dropped = 0, False
        counted += sum(map("".join(pieces[inside::2]).count, ",[{"))
        inside ^= len(pieces) % 2 == 0
        length = len(pieces[-1]) + (length if len(pieces) == 1 else 0)
        if size > kept:
            raise Oversize(f"{kept:,} characters, even with its long strings cut")
        if counted > values:
            raise Oversize(f"{values:,} values")
    return "".join((*parts, *tail))


def _between_escapes(chunks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Chunks that split no escape, each with a copy in which every quote opens or closes a string."""
    carried = ""
    for chunk in chunks:
        masked = chunk = carried + chunk
        end = len(chunk)
        if "\\" in chunk:
            masked = chunk.replace("\\\\", "__").replace('\\"', "__")
            if (escape := masked.rfind("\\", 1 - _LONGEST_ESCAPE)) >= 0:
                end = escape
        carried = chunk[end:]
        yield chunk[:end], masked[:end]
    yield carried, carried
