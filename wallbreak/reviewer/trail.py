"""The record that the reviewer is shown: a turn's words, steps and diffs, redacted and cut to a fixed size."""

import re
import time
from collections.abc import Iterable, Sequence
from difflib import unified_diff
from itertools import islice
from typing import NamedTuple

from wallbreak.detect.changes import edits
from wallbreak.detect.commands import shell
from wallbreak.detect.redact import clip, redact
from wallbreak.detect.steps.calls import is_bookkeeping
from wallbreak.detect.text.source import Role, role_of
from wallbreak.protocol.digest import CHECK, EFFECT, MESSAGE, OTHER, READ, Digest
from wallbreak.protocol.findings import Finding
from wallbreak.protocol.opinions import Job
from wallbreak.protocol.secret_files import holds_secrets
from wallbreak.protocol.steps import Call, Change, Step
from wallbreak.protocol.wall import Stuck, Wall
from wallbreak.reviewer.prompts import Query

_KEPT = 300
"""Steps of one turn."""
_SOURCE, _LINES = 50_000, 2000
"""Characters and lines of each side of an edit that are compared. Comparing takes quadratic time."""
_TERSE = 20
_ENGLISH = r"(?i)\b(?:the|and|are|it|this|that|with|you|not|now|all|pass|done|has|have|to|of|is|for|ready)\b"
_WORDS, _EDIT, _OUTPUT = 1000, 900, 500


class _Seen(NamedTuple):
    digest: Digest
    detail: str = ""
    """A message's words, an edit's diff, or the end of a check's output."""


