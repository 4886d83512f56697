"""Puts the prompt where `{prompt}` stands in an agent's command. It stays text, also in a script for `sh -c`."""

import re
from collections.abc import Sequence
from pathlib import PurePath

PLACEHOLDER = "{prompt}"
_MAX_BYTES = 120_000
"""Linux refuses a single argument or variable of 128 KiB."""
_VARIABLE = "_WALLBREAK_PROMPT"
_SHELLS = frozenset({"sh", "bash", "dash", "ksh", "zsh"})
_TOKEN = re.compile(r"""\{prompt\}|\\?['"]|\\\\""")
_WITHIN = {"": f'"${_VARIABLE}"', '"': f"${{{_VARIABLE}}}", "'": f"'\"${_VARIABLE}\"'"}


def fill(command: Sequence[str], prompt: str) -> tuple[list[str], dict[str, str]]:
    """The command to run, and the variables that it needs."""
    prompt = prompt.encode()[:_MAX_BYTES].decode(errors="ignore")
    filled = [argument.replace(PLACEHOLDER, prompt) for argument in command]
    script = _script(command)
    if script is None or PLACEHOLDER not in command[script]:
        return filled, {}
    filled[script] = _referring(command[script])
    return filled, {_VARIABLE: prompt}


def _script(command: Sequence[str]) -> int | None:
    """The index of the argument that a shell would run."""
    in_shell = False
    for index, argument in enumerate(command[:-1]):
        if in_shell and re.fullmatch(r"-[a-z]*c[a-z]*", argument):
            return index + 1
        in_shell |= PurePath(argument).name in _SHELLS
    return None


def _referring(script: str) -> str:
    quote = ""

    def replace(found: re.Match[str]) -> str:
        nonlocal quote
        token = found[0]
        if token == PLACEHOLDER:
            return _WITHIN[quote]
        mark = token[-1] if quote == "'" else token  # A backslash escapes nothing between single quotes.
        if mark in ("'", '"') and quote in ("", mark):
            quote = "" if quote else mark
        return token

    return _TOKEN.sub(replace, script)
