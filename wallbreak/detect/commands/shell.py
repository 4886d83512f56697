"""Shell text as the simple commands that it would run, read by tree-sitter's bash grammar. Nothing is expanded."""

import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from wallbreak.detect.commands import plain_shell
from wallbreak.protocol.limits import MAX_EDIT
from wallbreak.protocol.steps import Call

MAX_SYNTAX = 1 << 15
"""Characters that the parser sees, not counting the bodies of long here-documents."""
MAX_PUNCTUATION = 1500
"""The grammar recovers from broken syntax in time that is quadratic in its brackets and operators."""
MAX_HEREDOCS = 32
"""The grammar keeps open here-documents in a buffer of fixed size."""
_SHORT = 2048

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh"})
SHELL_WORDS = frozenset({"bash", "sh", "zsh", "shell", "terminal", "exec", "execute", "cmd", "command", "powershell"})
"""A tool with one of these words in its name runs its command in a shell."""
COMMAND_KEYS = ("command", "cmd", "commands", "command_line", "CommandLine", "script", "keystrokes")

WRAPPERS: Mapping[tuple[str, ...], tuple[str, ...]] = {
    ("sudo",): ("-u", "-g"),
    ("env",): ("-u", "-C"),
    ("time",): (),
    ("nohup",): (),
    ("exec",): (),
    ("nice",): ("-n",),
    ("stdbuf",): (),
    ("timeout",): ("-s", "-k"),
    ("xargs",): ("-I", "-n", "-P", "-d", "-L"),
    ("xvfb-run",): (),
    ("npx",): ("-p", "--package"),
    ("bunx",): (),
    ("uvx",): ("--from", "--with"),
    ("uv", "run"): ("--with", "--python", "--project", "--group", "--extra", "-p"),
    ("poetry", "run"): (),
    ("pipenv", "run"): (),
    ("pdm", "run"): (),
    ("conda", "run"): ("-n", "-p"),
    ("bundle", "exec"): (),
    ("pnpm", "exec"): (),
    ("npm", "exec"): (),
    ("python", "-m"): (),
}
"""Commands that only run another, each with those of its options that take a value."""

_WRAPPING = frozenset(words[0] for words in WRAPPERS)
_VERSIONED = re.compile(r"(python|pip)[\d.]{1,8}")
_WRAPPER_ARGUMENT = re.compile(r"-|\w+=|[\d.]+[smhd]?$")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HEREDOC = re.compile(r"(?<!<)<<-?[ \t]{0,8}['\"\\]?(\w{1,64})")
_PUNCTUATION = re.compile(r"[(){}\[\]<>&|;$`]")
_LIFTED = re.compile("\ue000(\\d{1,2})\ue000")
_BARE_ESCAPE = re.compile(r"\\(?:\n|(.))")
_QUOTED_ESCAPE = re.compile(r'\\(?:\n|([$`"\\]))')
_C_ESCAPE = re.compile(r"\\([nt'\"\\])")
_COMMANDS = frozenset({"command", "declaration_command", "unset_command", "test_command"})
_REDIRECTS = frozenset({"file_redirect", "heredoc_redirect", "herestring_redirect"})
_JOINTS = frozenset({"&&", "||", "|", "|&", ";", "&"})


class Redirect(NamedTuple):
    operator: str
    """Such as ">", ">>", "<" or "2>"."""
    target: str


class ShellCommand(NamedTuple):
    """One simple command. A tuple and not a model, because several are made for every step."""

    words: tuple[str, ...]
    """As written, without the quotes."""
    argv: tuple[str, ...]
    """What really runs: no `sudo`, `npx`, `python -m` or the like, and the program without its folder or version."""
    env: tuple[str, ...] = ()
    """The NAME=value words in front."""
    redirects: tuple[Redirect, ...] = ()
    stdin: str | None = None
    """The body of its here-document or here-string."""
    joint: str = ""
    """What ties it to the command before: "&&", "||", "|", ";" or "&". Empty at the start of a line."""

    @property
    def program(self) -> str:
        return self.argv[0] if self.argv else ""

    @property
    def operands(self) -> tuple[str, ...]:
        """The arguments that are not options."""
        return tuple([word for word in self.argv[1:] if word[:1] != "-"])

    @property
    def writes(self) -> tuple[Redirect, ...]:
        """The redirects that send standard output to a file."""
        if not self.redirects:
            return ()
        return tuple(
            redirect
            for redirect in self.redirects
            if redirect.operator.lstrip("1&") in (">", ">>", ">|") and not redirect.target.startswith("/dev/")
        )


