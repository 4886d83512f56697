"""Cline's `api_conversation_history.json`, and that of its forks.

It looks like Anthropic's messages, but a call may be written as XML, and its result comes as text in the user's role.
"""

import re
from collections.abc import Iterator
from typing import Any

from wallbreak.transcripts import anthropic
from wallbreak.transcripts.content import Json, milliseconds, text_of, texts_of, without
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

_ENVIRONMENT = "<environment_details>"
# The tools differ between versions and forks. All have an underscore in their name, and only parameters inside.
_CALL = re.compile(r"^[ \t]*<([a-z]{1,20}(?:_[a-z]{1,20}){1,5})>(?=\s*<)", re.MULTILINE)
_PARAMETER = re.compile(r"\s*<(\w{1,40})>")
_NOT_ARGUMENTS = ("task_progress", "requires_approval")
_HEADER = re.compile(r"\[\w+(?: [\s\S]{0,20000}?)?\] Result:\n?")
_COMMAND = re.compile(
    r"Command (?:failed with exit code (-?\d{1,10})|executed successfully \(exit code (0)\)|executed)\.(?:\n|$)"
    r"(?:Output:\n)?|Command executed in terminal[^\n]*(?:\n[^\n]*)??Exit code: (-?\d{1,10})\n(?:Output:\n)?"
)
_FAILED = "The tool execution failed"
_WORDS = re.compile(r"<(task|feedback|answer|user_message)>")
_ASKING = ("[ask_followup_question", "[plan_mode_respon", "[attempt_completion")


class Cline(Reader):
    format = "Cline"

    @staticmethod
    def recognises(record: Json) -> bool:
        texts = texts_of(record.get("content")) if record.get("role") == "user" else []
        return any(text.startswith(_ENVIRONMENT) or _HEADER.match(text) for text in texts)

    def feed(self, record: Json) -> None:
        time = milliseconds(record.get("ts"))
        if record.get("role") == "assistant":
            _take_reply(self.agent(), record, time)
        elif record.get("role") == "user":
            _take_user(self.agent(), record, time)


def _take_reply(run: RunRecorder, message: Json, time: float | None) -> None:
    run.begin_turn()
    for block in anthropic.blocks(message):
        if block.get("type") == "tool_use":
            run.call(block.get("id"), block["name"], without(block.get("input"), _NOT_ARGUMENTS), time)
        elif block.get("type") == "text":
            text = block["text"]
            call = next((found for found in _CALL.finditer(text) if found[1] not in _NOT_ARGUMENTS), None)
            # Only a finishing tool ends a task. The client answers bare words with a reminder.
            run.say(text[: call.start()] if call else text, may_be_final=False)
            if call:  # The client runs no more than one.
                body = text[call.end() :].partition(f"</{call[1]}>")[0]
                run.call(run.steps, call[1], without(dict(_parameters(body)), _NOT_ARGUMENTS), time)


def _parameters(body: str) -> Iterator[tuple[str, str]]:
    position = 0
    while opening := _PARAMETER.match(body, position):
        closing = f"</{opening[1]}>"
        # A file's text may itself hold the closing tag.
        end = body.rfind(closing, opening.end()) if opening[1] == "content" else body.find(closing, opening.end())
        if end < 0:
            return
        yield opening[1], body[opening.end() : end].strip("\n")
        position = end + len(closing)


def _take_user(run: RunRecorder, message: Json, time: float | None) -> None:
    words: list[str] = []
    blocks = iter(anthropic.blocks(message))
    for block in blocks:
        is_result = "tool_use_id" in block
        text = text_of(block.get("content") if is_result else block)
        header = _HEADER.match(text)
        if not (header or is_result):
            words += _words(text)
            continue
        body = text[header.end() :] if header else text
        if not (body or is_result):  # Older versions give the header a block of its own.
            body = text_of(next(blocks, None))
        key = block["tool_use_id"] if is_result and run.awaits(block["tool_use_id"]) else run.next_awaited()
        _answer(run, key, body, failed=block.get("is_error"), time=time)
        if text.startswith(_ASKING) or body.startswith(("The user ", "<answer>", "<user_message>")):
            words += _words(body)
    if words:
        run.hear(words, time)


def _answer(run: RunRecorder, key: object, text: str, *, failed: Any, time: float | None) -> None:
    exit_code = None
    if status := _COMMAND.match(text):
        text, exit_code = text[status.end() :], int(status[status.lastindex]) if status.lastindex else None
    run.answer(key, text, is_error=text.startswith(_FAILED) or failed, exit_code=exit_code, time=time)


def _words(text: str) -> list[str]:
    """What a person wrote is always in a tag. All else in the user's role is the client's."""
    if text.startswith((_ENVIRONMENT, "Files attached")) or not (tag := _WORDS.search(text)):
        return []
    return [text[tag.end() :].partition(f"</{tag[1]}>")[0].strip()]
