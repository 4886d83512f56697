"""Qwen Code's saved sessions. Their records look like Claude Code's, but the messages in them are Gemini's."""

from wallbreak.transcripts import gemini
from wallbreak.transcripts.content import Json, dig
from wallbreak.transcripts.reader import Reader


class QwenCode(Reader):
    format = "Qwen Code"

    @staticmethod
    def recognises(record: Json) -> bool:
        return "sessionId" in record and isinstance(dig(record, "message", "parts"), list)

    def feed(self, record: Json) -> None:
        if record.get("type") not in ("user", "assistant", "tool_result"):
            return
        session, sub_agent = record.get("sessionId"), record.get("agentId")
        run = self.agent(str(sub_agent), f"{session}/{sub_agent}") if sub_agent else self.agent(id=session)
        parts, time = dig(record, "message", "parts") or [], record.get("timestamp")
        if record["type"] == "user":
            run.hear(None if record.get("subtype") in ("cron", "notification") else parts, time)
        elif record["type"] == "assistant":
            run.used(*self.meter.take(record))
            run.begin_turn_after_results()
            run.say(parts)
        for part in parts:
            if call := part.get("functionCall"):
                run.call(call.get("id") or run.steps, call["name"], call.get("args"), time)
            elif reply := part.get("functionResponse"):
                key = reply["id"] if run.awaits(reply.get("id")) else run.next_awaited(reply.get("name"))
                response = reply.get("response") or {}
                result = response.get("error") or response.get("output", response)
                failed = "error" in response or dig(record, "toolCallResult", "status") == "error"
                gemini.take_result(run, key, reply.get("name"), result, failed=failed)
