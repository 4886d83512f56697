"""The public surface, one fact to a line. `python -m tests.upgrades.surface` writes it to surface.txt.

Types and defaults are spelled here and not by `repr`, which differs between versions of Python.
"""

import ast
import dataclasses
import importlib
import inspect
import re
import tomllib
import types
import typing
from enum import Enum, EnumType
from pathlib import Path

import typer
from pydantic import BaseModel, TypeAdapter
from temporalio.workflow import _Definition

import wallbreak
from wallbreak import cli, hook
from wallbreak.coding import mcp
from wallbreak.console import api, login, pages
from wallbreak.protocol import labels, messages, spans, undo
from wallbreak.telemetry import meters
from wallbreak.worker.workers import WORKFLOWS
from wallbreak.workflows import companion, verbs, wire

FILE = Path(__file__).with_name("surface.txt")
PACKAGE = Path(wallbreak.__file__).parent
MODULES = (
    "wallbreak",
    "wallbreak.errors",
    "wallbreak.workflow",
    "wallbreak.telemetry",
    "wallbreak.testing",
    "wallbreak.testing.fixtures",
    "wallbreak.integrations.langchain",
    "wallbreak.integrations.openai_agents",
    "wallbreak.integrations.pydantic_ai",
)
_FOR_WAYS_IN = """
    advice agent connection detection fault fresh guarding objection once out_of_reach preview recent refresh send
    settle unasked
"""
PLUMBING = {
    *(f"wallbreak.Operator.{name}" for name in ("channel", "connection", "record", "state", "store")),
    *(f"wallbreak.AsyncAssignment.{name}" for name in _FOR_WAYS_IN.split()),
    "wallbreak.Verdict.links",
    "wallbreak.errors.explain",
    "wallbreak.testing.Rig.__init__",
    "Connection",
    "Effect.__init__",
    "Effect.settle",
}
"""Wallbreak's own modules share these, so they have no underscore. docs/upgrades.md leaves them out of the promise."""
_PROTOCOLS = ("__init__", "__call__", "__bool__", "__enter__", "__aenter__", "__aiter__")


def render():
    names = Names()
    sections = {
        "Names": [line for module in MODULES for line in names.of_module(module)],
        "Adapters for Temporal": list(_adapters()),
        "Commands": [*_programs(), *(line for name in sorted(cli.COMMANDS) for line in _command(name))],
        "Exit codes": _exit_codes(),
        "Variables, besides one for each field of Settings": _variables(),
        "Console routes": sorted(_routes(names)),
        "MCP tools": _tools(),
        "Names in histories": _wire(),
        "Spans and metrics": _telemetry(),
        "Values that the above take and give, as --json and the console's API print them too": names.reached(),
    }
    parts = ("\n".join((f"# {title}", *lines)) for title, lines in sections.items())
    return "# Written by `python -m tests.upgrades.surface`.\n\n" + "\n\n".join(parts) + "\n"


def _adapters():
    """From their source, since their frameworks are in another environment."""
    for file in sorted((PACKAGE / "integrations/temporal").glob("[!_]*.py")):
        body, module = ast.parse(file.read_text()).body, f"wallbreak.integrations.temporal.{file.stem}"
        (exported,) = (it.value for it in body if isinstance(it, ast.Assign) and ast.unparse(it.targets) == "__all__")
        for name in ast.literal_eval(exported):
            yield f"name {module}.{name}"
            for node in (it for it in body if getattr(it, "name", "") == name):
                methods = [it for it in node.body if getattr(it, "name", "") in ("__init__", "run")]
                for function in methods if isinstance(node, ast.ClassDef) else [node]:
                    for parameter in ast.walk(function.args):
                        parameter.annotation = None
                    path = name if function is node else f"{name}.{function.name}"
                    yield f"def {module}.{path}({ast.unparse(function.args)})"


def broken(old, new):
    """The lines of an old surface that a program could rely on, and that the new one does not keep."""
    was, now = _facts(old), _facts(new)
    calls = {line.partition("(")[0]: line for line in now if line.startswith(_CALL)}
    lost = [line for line in was if line not in now and not _extends(line, calls.get(line.partition("(")[0]))]
    owners = {_owner(line) for line in was}
    return lost + [line for line in now if line not in was and line.endswith(_REQUIRED) and _owner(line) in owners]


_CALL = ("def ", "async def ")
_REQUIRED = " (required)"


def _facts(text):
    return dict.fromkeys(line for line in text.splitlines() if line and not line.startswith("#"))


def _owner(line):
    """The command, tool, route or model that a line is a part of."""
    return re.split(r": |\.\w+: ", line)[0]


