"""opencode: the output of `opencode export` and of `opencode run --format json`, and its server's lists of messages."""

from wallbreak.transcripts import metering
from wallbreak.transcripts.content import Json, dig, milliseconds
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder


class Opencode(Reader):
    format = "opencode"

    @staticmethod
    def recognises(record: Json) -> bool:
        return any(dig(record, *place, "sessionID") for place in (("messages", 0, "info"), ("info",), ("part",)))

    def feed(self, record: Json) -> None:
        if "messages" in record:
            self.take_run(dig(record, "info", "id"), record["messages"], _take_message)
        elif session := record.get("sessionID") or dig(record, "info", "sessionID"):
            run = self.agent(str(session), session)
            if "parts" in record:
                _take_message(run, record)
            elif "part" in record:
                run.used(*self.meter.take(record))
                _take_part(run, record["part"])
            elif record.get("type") == "error":
                run.cut_short()


def _take_message(run: RunRecorder, message: Json) -> None:
    info, parts = message["info"], message["parts"]
    run.used(metering.opencode(info))
    if info["role"] == "user":
        typed = [
            part for part in parts if part["type"] == "text" and not (part.get("synthetic") or part.get("ignored"))
        ]
        run.hear(typed, milliseconds(dig(info, "time", "created")))
    elif not info.get("summary"):  # That is a compaction.
        run.begin_turn()
        for part in parts:
            _take_part(run, part)
        if info.get("error"):
            run.cut_short()


def _take_part(run: RunRecorder, part: Json) -> None:
    match part["type"]:
        case "step-start":
            run.begin_turn()
        case "text":
            run.say(part)
        case "step-finish" if part.get("reason") == "length":
            run.cut_short()
        case "tool":
            state, key = part["state"], part.get("callID")
            run.call(key, part["tool"], state.get("input"), milliseconds(dig(state, "time", "start")))
            if state["status"] == "completed":
                run.answer(key, state.get("output") or "", exit_code=dig(state, "metadata", "exit"))
            elif state["status"] == "error":
                run.answer(key, state.get("error") or "", is_error=True)
