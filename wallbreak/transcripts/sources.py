"""Which files to read, given the files and folders that a user named."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from wallbreak.protocol.model import Value

STDIN = Path("-")

SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
SKIPPED_FOLDERS = frozenset({".git", ".venv", "node_modules"})
# What agents and file managers keep beside transcripts.
SIDE_FILES = (
    *("*.meta.json", "sessions-index.json", "logs.json", "base_state.json", "preds.json", "._*"),
    *("ui_messages.json", "task_metadata.json", "context_history.json"),
)
# OpenHands saves each event in a file of its own.
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")


class TranscriptFile(Value):
    """One transcript on disk."""

    path: Path
    files: tuple[Path, ...]
    """The path itself, or the files of a folder that together make one transcript."""
    expected: bool = True
    """It was named, or its suffix promises a transcript. Other files are read only if they turn out to be one."""


def find(paths: Iterable[Path]) -> list[TranscriptFile]:
    """Each transcript once, in the order named and then by name. What cannot be opened fails when it is read."""
    found: dict[str, TranscriptFile] = {}
    for path in paths:
        is_folder = path != STDIN and os.path.isdir(path)  # noqa: PTH112
        for source in _walk(path) if is_folder else [TranscriptFile(path=path, files=(path,))]:
            found.setdefault(os.path.realpath(source.path), source)
    return list(found.values())


def _walk(folder: Path) -> Iterator[TranscriptFile]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield TranscriptFile(path=folder, files=(folder,))
        return
    if folder.resolve().name == "events":
        events = sorted(
            (int(match[1]), entry.name) for entry in entries if (match := _EVENT_FILE.fullmatch(entry.name))
        )
        if events:
            yield TranscriptFile(path=folder, files=tuple(folder / name for _, name in events))
            return
    for entry in entries:
        path = folder / entry.name
        if entry.is_dir(follow_symlinks=False):
            if entry.name not in SKIPPED_FOLDERS:
                yield from _walk(path)
        elif entry.is_file() and not any(fnmatch(entry.name, pattern) for pattern in SIDE_FILES):
            name = entry.name.lower().removesuffix(".gz").removesuffix(".zst")
            yield TranscriptFile(path=path, files=(path,), expected=name.endswith(SUFFIXES))