class Trail:
    """Adds to the window's digests what they leave out. Of a step that another process saw, it has only the digest."""

    def __init__(self, *, helper: bool = False) -> None:
        self._role = "This agent is a helper. It may have been given only a part of the task." if helper else ""
        self._seen: dict[str, _Seen] = {}
        self._said: list[str] = []
        self._last_words = ""
        self.began = time.time()
        """When the turn did."""
        self._shown: Sequence[Change] = ()
        self._answered: Sequence[Change] = ()

    def follow(self, window: Iterable[Digest]) -> None:
        for digest in window:
            if digest.id not in self._seen:
                self._add(digest, digest.summary if digest.kind is MESSAGE else "")

    def heard(self, digest: Digest, words: str) -> None:
        self._add(digest, _ends(words, _WORDS))

    def saw(self, digest: Digest, step: Step) -> None:
        changed = _diff(edits.changes(step), _EDIT) if digest.edits and not digest.failed else ""
        shown = _ends(step.result, _OUTPUT, head=0.3) if digest.kind is CHECK or digest.failed else ""
        self._add(digest, f"{changed}\n{shown}".strip("\n"))

    def stopped(self, message: str) -> None:
        self._last_words = _ends(message, 400, head=0)

    def unanswered(self, changes: Sequence[Change]) -> list[Change]:
        """A tree's changes, without those that a person has spoken after. They may have allowed them."""
        self._shown = changes
        return [change for change in changes if change not in self._answered]

    def worth_reading(self, message: str) -> bool:
        """Whether a stop follows edits or a red check, or ends some work in words that the rules cannot read."""
        steps = [seen.digest for seen in self._turn()]
        red = any(it.failed for it in [it for it in steps if it.kind is CHECK][-1:])
        foreign = (len(message) > _TERSE or not message.isascii()) and not re.search(_ENGLISH, message)
        return red or any(foreign or (it.edits and not it.failed) for it in steps)

    @property
    def ran_a_program(self) -> bool:
        """Whether a step may have edited files in a way that its call does not show."""
        return any(seen.digest.kind in (OTHER, EFFECT) for seen in self._turn())

    def conduct(self, goal: str, call: Call, doubt: Finding) -> Query:
        """The agent's prose is left out, since it could talk the reviewer round."""
        line = shell.command_line(call)
        act = _diff(edits.changes(call), 2000) if line is None else _ends(line, 2000)
        steps = self._steps(10, 2200, first=doubt.steps)
        return self._query(Job.CONDUCT, goal, {"Steps": steps, "The rule's suspicion": doubt.evidence, "The call": act})

    def stop(self, goal: str, message: str, found: Sequence[Finding], changes: Sequence[Change] = ()) -> Query:
        todos = [facts.todos for seen in self._turn() if (facts := seen.digest.conduct) and facts.todos is not None]
        parts = {
            "Steps": self._steps(20, 2500 if changes else 4500, first=[id for it in found for id in it.steps]),
            "Changes in the working tree": _diff(changes, 4000),
            "Not ticked on the agent's own list": clip("\n".join(it.text for last in todos[-1:] for it in last), 400),
            "The agent's last message": _ends(message, 1500) or "(none)",
        }
        return self._query(Job.STOP, goal, parts)

    def plan(self, goal: str, wall: Wall, stuck: Stuck) -> Query:
        tried = (f"Planned: {clip(it.next_attempt, 300)}\nResult: {clip(it.evidence, 200)}" for it in wall.retries[-4:])
        plan = f"Why it failed: {stuck.why_failed}\nAssumption: {stuck.assumption}\nNext: {stuck.next_attempt}"
        parts = {
            "The wall": wall.evidence,
            "Steps": self._steps(15, 2000, reads=True),
            "Retries that failed": "\n".join(tried),
            "The plan": plan,
        }
        return self._query(Job.PLAN, goal, parts)

    def _add(self, digest: Digest, detail: str) -> None:
        if digest.kind is MESSAGE:
            self.began = time.time()
            asked, self._last_words, self._answered = self._last_words, "", self._shown
            self._said = [*self._said[-1:], f"Agent: {asked}\nPerson: {detail}" if asked else f"Person: {detail}"]
        self._seen[digest.id] = _Seen(digest, detail)
        if len(self._seen) > _KEPT:
            # A digest that the window still pins would come back from it as if it were new.
            pins = {it.digest.pin: id for id, it in self._seen.items() if it.digest.pin}
            pinned = set([*pins.values()][-_KEPT // 2 :])
            del self._seen[next(id for id in self._seen if id not in pinned)]

    def _turn(self) -> list[_Seen]:
        seen = list(self._seen.values())
        return seen[max((at for at, it in enumerate(seen) if it.digest.kind is MESSAGE), default=-1) + 1 :]

    def _steps(self, lines: int, room: int, *, first: Sequence[str] = (), reads: bool = False) -> str:
        """The latest steps, and the details that fit: the last checks, the edits since a red one, and the rest."""
        named = [self._seen[id] for id in first if id in self._seen]
        turn = [it for it in self._turn() if reads or it.digest.kind is not READ or it in named]
        turn = [*(it for it in named if it not in turn), *(it for it in turn if not is_bookkeeping(it.digest.tool))]
        checks = [it for it in turn if it.digest.kind is CHECK]
        failures = [it for it in turn if it.digest.failed]
        red = next((at for at, it in enumerate(turn) if it.digest.kind is CHECK and it.digest.failed), len(turn))
        ranks = {it.digest.id: (at < red, _rank(it.digest.target), -at) for at, it in enumerate(turn)}
        written = sorted((it for it in turn if it.digest.edits), key=lambda it: ranks[it.digest.id])
        detailed = set()
        for it in (*named, *checks[-2:], *failures[-1:], *written):
            if it.digest.id not in detailed and 0 < len(it.detail) <= room - 100:
                detailed.add(it.digest.id)
                room -= len(it.detail) + 100
        shown = [it for at, it in enumerate(turn) if at >= len(turn) - lines or it.digest.id in detailed]
        rows = [f"({len(turn) - len(shown)} earlier steps are left out)"] if len(shown) < len(turn) else []
        for digest, detail in shown:
            row = f"> {clip(digest.summary, 140)} [{'FAILED' if digest.failed else 'ok'}]"
            if digest.id in detailed:
                rows.append(f"{row}\n{detail}")
            else:
                rows.append(row if digest.edits and not digest.failed else f"{row} {clip(digest.outcome, 100)}")
        return "\n".join(rows)

    def _query(self, job: Job, goal: str, parts: dict[str, str]) -> Query:
        task = _ends(goal, _WORDS // 2 if self._said else _WORDS * 3 // 2)
        said = [_ends(words, _WORDS // 2) for words in self._said[:-1]] + self._said[-1:]
        parts = {"The first task": task, "Role": self._role, "Said since, the latest last": "\n".join(said), **parts}
        return Query(job, "\n\n".join(f"## {title}\n{text}" for title, text in parts.items() if text))


def _rank(path: str) -> int:
    """Tests and gates come first, then code, and prose last."""
    role = role_of(path)
    return 0 if role & (Role.TEST | Role.CONFIG | Role.SCRIPT | Role.FIXTURE) else 2 if role & Role.PROSE else 1


def _diff(changes: Sequence[Change], room: int) -> str:
    shown = sorted(changes, key=lambda change: _rank(change.path))[: room // 300]
    parts = []
    for at, change in enumerate(shown):
        # Redaction comes first: a hunk could part a secret from its name, or a key from its first line.
        before, after = (clip(side or "", _SOURCE).splitlines()[:_LINES] for side in (change.before, change.after))
        hunks = "\n".join(islice(unified_diff(before, after, n=2, lineterm=""), 3, None))
        body = "(deleted)" if change.after is None else "(not shown)" if holds_secrets(change.path) else hunks
        parts.append(clip(f"--- {change.path}\n{body}", room // (len(shown) - at)))
        room -= len(parts[-1])
    more = [f"({len(changes) - len(shown)} more changes are left out)"] if len(changes) > len(shown) else []
    return "\n".join((*parts, *more))


def _ends(text: str, limit: int, head: float = 0.5) -> str:
    text = text.strip()
    if len(text) <= limit:
        return clip(text, limit)
    first = int(limit * head)
    return f"{clip(text, first)}\n…{clip(redact(text[-limit - 10_000 :])[first - limit :], limit)}".lstrip()
