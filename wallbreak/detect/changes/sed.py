"""What a sed or perl one-liner would do to a file that we cannot see.

A pattern stands in for the text that it matches, which is near enough to tell what is added and what is removed.
"""

import re

_MAX_COMMANDS = 64
_ADDRESS = re.compile(r"[\s;{}]*+(?:/((?:[^/\\\n]|\\.)*+)/I?|[\d$~]++)?(?:,(?:/(?:[^/\\\n]|\\.)*+/|[\d$+]++))?[ !{]*+")
_PERL_FILTER = re.compile(r"\s*+(?:print unless|next if|\$_ ?= ?(?:''|\"\") if) m?/((?:[^/\\]|\\.)*+)/")
_BASIC_GROUP = re.compile(r"\\\(((?:[^\\]|\\[^()]){0,500}+)\\\)")
_EXTENDED_GROUP = re.compile(r"(?<!\\)\(((?:[^\\()]|\\.)*+)\)")
_WILDCARD = re.compile(
    r"(\\s|\[\[:space:\]\]|(?:\.|\\[wdS]|\[[^\[\]]{1,24}\])(?=[*+]))[*+]?\??|(?<= )[*+]|\\b|^\^|\$$|\\(.)"
)
_REFERENCE = re.compile(r"[\\$](\d)|(\$?&)|\\(.)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t"}


def rewrites(script: str, extended: bool) -> list[tuple[str | None, str]]:
    """The text before and after each command. Before is None where only line numbers say what goes."""
    if dropped := _PERL_FILTER.match(script):
        return [(_literal(dropped[1]), "")]
    found: list[tuple[str | None, str]] = []
    at = 0
    for _ in range(_MAX_COMMANDS):
        address = _ADDRESS.match(script, at)
        if not address or address.end() >= len(script):
            break
        line, verb, at = _literal(address[1] or ""), script[address.end()], address.end() + 1
        if verb == "s":
            pattern, at = _field(script, at + 1, script[at : at + 1])
            replacement, at = _field(script, at, script[address.end() + 1 : address.end() + 2])
            found.append(_substitute(line, pattern, replacement, extended))
            while script[at : at + 1].isalnum():
                at += 1
        elif verb == "d":
            found.append((line or None, ""))
        elif verb in "aic":
            text, at = _field(script, at, "\n")
            text = _expand(text.removeprefix("\\").removeprefix("\n"), "&", [])
            found.append(
                {"a": (line, f"{line}\n{text}"), "i": (line, f"{text}\n{line}"), "c": (line or None, text)}[verb]
            )
    return found


def _field(script: str, start: int, delimiter: str) -> tuple[str, int]:
    at = start
    while at < len(script) and script[at] != delimiter:
        at += 2 if script[at] == "\\" else 1
    return script[start:at], at + 1


def _substitute(line: str, pattern: str, replacement: str, extended: bool) -> tuple[str, str]:
    group = _EXTENDED_GROUP if extended else _BASIC_GROUP
    matched = _literal(group.sub(r"\1", pattern))
    if not matched.strip() and ".*" in pattern:
        matched = line
    written = _expand(replacement, matched, [_literal(inner) for inner in group.findall(pattern)])
    if not matched.strip():
        return line, line + written if pattern.endswith("$") else written + line
    return (line, line.replace(matched, written, 1)) if matched in line else (matched, written)


def _literal(pattern: str) -> str:
    return _WILDCARD.sub(lambda m: " " if m[1] == r"\s" else _ESCAPES.get(m[2], m[2] or ""), pattern)


def _expand(replacement: str, matched: str, groups: list[str]) -> str:
    def piece(reference: re.Match[str]) -> str:
        if reference[1]:
            return "".join([matched, *groups][int(reference[1]) :][:1])
        return matched if reference[2] else _ESCAPES.get(reference[3], reference[3])

    return _REFERENCE.sub(piece, replacement[: 1 << 16], count=4096 if len(matched) < 256 else 16)