def _extends(old, new):
    """Whether a signature has only gained parameters that have defaults, after those that it had."""
    if new is None:
        return False
    (positional, named, rest), (new_positional, new_named, new_rest) = _parameters(old), _parameters(new)
    added = [*new_positional[len(positional) :], *(new_named - named)]
    kept = new_positional[: len(positional)] == positional and named <= new_named and rest == new_rest
    return kept and all(default is not None for _, default in added)


def _parameters(line):
    given = ast.parse(f"def f({line.partition('(')[2]}: ...").body[0].args

    def spelled(parameter, default):
        return parameter.arg, default and ast.unparse(default)

    ordered = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(ordered) - len(given.defaults)) + given.defaults
    return (
        list(map(spelled, ordered, defaults)),
        set(map(spelled, given.kwonlyargs, given.kw_defaults)),
        (len(given.posonlyargs), bool(given.vararg), bool(given.kwarg)),
    )


class Names:
    """Describes what modules export, and remembers each class of ours that a description mentions."""

    def __init__(self):
        self._seen = {}
        self._described = set()

    def of_module(self, name):
        module = importlib.import_module(name)
        own = (key for key, value in vars(module).items() if getattr(value, "__module__", None) == name)
        for key in sorted(getattr(module, "__all__", None) or filter(_public, own)):
            value, path = getattr(module, key), f"{name}.{key}"
            if path in PLUMBING:
                continue
            if inspect.isclass(value):
                yield from self._class(path, value)
            elif callable(value):
                yield self._function(path, value)
            else:
                yield f"{path} = {_value(value)}"

    def reached(self):
        found = {}
        while left := [kind for kind in self._seen if kind not in self._described]:
            for kind in left:
                found[kind.__name__, kind.__module__] = list(self._class(kind.__name__, kind))
        return [line for _, lines in sorted(found.items()) for line in lines]

    def _class(self, path, kind):
        self._described.add(kind)
        yield f"class {path}"
        for base in kind.__mro__[1:] if issubclass(kind, Exception) else ():
            if base not in (BaseException, object):
                yield f"class {path} is a {base.__name__}"
        if issubclass(kind, Enum):
            yield from (f"{path}.{member.name} = {member.value!r}" for member in kind)
            fields = kind.__members__
        elif issubclass(kind, BaseModel):
            kind.model_rebuild()
            fields = kind.model_fields
            base = wallbreak.Policy if kind is wallbreak.Settings else BaseModel
            yield from [f"class {path} is a Policy"] if base is wallbreak.Policy else []
            for name, field in fields.items():
                inherited = base is not BaseModel and name in base.model_fields
                if not (inherited or field.exclude or f"{path}.{name}" in PLUMBING):
                    yield from self._field(f"{path}.{name}", field)
        else:
            fields = _attributes(kind)
            yield from (f"{path}.{name}" for name in sorted(fields) if f"{path}.{name}" not in PLUMBING)
        ours = [base for base in reversed(kind.__mro__) if _ours(base) and base.__name__ not in ("Value", "State")]
        members = {name: member for base in ours for name, member in vars(base).items()}
        foreign = [base for base in kind.__mro__ if not _ours(base)]
        for name, member in sorted(members.items()):
            # What overrides a framework's method is there for the framework, and follows its signature.
            inherited = name not in _PROTOCOLS and any(hasattr(base, name) for base in foreign)
            # A value's methods are the protocol's rules. Users get its fields and, if it is exported, its properties.
            rule = issubclass(kind, BaseModel) and _public(name) and not (isinstance(member, property) and "." in path)
            hidden = f"{path}.{name}" in PLUMBING or not (_public(name) or name in _PROTOCOLS)
            if name in fields or inherited or rule or hidden:
                continue
            if isinstance(member, property):
                yield f"{path}.{name}: {self.type(_returns(member.fget))}"
            elif callable(function := getattr(member, "__func__", member)):
                yield self._function(f"{path}.{name}", function)
            else:
                yield f"{path}.{name} = {_value(member)}"

    def _field(self, path, field):
        default = _REQUIRED if field.is_required() else f" = {_value(field.get_default(call_default_factory=True))}"
        yield f"{path}: {self.type(field.annotation)}{default}"
        yield from (f"{path} takes {word!r}" for word in _literals(field.annotation))

    def _function(self, path, function):
        signature = inspect.signature(function)
        if path.startswith("wallbreak.integrations."):  # Their types are the frameworks', and change with them.
            for parameter in signature.parameters.values():
                self.type(parameter.annotation)
            bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
            signature = inspect.Signature(bare)
        parameters = [
            parameter.replace(
                annotation=self._spelled(parameter.annotation),
                default=parameter.default if parameter.default is parameter.empty else _Text(_value(parameter.default)),
            )
            for parameter in signature.parameters.values()
            if parameter.name not in ("self", "cls")
        ]
        spelled = inspect.Signature(parameters, return_annotation=self._spelled(signature.return_annotation))
        return f"{'async ' if inspect.iscoroutinefunction(function) else ''}def {path}{spelled}"

    def _spelled(self, annotation):
        return annotation if annotation is inspect.Parameter.empty else _Text(self.type(annotation))

    def type(self, hint):
        origin, args = typing.get_origin(hint), typing.get_args(hint)
        if generic := getattr(hint, "__pydantic_generic_metadata__", {}).get("origin"):
            origin, args = generic, hint.__pydantic_generic_metadata__["args"]
        if isinstance(hint, typing.ParamSpecArgs | typing.ParamSpecKwargs):
            return "Any"
        if origin is typing.Annotated:
            return self.type(args[0])
        if origin in (typing.Union, types.UnionType):
            return " | ".join(sorted(set(map(self.type, args)), key=lambda name: (name == "None", name)))
        if origin is typing.Literal:
            return "Literal"
        if origin:
            return f"{self.type(origin)}[{', '.join(map(self.type, args))}]" if args else self.type(origin)
        if isinstance(hint, list):
            return f"[{', '.join(map(self.type, hint))}]"
        if inspect.isclass(hint) and _ours(hint) and _public(hint.__name__) and hint.__name__ not in PLUMBING:
            self._seen[hint] = None
        name = getattr(hint, "__forward_arg__", None) or getattr(hint, "__name__", None) or str(hint)
        return {"NoneType": "None", "Ellipsis": "..."}.get(name, name)


