"""A shortcut past the bash grammar, for text in which nothing nests or expands. Most command lines are such."""

import re
from typing import NamedTuple

_BARE = r"[\w./*~+-][\w./*=:,@%+-]*+"
_QUOTED = r"""'[^']*+'|"(?:[^"\\$`]++|\\[^"\\$`\n])*+\""""
_OUTPUT = r"(?: ++(?:2>&1|2?>>? ?[A-Za-z./][\w./-]*+))*+"
_COMMAND = re.compile(
    rf"""(?P<words>!?[A-Za-z./][\w./-]*+(?:[ ]++(?!\d++>)(?:{_BARE}(?:(?<==)(?:{_QUOTED}))?|{_QUOTED}))*+)"""
    rf"""(?P<output>{_OUTPUT})(?:"""
    r""" *+(?P<joint>&&|\|\|?|;) ++(?!\Z)| *+(?:\n++|\Z)"""
    rf"""| << ?(?P<quote>['"]?)(?P<end>[A-Z_]++)(?P=quote)(?P<more>{_OUTPUT})\n"""
    r""")""",
    re.ASCII,
)
"""Words, then redirects of output, then a joint, the end of the line or the start of a here-document."""
_WORD = re.compile(r"""(?=[^ ])([^ '"]*+)(?:'([^']*+)'|"([^"]*+)")?""")
_REDIRECT = re.compile(r"(2>&|2?>>?) ?(\S++)")
_KEYWORDS = frozenset(
    {
        *("if", "then", "elif", "else", "fi", "while", "until", "for", "do", "done", "case", "esac", "select", "in"),
        *("function", "export", "declare", "typeset", "readonly", "local", "unset", "unsetenv"),
    }
)


class Plain(NamedTuple):
    """The fields of a `shell.Command` that plain text can have."""

    words: tuple[str, ...]
    redirects: list[tuple[str, str]]
    stdin: str | None
    joint: str


def commands(text: str) -> list[Plain]:
    """Empty unless the whole text is plain."""
    found: list[Plain] = []
    at, joint = 0, ""
    while at < len(text):
        if not (match := _COMMAND.match(text, at)):
            return []
        said, output, next_joint, _, end, more = match.groups("")
        words = tuple(map("".join, _WORD.findall(said)) if "'" in said or '"' in said else said.split())
        if words[0] in _KEYWORDS:
            return []
        at, stdin = match.end(), None
        if end:
            stop = text.find(f"\n{end}", at - 1) + 1
            after = stop + len(end)
            if not stop or text[after : after + 1] not in "\n":
                return []
            stdin, at = text[at:stop], len(text) - len(text[after:].lstrip("\n"))
        found.append(Plain(words, _REDIRECT.findall(output + more) if output or more else [], stdin, joint))
        joint = next_joint
    return found
