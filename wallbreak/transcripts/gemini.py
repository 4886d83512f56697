"""Gemini CLI: saved sessions, as one document or as JSON Lines, and the output of `--output-format stream-json`."""

import re
from typing import Any

from wallbreak.transcripts.content import Json, dig, seconds, text_of
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

_SHELL = "run_shell_command"
_OUTPUT = re.compile(r"^Output: ", re.MULTILINE)
# The fields after a command's output. The process group differs on every call, which would hide a repeat.
_TRAILER = ("Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: ", "Error: (none)")
_BATCH_SECONDS = 0.1
"""Calls that were sent together are stamped together. Later ones can be added to the same message."""


class GeminiSession(Reader):
    format = "Gemini CLI"
    _message: object = None

    @staticmethod
    def recognises(record: Json) -> bool:
        is_session = "projectHash" in record or dig(record, "messages", 0, "type") is not None
        return record.get("type") == "gemini" or ("sessionId" in record and is_session)

    def feed(self, record: Json) -> None:
        # "$set", "$patch" and "$rewindTo" change what the model is shown later. The calls still ran.
        if "messages" in record:
            self.take_run(record.get("sessionId"), record["messages"], self._take)
        elif "type" in record:
            self._take(self.agent(), record)
        elif "sessionId" in record:
            self.continue_session(record["sessionId"])

    def _take(self, run: RunRecorder, message: Json) -> None:
        # A message is written again, whole, each time that it grows.
        is_new = message.get("id") is None or (run.id, message["id"]) != self._message
        if message["type"] == "user":
            run.hear(message.get("content"), message.get("timestamp"))
        elif message["type"] == "error":
            run.cut_short()
        elif message["type"] == "gemini":
            self._message = run.id, message.get("id")
            run.used(*self.meter.take(message))
            if is_new and not any(run.knows(key) for key, _ in _calls(message)):
                run.begin_turn()
                run.say(message.get("content"))
            _take_calls(run, message)


def _calls(message: Json) -> list[tuple[object, Json]]:
    calls = message.get("toolCalls") or []
    return [((message.get("id") or object(), call.get("id") or index), call) for index, call in enumerate(calls)]


def _take_calls(run: RunRecorder, message: Json) -> None:
    batch = None
    for key, call in _calls(message):
        stamp = seconds(call.get("timestamp"))
        if not run.knows(key):
            if stamp and batch and stamp - batch > _BATCH_SECONDS:
                run.begin_turn()
            run.call(key, call["name"], call.get("args"), stamp or message.get("timestamp"))
        batch = stamp
        if call.get("result") is not None or call.get("status") == "error":
            response = dig(call, "result", 0, "functionResponse", "response") or {}
            result = response.get("error") or response.get("output", response or call.get("result"))
            failed = "error" in response or call.get("status") in ("error", "cancelled")
            take_result(run, key, call["name"], result or "", failed=failed)


def take_result(run: RunRecorder, key: object, tool: str, result: Any, *, failed: bool) -> None:
    if tool != _SHELL:
        run.answer(key, result, is_error=failed)
        return
    # The shell tool reports success whenever the command could be started, and leaves out an exit code of 0.
    text, exit_code = text_of(result), None
    if start := _OUTPUT.search(text):
        text, fields = text[start.end() :].rstrip().removesuffix("</untrusted_context>").rstrip(), {}
        for field in _TRAILER:
            rest, _, last = text.rpartition("\n")
            if last.startswith(field):
                text, fields[field] = rest, last.removeprefix(field)
        failed = failed or fields.get("Signal: ", "0") not in ("0", "(none)")
        code = fields.get("Exit Code: ", "" if failed else "0")
        exit_code = int(code) if code.isdecimal() else None
    run.answer(key, "" if text == "(empty)" else text, is_error=failed or None, exit_code=exit_code)


class GeminiStream(Reader):
    format = "Gemini CLI"

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []

    @staticmethod
    def recognises(record: Json) -> bool:
        kind = record.get("type")
        return (kind == "init" and "session_id" in record) or (kind == "tool_use" and "tool_id" in record)

    def feed(self, record: Json) -> None:
        time = record.get("timestamp")
        if record.get("type") == "init":
            self.end_agents()
            self._pieces.clear()  # Any that are left are of a session that was cut off.
        run = self.agent(id=record.get("session_id"))
        run.used(*self.meter.take(record))
        if record.get("type") == "message" and record["role"] == "assistant":
            self._pieces.append(text_of(record["content"]))
            return
        if self._pieces:
            run.begin_turn_after_results()
            run.say("".join(self._pieces))
            self._pieces.clear()
        match record.get("type"):
            case "message":
                run.hear(record["content"], time)
            case "tool_use":
                run.begin_turn_after_results()
                run.call(record["tool_id"], record["tool_name"], record.get("parameters"), time)
            case "tool_result":
                result = dig(record, "error", "message") or record.get("output") or ""
                run.answer(record["tool_id"], result, is_error=record.get("status") == "error" or None)
            case "result" if record.get("status") == "error":
                run.cut_short()
