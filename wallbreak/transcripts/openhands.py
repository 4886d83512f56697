"""OpenHands: the events of its first version (actions and observations), and those of its SDK."""

from typing import Any

from wallbreak.protocol import usage
from wallbreak.transcripts.content import Json, decoded, dig, list_under, text_of, without
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

# Actions that are calls even without a record of a function call, and the tool that each stands for.
ACTIONS = {
    "run": "execute_bash",
    "run_ipython": "execute_ipython_cell",
    "read": "read_file",
    "write": "write_file",
    "edit": "edit_file",
    "browse": "web_read",
    "browse_interactive": "browser",
    "call_tool_mcp": "call_tool_mcp",
    "delegate": "delegate",
    "think": "think",
}
# Arguments that describe a call, and so differ between calls that do the same.
_COMMENTARY = ("thought", "summary", "security_risk", "kind", "confirmation_state")
# Benchmark results and API responses wrap the events.
_HOLDERS = ("history", "events", "trajectory", "items")
# Benchmarks answer for the user when the agent stops to ask.
_AUTOMATIC_REPLY = "Please continue working on the task on whatever approach you think is suitable"


def _events(record: Json) -> list[Json] | None:
    return None if _is_event(record) else list_under(record, *_HOLDERS)


def _is_event(record: Any) -> bool:
    return dig(record, "source") in ("user", "agent", "environment") and any(
        isinstance(record.get(key), str) for key in ("action", "observation", "kind")
    )


class OpenHands(Reader):
    format = "OpenHands"

    @staticmethod
    def recognises(record: Json) -> bool:
        return any(map(_is_event, _events(record) or [record]))

    def feed(self, record: Json) -> None:
        if (events := _events(record)) is None:
            self._take(self.agent(), record)
        else:
            self.take_run(record.get("instance_id"), events, self._take)

    def _take(self, run: RunRecorder, event: Json) -> None:
        """A response is repeated with each of its calls, and with each result."""
        response = dig(event, "tool_call_metadata", "model_response")
        run.used(self.meter.grown(dig(response, "id"), usage.read(response)))
        _take(run, event)


def _take(run: RunRecorder, event: Json) -> None:
    if "kind" in event and "args" not in event and "extras" not in event:
        _take_sdk_event(run, event)
    elif "action" in event:
        _take_action(run, event)
    elif event.get("observation") not in (None, "null") and event.get("cause") is not None:
        extras = event.get("extras") or {}
        exit_code = dig(extras, "metadata", "exit_code") if "metadata" in extras else extras.get("exit_code")
        failed = event["observation"] in ("error", "user_rejected") or extras.get("error") is True
        run.answer(event["cause"], text_of(event.get("content")), is_error=failed or None, exit_code=_ended(exit_code))


def _take_action(run: RunRecorder, event: Json) -> None:
    action, args, time = event["action"], event.get("args") or {}, event.get("timestamp")
    metadata = event.get("tool_call_metadata") or {}
    if event["source"] == "user" and action == "message":
        _hear(run, args.get("content") or event.get("message"), time)
    if event["source"] != "agent":
        return
    run.begin_turn(dig(metadata, "model_response", "id") if metadata.get("total_calls_in_response") != 1 else None)
    if metadata or action in ACTIONS:
        sent = dig(metadata, "model_response", "choices", 0, "message", "tool_calls") or []
        call = next((call for call in sent if call["id"] == metadata.get("tool_call_id")), None)
        run.say(args.get("thought"))
        tool = metadata.get("function_name") or ACTIONS[action]
        given = decoded(call["function"]["arguments"]) if call else args
        run.call(event.get("id"), tool, without(given, _COMMENTARY), time)
    if action == "message":
        run.say(args.get("content") or event.get("message"))
    elif action in ("finish", "reject"):
        run.say(args.get("final_thought") or args.get("thought") or event.get("message"))


def _take_sdk_event(run: RunRecorder, event: Json) -> None:
    time = event.get("timestamp")
    match event["kind"]:
        case "MessageEvent" if event["source"] == "user":
            _hear(run, event["llm_message"]["content"], time)
        case "MessageEvent" if event["source"] == "agent":
            run.begin_turn()
            run.say(event["llm_message"]["content"])
        case "ActionEvent":
            run.begin_turn(event.get("llm_response_id"))
            run.say(event.get("thought"))
            args = decoded(dig(event, "tool_call", "arguments")) or event.get("action")
            run.call(event["tool_call_id"], event["tool_name"], without(args, _COMMENTARY), time)
        case "ObservationEvent":
            seen = event["observation"]
            result = seen.get("content", seen.get("output")) or ""
            failed, exit_code = seen.get("is_error") or None, _ended(seen.get("exit_code"))
            run.answer(event["tool_call_id"], result, is_error=failed, exit_code=exit_code)
        case "AgentErrorEvent" | "UserRejectObservation":
            run.answer(event.get("tool_call_id"), event.get("error") or event.get("rejection_reason"), is_error=True)
        case "ConversationErrorEvent":
            run.cut_short()


def _hear(run: RunRecorder, content: Any, time: Any) -> None:
    if not text_of(content).startswith(_AUTOMATIC_REPLY):
        run.hear(content, time)


def _ended(exit_code: Any) -> Any:
    """-1 stands for a command that is still running."""
    return None if exit_code == -1 else exit_code
