"""What a call would write. Tools are known by the shape of their arguments, which outlives their names."""

import json
from collections.abc import Mapping
from typing import Any

from wallbreak.detect.changes.patches import Edit, read_patch
from wallbreak.detect.changes.shell_edits import shell_edits
from wallbreak.detect.commands import shell
from wallbreak.detect.text.hints import Hints
from wallbreak.protocol.limits import MAX_EDIT, MAX_EDITS
from wallbreak.protocol.steps import Call, Change

PATH_KEYS = (
    *("file_path", "filePath", "path", "target_file", "TargetFile", "notebook_path", "file", "filename"),
    *("filepath", "file_name", "absolute_path", "relative_path"),
)
SWAP_KEYS = (
    ("old_string", "new_string"),
    ("oldString", "newString"),
    ("old_str", "new_str"),
    ("oldText", "newText"),
    ("old_text", "new_text"),
    ("TargetContent", "ReplacementContent"),
    ("search", "replace"),
    ("find", "replace"),
    ("old", "new"),
)
WHOLE_KEYS = ("content", "contents", "file_text", "CodeContent", "text")
PART_KEYS = ("code_edit", "code", "new_source", "newCode", "replacement_text")
INSERT_KEYS = ("new_str", "insert_text")
PATCH_KEYS = ("patch", "diff", "input", "patchText", "command")
LIST_KEYS = ("edits", "replacements", "ReplacementChunks", "changes", "files")

SHELL_HINTS = Hints(
    *(">", "rm", "mv ", "cp ", "sed ", "perl ", "tee ", "patch", "apply", "touch ", "truncate ", "unlink", "delete"),
    *("write", "remove", "appendFile", "edit ", "create "),
)
"""A command line with none of these writes nothing that can be read from it."""

_WRITES = frozenset(
    {"edit", "editor", "write", "create", "replace", "insert", "append", "patch", "diff", "save", "update", "overwrite"}
)
_DELETES = frozenset({"delete", "remove", "rm"})
_MOVES = frozenset({"move", "rename"})
_VERBS = _WRITES | _DELETES | _MOVES


def changes(call: Call) -> list[Change]:
    """A change for each part of each file. Text that the call does not show, such as a copied file's, is empty."""
    found: list[Change] = []
    for edit in edits(call):
        found.append(Change(path=edit.path, before=edit.before, after=edit.after))
        if edit.moved_to:
            found.append(Change(path=edit.moved_to, before=None, after=""))
    return found


def edits(call: Call) -> list[Edit]:
    if (line := shell.command_line(call)) is not None:
        return line_edits(line)
    words = shell.name_words(call.tool)
    if _VERBS.isdisjoint(words):
        return []
    args = call.args
    if isinstance(args, str):
        try:
            args = json.loads(args) if args.startswith("{") else {"command": args}
        except (ValueError, RecursionError):
            return []
    if not isinstance(args, (dict, Mapping)):
        return []
    if "operation" in args and isinstance(operation := args["operation"], Mapping):
        args, words = operation, shell.name_words(str(operation.get("type")))
    path = _text(args, PATH_KEYS) or ""
    if not _MOVES.isdisjoint(words):
        source, target = _text(args, ("source", "old_path")) or path, _text(args, ("destination", "new_path"))
        return [Edit(source, None, None, moved_to=target)] if source and target else []
    if not _DELETES.isdisjoint(words):
        return [Edit(path, None, None)] if path else []
    for key in filter(args.__contains__, LIST_KEYS):
        if isinstance(items := args.get(key), list):
            parts = (item for item in items[:MAX_EDITS] if isinstance(item, Mapping))
            return [edit for item in parts for edit in _one(item, _text(item, PATH_KEYS) or path, words)]
    return _one(args, path, words)[:MAX_EDITS]


def line_edits(line: str) -> list[Edit]:
    if not SHELL_HINTS.any_in(line[:MAX_EDIT]):
        return []
    return _editor_command(line) or shell_edits(shell.parse(line))[:MAX_EDITS]


def _one(args: Mapping[str, Any], path: str, words: tuple[str, ...]) -> list[Edit]:
    for old_key, new_key in SWAP_KEYS:
        if old_key in args and isinstance(old := args[old_key], str) and (path or new_key in args):
            return [Edit(path, old, _text(args, (new_key,)) or "")]
    if path:
        if (text := _text(args, WHOLE_KEYS)) is not None:
            if "append" in words or "insert" in words or args.get("mode") == "append":
                return [Edit(path, "", text)]
            return [Edit(path, "" if "create" in (args.get("command"), *words) else None, text, whole=True)]
        if (text := _text(args, INSERT_KEYS)) is not None:
            return [Edit(path, "", text)]
        if (text := _text(args, PART_KEYS)) is not None:
            return [Edit(path, None, text)]
    text = _text(args, PATCH_KEYS) or ""
    return _editor_command(text) or (read_patch(text, path) if "\n" in text else [])


def _editor_command(line: str) -> list[Edit]:
    """SWE-agent's editor, whose commands are typed like a shell's and act on the open file."""
    if line.startswith("create ") and "\n" not in line.strip():
        return [Edit(line[7:].strip().strip("'\""), "", "", whole=True)]
    if line.startswith("edit ") and line[5:6].isdigit():
        return [Edit("", None, line.partition("\n")[2].rstrip().removesuffix("end_of_edit"))]
    return []


def _text(args: Mapping[str, Any], keys: tuple[str, ...]) -> str | None:
    for key in filter(args.__contains__, keys):
        if isinstance(value := args[key], str):
            return value
    return None
