"""Conversations in OpenAI's or Anthropic's form: a request's body, an array, or a message on each line."""

from wallbreak.transcripts import anthropic, openai
from wallbreak.transcripts.content import Json, dig, list_under
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

# Chat Completions and Messages, Responses, and tau-bench.
_HOLDERS = ("messages", "input", "traj")


def conversation(record: Json) -> list[Json] | None:
    """The messages in a record that holds a whole conversation."""
    if "role" in record or openai.is_item(record):
        return None
    return list_under(record, *_HOLDERS)


class ChatMessages(Reader):
    """Reads OpenAI's and Anthropic's messages. A conversation shows which it has only when it first uses a tool."""

    format = "OpenAI or Anthropic messages"

    @staticmethod
    def recognises(record: Json) -> bool:
        return any(
            dig(message, "role") in ("user", "assistant")
            and any(key in message for key in ("content", "tool_calls", "function_call"))
            for message in conversation(record) or [record]
        )

    def feed(self, record: Json) -> None:
        if (messages := conversation(record)) is None:
            _take(self.agent(), record)
        else:
            self.take_run(record.get("id"), messages, _take)


def _take(run: RunRecorder, message: Json) -> None:
    time = message.get("timestamp")
    if anthropic.uses_tools(message):
        run.format = "Anthropic messages"
        if message["role"] == "assistant":
            anthropic.take_reply(run, message, time)
        else:
            anthropic.take_results(run, message, time)
            run.hear(message["content"], time)
    elif openai.is_item(message):
        run.format = "OpenAI messages"
        openai.take_item(run, message, time)
    elif "role" in message:
        if message.get("tool_calls") or message.get("function_call"):
            run.format = "OpenAI messages"
        openai.take_message(run, message, time)
