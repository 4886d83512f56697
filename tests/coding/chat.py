"""Plays a client's side of the hooks, through the real `wallbreak-hook`."""

import json
import subprocess
import uuid

from wallbreak.coding.dialects.clients import CLIENTS
from wallbreak.coding.dialects.codex import approval
from wallbreak.coding.setup.entries import hooks_in

RED = "FAILED tests/test_billing.py::test_rounding - assert 10.0 == 10.01\n1 failed, 11 passed in 0.4s"
GREEN = "12 passed in 0.4s"
TEST = "python -m pytest -q"


def hook(machine, client, event, env=None):
    body = event if isinstance(event, bytes) else json.dumps(event).encode()
    done = subprocess.run(["wallbreak-hook", client], input=body, env=machine.env | (env or {}), capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def as_cursor_runs(command, event, env):
    """The command line that the hook runner in `@cursor/sdk` 1.5.3 builds."""
    line = f"{command} <<'CURSOR_HOOK_EOF'\n{json.dumps(event)}\nCURSOR_HOOK_EOF"
    done = subprocess.run(["bash", "-c", line], env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return json.loads(done.stdout)


def trust_codex_hooks(folder):
    """Does what a person does with /hooks. The real Codex then runs them, which shows that the hashes are its own."""
    with (folder / "config.toml").open("a") as config:
        for hooked in hooks_in(json.loads((folder / "hooks.json").read_text())):
            key, hash_ = approval(folder / "hooks.json", hooked)
            config.write(f'\n[hooks.state."{key}"]\ntrusted_hash = "{hash_}"\n')


def refusal(reply):
    """In any dialect."""
    inner = reply.get("hookSpecificOutput", reply)
    names = ("permissionDecisionReason", "user_message", "followup_message", "reason")
    return next((inner[name] for name in names if name in inner), "")


def advice(reply):
    return reply.get("hookSpecificOutput", {}).get("additionalContext") or reply.get("additional_context", "")


class Chat:
    """A conversation in Claude Code."""

    client = "claude-code"
    transcript = None

    def __init__(self, machine, folder, env=None):
        self.machine, self.folder = machine, folder
        self.session = uuid.uuid4().hex[:12]
        self.id = f"{self.client}-{self.session}"
        self.env = {"WALLBREAK_TIMEOUT": "25"} | (env or {})

    def event(self, name, **fields):
        fields = {"transcript_path": str(self.transcript)} | fields if self.transcript else fields
        return {"session_id": self.session, "cwd": str(self.folder), "hook_event_name": name, **fields}

    def send(self, name, **fields):
        return hook(self.machine, self.client, self.event(name, **fields), self.env)

    def start(self, source="startup"):
        return self.send("SessionStart", source=source)

    def prompt(self, text="Fix the rounding."):
        return self.send("UserPromptSubmit", prompt=text)

    def stop(self, text="The rounding is fixed.", **fields):
        return self.send("Stop", last_assistant_message=text, **fields)

    def call(self, command=TEST, **fields):
        return {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": uuid.uuid4().hex} | fields

    def before(self, call):
        return self.send("PreToolUse", **call)

    def after(self, call, output, code):
        if code:
            return self.send("PostToolUseFailure", **call, error=f"Exit code {code}\n{output}")
        return self.send("PostToolUse", **call, tool_response={"stdout": output, "stderr": ""})

    def run(self, command=TEST, output=RED, code=1, **fields):
        """A call that must be let through."""
        call = self.call(command, **fields)
        assert not refusal(self.before(call))
        return self.after(call, output, code)

    def hit_wall(self, **fields):
        told = [advice(self.run(**fields)) for _ in range(3)]
        assert ["Wallbreak wall" in text for text in told] == [False, False, True], told

    def refused(self, command=TEST, **fields):
        return refusal(self.before(self.call(command, **fields)))


class CodexChat(Chat):
    """With no transcript, so that no exit code is known."""

    client = "codex"

    def after(self, call, output, code):
        return self.send("PostToolUse", **call, tool_response=output)


class GeminiChat(Chat):
    client = "gemini"

    def event(self, name, **fields):
        return super().event(name, **{"timestamp": uuid.uuid4().hex} | fields)

    def prompt(self, text="Fix the rounding."):
        return self.send("BeforeAgent", prompt=text)

    def stop(self, text="The rounding is fixed.", **fields):
        return self.send("AfterAgent", prompt_response=text, **fields)

    def call(self, command=TEST, **fields):
        return {"tool_name": "run_shell_command", "tool_input": {"command": command}} | fields

    def before(self, call):
        return self.send("BeforeTool", **call)

    def after(self, call, output, code):
        said = f"Output: {output}\n{f'Exit Code: {code}{chr(10)}' if code else ''}Process Group PGID: {id(call)}"
        return self.send("AfterTool", **call, tool_response={"llmContent": said})


class CursorChat(Chat):
    client = "cursor"

    def event(self, name, **fields):
        return {
            "conversation_id": self.session,
            "workspace_roots": [str(self.folder)],
            "hook_event_name": name,
            **fields,
        }

    def send(self, name, installed_for="cursor", **fields):
        command = CLIENTS[installed_for].command(f"wallbreak-hook {installed_for}")
        return as_cursor_runs(command, self.event(name, **fields), self.machine.env | self.env)

    def prompt(self, text="Fix the rounding."):
        return self.send("beforeSubmitPrompt", prompt=text)

    def stop(self, text="The rounding is fixed.", **fields):
        self.send("afterAgentResponse", text=text)
        return self.send("stop", **{"status": "completed"} | fields)

    def call(self, command=TEST, **fields):
        return super().call(command, **{"tool_name": "Shell"} | fields)

    def before(self, call):
        return self.send("preToolUse", **call)

    def after(self, call, output, code):
        return self.send("postToolUse", **call, tool_output=json.dumps({"exitCode": code, "stdout": output}))


class VsCodeChat(CodexChat):
    client = "vscode"

    def stop(self, text="", **fields):
        return self.send("Stop", **fields)

    def call(self, command=TEST, **fields):
        return super().call(command, **{"tool_name": "run_in_terminal"} | fields)

    def after(self, call, output, code):
        return super().after(call, output + (f"\n\nCommand exited with code {code}" if code else ""), code)
