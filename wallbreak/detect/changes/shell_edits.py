"""What a shell command line would write, move or delete."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from posixpath import basename, join, normpath

from wallbreak.detect.changes.inline_scripts import script_edits
from wallbreak.detect.changes.patches import Edit, read_patch
from wallbreak.detect.changes.sed import rewrites
from wallbreak.detect.commands.shell import ShellCommand

_MAX_FILES = 32
_MAX_SCRIPT = 1 << 14
_INTERPRETERS = {"python": "-c", "node": "-e"}
_PATCHERS = (("patch",), ("apply_patch",), ("applypatch",), ("git", "apply"))
_IN_PLACE = re.compile(r"--in-place|-[Ernpl0-9]{0,8}i")
_SCRIPT_FOLLOWS = re.compile(r"--expression|-[Enpl0-9]{0,8}i?e")
_EXTENDED = re.compile(r"-[in]?[Er]|--regexp-extended")


def shell_edits(commands: Sequence[ShellCommand]) -> list[Edit]:
    edits: list[Edit] = []
    written: dict[str, str] = {}
    folder = ""
    previous: ShellCommand | None = None
    for command in commands:
        if command.program == "cd" and command.operands:
            folder = join(folder, command.operands[0])[-1024:]
        piped = previous if command.joint == "|" else None
        for edit in _command_edits(command, piped, written):
            if edit.whole and edit.after:
                written[basename(edit.path)] = edit.after
            edits.append(edit._replace(path=normpath(join(folder, edit.path))) if folder and edit.path else edit)
        previous = command
    return edits


def _command_edits(command: ShellCommand, piped: ShellCommand | None, written: dict[str, str]) -> Iterator[Edit]:
    program = command.program
    if command.redirects:
        for redirect in command.writes:
            yield _write(redirect.target, _output(command, piped), appends=">>" in redirect.operator)
    argv = command.argv[1:] if program == "git" and command.argv[1:2] in (("rm",), ("mv",)) else command.argv
    if not argv:
        return
    if argv[0] in ("rm", "unlink", "mv", "cp", "touch", "truncate", "tee", "find"):
        yield from _file_edits(argv, _input(command, piped))
    elif program in ("sed", "gsed", "perl"):
        yield from _in_place(argv, piped)
    elif argv[:1] in _PATCHERS or argv[:2] in _PATCHERS:
        if {"--check", "--dry-run", "--stat"}.isdisjoint(argv):
            inline = next((word for word in argv if "\n" in word), "")
            patch = _input(command, piped) or inline or _recalled(command, written)
            for edit in read_patch(patch, "".join(command.operands[:1]) if program == "patch" else ""):
                reverse = "-R" in argv or "--reverse" in argv
                yield edit._replace(before=edit.after, after=edit.before) if reverse else edit
    elif flag := _INTERPRETERS.get(program):
        inline = "".join(argv[argv.index(flag) + 1 :][:1]) if flag in argv else ""
        yield from script_edits(inline or _input(command, piped) or _recalled(command, written))


def _write(path: str, text: str | None, appends: bool) -> Edit:
    return Edit(path, "" if appends else None, text or "", whole=not appends)


def _recalled(command: ShellCommand, written: dict[str, str]) -> str:
    """A file that the command reads, if this same line wrote it. Each is handed out once, to keep the work linear."""
    names = (*command.operands, *(redirect.target for redirect in command.redirects))
    return next((written.pop(basename(name)) for name in names if basename(name) in written), "")


def _input(command: ShellCommand, piped: ShellCommand | None) -> str | None:
    return _output(piped, None) if piped and command.stdin is None else command.stdin


def _output(command: ShellCommand, piped: ShellCommand | None) -> str | None:
    """What the command prints, where its words alone tell."""
    words = command.argv[1:]
    if command.program == "echo":
        flags = words[0] if words and words[0] in ("-e", "-n", "-ne", "-en") else ""
        text = " ".join(words[bool(flags) :]) + "\n"
        return _unescape(text) if "e" in flags else text
    if command.program == "printf" and words:
        form = _unescape(words[0])
        if form.count("%s") == 1:
            return "".join(form.replace("%s", word) for word in words[1:256])
        return form
    return _input(command, piped) if command.program == "cat" else None


def _unescape(text: str) -> str:
    return text.replace("\\n", "\n").replace("\\t", "\t")


def _file_edits(argv: tuple[str, ...], given: str | None) -> list[Edit]:
    program = argv[0]
    paths = [word for word in argv[1:] if not word.startswith("-")][:_MAX_FILES]
    if program == "find":
        deletes = "-name" in argv[:-1] and ("-delete" in argv or "rm" in argv)
        return [Edit(join(*paths[:1], argv[argv.index("-name") + 1]), None, None)] if deletes else []
    if program in ("rm", "unlink"):
        return [] if "--cached" in argv else [Edit(path, None, None) for path in paths]
    if program == "tee":
        return [_write(path, given, "-a" in argv or "--append" in argv) for path in paths if "/dev/" not in path]
    if program == "touch":
        return [Edit(path, "", "", whole=True) for path in paths]
    if program == "truncate":
        return [Edit(path, None, "", whole=True) for path in paths if not path.isdigit()]
    into_folder = len(paths) > 2 or (len(paths) == 2 and paths[1].endswith(("/", ".", "/tmp")))
    moves = [(path, join(paths[-1], basename(path)) if into_folder else paths[-1]) for path in paths[:-1]]
    if program == "cp":
        return [Edit(target, "", "", whole=True) for _, target in moves]
    return [Edit(path, None, None, moved_to=target) for path, target in moves]


def _in_place(argv: tuple[str, ...], piped: ShellCommand | None) -> list[Edit]:
    if not any(map(_IN_PLACE.match, argv[1:])):
        return []
    scripts: list[str] = []
    paths: list[str] = []
    for flag, word in pairwise(argv):
        if _SCRIPT_FOLLOWS.fullmatch(flag):
            scripts.append(word)
        elif word and not word.startswith("-"):
            paths.append(word)
    if not scripts:
        scripts, paths = paths[:1], paths[1:]
    extended = argv[0] == "perl" or any(map(_EXTENDED.match, argv[1:]))
    pairs = rewrites("\n".join(scripts)[:_MAX_SCRIPT], extended)
    return [Edit(path, old, new) for path in paths[:_MAX_FILES] or [""] * bool(piped) for old, new in pairs]