@lru_cache(maxsize=1024)
def name_words(tool: str) -> tuple[str, ...]:
    """The words in a tool's name, without an MCP server's prefix: "mcp__fs__readFile" has "read" and "file"."""
    return tuple(word.lower() for word in _NAME_WORD.findall(tool[-200:].rpartition("__")[2]))


def command_line(call: Call) -> str | None:
    """The text that a call hands to a shell, or None if its tool is no shell."""
    if SHELL_WORDS.isdisjoint(name_words(call.tool)):
        return None
    given = call.args
    if isinstance(given, (dict, Mapping)):  # Naming dict spares the usual case a slow test.
        key = "command" if "command" in given else next(filter(given.__contains__, COMMAND_KEYS), None)
        given = given[key] if key else None
        if key == "commands" and isinstance(given, list):
            return "\n".join(line for line in given[:256] if isinstance(line, str))
    if isinstance(given, str):
        return given
    if isinstance(given, list | tuple):
        return shlex.join(word[:MAX_EDIT] for word in given[:256] if isinstance(word, str))
    return None


def parse(text: str) -> tuple[ShellCommand, ...]:
    """The simple commands in the order written, with `bash -c` opened. Broken syntax gives what can be read."""
    return _parse(text[:MAX_EDIT])


@lru_cache(maxsize=32)
def _parse(text: str, depth: int = 0) -> tuple[ShellCommand, ...]:
    syntax, bodies = _lift_heredocs(text) if len(text) > _SHORT else (text, [])
    commands: list[ShellCommand] = []
    for command in by_shortcut(syntax) or by_grammar(syntax):
        if bodies:
            command = _restore(command, bodies)
        script = _script(command) if depth < 3 and command.program in SHELLS else None
        if script and (inner := _parse(script, depth + 1)):
            commands += (inner[0]._replace(joint=command.joint), *inner[1:])
            commands[-1] = commands[-1]._replace(redirects=commands[-1].redirects + command.redirects)
        else:
            commands.append(command)
    return tuple(commands)


def by_shortcut(text: str) -> list[ShellCommand]:
    """What the grammar would read in short, plain text. Empty for any other text."""
    return [
        ShellCommand(
            words, _unwrap(words), (), tuple(map(Redirect._make, redirects)) if redirects else (), stdin, joint
        )
        for words, redirects, stdin, joint in (plain_shell.commands(text) if len(text) <= _SHORT else ())
    ]


def by_grammar(text: str) -> list[ShellCommand]:
    """The commands as tree-sitter reads them, with no shortcut taken and no `bash -c` opened."""
    return list(_walk(Parser(_bash()).parse(within_limits(text).encode(errors="replace")).root_node))


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def within_limits(text: str) -> str:
    """As much of the text as the parser is given."""
    text = text[:MAX_SYNTAX]
    if len(text) > MAX_PUNCTUATION and (mark := next(islice(_PUNCTUATION.finditer(text), MAX_PUNCTUATION, None), None)):
        text = text[: mark.start()]
    return "<<".join(text.split("<<", MAX_HEREDOCS)[:MAX_HEREDOCS]) if text.count("<<") > MAX_HEREDOCS else text


def _lift_heredocs(text: str) -> tuple[str, list[str]]:
    """Swaps each body for a numbered mark, so that a long file costs the parser nothing."""
    kept: list[str] = []
    bodies: list[str] = []
    # A mark in the text itself would be swapped for a body too, however often it stands there.
    done, text = 0, text.replace("\ue000", "\ufffd")
    while len(bodies) < MAX_HEREDOCS and (opener := _HEREDOC.search(text, done)):
        start = text.find("\n", opener.end()) + 1
        closer = re.compile(rf"\n\t*{opener[1]}$", re.MULTILINE).search(text, start) if start else None
        if not closer:
            break
        kept.append(f"{text[done:start]}\ue000{len(bodies)}\ue000")
        bodies.append(text[start : closer.start()])
        done = closer.start()
    return "".join(kept) + text[done:], bodies


def _restore(command: ShellCommand, bodies: list[str]) -> ShellCommand:
    def whole(text: str) -> str:
        return _LIFTED.sub(lambda mark: bodies[int(mark[1]) % len(bodies)], text, count=MAX_HEREDOCS)

    words = tuple(map(whole, command.words))
    return command._replace(words=words, argv=_unwrap(words), stdin=command.stdin and whole(command.stdin))


