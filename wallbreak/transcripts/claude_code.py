"""Claude Code: saved sessions, sub-agents' files, and `--output-format stream-json`, which Qwen Code copies."""

import re

from wallbreak.transcripts import anthropic
from wallbreak.transcripts.content import Json, dig, texts_of
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import RunRecorder

_KINDS = ("user", "assistant", "system", "queue-operation")
# Records that can make up a whole file, and that name no session.
_BOOKKEEPING = {"summary": "leafUuid", "file-history-snapshot": "messageId"}
_NOT_A_PERSON = ("isMeta", "isCompactSummary", "isSynthetic", "isVisibleInTranscriptOnly")
_COMMAND = re.compile(r"<command-(?:name|args)>([^<]*)")


class ClaudeCodeSession(Reader):
    format = "Claude Code"
    _streamed_session: object = None

    @staticmethod
    def recognises(record: Json) -> bool:
        if record.get("type") in _KINDS:
            return "sessionId" in record or "session_id" in record or dig(record, "message", "content") is not None
        return _BOOKKEEPING.get(str(record.get("type"))) in record

    def feed(self, record: Json) -> None:
        time = record.get("timestamp")
        if used := self.meter.take(record):
            self._agent_of(record).used(*used)
        match record:
            case {"type": "system", "subtype": "init", "session_id": session} if session != self._streamed_session:
                self.end_agents()
                self._streamed_session = session
                self.format = "Qwen Code" if "qwen_code_version" in record else ClaudeCodeSession.format
            case {"type": "assistant"} if record.get("isApiErrorMessage") or record.get("error"):
                self._agent_of(record).cut_short()
            case {"type": "assistant"} if dig(record, "message", "model") != "<synthetic>":
                anthropic.take_reply(self._agent_of(record), record["message"], time)
            case {"type": "user"}:
                self._take_user(self._agent_of(record), record)
            case {"type": "attachment", "attachment": {"type": "queued_command"} as queued}:
                # What a person typed while the agent was working.
                if queued.get("commandMode", "prompt") == "prompt" and _is_human(queued):
                    self._agent_of(record).hear(queued.get("prompt"), time)
            case {"type": "result"} if record.get("is_error") or record.get("subtype", "success") != "success":
                self._agent_of(record).cut_short()

    def _agent_of(self, record: Json) -> RunRecorder:
        session = record.get("sessionId") or record.get("session_id") or self.place
        sidechain = record.get("isSidechain") and (record.get("agentId") or "sidechain")
        if sub_agent := record.get("parent_tool_use_id") or sidechain:
            return self.agent(str(sub_agent), f"{session}/{sub_agent}")
        return self.agent(id=session)

    def _take_user(self, run: RunRecorder, record: Json) -> None:
        message, time = record["message"], record.get("timestamp")
        if record.get("isSidechain") and not record.get("agentId") and record.get("parentUuid", "") is None:
            # Old versions name no sub-agent. Each starts a chain of its own.
            self.end_agent("sidechain")
            run = self.agent("sidechain", f"{record.get('sessionId')}/{record.get('uuid')}")
        anthropic.take_results(run, message, time)
        if any(record.get(flag) for flag in _NOT_A_PERSON):
            return
        if not _is_human(record):
            run.hear(None, time)  # Such as the news that a background task has ended.
            return
        texts = texts_of(message["content"])
        if any(text.startswith("[Request interrupted by user") for text in texts):
            run.cut_short()
        # A slash command that prompts the model opens this way. One that the client handles itself does not.
        if texts and texts[0].startswith("<command-message>"):
            texts = [" ".join(_COMMAND.findall(texts[0]))]
        run.hear(texts, time)


def _is_human(record: Json) -> bool:
    return dig(record, "origin", "kind") in (None, "human")
