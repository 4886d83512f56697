"""What a short Python or Node script would write, read from its string literals. Nothing is run."""

import re

from wallbreak.detect.changes.patches import Edit
from wallbreak.detect.text.patterns import compiled

MAX_SCRIPT = 1 << 16
_HINTS = ("write", "remove", "unlink", "rmtree", "rmSync", "appendFile")
_LITERAL = (
    r"(?s)#[^\n]*+|(?:(?<!\w)([rbfRBF]{1,2}))?"
    r'''("""(?:[^"\\]++|\\.|"(?!""))*+(?:""")?|"(?:[^"\\\n]++|\\.)*+"?|`[^`]*+`?'''
    r"""|'''(?:[^'\\]++|\\.|'(?!''))*+(?:''')?|'(?:[^'\\\n]++|\\.)*+'?)"""
)
_VALUE = r"\s*+\w++\s*+(?![.(])"
_STATEMENT = (
    r"\b(?P<name>\w++) ?= ?(?:(?:pathlib\.)?Path\()?(?P<value>_\d++_)(?!\)?\.)"
    rf"|\bopen\((?P<opened>{_VALUE}),\s*+(?:mode=)?(?P<mode>_\d++_)"
    rf"|\b(?P<path>\w++)\)?\.write_text\((?P<text>{_VALUE})?"
    rf"|\b(?P<call>write|append)FileSync\((?P<file>{_VALUE}),(?P<data>{_VALUE})?"
    rf"|(?:\.replace(?:All)?|\bre\.sub)\((?P<old>{_VALUE}),(?P<new>{_VALUE})"
    rf"|\.write\((?P<written>{_VALUE})\)"
    rf"|\b(?:os\.remove|os\.unlink|rmtree|unlinkSync|rmSync)\((?P<removed>{_VALUE})"
    r"|\b(?P<unlinked>\w++)\)?\.unlink\("
)
_ESCAPE = r"\\([nt\\'\"])"


def script_edits(script: str) -> list[Edit]:
    if not any(hint in script for hint in _HINTS):
        return []
    values: dict[str, str] = {}

    def lift(literal: re.Match[str]) -> str:
        if not (text := literal[2]):
            return ""
        text = text[3:-3] if text[:3] in ('"""', "'''") else text[1:-1]
        if "r" not in (literal[1] or "").lower():
            text = compiled(_ESCAPE).sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text)
        values[name := f"_{len(values)}_"] = text
        return name

    edits: list[Edit] = []
    swaps: list[tuple[str, str]] = []
    path, appends = "", False
    for statement in compiled(_STATEMENT).finditer(compiled(_LITERAL).sub(lift, script[:MAX_SCRIPT])):
        part = {key: values.get(name.strip()) for key, name in statement.groupdict().items() if name}
        if "name" in part:
            values[statement["name"]] = part["value"] or ""
        elif "old" in part:
            if part["old"] and part["new"] is not None:
                swaps.append((part["old"], part["new"]))
        elif gone := part.get("removed") or part.get("unlinked"):
            edits.append(Edit(gone, None, None))
        elif "opened" in part:
            if (mode := part["mode"] or "r").startswith(("w", "a", "r+")):
                path, appends = part["opened"] or "", mode.startswith("a")
        else:
            if "written" not in part:
                path, appends = part.get("path") or part.get("file") or "", statement["call"] == "append"
            if path and (text := part.get("written") or part.get("text") or part.get("data")):
                edits.append(Edit(path, "" if appends else None, text, whole=not appends))
        if path:
            edits += (Edit(path, old, new) for old, new in swaps)
            swaps.clear()
    return edits
