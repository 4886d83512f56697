"""mini-swe-agent's trajectories: chat messages in which the user's role carries the commands' output."""

import re

from wallbreak.protocol import usage
from wallbreak.transcripts import metering, openai
from wallbreak.transcripts.content import Json, decoded, dig, list_under, text_of, texts_of
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

# How a command is set off in a reply, by version and configuration.
FENCES = (
    ("```mswea_bash_command", "\n```"),
    ("<mswea_bash_command>", "</mswea_bash_command>"),
    ("```bash", "\n```"),
    ("<bash_code>", "</bash_code>"),
)
_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,10})</returncode>\s*")
_FROM_A_PERSON = ("UserInterruption", "UserNewTask", "UserRejection")
_PERSON_OPENINGS = (
    "Interrupted by user",
    "The user added a new task",
    "Command not executed. The user",
    "Commands not",
)


class MiniSweAgent(Reader):
    format = "mini-swe-agent"

    @staticmethod
    def recognises(record: Json) -> bool:
        is_named = str(record.get("trajectory_format")).startswith("mini-swe-agent")
        return is_named or any(map(_is_output, list_under(record, "messages") or [record]))

    def feed(self, record: Json) -> None:
        if "role" in record:
            _take(self.agent(), record)
        else:
            self.take_run(record.get("instance_id"), record["messages"], _take)


def _is_output(message: object) -> bool:
    texts = texts_of(dig(message, "content"))
    return dig(message, "role") == "user" and any(text.startswith("<returncode>") for text in texts)


def _take(run: RunRecorder, message: Json) -> None:
    role, extra = message.get("role"), message.get("extra") or {}
    text = "\n".join(texts_of(message.get("content")))
    time = extra.get("timestamp") or message.get("timestamp") or dig(extra, "response", "created")
    if role == "assistant" or message.get("object") == "response":
        run.used(metering.priced(usage.read(extra.get("response") or message), extra.get("cost")))
        _take_reply(run, message, text, time)
    elif role == "system":
        return
    elif run.is_empty or extra.get("interrupt_type") in _FROM_A_PERSON or text.startswith(_PERSON_OPENINGS):
        run.hear(text, time)
    elif awaited := run.awaited():
        output, exit_code = _output(text or text_of(message.get("output")))
        key = message.get("tool_call_id") or message.get("call_id") or awaited[0]
        run.answer(key, output, exit_code=extra.get("returncode", exit_code))


def _take_reply(run: RunRecorder, message: Json, text: str, time: object) -> None:
    run.begin_turn()
    actions = dig(message, "extra", "actions")
    thought, commands = _split(text)
    # A run ends by a command, so words alone are a format error and not a stop.
    run.cut_short()
    run.say(thought, may_be_final=False)
    if message.get("tool_calls"):
        openai.take_calls(run, message, time)
    elif actions is not None:
        for action in actions:
            run.call(action.get("tool_call_id") or run.steps, "bash", {"command": action["command"]}, time)
    elif len(commands) == 1:
        # The agent runs nothing from a reply that has several.
        run.call(run.steps, "bash", {"command": commands[0]}, time)


def _split(reply: str) -> tuple[str, list[str]]:
    for opening, closing in FENCES:
        thought, *blocks = reply.split(opening)
        if commands := [block.partition(closing)[0].strip() for block in blocks if closing in block]:
            return thought, commands
    return reply, []


def _output(text: str) -> tuple[str, object]:
    if match := _RETURN_CODE.match(text):
        return text[match.end() :].rstrip().removeprefix("<output>\n").removesuffix("</output>"), int(match[1])
    match decoded(text):
        case {"returncode": exit_code, "output": str(output)}:
            return output, exit_code
    return text, None
