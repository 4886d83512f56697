"""Finds what models have used in the records of coding clients, saved or printed. Each token is given once."""

from collections.abc import Iterator
from typing import Any

from wallbreak.protocol import usage
from wallbreak.protocol.spend import Usage
from wallbreak.transcripts.content import Json, dig

_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens")
_RECENT = 4096
_NONE = Usage()


def may_count(line: str) -> bool:
    """False for most lines that a `Meter` has no use for, which then need no parsing."""
    return any(mark in line for mark in ("oken", "turn_context", "session_meta", "thread.started", '"init"'))


class Meter:
    """Follows one transcript. Clients repeat a message's usage as it grows, and some give only running totals."""

    def __init__(self) -> None:
        self.session = ""
        """The id of the session that printed the latest records."""
        self.forked = False
        """The transcript starts with a copy of another's."""
        self._model = ""
        self._recent: dict[str, Usage] = {}
        self._by_model: dict[str, Usage] = {}

    def restart(self) -> None:
        """Another process prints what follows, and Claude Code's totals start again with it."""
        self._by_model.clear()

    def take(self, record: Json) -> list[Usage]:
        """What this record adds."""
        if isinstance(session := record.get("session_id") or record.get("thread_id"), str) and session != self.session:
            self.session = session
            self.restart()
        return [found for found in self._found(record) if found and found.tokens]

    def grown(self, key: object, now: Usage | None) -> Usage | None:
        """What is new in the usage of the message with this id."""
        if now is None or key is None:
            return now
        new = _combined(now, before := self._recent.pop(str(key), _NONE), -1)
        self._recent[str(key)] = _combined(new, before, 1)
        if len(self._recent) > _RECENT:
            del self._recent[next(iter(self._recent))]
        return new

    def _found(self, record: Json) -> Iterator[Usage | None]:
        match record:
            case {"type": "assistant", "usageMetadata": dict()}:  # Qwen Code
                yield usage.read(record)
            case {"type": "assistant", "message": {"usage": dict()} as message}:
                yield self._noted(self.grown(message.get("id"), usage.read(message)))
            case {"type": "result", "modelUsage": dict(totals)}:  # With sub-agents, and what the stream left out.
                for model, counts in totals.items():
                    name = model.partition("[")[0]
                    total = usage.read(_claude_totals(counts), name) or _NONE
                    yield self._noted(_combined(total, self._by_model.get(name, _NONE), -1))
            case {"type": "gemini", "tokens": dict(counts)}:
                yield self.grown(record.get("id"), usage.read(counts, _text(record.get("model"))))
            case {"stats": {"models": dict(totals)}}:  # The end of what Gemini CLI prints.
                yield from (_gemini_totals(counts, model) for model, counts in totals.items())
            case {"type": "result", "stats": dict(counts)}:
                yield _gemini_totals(counts, self._model)
            case {"type": "init", "model": str(model)} | {"type": "turn_context", "payload": {"model": str(model)}}:
                self._model = model
            case {"type": "session_meta", "payload": {"forked_from_id": str()}}:
                self.forked = True
            case {"type": "event_msg", "payload": {"type": "token_count", "info": dict(info)}}:
                # Codex repeats the event while the total stands still, and the total can start again.
                key = f"total {dig(info, 'total_token_usage', 'total_tokens')}"
                yield self.grown(key, usage.read(info.get("last_token_usage"), self._model))
            case {"type": "turn.completed", "usage": dict(counts)}:  # The thread's total. It names no model.
                yield self.grown(f"thread {self.session}", usage.read(counts))
            case {"type": "step_finish", "part": dict(part)}:
                yield self.grown(part.get("id"), opencode(part))

    def _noted(self, new: Usage | None) -> Usage | None:
        if new:
            self._by_model[new.model] = _combined(new, self._by_model.get(new.model, _NONE), 1)
        return new


def opencode(holder: Json) -> Usage | None:
    """Of a message or a step. opencode prices each itself, with a zero where it cannot."""
    if (
        found := usage.read(holder.get("tokens"), _text(holder.get("modelID")), _text(holder.get("providerID")))
    ) is None:
        return None
    reasoning = dig(holder, "tokens", "reasoning")
    apart = type(reasoning) is int and dig(holder, "tokens", "total") == found.tokens + reasoning
    return priced(found.but(output_tokens=found.output_tokens + reasoning) if apart else found, holder.get("cost"))


def priced(found: Usage | None, cost: Any) -> Usage | None:
    """With the cost that its transcript gives, if that is a price."""
    return found.but(cost=float(cost)) if found and type(cost) in (int, float) and 0 < cost < 1e6 else found


def _claude_totals(counts: Any) -> Json:
    return {
        **{name: dig(counts, name) for name in ("inputTokens", "outputTokens", "cacheReadInputTokens")},
        "cacheWriteInputTokens": dig(counts, "cacheCreationInputTokens"),
    }


def _gemini_totals(counts: Any, model: str) -> Usage | None:
    """Its `input` leaves out the cache here, and only its total has the thoughts."""
    counts = dig(counts, "tokens") or counts
    prompt, total = (
        dig(counts, "prompt") or dig(counts, "input_tokens"),
        dig(counts, "total") or dig(counts, "total_tokens"),
    )
    if type(prompt) is not int or type(total) is not int:
        return None
    return usage.read({"input": prompt, "output": total - prompt, "cached": dig(counts, "cached")}, model)


def _combined(first: Usage, second: Usage, sign: int) -> Usage:
    counts = {name: max(0, getattr(first, name) + sign * getattr(second, name)) for name in _COUNTS}
    return first.but(**counts, cost=None if sign < 0 and second.tokens else first.cost)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
