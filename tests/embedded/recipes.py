"""Loads a program of `programs/`, as it is or with its recipe from docs/embedded.md applied."""

import functools
import importlib
import importlib.util
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from temporalio.client import Client, Plugin
from temporalio.worker import Replayer, Worker

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "embedded.md"
NEEDS = {
    "hand_written": "temporalio",
    "openai_agents": "temporalio.openai_agents",
    "langgraph": "temporalio.langgraph",
    "google_adk": "temporalio.google_adk",
    "strands": "temporalio.strands_agents",
    "pydantic_ai": "pydantic_ai",
}
_IMPORTS = "with workflow.unsafe.imports_passed_through():\n"


def hunks(name):
    """Each is a list of lines that start with a space, a minus or a plus."""
    mark = f"<!-- applied to tests/embedded/programs/{name}.py -->"
    (diff,) = re.findall(rf"{mark}\n```diff\n(.*?)```", PAGE.read_text(), re.S)
    return [hunk.splitlines() for hunk in diff.split("\n\n")]


def patched(text, name):
    for hunk in hunks(name):
        old, new = ("".join(f"{line[1:]}\n" for line in hunk if line[0] != sign) for sign in "+-")
        if not old:
            text = text.replace(_IMPORTS, _IMPORTS + textwrap.indent(new, "    "))
            continue
        (indent,) = re.findall(rf"^( *){re.escape(old.splitlines()[0])}$", text, re.M)
        assert textwrap.indent(old, indent) in text
        text = text.replace(textwrap.indent(old, indent), textwrap.indent(new, indent))
    return text


@functools.cache
def _folder():
    folder = tempfile.TemporaryDirectory(prefix="programs-")
    sys.path.append(folder.name)
    return folder


def require(name):
    if importlib.util.find_spec(NEEDS[name]) is None:
        pytest.skip(f"{NEEDS[name]} is not installed. `.ci/agents` runs this in an environment that has it.")


@functools.cache
def load(name, *, supervised=True):
    """As a module that the workflow's sandbox can import."""
    require(name)
    text, module = (HERE / "programs" / f"{name}.py").read_text(), f"{'supervised' if supervised else 'plain'}_{name}"
    Path(_folder().name, f"{module}.py").write_text(patched(text, name) if supervised else text)
    importlib.invalidate_caches()
    return importlib.import_module(module)


class Program:
    def __init__(self, name, client, *, supervised=True):
        module = load(name, supervised=supervised)
        self.flow, (self._plugins, self._activities) = module.Flow, module.setup()
        self.client = Client(**client.config() | {"plugins": [it for it in self._plugins if isinstance(it, Plugin)]})

    def worker(self, queue, *plugins, **options):
        """`debug_mode`, since a busy machine is no deadlock."""
        theirs = [it for it in self._plugins if not isinstance(it, Plugin)]
        ours = {"workflows": [self.flow], "activities": self._activities, "plugins": [*theirs, *plugins]}
        return Worker(self.client, task_queue=queue, debug_mode=True, **ours, **options)

    async def replay(self, handle, *plugins):
        replayer = Replayer(workflows=[self.flow], plugins=[*self._plugins, *plugins], debug_mode=True)
        await replayer.replay_workflow(await handle.fetch_history())
