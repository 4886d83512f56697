"""A coding agent's conversation, through the real `wallbreak-hook` and the gateway that it starts."""

import asyncio
import json
import subprocess
from contextlib import suppress

from tests.chaos.ledger import Account
from tests.chaos.stage import QUESTION
from tests.support.agents import GREEN, RED, TABLE, TEST

_CLIENT = "claude-code"
_TOOL_SECONDS = 30
_SUITE = TEST[1]["command"]


class Chat:
    """A hook that gets no answer prints the same as one that meets no objection, so it acknowledges nothing.

    A tool's answer does, and covers the events that went to the same gateway before it.
    """

    def __init__(self, stage, session):
        self.id = f"{_CLIENT}-{session}"
        self.account = Account(stage.ledger, self.id, "hook")
        self._gateway = stage.cluster.gateway
        self._session, self._folder = session, str(stage.cluster.project(session))
        self._serving = None

    async def event(self, name, **fields):
        event = {"session_id": self._session, "cwd": self._folder, "hook_event_name": name, **fields}
        hook = await asyncio.to_thread(
            subprocess.run,
            ["wallbreak-hook", _CLIENT],
            input=json.dumps(event).encode(),
            cwd=self._folder,
            capture_output=True,
            check=True,
        )
        said = json.loads(hook.stdout).get("hookSpecificOutput", {})
        if text := said.get("additionalContext") or said.get("permissionDecisionReason"):
            self.account.write("heard", text=text)
        return said

    async def run(self, command, output, code=0):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": self.account.name()}
        if (await self.event("PreToolUse", **call)).get("permissionDecision") == "deny":
            return
        await self._watch_the_gateway()
        self.account.sending("step", call["tool_use_id"], is_id=True)
        if code:
            await self.event("PostToolUseFailure", **call, error=f"Exit code {code}\n{output}")
        else:
            await self.event("PostToolUse", **call, tool_response={"stdout": output, "stderr": ""})

    async def tool(self, verb, **args):
        """What the MCP server would pass on. None if the gateway gave no answer."""
        use = {"verb": verb, "args": args, "folder": self._folder, "session": self._session}
        if answer := await self._ask("tool", json.dumps(use).encode()):
            self.account.write("heard", text=answer["text"])
        else:
            await self.event("SessionStart", source="resume")  # A hook brings the gateway back.
        return answer

    async def note(self):
        await self._watch_the_gateway()
        answer = await self.tool("note", text=self.account.sending("note"))
        await self._watch_the_gateway()
        if answer and answer["text"] == "Noted.":
            self.account.acknowledged()

    async def _watch_the_gateway(self):
        pid = (await self._ask("ping", b"") or {}).get("pid")
        if pid is None or pid != self._serving:
            self.account.forget()
        self._serving = pid

    async def _ask(self, what, body):
        with suppress(OSError):
            return json.loads(await asyncio.to_thread(self._gateway.ask, what, _CLIENT, body, _TOOL_SECONDS))
        return None


async def conversation(stage, random, session):
    """Events are lost while there is no gateway, so each move follows from where the assignment stands."""
    chat, asks, met = Chat(stage, session), random.random() < 0.5, set()
    stage.begin(chat.id)
    await chat.event("SessionStart", source="startup")
    await chat.event("UserPromptSubmit", prompt="Fix the rounding.")
    while not await chat.tool("status"):
        await chat.event("UserPromptSubmit", prompt="Fix the rounding.")
    for _ in range(2):
        await chat.run(f"cat {chat.account.name()}.py", f"the text of {chat.account.name()}")
        await chat.note()
    while (state := await stage.state(chat.id)).status != "done":
        wall = state.gate().wall
        if wall and wall.id not in met:
            met.add(wall.id)
            chat.account.write("wall", id=wall.id)
        if not met:
            await chat.run(_SUITE, RED, 1)
        elif wall and wall.stage == "table":
            await chat.tool("stuck", **{"need_person": True, "question": QUESTION} if asks else TABLE)
        elif wall and wall.stage == "retry":
            # A gateway that dies takes with it the mail that it was handing over. The wall still has the guidance.
            if "The gate is open" in (await chat.tool("status") or {"text": ""})["text"]:
                await chat.run(f"cp {chat.account.name()}.py billing.py", "")
                await chat.run(_SUITE, GREEN)
                await chat.note()
        elif not wall:
            await chat.event("Stop", last_assistant_message="The rounding is fixed.")
        await asyncio.sleep(random.uniform(0, 0.6))
    await chat.event("SessionEnd")
    stage.end(chat.id, "done")
