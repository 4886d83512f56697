"""A coding agent behind the real hook and gateway: by itself, and under `wallbreak run`."""

import asyncio
import json
import subprocess
import sys
import types
import uuid

from tests.coding.chat import Chat, advice, refusal
from tests.conformance.driver import MODEL, USAGE, Driver
from tests.support.agents import RED
from tests.support.waiting import until
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.protocol.wording.to_agent import join
from wallbreak.testing import Answer


class Hooks(Driver):
    own_process = True

    @property
    def env(self):
        terms = {"WALLBREAK_PROJECT": self.settings.project, "WALLBREAK_BUDGET": self.settings.budget.model_dump_json()}
        return self.stage.env | terms

    def think(self, chat, told):
        """As Claude Code does, it writes a reply's usage with each of its blocks, and the last has all the output."""
        move, message = self.move(told), {"id": uuid.uuid4().hex, "model": MODEL}
        with chat.transcript.open("a") as file:
            for usage in (USAGE | {"output_tokens": 1}, USAGE, USAGE):
                print(json.dumps({"type": "assistant", "message": message | {"usage": usage}}), file=file)
        return move

    def run(self, goal):
        chat = self.chat()
        self.id, told = chat.id, advice(chat.prompt(goal))
        while True:
            reply = chat.stop(self.work(chat, told))
            if not (told := refusal(reply)):
                return reply.get("systemMessage", "")

    def chat(self, **env):
        """With the gateway up, since a hook does not wait for one that is starting."""
        env = self.env | env
        chat = Chat(types.SimpleNamespace(env=env), self.folder, env)
        chat.transcript = self.settings.home.parent / f"{chat.session}.jsonl"
        chat.start()
        until(Gateway(self.settings.home).answers)
        return chat

    def work(self, chat, told):
        """Makes the model's calls, and returns its answer."""
        while not isinstance(move := self.think(chat, told), Answer):
            if move.tool == "stuck":
                chat.before(chat.call(tool_name="mcp__wallbreak__stuck", tool_input=move.args))
                told = asyncio.run(self.over_mcp(move))
                continue
            call = chat.call(tool_name="Bash" if move.tool == "bash" else move.tool, tool_input=move.args)
            if not (told := refusal(before := chat.before(call))):
                result = self.project.run(move)
                told = join(result, advice(before), advice(chat.after(call, result, int(result == RED))))
        return move.text

    async def over_mcp(self, move):
        from mcp import Client  # Some of Temporal's integrations are tested beside an older release of it.

        from wallbreak.coding import mcp

        async with Client(mcp.server(self.settings.home, Chat.client)) as server:
            return (await server.call_tool(move.tool, move.args)).content[0].text


_RELAY = """
import json, os, sys, time
from pathlib import Path
box = Path(sys.argv[1])
(box / "draft").write_text(json.dumps([sys.stdin.read(), os.environ["WALLBREAK_ASSIGNMENT"]]))
(box / "draft").rename(box / "prompt")
while not (box / "answer").exists():
    time.sleep(0.05)
print((box / "answer").read_text())
(box / "answer").unlink()
"""
"""The launcher's agent. It hands its prompt to the test, which makes its calls and gives its answer."""


class Run(Hooks):
    def run(self, goal):
        box, self.folder = self.folder, self.folder / "project"
        self.folder.mkdir()
        command = ["wallbreak", "run", goal, "--id", self.id, "--", sys.executable, "-c", _RELAY, str(box)]
        env, log = self.env, box / "log"
        with log.open("w") as out, subprocess.Popen(command, cwd=self.folder, env=env, stdout=out, stderr=out) as run:
            try:
                while until(lambda: (box / "prompt").exists() or run.poll() is not None, 200) and run.poll() is None:
                    prompt, assignment = json.loads((box / "prompt").read_text())
                    (box / "prompt").unlink()
                    answer = self.work(chat := self.chat(WALLBREAK_ASSIGNMENT=assignment), prompt)
                    chat.stop(answer)
                    (box / "draft").write_text(answer)
                    (box / "draft").rename(box / "answer")
            finally:
                run.kill()
        assert run.returncode == 0, log.read_text()
        return "".join(log.read_text().partition("Wallbreak did not stop")[1:])


DRIVERS = [Hooks, Run]
