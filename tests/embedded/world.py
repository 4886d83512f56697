"""The model and the tools behind every program in `programs/`. Each workflow has a `Talk` of its own."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio import activity

TALKS = {}
MODEL, USAGE = "gpt-4o", {"input_tokens": 1000, "output_tokens": 100}
LONG = {"start_to_close_timeout": timedelta(minutes=5)}
SCHEMAS = [{"name": name, "input_schema": {"type": "object"}} for name in ("bash", "edit_file", "deploy")]


@dataclass
class Talk:
    """`move` takes all that is new since the model's last turn, and how many turns it has had."""

    move: Any
    project: Any
    inputs: list = field(default_factory=list)
    offered: set = field(default_factory=set)


def talk():
    return TALKS[activity.info().workflow_id]


async def think(messages, tools):
    """Takes pairs of "model" or "other" and a text. Returns a final text, or calls as triples of id, tool and args."""
    it = talk()
    it.inputs.append(messages)
    it.offered |= set(tools)
    turns = [at for at, (who, _) in enumerate(messages) if who == "model"]
    told = "\n".join(text for _, text in messages[turns[-1] + 1 :]) if turns else ""
    move = await asyncio.to_thread(it.move, told, len(turns))
    if hasattr(move, "text"):
        return move.text
    uses = move if isinstance(move, list) else [move]
    return [(f"call-{len(turns)}-{number}", use.tool, use.args) for number, use in enumerate(uses)]


@activity.defn
async def bash(command: str) -> str:
    """Runs a command."""
    return talk().project.bash(command)


@activity.defn
async def edit_file(path: str, old_string: str, new_string: str) -> str:
    """Replaces text in a file."""
    return talk().project.edit_file(path, old_string, new_string)


@activity.defn
async def deploy(target: str) -> str:
    """Deploys."""
    return talk().project.deploy(target)


TOOLS = [bash, edit_file, deploy]
