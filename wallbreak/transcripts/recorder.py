"""Builds one agent's run from what its transcript tells, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wallbreak.protocol.runs import Run, Stop
from wallbreak.protocol.spend import Usage
from wallbreak.protocol.steps import Step
from wallbreak.transcripts.content import dig, seconds, text_of, texts_of, words_of

# A part is handed over at either size.
PART_STEPS = 1024
PART_CHARACTERS = 1_000_000
PATIENCE = 256
"""A call's result is awaited for at least this many later calls."""

# Tools whose call ends the run, and the argument that holds the final message.
FINISHING = {"finish": "message", "final_answer": "answer", "attempt_completion": "result", "complete_task": "result"}


@dataclass(slots=True)
class _RecordedCall:
    key: object
    step: Step
    answered: bool = False


class RunRecorder:
    """Is told by a reader who said and did what. It pairs results with calls, and emits the run or its parts."""

    def __init__(self, id: str, format: str, emit: Callable[[Run], None]) -> None:
        self.id = id
        self.format = format
        self._emit = emit
        self._task = ""
        self._entries: list[_RecordedCall] = []
        self._stops: list[Stop] = []
        self._usage: list[tuple[int, Usage]] = []
        self._first = 0
        self._characters = 0
        self._origin: float | None = None
        self._clock = 0.0
        self._turn = 0
        self._turn_key: object = None
        self._turn_answered = False
        self._heard = ""
        self._said = ""
        self._said_in = -1
        self._final: str | None = None
        self._woken = False

    @property
    def steps(self) -> int:
        return self._first + len(self._entries)

    @property
    def is_empty(self) -> bool:
        return not (self.steps or self._task or self._final or self._stops)

    def hear(self, content: Any, time: Any = None) -> None:
        """A message in the user's role. It wakes an agent that had stopped. A person's first is the task."""
        self._elapsed(time)
        self._woken = self._final is not None
        if not (words := words_of(content)):
            return
        self._go_on()
        if self._task or self.steps:
            self._heard = f"{self._heard}\n{words}"[-PART_CHARACTERS:].lstrip()
        else:
            self._task = words
        self.cut_short()
        self.begin_turn()

    def begin_turn(self, key: object = None) -> None:
        """A new response from the model starts, unless `key` is that of the current one."""
        if key is None or key != self._turn_key:
            self._turn += 1
            self._turn_key, self._turn_answered = key, False

    def begin_turn_after_results(self) -> None:
        """For formats that mark no responses: whatever follows a result was not sent together with its call."""
        if self._turn_answered:
            self.begin_turn()

    def say(self, content: Any, *, may_be_final: bool = True) -> None:
        """The agent's words. They go with its next call or, if none follows, are the final message."""
        if not (text := "\n".join(texts_of(content)).strip()):
            return
        self._go_on()
        self._said = f"{self._said}\n{text}"[-PART_CHARACTERS:].lstrip() if self._said_in == self._turn else text
        self._said_in = self._turn
        self._final = self._said if may_be_final else None

    def used(self, *usages: Usage | None) -> None:
        """What the model used for its next call or message."""
        self._usage += ((self.steps, usage) for usage in usages if usage and usage.tokens)

    def cut_short(self) -> None:
        """The agent did not choose to stop here."""
        self._said, self._final = "", None

    def call(self, key: object, tool: str, args: Any, time: Any = None) -> None:
        """A tool call. `key` is what its result will name; a later call may use the same one."""
        self._go_on()
        step = Step(
            id=str(self.steps),
            tool=tool,
            args=args,
            turn=self._turn,
            text=self._said or None,
            user=self._heard or None,
            at=self._elapsed(time),
        )
        self._entries.append(_RecordedCall(key, step))
        self._characters += len(str(args)) + len(self._said) + len(self._heard)
        self._final = (text_of(dig(args, FINISHING[tool])) or self._said or None) if tool in FINISHING else None
        self._said = self._heard = ""
        if len(self._entries) >= PART_STEPS or self._characters >= PART_CHARACTERS:
            self._emit_settled()

    def awaited(self, tool: str | None = None) -> list[object]:
        """The keys of this turn's calls that have no result yet, oldest first."""
        return [
            entry.key
            for entry in self._entries[-PATIENCE:]
            if entry.step.turn == self._turn and not entry.answered and tool in (None, entry.step.tool)
        ]

    def next_awaited(self, tool: str | None = None) -> object:
        """The key of the call that a result belongs to if it names none. None if no call awaits one."""
        return next(iter(self.awaited(tool)), None)

    def knows(self, key: object) -> bool:
        return self._find(key) is not None

    def awaits(self, key: object) -> bool:
        entry = self._find(key)
        return entry is not None and not entry.answered

    def answer(
        self, key: object, result: Any = None, *, is_error: Any = None, exit_code: Any = None, time: Any = None
    ) -> None:
        """A call's result, or more of it: what is None stays as it was. A result without a call is dropped."""
        if not (entry := self._find(key)):
            return
        known: dict[str, Any] = {}
        if result is not None:
            known["result"] = text_of(result)
            self._characters += len(known["result"])
        if isinstance(is_error, bool):
            known["is_error"] = is_error
        if type(exit_code) is int:
            known["exit_code"] = exit_code
        if entry.step.at is None:
            known["at"] = self._elapsed(time)
        entry.step, entry.answered = entry.step.but(**known), True
        if entry.step.turn == self._turn:
            self._turn_answered = True
            # Words that came between a call and its result were no stop.
            if entry.step.tool not in FINISHING:
                self._final = None

    def end(self) -> None:
        self._emit_part(len(self._entries), more=False)

    def _go_on(self) -> None:
        """If the agent had stopped and was woken, that stop was not its last."""
        if self._woken and self._final is not None:
            self._stops.append(Stop(step=self.steps, text=self._final, user=self._heard or None))
            self._characters += len(self._final) + len(self._heard)
            self._heard = ""
            self.cut_short()
        self._woken = False

    def _find(self, key: object) -> _RecordedCall | None:
        return next((entry for entry in reversed(self._entries) if entry.key == key), None)

    def _elapsed(self, time: Any) -> float | None:
        if (now := seconds(time)) is None:
            return None
        if self._origin is None:
            self._origin = now
        self._clock = max(self._clock, round(now - self._origin, 3))
        return self._clock

    def _emit_settled(self) -> None:
        count = max(0, len(self._entries) - PATIENCE)
        while (entry := self._entries[count]).answered and entry.step.turn != self._turn:
            count += 1
        self._characters = 0
        if count:
            self._emit_part(count, more=True)

    def _emit_part(self, count: int, *, more: bool) -> None:
        part, self._entries = self._entries[:count], self._entries[count:]
        stops = [stop for stop in self._stops if stop.step <= self._first + count]
        del self._stops[: len(stops)]
        usage = [one for one in self._usage if not more or one[0] < self._first + count]
        del self._usage[: len(usage)]
        self._emit(
            Run(
                id=self.id,
                task=self._task,
                format=self.format,
                steps=tuple(entry.step for entry in part),
                first=self._first,
                more=more,
                final=None if more else self._final,
                stops=tuple(stops),
                usage=tuple(usage),
                user=None if more else self._heard or None,
                unanswered=frozenset(number for number, entry in enumerate(part, self._first) if not entry.answered),
            )
        )
        self._first += count
