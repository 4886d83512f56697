"""How commands print.

Text from an agent, a tool or a file is untrusted. Pass it through `plain` or `line` before Rich sees it: that
keeps "[red]" from being read as markup, and keeps control codes from the terminal.
"""

import json
import re
import sys
from typing import Annotated

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.text import Text

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]

_COLOUR_OR_CURSOR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# C0 and C1 controls but tab and newline; the marks that reorder text; lone surrogates, which cannot be encoded.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def print_json(value: object) -> None:
    """Print models, or data that holds them, as one line. It is ASCII, so every control code is escaped."""
    print(json.dumps(value, default=to_jsonable_python), flush=True)


def console(*, stderr: bool = False) -> Console:
    """A console that takes strings literally. Style with `Text`."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """The text without anything that a terminal would act on."""
    encoding = sys.stdout.encoding or "utf-8"
    return _CONTROL.sub("", _COLOUR_OR_CURSOR.sub("", text)).encode(encoding, "replace").decode(encoding)


def plain(text: str, style: str = "") -> Text:
    """Untrusted text for Rich, with its line breaks."""
    return Text(printable(text), style)


def line(text: str, style: str = "") -> Text:
    """Untrusted text for Rich, on one line."""
    return Text(" ".join(printable(text).split()), style)


def print_result(as_json: bool, value: object, sentence: str) -> None:
    """What a command has done: the value for a program, or else the sentence, which may hold untrusted text."""
    if as_json:
        print_json(value)
    else:
        console().print(line(sentence), soft_wrap=True)


def print_error(message: str) -> None:
    console(stderr=True).print(Text.assemble(("error: ", "bold red"), plain(message)), soft_wrap=True)


def print_warning(message: str) -> None:
    console(stderr=True).print(Text.assemble(("warning: ", "bold yellow"), plain(message)), soft_wrap=True)