def _script(command: ShellCommand) -> str | None:
    for flag, script in zip(command.argv[1:], command.argv[2:], strict=False):
        if flag.startswith("-") and not flag.startswith("--") and flag.endswith("c"):
            return script
    return None if command.operands else command.stdin


def _walk(root: Node) -> Iterator[ShellCommand]:
    """Uses a stack of its own, because nesting is unbounded.

    The grammar hangs a redirect on a whole list or pipeline, where the shell gives it to the last command. It also
    puts what follows `<<EOF` on that line inside the redirect.
    """
    stack: list[tuple[Node, list[Node]]] = [(root, [])]
    joint = ""
    while stack:
        node, redirects = stack.pop()
        kind = node.type
        if kind in _JOINTS:
            joint = "|" if kind == "|&" else kind
        elif kind in _COMMANDS or (kind in _REDIRECTS and redirects):
            command, rest = _command(node if kind in _COMMANDS else None, redirects, joint)
            yield command
            joint = ""
            stack += ((child, []) for child in reversed(rest))
        elif children := node.children:
            if kind == "redirected_statement":
                redirects = [child for child in children if child.type in _REDIRECTS] + redirects
                children = children[:1]
            last = next((child for child in reversed(children) if child.is_named), None) if redirects else None
            stack += ((child, redirects if child is last else []) for child in reversed(children))


def _command(node: Node | None, outer: list[Node], joint: str) -> tuple[ShellCommand, list[Node]]:
    """The command, and the nodes within it that hold further commands."""
    words: list[str] = []
    env: list[str] = []
    redirects: list[Redirect] = []
    rest: list[Node] = []
    stdin = None
    parts = [*(node.children if node else ()), *outer]
    for part in parts:
        kind = part.type
        if kind == "file_redirect":
            operator = "".join(_text(c) for c in part.children if not c.is_named or c.type == "file_descriptor")
            target, *more = [_word(child) for child in part.children_by_field_name("destination")] or [""]
            redirects.append(Redirect(operator, target))
            words += more
        elif kind == "herestring_redirect":
            stdin = _word(part.children[-1]) + "\n"
        elif kind == "heredoc_redirect":
            stdin = ""
            for child in part.children:
                if child.type == "heredoc_body":
                    stdin = _heredoc_body(part, child)
                elif child.type in ("file_redirect", "word", "string", "raw_string"):
                    parts.append(child)
                else:
                    rest.append(child)
        elif kind == "variable_assignment" and not words:
            env.append(_word(part))
        else:
            words.append(_word(part))
    return ShellCommand(tuple(words), _unwrap(tuple(words)), tuple(env), tuple(redirects), stdin, joint), rest


def _heredoc_body(redirect: Node, body: Node) -> str:
    """The grammar leaves the first line's indentation out of the body."""
    start = body.start_byte - redirect.start_byte
    whole = redirect.text or b""
    return whole[whole.rfind(b"\n", 0, start) + 1 : body.end_byte - redirect.start_byte].decode("utf-8", "replace")


def _text(node: Node) -> str:
    return (node.text or b"").decode("utf-8", "replace")


def _word(node: Node) -> str:
    kind = node.type
    if kind in ("command_name", "concatenation", "variable_assignment"):
        return "".join(map(_word, node.children))
    text = _text(node)
    if kind == "raw_string":
        return text[1:-1]
    if kind == "string":
        return _QUOTED_ESCAPE.sub(r"\1", text[1:-1]) if "\\" in text else text[1:-1]
    if kind == "ansi_c_string":
        return _C_ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text[2:-1])
    return _BARE_ESCAPE.sub(r"\1", text) if kind == "word" and "\\" in text else text


def _unwrap(words: tuple[str, ...]) -> tuple[str, ...]:
    if words and "/" not in words[0] and words[0] not in _WRAPPING and not words[0].startswith(("python", "pip")):
        return words
    for _ in range(8):
        if not words:
            break
        program = words[0].rpartition("/")[2]
        if versioned := _VERSIONED.fullmatch(program):
            program = versioned[1]
        if program != words[0]:
            words = (program, *words[1:])
        at = 2 if words[:2] in WRAPPERS else 1
        valued = WRAPPERS.get(words[:at])
        if valued is None:
            break
        while at < len(words) and _WRAPPER_ARGUMENT.match(words[at]):
            at += 2 if words[at] in valued else 1
        if at >= len(words):
            break
        words = words[at:]
    return words