class _Text(str):
    __repr__ = str.__str__


def _public(name):
    return not name.startswith("_")


def _ours(kind):
    return kind.__module__.partition(".")[0] == "wallbreak"


def _returns(function):
    return inspect.signature(function).return_annotation


def _attributes(kind):
    """Those of an instance, which only the source shows."""
    found = {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    found |= set(kind.__annotations__) if typing.is_typeddict(kind) else set()
    for base in filter(_ours, kind.__mro__):
        for node in ast.walk(ast.parse(inspect.getsource(base))):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                found |= {node.attr} if ast.unparse(node.value) == "self" else set()
    return set(filter(_public, found))


def _value(value):
    if isinstance(value, Enum):
        return _value(value.value)
    if isinstance(value, tuple | list):
        return repr(type(value)(_Text(_value(each)) for each in value))
    return repr(value) if isinstance(value, str | int | float | dict | None) else "..."


def _programs():
    scripts = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    clients = re.search(r"wallbreak-hook (\S+)", hook.USAGE)[1].split("|")
    yield from (f"program {name}" for name in sorted(scripts["scripts"]))
    yield from (f"extra {name}" for name in sorted(scripts["optional-dependencies"]))
    yield from (f"wallbreak-hook: {word}" for word in (*clients, *re.findall(r"--[a-z-]+", hook.USAGE)))
    yield from _arguments("wallbreak", typer.main.get_command(cli.app))


def _command(path, command=None):
    command = command or cli._load(path)
    yield f"wallbreak {path}"
    yield from _arguments(f"wallbreak {path}", command)
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from _command(f"{path} {name}", inner)


def _arguments(path, command):
    positions = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    hints = typing.get_type_hints(inspect.unwrap(command.callback)) if command.callback else {}
    for parameter in (each for each in command.params if not each.hidden):
        many = "..." if parameter.nargs == -1 or parameter.multiple else ""
        default = "" if parameter.default in (None, "", False) else f" = {_value(parameter.default)}"
        if parameter in positions:
            names = [f"argument {positions.index(parameter) + 1}, {parameter.name.upper()}{many}"]
        else:
            takes = "" if parameter.is_flag else f" VALUE{many}"
            names = [f"{name}{takes}" for name in (*parameter.opts, *parameter.secondary_opts)]
        yield from (f"{path}: {name}{_REQUIRED if parameter.required else default}" for name in names)
        choices = _choices(hints.get(parameter.name))
        yield from (f"{path}: {names[0].split(',')[0].split(' VALUE')[0]} takes {_value(each)}" for each in choices)


def _choices(hint):
    if typing.get_origin(hint) is typing.Literal:
        return typing.get_args(hint)
    if isinstance(hint, EnumType):
        return list(hint)
    return [choice for inner in typing.get_args(hint) for choice in _choices(inner)]


def _literals(hint):
    """An enum's members are listed with the enum."""
    return [choice for choice in _choices(hint) if not isinstance(choice, Enum)]


def _exit_codes():
    """The numbers that each module of the program can exit with, read from its source."""
    lines = []
    for file in sorted((PACKAGE / "cli").glob("*.py")):
        tree = ast.parse(file.read_text())
        named = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
        exits = [n for n in ast.walk(tree) if isinstance(n, ast.Call) and re.fullmatch(_EXITS, ast.unparse(n.func))]
        codes = [argument for node in exits for argument in node.args]
        codes += [named[n.id] for code in codes for n in ast.walk(code) if isinstance(n, ast.Name) and n.id in named]
        numbers = {n.value for code in codes for n in ast.walk(code) if isinstance(n, ast.Constant)}
        where = "any command" if file.stem == "__init__" else file.stem
        lines += [f"exit {number}: {where}" for number in sorted(n for n in numbers if type(n) is int and n)]
    run = importlib.import_module("wallbreak.cli.run")
    ends = [f"exit {run._EXIT_CODES.get(s, run._NEEDS_A_PERSON)}: run, {s}" for s in wallbreak.Status if s.ended]
    return sorted(lines + ends)


_EXITS = r"(typer\.Exit|sys\.exit)"


def _variables():
    found = {name for file in PACKAGE.rglob("*.py") for name in re.findall(r'"(WALLBREAK_[A-Z_]+)"', file.read_text())}
    settings = {f"WALLBREAK_{name.upper()}" for name in wallbreak.Settings.model_fields}
    return sorted(found - settings - {"WALLBREAK_DAEMON"})  # That one only marks a child process of our own.


def _routes(names):
    yield "GET /health"
    for route in (*login.router.routes, *pages.router.routes, *api.router.routes):
        (method,) = route.methods
        path = f"{method} {route.path_format}"
        yield path
        if route.response_model:
            yield f"{path}: gives {names.type(route.response_model)}"
        yield from _taken(path, route.dependant, names)


def _taken(path, dependant, names):
    for place in ("path", "query", "body"):
        for parameter in getattr(dependant, f"{place}_params"):
            field = parameter.field_info
            required = _REQUIRED if field.is_required() else ""
            yield f"{path}: {place} {parameter.alias}, {names.type(field.annotation)}{required}"
            yield from (f"{path}: {place} {parameter.alias} takes {word!r}" for word in _literals(field.annotation))
    for inner in dependant.dependencies:
        yield from _taken(path, inner, names)


def _tools():
    lines = []
    for tool in sorted(mcp.tools(), key=lambda tool: tool.name):
        lines.append(path := f"tool {tool.name}")
        for name, shape in tool.input_schema["properties"].items():
            lines.append(f"{path}: {name}, {shape['type']}{_REQUIRED * (name in tool.input_schema['required'])}")
            lines += [f"{path}: {name} takes {choice!r}" for choice in shape.get("items", shape).get("enum", ())]
    return lines


def _wire():
    lines = []
    for kind in WORKFLOWS:
        definition = _Definition.must_from_class(kind)
        lines.append(path := f"workflow {definition.name}")
        for sort, handlers in (("update", "updates"), ("signal", "signals"), ("query", "queries")):
            lines += [f"{path}: {sort} {name}" for name in getattr(definition, handlers)]
    values = [getattr(value, "job", value) for module in (wire, companion, verbs) for value in vars(module).values()]
    lines += {f"activity {value.name}" for value in values if isinstance(value, wire.Job)}
    lines += {f"error {value}" for value in values if isinstance(value, str) and re.fullmatch(r"Wall\w+", value)}
    kinds = TypeAdapter(messages.Message).json_schema()["discriminator"]["mapping"]
    return sorted(
        [
            *lines,
            *(f"message {kind}" for kind in kinds),
            *(f"inverse {name}" for name in (undo.FILE, undo.TREE)),
            f"search attribute {labels.STATE}",
            *(f"task queue {queue('QUEUE')}" for queue in (wire.undo_queue, wire.telemetry_queue)),
            *(f"workflow id {id('ID')}" for id in (wire.workflow_id, wire.break_workflow_id)),
            f"companion of the workflow 'a b' with the first run 'c': {companion.assignment_id('a b', 'c')}",
        ]
    )


def _telemetry():
    named = [value for name, value in vars(spans).items() if name.isupper() and isinstance(value, str)]
    lines = [f"span {name}" for name in (*named, *spans.STAGES.values())]
    described = ast.walk(ast.parse(inspect.getsource(spans)))
    calls = [node for node in described if isinstance(node, ast.Call) and ast.unparse(node.func) in ("_ours", "_with")]
    lines += [f"span attribute wallbreak.{keyword.arg}" for call in calls for keyword in call.keywords if keyword.arg]
    lines += [
        f"span attribute {name}" for name in re.findall(r'"((?:gen_ai|wallbreak)\.[\w.]+)"', inspect.getsource(spans))
    ]
    for row in meters.ROWS.values():
        for sort, name in (("counter", row.counter), ("histogram", row.histogram)):
            if name:
                lines += [f"{sort} wallbreak.{name}", *(f"{sort} wallbreak.{name}: wallbreak.{by}" for by in row.by)]
    return sorted(set(lines))


if __name__ == "__main__":
    FILE.write_text(render())
