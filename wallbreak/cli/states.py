"""How commands print an assignment's state and age."""

import time

from rich.text import Text

from wallbreak.cli.output import console, line, print_json
from wallbreak.protocol.records import Status

_COLOURS = {
    Status.RUNNING: "cyan",
    Status.AT_WALL: "yellow",
    Status.WAITING: "bold magenta",
    Status.PAUSED: "blue",
    Status.DONE: "green",
    Status.HANDED_OFF: "blue",
    Status.FAILED: "red",
    Status.EJECTED: "red",
}


def coloured(status: Status) -> Text:
    return Text(status, _COLOURS[status])


def print_state(id: str, status: Status, reason: str, as_json: bool) -> None:
    if as_json:
        print_json({"id": id, "state": status, "reason": reason})
    else:
        console().print(Text.assemble(line(id, "bold"), " is ", coloured(status), ". ", line(reason)), soft_wrap=True)


def age(since: float) -> str:
    seconds = max(0, time.time() - since)
    unit, size = next((pair for pair in (("d", 86400), ("h", 3600), ("min", 60)) if seconds >= pair[1]), ("s", 1))
    return f"{seconds // size:.0f} {unit}"
