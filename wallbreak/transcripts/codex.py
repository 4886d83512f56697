"""Codex: the rollout files that it saves, and the events that `codex exec --json` prints."""

from typing import Any

from wallbreak.transcripts import openai
from wallbreak.transcripts.content import Json, dig
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder


class CodexRollout(Reader):
    format = "Codex"

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") in ("session_meta", "response_item", "event_msg") and "payload" in record

    def feed(self, record: Json) -> None:
        if used := self.meter.take(record):
            self.agent().used(*used)
        match record.get("type"):
            case "session_meta":
                # A fork repeats its parent's header after its own, so only the first names the run.
                self.agent(id=dig(record, "payload", "id"))
            case "response_item":
                openai.take_item(self.agent(), record["payload"], record.get("timestamp"))
            case "event_msg":
                _take_event(self.agent(), record["payload"])


def _take_event(run: RunRecorder, event: Json) -> None:
    """Events repeat the response items for the screen. Only what the items lack is taken from them."""
    match event:
        case {"type": "exec_command_end", "call_id": key, "exit_code": exit_code}:
            run.answer(key, exit_code=exit_code)
        case {"type": "item_completed", "item": {"type": "CommandExecution", "id": key, "exit_code": exit_code}}:
            run.answer(key, exit_code=exit_code)
        case {"type": "patch_apply_end", "call_id": key, "success": success}:
            run.answer(key, is_error=not success)
        case {"type": "mcp_tool_call_end", "call_id": key, "result": result}:
            run.answer(key, is_error=bool(dig(result, "Err") or dig(result, "Ok", "isError")))
        case {"type": "turn_aborted" | "error"}:
            run.cut_short()


class CodexExec(Reader):
    format = "Codex"

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") in ("thread.started", "item.completed")

    def feed(self, record: Json) -> None:
        if used := self.meter.take(record):
            self.agent().used(*used)
        match record.get("type"):
            case "thread.started":
                self.continue_session(record["thread_id"])
            case "turn.failed":
                self.agent().cut_short()
            case "item.started" | "item.updated" | "item.completed" as stage:
                _take_exec_item(self.agent(), record["item"], stage)


def _take_exec_item(run: RunRecorder, item: Json, stage: str) -> None:
    key, done = item["id"], stage == "item.completed"
    if item["type"] == "agent_message" and done:
        run.begin_turn()
        run.say(item["text"])
    elif item["type"] == "todo_list" and not done:
        # Each change is a call of the plan tool. Completion only repeats the list when the turn ends.
        plan = [
            {"step": todo["text"], "status": "completed" if todo["completed"] else "pending"} for todo in item["items"]
        ]
        run.begin_turn_after_results()
        run.call(key, "update_plan", {"plan": plan})
        run.answer(key, "Plan updated")
    elif call := _exec_call(item):
        if stage == "item.started" or (done and not run.awaits(key)):
            run.begin_turn_after_results()
            run.call(key, *call)
        if done:
            result = dig(item, "error", "message") or dig(item, "result", "content") or item.get("aggregated_output")
            failed = item.get("status") in ("failed", "declined")
            run.answer(key, result or "", is_error=failed, exit_code=item.get("exit_code"))


def _exec_call(item: Json) -> tuple[str, Any] | None:
    match item["type"]:
        case "command_execution":
            return "shell", {"command": item["command"]}
        case "file_change":
            # The stream has no patch text. Without the id, two different edits of a file would look the same.
            return "apply_patch", {
                "path": dig(item, "changes", 0, "path"),
                "changes": item["changes"],
                "id": item["id"],
            }
        case "mcp_tool_call":
            return f"mcp__{item['server']}__{item['tool']}", item.get("arguments")
        case "collab_tool_call":
            return item["tool"], {"prompt": item.get("prompt"), "agents": item.get("receiver_thread_ids")}
        case "web_search":
            return "web_search", {"query": item.get("query") or item["id"]}
    return None
