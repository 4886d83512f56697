"""Postmortems and walls as Markdown. What an agent or a tool said is escaped, so that it stays text."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from wallbreak.errors import UsageError
from wallbreak.protocol.lessons import draft, short_id
from wallbreak.protocol.postmortems import Happening, Occurrence, Postmortem, Progress, occurrence
from wallbreak.protocol.wall import Row, Wall

# An underscore inside a word, and a mark that is only special at the start of a line, are left alone for the reader.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|#$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNKNOWN = "Not recorded."


def of_postmortem(postmortem: Postmortem) -> str:
    """The fixed form."""
    seen = postmortem.occurrences
    facts = {
        "Id": postmortem.id,
        "State": postmortem.state,
        "Why": ", ".join(reason.replace("_", " ") for reason in postmortem.reasons),
        "Project": postmortem.project,
        "Lane": postmortem.lane,
        "Occurrences": f"{postmortem.count}"
        + (f" (the last {len(seen)} follow)" if postmortem.count > len(seen) else ""),
    }
    actions = (
        f"- [{'x' if action.state is Progress.CLOSED else ' '}] {_text(action.text)} "
        f"(item {number}, owner: {_text(action.owner)}, {action.state}{_text(action.note and f': {action.note}')})"
        for number, action in enumerate(postmortem.actions, 1)
    )
    sections = {
        "What happened": _each(seen, "what"),
        "Timeline": _timeline(seen),
        "Impact": _each(seen, "impact"),
        "Cause": _each(seen, "cause"),
        "What was tried": _tried(row for each in seen for row in each.tried),
        "Action items": "\n".join(actions),
    }
    return _document(f"Postmortem: {postmortem.title}", facts, sections)


def of_wall(wall: Wall) -> str:
    told = occurrence(wall)
    lesson = draft(wall)
    facts = {
        "Id": wall.id,
        "Assignment": wall.assignment,
        "Trigger": wall.trigger,
        "Tier": wall.tier,
        "Outcome": wall.outcome or "open",
    }
    sections = {
        "What happened": _text(told.what),
        "Timeline": _timeline([told]),
        "What was tried": _tried(told.tried),
        "Cause": _text(told.cause),
        "Resolution": _text(wall.resolution),
        "Lesson": "\n".join(f"- {_text(line)}" for line in lesson.text.splitlines()) if lesson else "None.",
    }
    return _document(f"Wall: {wall.failure.outcome if wall.failure else wall.evidence}", facts, sections)


def write_wall(wall: Wall, project: Path, folder: str) -> Path:
    """Write the wall's log. Its name is fixed, so writing it again replaces it."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", wall.id)[:80]
    # Ids that differ only in case or punctuation still get a file each.
    path = project / folder / f"{_time(wall.opened_at)[:10]}-{short_id(readable, wall.id)[:-6]}.md"
    if not path.resolve().is_relative_to(project.resolve()):
        raise UsageError(f"Bad setting: wall_log must be a folder inside {project}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(of_wall(wall), encoding="utf-8")
    return path


def _document(title: str, facts: dict[str, str], sections: dict[str, str]) -> str:
    head = "\n".join(f"- **{name}:** {_text(value)}" for name, value in facts.items() if value)
    body = (f"## {name}\n\n{text or _UNKNOWN}" for name, text in sections.items())
    return "\n\n".join((f"# {_text(title)}", head, *body)) + "\n"


def _each(occurrences: tuple[Occurrence, ...], part: str) -> str:
    if len(occurrences) == 1:
        return _text(getattr(occurrences[0], part))
    return "\n".join(
        f"- {_text(each.assignment)}: {_text(said)}" for each in occurrences if (said := getattr(each, part))
    )


def _timeline(occurrences: Iterable[Occurrence]) -> str:
    events: list[tuple[Happening, str]] = [(event, each.assignment) for each in occurrences for event in each.timeline]
    events.sort(key=lambda event: event[0].at)
    return _table(
        ("Time (UTC)", "Assignment", "Event"), [(_time(event.at), where, event.text) for event, where in events]
    )


def _tried(rows: Iterable[Row]) -> str:
    cells = dict.fromkeys((row.tried, row.result, row.why_failed) for row in rows)
    return _table(("Tried", "Result", "Why it failed"), list(cells))


def _table(head: tuple[str, str, str], rows: list[tuple[str, str, str]]) -> str:
    lines = [" | ".join(head), "--- | --- | ---", *(" | ".join(map(_text, row)) for row in rows)]
    return "\n".join(f"| {line} |" for line in lines) if rows else ""


def _time(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}"


def _text(text: str) -> str:
    flat = " ".join(_UNPRINTABLE.sub(" ", text).split())
    return _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", flat))
